"""Array kernels that add up, or otherwise combine, the rows that share an id."""

import operator
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, as_matrix, check_range, require, result_type
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.picking import flat_places
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel

_AVERAGES = {"Sum": None, "Mean": lambda count: count, "SqrtN": np.sqrt}


def replace(old: Any, new: Any) -> Any:
    return new


@native(short_rows=True)
def combine_rows(combine: Any, rows: Array, ids: Array, result: Array) -> None:
    """Rows with a negative id are left out."""
    for i in along(rows, ids):
        if ids[i] >= 0:
            source, target = rows[i], result[ids[i]]
            for j in along(source, target):
                target[j] = combine(target[j], source[j])


_COMBINERS = {"Sum": operator.add, "Max": np.maximum, "Min": np.minimum}


@array_kernel(*(f"UnsortedSegment{kind}" for kind in _COMBINERS), always=True)
def _unsorted(op: Operation, known: list[Any]) -> Any:
    kind, dtype = op.definition.type.removeprefix("UnsortedSegment"), op.outputs[0].dtype
    start = dtype.min if kind == "Max" else dtype.max if kind == "Min" else 0

    def reduce(data: Array, ids: Array, count: Array) -> Array:
        require(data.shape[: ids.ndim] == ids.shape)
        result = np.empty((count.tolist(), *data.shape[ids.ndim :]), data.dtype)
        result.fill(start)
        combine_rows(_COMBINERS[kind], as_matrix(data, ids.ndim), ids.ravel(), as_matrix(result))
        return result

    return reduce


@array_kernel("SegmentMax", "SegmentMin", always=True)
def _sorted_extremes(op: Operation, known: list[Any]) -> Any:
    combine = _COMBINERS[op.definition.type.removeprefix("Segment")]

    def reduce(data: Array, ids: Array) -> Array:
        require(ids.shape == data.shape[:1] and ids[0] >= 0 and (ids[:-1] <= ids[1:]).all())
        result = np.zeros((ids.item(-1) + 1, *data.shape[1:]), data.dtype)
        (firsts,) = np.diff(ids, prepend=-1).nonzero()
        result[ids[firsts]] = data[firsts]
        combine_rows(combine, as_matrix(data), ids, as_matrix(result))
        return result

    return reduce


@array_kernel("DynamicStitch", "ParallelDynamicStitch", always=True)
def _stitch(op: Operation, known: list[Any]) -> Any:
    def stitch(*inputs: Array) -> Array:
        indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        count, row = (
            max(each.max(initial=-1) for each in indices) + 1,
            parts[0].shape[indices[0].ndim :],
        )
        result = np.zeros((count, *row), parts[0].dtype)
        for ids, part in zip(indices, parts):
            require(part.shape == ids.shape + row)
            check_range(ids, len(result))
            combine_rows(replace, as_matrix(part, ids.ndim), ids.ravel(), as_matrix(result))
        return result

    return stitch if result_type(op).kind == "f" else None


@array_kernel("ScatterNd", always=True)
def _scatter_nd(op: Operation, known: list[Any]) -> Any:
    def scatter(indices: Array, updates: Array, shape: Array) -> Array:
        result, (*outer, depth) = np.zeros(shape.tolist(), updates.dtype), indices.shape
        require(outer and depth and updates.shape == (*outer, *result.shape[depth:]))
        places = flat_places(as_matrix(indices, len(outer)), result.shape[:depth])
        combine_rows(operator.add, as_matrix(updates, len(outer)), places, as_matrix(result, depth))
        return result

    return scatter if result_type(op).kind in "fi" else None


@native
def _run_end(ids: Array, start: int) -> int:
    end = start + 1
    while end < len(ids) and ids[end] == ids[start]:
        end += 1
    assert end == len(ids) or ids[end] > ids[start]
    return end


@native(short_rows=True)
def _add_bags(average: Any, data: Array, picks: Any, ids: Array, result: Array) -> None:
    """With no `picks`, each row of the data is taken once."""
    assert len(ids) == len(data if picks is None else picks)
    start = 0
    while start < len(ids):
        end, target = _run_end(ids, start), result[ids[start]]
        for i in range(start, end):
            source = data[i if picks is None else picks[i]]
            for j in along(source, target):
                target[j] += source[j]
        if average and end > start + 1:
            for j in along(target):
                target[j] /= average(end - start)
        start = end


def _kind_of(op: Operation) -> str:
    return next(kind for kind in _AVERAGES if kind in op.definition.type)


def _bags(op: Operation) -> Any:
    average = _AVERAGES[_kind_of(op)]

    def reduce(data: Array, picks: Array | None, ids: Array, count: Array | None = None) -> Array:
        require(ids.ndim == 1 and data.ndim and (picks is None or picks.ndim == 1))
        rows = ids.item(-1) + 1 if count is None else count.tolist()
        result = np.zeros((rows, *data.shape[1:]), data.dtype)
        _add_bags(average, as_matrix(data), picks, ids, as_matrix(result))
        return result

    return reduce if result_type(op).kind == "f" else None


@array_kernel("SegmentSum", "SegmentMean", always=True)
def _sorted(op: Operation, known: list[Any]) -> Any:
    reduce = _bags(op)
    return reduce and (lambda data, ids: reduce(data, None, ids))


array_kernel(
    *(f"SparseSegment{kind}{end}" for kind in _AVERAGES for end in ("", "WithNumSegments")),
    always=True,
)(lambda op, known: _bags(op))


@native(short_rows=True)
def _spread_bags(average: Any, grad: Array, picks: Array, ids: Array, result: Array) -> None:
    assert len(picks) == len(ids)
    start = 0
    while start < len(ids):
        end, source = _run_end(ids, start), grad[ids[start]]
        for i in range(start, end):
            target = result[picks[i]]
            for j in along(source, target):
                target[j] += source[j] / average(end - start)
        start = end


@array_kernel("SparseSegmentMeanGrad", "SparseSegmentSqrtNGrad", always=True)
def _bags_gradient(op: Operation, known: list[Any]) -> Any:
    average = _AVERAGES[_kind_of(op)]

    def spread(grad: Array, picks: Array, ids: Array, count: Array) -> Array:
        require(ids.ndim == picks.ndim == 1)
        result = np.zeros((count.tolist(), *grad.shape[1:]), grad.dtype)
        _spread_bags(average, as_matrix(grad), picks, ids, as_matrix(result))
        return result

    return spread if result_type(op).kind == "f" else None
