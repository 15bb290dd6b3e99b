"""Picking elements by index, and IndexedSlices, which is what their gradient is."""

import math
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    Tensor,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
    register_tensor_conversion_function,
    unknown_shape,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.arrays.common import any_width, invalid, only, positive_axis
from evergraph.ops.static import static_int, static_shape
from evergraph.ops.values import Value

__all__ = ["batch_gather", "gather"]

GATHER_V2 = OpDef(
    "GatherV2(params: Tparams, indices: Tindices, #axis: Taxis) -> Tparams",
    moves_data=True,
    batch_dims=attr.INT(0),
    Tindices=attr.INDEX,
    Taxis=attr.INDEX,
)
GATHER = OpDef(
    "Gather(params: Tparams, indices: Tindices) -> Tparams",
    moves_data=True,
    validate_indices=attr.BOOL(True),
    Tindices=attr.INDEX,
)


@overloadable
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices of `params` at `indices` along an axis.

    Indices are always checked, whatever `validate_indices` says, as in TensorFlow.
    """
    batch_dims = batch_dims or 0
    if batch_dims < 0:
        indices = convert_to_tensor(indices)
        batch_dims = positive_axis(batch_dims, len(indices.shape), "batch_dims")
    axis = batch_dims if axis is None else axis
    if isinstance(indices, list | tuple | range) and not indices:
        indices = ops.zeros([0], dtypes.int32)
    return GATHER_V2(params, indices, axis, batch_dims=batch_dims, name=name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert_to_tensor(indices, name="indices")
        if not indices.shape:
            raise ValueError("batch_gather does not allow indices with unknown shape.")
        return gather(params, indices, batch_dims=len(indices.shape) - 1)


def gathered_sizes(params: Any, indices: Any, axis: int, batch_dims: int) -> list[Any]:
    if not params:
        raise ValueError("Shape must be at least rank 1 but is rank 0")
    axis = positive_axis(axis, len(params))
    if batch_dims > min(axis, len(indices)):
        raise ValueError(f"batch_dims = {batch_dims} must not exceed axis, or the rank of indices")
    batch = map(merge_sizes, params[:batch_dims], indices[:batch_dims])
    return [*batch, *params[batch_dims:axis], *indices[batch_dims:], *params[axis + 1 :]]


def _gather_shape(params: Tensor, indices: Tensor, axis: int | None, batch_dims: int = 0) -> Any:
    if not params.shape or not indices.shape:
        return None
    if axis is None:
        return unknown_shape(len(params.shape) + len(indices.shape) - 1 - batch_dims)
    return gathered_sizes(params.shape.sizes, indices.shape.sizes, axis, batch_dims)


def check_indices(indices: Value, limit: int, label: str = "indices") -> None:
    """Raises TensorFlow's error for the first index outside [0, limit)."""
    bad = ((indices < 0) | (indices >= limit)).nonzero()
    if len(bad):
        place = bad[0].tolist()
        where = f"[{','.join(map(str, place))}]" if place else ""
        raise invalid(f"{label}{where} = {int(indices[tuple(place)])} is not in [0, {limit})")


def gather_values(params: Value, indices: Value, axis: int = 0, batch_dims: int = 0) -> Value:
    sizes = gathered_sizes(params.shape, indices.shape, axis, batch_dims)
    axis %= params.ndim
    limit = params.shape[axis]
    # On the CPU index_select checks for itself. Elsewhere a bad index would end the process.
    if batch_dims or not params.is_cpu or not params.numel():
        check_indices(indices, limit)
    if batch_dims:
        batch = math.prod(params.shape[:batch_dims])
        outer, inner = math.prod(params.shape[batch_dims:axis]), math.prod(params.shape[axis + 1 :])
        places = indices.reshape(batch, 1, math.prod(indices.shape[batch_dims:]), 1).long()
        places = places.expand(-1, outer, -1, inner)
        blocks = params.reshape(batch, outer, limit, inner)
        return any_width(torch.gather, blocks, 2, places).reshape(sizes)
    try:
        places = indices.reshape(-1).to(params.device)
        return any_width(torch.index_select, params, axis, places).reshape(sizes)
    except (IndexError, RuntimeError):
        check_indices(indices, limit)
        raise


def _rows_gradient(params: Tensor, indices: Tensor, grad: Any) -> IndexedSlices:
    shape = ops.shape(params)
    if indices.shape.rank == 1:
        return IndexedSlices(convert_to_tensor(grad), indices, shape)
    row: Any = params.shape[1:]
    if row.is_fully_defined() and row.num_elements():
        row_shape: Any = [-1, *row.as_list()]
    else:
        row_shape = ops.concat([[ops.size(indices)], shape[1:]], 0)
    return IndexedSlices(ops.reshape(grad, row_shape), ops.reshape(indices, [-1]), shape)


def _scattered_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Sees `params` as [batch, outer, axis, inner], and adds the gradient's rows into that."""
    params, indices, axis = op.inputs
    batch_dims, shape = op.attrs["batch_dims"], ops.shape(params)
    along: Any = static_int(axis)
    if along is None:
        along = ops.cast(axis, dtypes.int32) % ops.rank(params)
    known = params.shape.is_fully_defined() and isinstance(along, int)
    sizes, product = (params.shape.as_list(), math.prod) if known else (shape, ops.reduce_prod)
    limit = sizes[along]
    batch, outer = product(sizes[:batch_dims]), product(sizes[batch_dims:along])
    inner = product(sizes[along:][1:])
    count = ops.reduce_prod(ops.shape(indices)[batch_dims:])
    places = ops.reshape(ops.cast(indices, dtypes.int32), [batch, count])
    if batch_dims:
        places += ops.expand_dims(ops.range(batch) * limit, 1)
    rows = ops.transpose(ops.reshape(grad, [batch, outer, count, inner]), [0, 2, 1, 3])
    total = ops.unsorted_segment_sum(rows, places, batch * limit)
    total = ops.transpose(ops.reshape(total, [batch, limit, outer, inner]), [0, 2, 1, 3])
    return ops.reshape(total, shape)


@GATHER_V2.shape
def _(params: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Any:
    return _gather_shape(params, indices, static_int(axis), batch_dims)


@GATHER_V2.kernel
def _(params: Value, indices: Value, axis: Any, *, batch_dims: int) -> Value:
    return gather_values(params, indices, only(axis), batch_dims)


@GATHER_V2.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    params, indices, axis = op.inputs
    if static_int(axis) == 0:
        return [_rows_gradient(params, indices, grad), None, None]
    return [_scattered_gradient(op, grad), None, None]


GATHER.shape(lambda params, indices: _gather_shape(params, indices, 0))
GATHER.kernel(gather_values)
GATHER.gradient(lambda op, grad: [_rows_gradient(op.inputs[0], op.inputs[1], grad), None])


def _dense_rows(value: IndexedSlices, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    if value.dense_shape is None:
        raise ValueError(
            f"Tensor conversion requested for IndexedSlices without dense_shape: {value}"
        )
    dense_shape = convert_to_tensor(value.dense_shape)
    shape = static_shape(dense_shape)
    count = dense_shape[0] if shape[0].value is None else shape[0].value
    dense = ops.unsorted_segment_sum(value.values, value.indices, count, name=name)
    dense.set_shape(shape)
    return dense


register_tensor_conversion_function(IndexedSlices, _dense_rows)
