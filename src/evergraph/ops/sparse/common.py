"""What the sparse ops share."""

import math
from typing import Any

import numpy as np

from evergraph.graph import SparseTensor, SparseTensorValue, Tensor, TensorShape
from evergraph.ops.arrays.common import bracketed, invalid


def as_sparse(value: Any) -> SparseTensor:
    if isinstance(value, SparseTensorValue):
        return SparseTensor.from_value(value)
    if not isinstance(value, SparseTensor):
        raise TypeError(f"Input must be a SparseTensor, not {value!r}.")
    return value


def parts(value: Any) -> tuple[Tensor, Tensor, Tensor]:
    sparse = as_sparse(value)
    return sparse.indices, sparse.values, sparse.dense_shape


def part_shapes(rank: Any, count: Any = None) -> list[TensorShape]:
    """The static shapes of a sparse tensor's indices, values and dense shape."""
    return [TensorShape([count, rank]), TensorShape([count]), TensorShape([rank])]


def check_bounds(indices: np.ndarray, shape: Any) -> None:
    if indices.ndim != 2 or indices.shape[1] != len(shape):
        raise invalid(
            f"Indices of shape {bracketed(indices.shape)} do not suit the shape {bracketed(shape)}"
        )
    outside = (indices < 0) | (indices >= shape)
    if outside.any():
        row = int(outside.any(1).argmax())
        raise invalid(
            f"indices[{row}] = {bracketed(indices[row])} is out of bounds: need 0 <= index < "
            f"{bracketed(shape)}"
        )


def check_order(indices: np.ndarray) -> None:
    steps = indices[1:] - indices[:-1]
    if not steps.size or steps[:, 0].min() > 0:
        return
    leading = steps[np.arange(len(steps)), (steps != 0).argmax(1)]
    if (leading <= 0).any():
        row = int((leading <= 0).argmax()) + 1
        problem = (
            "out of order. Sort them with tf.sparse_reorder" if leading[row - 1] else "repeated"
        )
        raise invalid(f"indices[{row}] = {bracketed(indices[row])} is {problem}")


def row_major_order(indices: np.ndarray) -> np.ndarray:
    if indices.size and indices.min() >= 0:
        sizes = [int(column.max()) + 1 for column in indices.T]
        if math.prod(sizes) < 2**63:  # One key sorts faster than several.
            return np.ravel_multi_index(tuple(indices.T), sizes).argsort(kind="stable")
    return np.lexsort(indices.T[::-1]) if indices.shape[1] else np.arange(len(indices))


def distinct_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct indices in row-major order, and each given one's place among them."""
    order = row_major_order(indices)
    ordered, is_new = indices.take(order, 0), np.arange(len(indices)) == 0
    for column in ordered.T:  # NumPy is slow along short rows.
        is_new[1:] |= column[1:] != column[:-1]
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    return ordered.compress(is_new, 0), places


def values_at(wanted: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A sparse tensor's values at other indices: zero where it has none."""
    rows, places = distinct_rows(np.concatenate([wanted, indices]))
    table = np.zeros(len(rows), values.dtype)
    table[places[len(wanted) :]] = values
    return table[places[: len(wanted)]]
