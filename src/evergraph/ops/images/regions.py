"""Connected components, and greedy matching of one set of regions with another."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import OpDef, Tensor, attr, convert_to_tensor, name_scope

COMPONENTS = OpDef("ImageConnectedComponents(image: dtype) -> int64", on_host=True)
COMPONENTS.shape(lambda image: image.shape.with_rank(3))
MATCH = OpDef(
    "BipartiteMatch(distance_mat: float32, num_valid_rows: float32) "
    "-> row_to_col_match_indices: int32, col_to_row_match_indices: int32",
    on_host=True,
    top_k=attr.INT(-1),
)
MATCH.shape(lambda distances, rows: [distances.shape.with_rank(2)[:1], distances.shape[1:]])


@COMPONENTS.kernel
def _(image: np.ndarray) -> np.ndarray:
    """One more than the first flat index in each pixel's component, or zero for background."""
    places = np.arange(image.size).reshape(image.shape)
    pairs = [(np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :, 1:], np.s_[:, :, :-1])]
    links = [np.stack([places[a], places[b]])[:, image[a] == image[b]] for a, b in pairs]
    ends, roots = np.concatenate(links, 1), places.flatten()
    while ends.size:
        np.minimum.at(roots, ends.max(0), ends.min(0))
        while (roots != (further := roots[roots])).any():
            roots = further
        ends = roots[ends]
        ends = ends[:, ends[0] != ends[1]]
    return (roots.reshape(image.shape) + 1) * image.astype(bool)


def connected_components(images: Any) -> Tensor:
    """Numbers from 1 the areas of equal, non-zero pixels that touch along a side."""
    with name_scope(None, "connected_components", [images]):
        images = convert_to_tensor(images, name="images")
        if images.shape.rank not in (2, 3):
            raise TypeError(f"images should have rank 2 (HW) or 3 (NHW), not {images.shape}.")
        roots = COMPONENTS(images if images.shape.rank == 3 else images[None])
        # With a zero in front, the background is the first of the distinct values.
        _, numbers = ops.unique(ops.pad(ops.reshape(roots, [-1]), [[1, 0]]))
        return ops.reshape(numbers[1:], ops.shape(images))


@MATCH.kernel
def _(distances: np.ndarray, valid_rows: np.ndarray, *, top_k: int) -> list[np.ndarray]:
    columns, rows = (np.full(size, -1) for size in distances.shape)
    usable = distances if valid_rows < 0 else distances[: int(valid_rows)]
    left = min(usable.shape) if top_k <= 0 else min(top_k, *usable.shape)
    for row, column in zip(*np.unravel_index(np.argsort(usable, None, "stable"), usable.shape)):
        if not left:
            break
        if columns[row] < 0 and rows[column] < 0:
            columns[row], rows[column], left = column, row, left - 1
    return [columns, rows]


def bipartite_match(
    distance_mat: Any, num_valid_rows: Any, top_k: int = -1, name: str | None = "bipartite_match"
) -> Any:
    """Pairs the closest row and column, then the closest of the rest; -1 is left unmatched."""
    return MATCH(distance_mat, ops.cast(num_valid_rows, dtypes.float32), top_k=top_k, name=name)
