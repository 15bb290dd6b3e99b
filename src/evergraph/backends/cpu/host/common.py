"""What the host's kernels share."""

import math
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.language import native
from evergraph.graph import Operation

Array = np.ndarray
LARGEST = 1 << 20  # Elements, for a kernel that gains only by costing little to call.


def result_type(op: Operation, place: int = 0) -> np.dtype:
    return np.dtype(op.outputs[place].dtype.as_numpy_dtype)


def as_matrix(x: Array, leading: int = 1) -> Array:
    """With its first axes joined into one, and the others into another."""
    if x.ndim == 2 and leading == 1:
        return x
    return x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:]))


def require(holds: Any) -> None:
    """For an array kernel: otherwise the op's own kernel takes over."""
    if not holds:
        raise ValueError("These inputs are left to the op's own kernel.")


@native
def check_range(indices: Array, limit: int) -> None:
    flat = indices.ravel()
    for i in range(len(flat)):
        assert 0 <= flat[i] < limit


@native
def _number_items(counts: Array, indices: Array, shape: Array) -> None:
    done = 0
    shape[0], shape[1] = len(counts), 0
    for row in range(len(counts)):
        shape[1] = max(shape[1], counts[row])
        for column in range(counts[row]):
            indices[done, 0], indices[done, 1] = row, column
            done += 1


def ragged_indices(counts: Array, total: int) -> tuple[Array, Array]:
    """The indices and dense shape of a sparse matrix with that many items in each row."""
    indices, shape = np.empty((total, 2), np.int64), np.empty(2, np.int64)
    _number_items(counts, indices, shape)
    return indices, shape
