"""Array kernels that pick elements by index or by value."""

import itertools
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import (
    LARGEST,
    Array,
    as_matrix,
    check_range,
    require,
    result_type,
)
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel

_GOLDEN = 0x9E3779B97F4A7C15


@native(short_rows=True)
def _take_in_batches(tables: Array, indices: Array, out: Array) -> None:
    for n in along(tables, indices, out):
        for i in along(indices[n], out[n]):
            source, target = tables[n, indices[n, i]], out[n, i]
            for j in along(source, target):
                target[j] = source[j]


@array_kernel("GatherV2", "Gather")
def _gather(op: Operation, known: list[Any]) -> Any:
    depth = op.attrs.get("batch_dims", 0)

    def gather(x: Array, indices: Array, axis: Array | None = None) -> Array:
        along = 0 if axis is None else axis.item()
        check_range(indices, x.shape[along])
        if not indices.ndim:
            return x.take(indices[None], along).squeeze(along)
        return x.take(indices, along)

    def in_batches(x: Array, indices: Array, axis: Array) -> Array:
        require(axis.item() == depth and x.shape[:depth] == indices.shape[:depth])
        places, out = (
            as_matrix(indices, depth),
            np.empty(indices.shape + x.shape[depth + 1 :], x.dtype),
        )
        tables = x.reshape(len(places), x.shape[depth], -1)
        share_rows(_take_in_batches, out.size, [tables, places, out.reshape(*places.shape, -1)])
        return out

    return in_batches if depth else gather


@native
def _flat_places(indices: Array, sizes: Array, places: Array) -> None:
    for i in along(places, indices):
        place = 0
        for axis in along(sizes, indices[i]):
            assert 0 <= indices[i, axis] < sizes[axis]
            place = place * sizes[axis] + indices[i, axis]
        places[i] = place


def flat_places(indices: Array, sizes: Any) -> Array:
    """Where each row of `indices` points in a flattened array with those sizes."""
    places = np.empty(len(indices), np.int64)
    _flat_places(indices, np.array(sizes, np.int64), places)
    return places


@array_kernel("GatherNd", always=True)
def _gather_nd(op: Operation, known: list[Any]) -> Any:
    def gather(x: Array, indices: Array) -> Array:
        depth = indices.shape[-1]
        places = flat_places(as_matrix(indices, indices.ndim - 1), x.shape[:depth])
        rows = x.ravel() if depth == x.ndim else as_matrix(x, depth)
        return rows.take(places, 0).reshape(indices.shape[:-1] + x.shape[depth:])

    return gather


@native
def _sort_by_label(labels: Array, ends: Array, order: Array) -> None:
    """`ends` starts as zeros, and is left with where each label's places end in `order`."""
    for i in along(labels):
        ends[labels[i]] += 1
    done = 0
    for label in along(ends):
        ends[label], done = done, done + ends[label]
    for i in along(labels):
        order[ends[labels[i]]] = i
        ends[labels[i]] += 1


@array_kernel("DynamicPartition", always=True)
def _partition(op: Operation, known: list[Any]) -> Any:
    def partition(data: Array, labels: Array) -> list[Array]:
        require(data.shape[: labels.ndim] == labels.shape and data.size <= LARGEST)
        ends, order = np.zeros(len(op.outputs), np.int64), np.empty(labels.size, np.int64)
        _sort_by_label(labels.ravel(), ends, order)
        rows = data.reshape(labels.size, *data.shape[labels.ndim :]).take(order, 0)
        return [rows[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]

    return partition


@native
def _find_in_matrix(x: Array, places: Array) -> None:
    found = 0
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            if x[row, column]:
                places[found, 0], places[found, 1] = row, column
                found += 1


@array_kernel("Where", always=True)
def _where(op: Operation, known: list[Any]) -> Any:
    def where(x: Array) -> Array:
        if x.ndim == 1:
            return x.nonzero()[0][:, None]
        if x.ndim != 2:
            return np.stack(np.unravel_index(np.flatnonzero(x), x.shape), 1)
        places = np.empty((np.count_nonzero(x), 2), np.int64)
        _find_in_matrix(x, places)
        return places

    return where


@array_kernel("Select")
def _select(op: Operation, known: list[Any]) -> Any:
    def select(condition: Array, x: Array, y: Array) -> Array:
        require(x.shape == y.shape and condition.shape in (x.shape, x.shape[:1], ()))
        if (count := np.count_nonzero(condition)) in (0, condition.size):
            return x if count else y
        require(x.size <= LARGEST)
        return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)

    return select


@native
def _number_distinct(x: Array, table: Array, distinct: Array, places: Array) -> int:
    """`table` starts as zeros. Its size is a power of two, and more than that of `x`."""
    count, mask = 0, len(table) - 1
    for i in along(x, places):
        bucket = (x[i] * _GOLDEN) >> 32 & mask
        while table[bucket] and distinct[table[bucket] - 1] != x[i]:
            bucket = (bucket + 1) & mask
        if not table[bucket]:
            distinct[count] = x[i]
            count += 1
            table[bucket] = count
        places[i] = table[bucket] - 1
    return count


@array_kernel("Unique", "UniqueWithCounts", always=True)
def _unique(op: Operation, known: list[Any]) -> Any:
    index_type, counts = result_type(op, 1), len(op.outputs) == 3

    def unique(x: Array) -> tuple[Array, ...]:
        (size,) = x.shape
        if x.dtype == object:
            seen: dict[bytes, int] = {}
            places = np.array([seen.setdefault(each, len(seen)) for each in x.tolist()], index_type)
            distinct = np.fromiter(seen, object, len(seen))
        else:
            distinct, places = np.empty(size, x.dtype), np.empty(size, index_type)
            table = np.zeros(2 << size.bit_length(), np.int32)
            distinct = distinct[: _number_distinct(x, table, distinct, places)]
        if counts:
            return distinct, places, np.bincount(places).astype(index_type)
        return distinct, places

    return None if result_type(op).kind == "f" else unique
