"""Choosing and ordering elements: masks, distinct values, sorting and searching."""

from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import OpDef, Tensor, TensorLike, convert_to_tensor, merge_sizes, name_scope
from evergraph.ops.arrays.common import INDEX32, invalid, positive_axis, sizes_of
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "argsort", "boolean_mask", "repeat", "searchsorted", "sequence_mask", "setdiff1d", "sort",
    "unique", "unique_with_counts",
]  # fmt: skip


def _with_dense_gradient(x: Tensor) -> Tensor:
    """Keeps a gather's IndexedSlices from reaching x, where it would mean a sparse update."""
    return ops.reshape(x, ops.shape(x))


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str | None = "boolean_mask", axis: Any = None
) -> Tensor:
    """The slices of the tensor at which `mask` is true."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = (
            convert_to_tensor(tensor, name="tensor"),
            convert_to_tensor(mask, name="mask"),
        )
        if mask.shape.rank == 0:
            raise ValueError("mask cannot be scalar.")
        if not mask.shape:
            raise ValueError(
                "Number of mask dimensions must be specified, even if some dimensions are None. "
                "Give it with mask.set_shape([None])."
            )
        axis, depth = int(ops.constant_value(axis) or 0), len(mask.shape)
        if tensor.shape:
            axis = positive_axis(axis, len(tensor.shape))
        tensor.shape[axis : axis + depth].assert_is_compatible_with(mask.shape)
        if depth > 1:
            shape = ops.shape(tensor)
            count = ops.reduce_prod(shape[axis : axis + depth], keepdims=True)
            tensor = ops.reshape(
                tensor, ops.concat([shape[:axis], count, shape[axis + depth :]], 0)
            )
            mask = ops.reshape(mask, [-1])
        else:
            tensor = _with_dense_gradient(tensor)
        return ops.gather(tensor, ops.squeeze(ops.where(mask), [1]), axis=axis)


def sequence_mask(
    lengths: TensorLike, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """For each length, a row of `maxlen` flags of which so many, from the first, are on."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(lengths)
        if maxlen is None:
            maxlen = ops.maximum(ops.reduce_max(lengths), 0)
        maxlen = convert_to_tensor(maxlen)
        if maxlen.shape.rank not in (None, 0):
            raise ValueError("maxlen must be scalar for sequence_mask")
        mask = ops.range(maxlen) < ops.cast(ops.expand_dims(lengths, -1), maxlen.dtype)
        return mask if dtype is None else ops.cast(mask, dtype)


def repeat(
    input: TensorLike, repeats: Any, axis: int | None = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "Repeat", [input, repeats]):
        x = ops.reshape(input, [-1]) if axis is None else convert_to_tensor(input, name="data")
        x = ops.expand_dims(x, 0) if x.shape.rank == 0 else x
        axis = positive_axis(axis or 0, len(x.shape))
        counts = ops.cast(convert_to_tensor(repeats, name="repeats"), dtypes.int32)
        counts.shape.with_rank_at_most(1)
        sizes = sizes_of(x)
        if counts.shape.num_elements() == 1:
            count = ops.reshape(counts, [])
            multiples = [1] * (axis + 1) + [count] + [1] * (len(sizes) - axis - 1)
            sizes[axis] *= count
            return ops.reshape(ops.tile(ops.expand_dims(x, axis + 1), multiples), sizes)
        ends = ops.cumsum(ops.broadcast_to(counts, [sizes[axis]]))
        sources = searchsorted(ends, ops.range(ops.maximum(ops.reduce_max(ends), 0)), "right")
        return ops.gather(_with_dense_gradient(x), sources, axis=axis)


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


class ListDiff(NamedTuple):
    out: Tensor
    idx: Tensor


UNIQUE = OpDef("Unique(x: T) -> y: T, idx: out_idx", on_host=True, out_idx=INDEX32)
UNIQUE_WITH_COUNTS = OpDef(
    "UniqueWithCounts(x: T) -> y: T, idx: out_idx, count: out_idx", on_host=True, out_idx=INDEX32
)
LIST_DIFF = OpDef("ListDiff(x: T, y: T) -> out: T, idx: out_idx", on_host=True, out_idx=INDEX32)


def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    return Unique(*UNIQUE(x, out_idx=out_idx, name=name))


def unique_with_counts(
    x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    return UniqueWithCounts(*UNIQUE_WITH_COUNTS(x, out_idx=out_idx, name=name))


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> ListDiff:
    return ListDiff(*LIST_DIFF(x, y, out_idx=index_dtype, name=name))


@UNIQUE_WITH_COUNTS.kernel
def _distinct(x: np.ndarray) -> tuple[np.ndarray, ...]:
    """In order of first appearance."""
    if x.ndim != 1:
        raise invalid("unique expects a 1D vector.")
    _, first, places, counts = np.unique(x, True, True, True, equal_nan=False)
    order = np.argsort(first)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return x[first[order]], ranks[places], counts[order]


UNIQUE.kernel(lambda x: _distinct(x)[:2])
UNIQUE.shape(lambda x: [[None], x.shape.with_rank(1)])
UNIQUE_WITH_COUNTS.shape(lambda x: [[None], x.shape.with_rank(1), [None]])


@LIST_DIFF.shape
def _(x: Tensor, y: Tensor) -> Any:
    x.shape.with_rank(1)
    y.shape.with_rank(1)
    return [[None], [None]]


@LIST_DIFF.kernel
def _(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if x.ndim != 1 or y.ndim != 1:
        raise invalid("x and y should be 1D vectors.")
    kept = np.flatnonzero(~np.isin(x, y))
    return x[kept], kept


def _sorted(values: Any, axis: Any, direction: str, wanted: int) -> Tensor:
    """The values (0) or the indices (1) of a stable sort, which is a top_k of everything."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"{direction} should be one of ASCENDING, DESCENDING")
    x = convert_to_tensor(values, name="values")
    axis = ops.constant_value(convert_to_tensor(axis, name="axis"))
    if axis is None or np.ndim(axis):
        raise ValueError("axis must be a constant scalar")
    swap = None
    if axis != -1 and positive_axis(axis, len(x.shape)) != len(x.shape) - 1:
        swap = list(range(len(x.shape)))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        x = ops.transpose(x, swap)

    def mirrored(y: Tensor) -> Tensor:
        if direction == "DESCENDING":
            return y
        return -y if y.dtype.is_floating else (y.dtype.max if y.dtype.is_unsigned else -1) - y

    found = ops.top_k(mirrored(x), ops.shape(x)[-1])
    result = found[1] if wanted else mirrored(found[0])
    return result if swap is None else ops.transpose(result, swap)


def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    with name_scope(name, "sort", [values]):
        return _sorted(values, axis, direction, 0)


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The order is stable whether or not that is asked for."""
    with name_scope(name, "argsort", [values]):
        return _sorted(values, axis, direction, 1)


LOWER_BOUND, UPPER_BOUND = (
    OpDef(f"{side}Bound(sorted_inputs: T, values: T) -> out_type", out_type=INDEX32)
    for side in ("Lower", "Upper")
)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"side must be either 'right' or 'left'. Saw: {side}.")
    sequence = convert_to_tensor(sorted_sequence)
    values = convert_to_tensor(values, sequence.dtype)
    rows = ops.reduce_prod(ops.shape(sequence)[:-1])
    matrices = [ops.reshape(x, [rows, ops.shape(x)[-1]]) for x in (sequence, values)]
    places = (LOWER_BOUND if side == "left" else UPPER_BOUND)(
        *matrices, out_type=out_type, name=name
    )
    return ops.reshape(places, ops.shape(values))


def _bound_shape(sequence: Tensor, values: Tensor) -> Any:
    rows, count = values.shape.with_rank(2).as_list()
    return [merge_sizes(rows, sequence.shape.with_rank(2)[0].value), count]


def _bound_kernel(sequence: Value, values: Value, *, op: Any, out_type: DType) -> Value:
    right = op.definition is UPPER_BOUND
    places = torch.searchsorted(sequence.contiguous(), values.contiguous(), right=right)
    return places.to(torch_dtype(out_type))


for _definition in (LOWER_BOUND, UPPER_BOUND):
    _definition.shape(_bound_shape)
    _definition.kernel(_bound_kernel)
    _definition.no_gradient()
