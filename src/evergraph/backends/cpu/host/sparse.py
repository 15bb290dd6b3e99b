"""Array kernels for sparse tensors."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, require, result_type
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.picking import flat_places
from evergraph.backends.cpu.host.segments import combine_rows, replace
from evergraph.graph import Operation
from evergraph.ops.core.shaping import reshaped_sizes
from evergraph.runtime.array_kernels import array_kernel


@native
def _fill_rows(indices: Array, is_empty: Array, starts: Array, places: Array) -> int:
    """Gives each item its place among the filled rows, and counts the changes that this makes."""
    for i in along(indices, places):
        starts[indices[i, 0]] += 1
    done = changes = 0
    for row in along(starts, is_empty):
        count = starts[row]
        starts[row], is_empty[row] = done, count == 0
        done += max(count, 1)
        changes += count == 0
    for i in along(indices, places):
        places[i] = starts[indices[i, 0]]
        starts[indices[i, 0]] += 1
        changes += places[i] != i
    return changes


@array_kernel("SparseFillEmptyRows", always=True)
def _fill_empty_rows(op: Operation, known: list[Any]) -> Any:
    def fill(indices: Array, values: Array, shape: Array, default: Array) -> tuple[Array, ...]:
        require(indices.shape == (*values.shape, *shape.shape) and not default.ndim)
        is_empty, starts = np.empty(shape.item(0), bool), np.zeros(shape.item(0), np.int64)
        places = np.empty(len(values), np.int64)
        if not _fill_rows(indices, is_empty, starts, places):
            return indices, values, is_empty, places
        (added,) = is_empty.nonzero()
        new_indices = np.zeros((len(values) + len(added), len(shape)), np.int64)
        combine_rows(replace, indices, places, new_indices)
        new_indices[starts[added], 0] = added
        new_values = np.full(len(new_indices), default)
        new_values[places] = values
        return new_indices, new_values, is_empty, places

    return fill


@native
def _check_rising(places: Array) -> None:
    for i in range(1, len(places)):
        assert places[i - 1] < places[i]


@array_kernel("SparseToDense", always=True)
def _to_dense(op: Operation, known: list[Any]) -> Any:
    def to_dense(indices: Array, shape: Array, values: Array, default: Array) -> Array:
        require(indices.ndim == 2 and values.shape in ((), indices.shape[:1]) and not default.ndim)
        sizes = shape.tolist()
        places = flat_places(indices, sizes)
        _check_rising(places)
        dense = np.empty(sizes, values.dtype)
        if dense.size == len(places) and values.ndim:
            return values.reshape(sizes)
        dense.fill(default[()])
        dense.ravel()[places] = values
        return dense

    return to_dense


@native(short_rows=True)
def _add_products(indices: Array, across: int, values: Array, b: Array, result: Array) -> None:
    for i in along(indices, values):
        source, target, value = b[indices[i, across]], result[indices[i, 1 - across]], values[i]
        for j in along(source, target):
            target[j] += value * source[j]


@array_kernel("SparseTensorDenseMatMul", always=True)
def _matmul(op: Operation, known: list[Any]) -> Any:
    across, transposed = int(not op.attrs["adjoint_a"]), op.attrs["adjoint_b"]

    def matmul(indices: Array, values: Array, shape: Array, b: Array) -> Array:
        b = b.T if transposed else b
        require(b.ndim == 2 and shape.shape == (2,) and shape.item(across) == len(b))
        require(indices.shape == (*values.shape, 2))
        result = np.zeros((shape.item(1 - across), b.shape[1]), b.dtype)
        _add_products(indices, across, values, b, result)
        return result

    return matmul if result_type(op).kind in "fi" else None


@array_kernel("SparseReshape", always=True)
def _reshape(op: Operation, known: list[Any]) -> Any:
    def reshape(indices: Array, old: Array, new: Array) -> tuple[Array, Array]:
        """Lookups ask for the shape that it has."""
        require(indices.ndim == 2 and reshaped_sizes(old.tolist(), new.tolist()) == old.tolist())
        flat_places(indices, old)  # One that is out of range would move to another row.
        return indices, old

    return reshape
