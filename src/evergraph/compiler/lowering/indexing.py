"""Rules for ops that pick or sum rows by indices that only the run knows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.registry import (
    LIBRARY_OPS,
    Tracer,
    in_float32,
    lowers,
)
from evergraph.ir.refusals import Misfit, Unsupported, expect
from evergraph.ir.tasks import Task
from evergraph.ir.views import View, is_shape
from evergraph.ops.arrays.common import only
from evergraph.runtime.program import Step

_INT64 = np.dtype(np.int64)
_EXTREMES = {"UnsortedSegmentMax": "maximum", "UnsortedSegmentMin": "minimum"}


def index_vector(indices: Array) -> Array:
    return indices.to(torch.int64).reshape(indices.numel()).contiguous()


def matrix(x: Array, leading: int) -> View:
    """Contiguous, with that many leading axes as the rows."""
    return x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:])).contiguous().view


def in_range(tracer: Tracer, indices: Array, limit: int) -> Task:
    return tracer.require((indices >= 0) & (indices < limit))


def take(tracer: Tracer, table: Array, indices: Array, axis: int = 0) -> Array:
    before, size, after = table.shape[:axis], table.shape[axis], table.shape[axis + 1 :]
    flat = index_vector(indices)
    outer, width = math.prod(before), math.prod(after)
    (picked,) = tracer.flow.routine(
        "gather",
        [table.reshape(outer, size, width).contiguous().view, flat.view],
        [((*before, *indices.shape, *after), table.view.dtype)],
        after=in_range(tracer, flat, size),
    )
    return table.viewing(picked)


@lowers("Gather", "GatherV2")
def _(tracer: Tracer, step: Step, table: Array, indices: Array, axis: Any = 0) -> Array:
    axis, batch_dims = range(table.ndim)[only(axis)], step.op.attrs.get("batch_dims")
    if not batch_dims:
        return take(tracer, table, indices, axis)
    if axis != batch_dims:
        raise Unsupported("a batch of gathers along a later axis")
    expect(indices.shape[:axis] == table.shape[:axis])
    size, count, indices = table.shape[axis], math.prod(table.shape[:axis]), indices.to(torch.int64)
    in_range(tracer, indices, size)
    starts = positions(indices, count).reshape(*table.shape[:axis], *[1] * (indices.ndim - axis))
    return take(
        tracer, table.reshape(count * size, *table.shape[axis + 1 :]), starts * size + indices
    )


def _flat_indices(tracer: Tracer, indices: Array, shape: Sequence[int]) -> Array:
    """The row that each vector of indices names, with the axes that it covers joined into one."""
    if not 0 < indices.shape[-1] <= len(shape):
        raise Misfit("the indices do not fit")
    flat: Any = 0
    for index, size in zip(indices.to(torch.int64).unbind(-1), shape):
        in_range(tracer, index, size)
        flat = flat * size + index
    return flat


@lowers("GatherNd")
def _(tracer: Tracer, step: Step, table: Array, indices: Array) -> Array:
    flat, depth = _flat_indices(tracer, indices, table.shape), indices.shape[-1]
    return take(tracer, table.reshape(math.prod(table.shape[:depth]), *table.shape[depth:]), flat)


@lowers("ScatterNd", when=in_float32)
def _(tracer: Tracer, step: Step, indices: Array, updates: Array, shape: list[int]) -> Array:
    flat, depth = _flat_indices(tracer, indices, shape), indices.shape[-1]
    if updates.shape != (*flat.shape, *shape[depth:]) or not is_shape(shape):
        raise Misfit("the updates do not fit")
    inputs = [matrix(updates, flat.ndim), index_vector(flat).view]
    table = math.prod(shape[:depth]), *shape[depth:]
    summed = _summed(tracer, inputs, table, after=in_range(tracer, flat, table[0]))
    return updates.viewing(summed).reshape(shape)


def _summed(tracer: Tracer, inputs: Sequence[View], shape: Sequence[int], **options: Any) -> View:
    result = (shape[0], math.prod(shape[1:])), inputs[0].dtype
    return tracer.flow.routine("sum_rows", inputs, [result], **options)[0]


@lowers("UnsortedSegmentSum", *_EXTREMES, when=in_float32)
def _(tracer: Tracer, step: Step, data: Array, ids: Array, count: int) -> Array:
    if data.shape[: ids.ndim] != ids.shape or count < 0:
        raise Misfit("the ids do not fit the data")
    flat, shape = index_vector(ids), (count, *data.shape[ids.ndim :])
    inputs, checked = [matrix(data, ids.ndim), flat.view], tracer.require(flat < count)
    if not (operation := _EXTREMES.get(step.op.type)):
        return data.viewing(_summed(tracer, inputs, shape, after=checked)).reshape(shape)
    tracer.require(data == data)
    result = (count, inputs[0].shape[1]), data.view.dtype
    (found,) = tracer.extra("extreme_rows", inputs, [result], checked, how=operation)
    return data.viewing(found).reshape(shape)


@lowers("Unique", when=lambda op: op.inputs[0].dtype.is_integer)
def _(tracer: Tracer, step: Step, x: Array) -> list[Array]:
    """Only for the sparse updates that `Eligibility` bundles it with."""
    (length,) = x.shape
    results = [((length,), _INT64), ((length,), _INT64), ((), _INT64)]
    distinct, places, found = tracer.flow.routine("unique", [index_vector(x).view], results)
    tracer.distinct_counts[distinct.buffer] = found
    return [x.viewing(distinct), x.viewing(places)]


@lowers("SparseTensorDenseMatMul", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, indices: Array, values: Array, shape: Any, dense: Array) -> Array:
    attrs = step.op.attrs
    dense = dense.permute([1, 0]) if attrs["adjoint_b"] else dense
    order = slice(None, None, -1 if attrs["adjoint_a"] else 1)
    height, depth = shape[order]
    targets, sources = map(index_vector, indices.unbind(1)[order])
    if dense.ndim != 2 or depth != dense.shape[0] or values.shape != targets.shape or height < 0:
        raise Misfit("the shapes do not fit")
    checked = tracer.require(
        (targets >= 0) & (targets < height) & (sources >= 0) & (sources < depth)
    )
    weighting = {"sources": sources.view, "weights": values.contiguous().view}
    inputs = [matrix(dense, 1), targets.view]
    return dense.viewing(
        _summed(tracer, inputs, (height, dense.shape[1]), after=checked, **weighting)
    )
