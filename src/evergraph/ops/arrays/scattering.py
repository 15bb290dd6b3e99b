"""Reading and writing at coordinates: gather_nd, scatter_nd, partitions and stitches."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    ShapeLike,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    name_scope,
    unknown_shape,
)
from evergraph.ops.arrays.common import INDEX32, any_width, bracketed, invalid
from evergraph.ops.arrays.gathering import check_indices
from evergraph.ops.static import static_int, static_shape, static_value
from evergraph.ops.values import Value

__all__ = [
    "dynamic_partition", "dynamic_stitch", "gather_nd", "parallel_dynamic_stitch", "scatter_nd",
    "tensor_scatter_add", "tensor_scatter_sub", "tensor_scatter_update", "unravel_index",
]  # fmt: skip


def flat_positions(indices: Value, shape: Sequence[int], what: str = "param shape") -> Value:
    """For each coordinate along the last axis of `indices`, its row once the axes that it spans
    are flattened into one. A coordinate outside the shape is an error."""
    if not indices.ndim or indices.shape[-1] > len(shape):
        raise invalid(
            f"index innermost dimension length must be <= params rank; saw indices of shape "
            f"{bracketed(indices.shape)} for {bracketed(shape)}"
        )
    depth, indices = indices.shape[-1], indices.long()
    outside = (indices < 0) | (indices >= indices.new_tensor(shape[:depth]))
    if outside.any():
        place = outside.any(-1).nonzero()[0].tolist()
        raise invalid(
            f"indices{bracketed(place) if place else ''} = {indices[tuple(place)].tolist()} does "
            f"not index into {what} {bracketed(shape)}"
        )
    strides = indices.new_tensor([math.prod(shape[axis + 1 : depth]) for axis in range(depth)])
    return (indices * strides).sum(-1).reshape(-1)


def _as_rows(x: Value, depth: int) -> Value:
    return x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])


def _picked_shape(whole: TensorShape, indices: Tensor) -> TensorShape:
    depth = indices.shape.with_rank_at_least(1)[-1].value
    if depth is None or not whole:
        return unknown_shape()
    if depth > len(whole):
        raise ValueError(f"indices.shape[-1] must be <= params.rank, but is {depth}")
    return indices.shape[:-1].concatenate(whole[depth:])


GATHER_ND = OpDef(
    "GatherNd(params: Tparams, indices: Tindices) -> Tparams", moves_data=True, Tindices=attr.INDEX
)
GATHER_ND.shape(lambda params, indices: _picked_shape(params.shape, indices))


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """The elements or slices of `params` whose coordinates are the last axis of `indices`."""
    if isinstance(batch_dims, Tensor) and (known := static_int(batch_dims)) is not None:
        batch_dims = known
    if not batch_dims:
        return GATHER_ND(params, indices, name=name)
    with name_scope(name, "BatchGatherND", [params, indices]):
        indices = convert_to_tensor(indices, name="indices")
        for what, rank in (
            ("indices", indices.shape.rank),
            ("params", convert_to_tensor(params).shape.rank),
        ):
            if batch_dims < 0 or rank is not None and batch_dims >= rank:
                raise ValueError(f"batch_dims = {batch_dims} must be in [0, rank({what}) = {rank})")
        shape = ops.shape(indices, out_type=indices.dtype)
        column = ops.concat([shape[:-1], [1]], 0)
        ones = [ops.ones_like(shape[axis + 1 :]) for axis in range(batch_dims)]
        batch = [
            ops.broadcast_to(
                ops.reshape(ops.range(shape[axis]), ops.concat([[-1], rest], 0)), column
            )
            for axis, rest in enumerate(ones)
        ]
        return GATHER_ND(params, ops.concat([*batch, indices], -1))


@GATHER_ND.kernel
def _(params: Value, indices: Value) -> Value:
    places, depth = flat_positions(indices, params.shape), indices.shape[-1]
    rows = any_width(torch.index_select, _as_rows(params, depth), 0, places.to(params.device))
    return rows.reshape(indices.shape[:-1] + params.shape[depth:])


@GATHER_ND.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    params, indices = op.inputs
    shape = ops.shape(params, out_type=indices.dtype)
    if indices.shape.rank == 2 and indices.shape[1].value == 1:
        return [IndexedSlices(convert_to_tensor(grad), ops.squeeze(indices, -1), shape), None]
    return [scatter_nd(indices, grad, shape), None]


SCATTER_ND = OpDef(
    "ScatterNd(indices: Tindices, updates: T, #shape: Tindices) -> T", Tindices=attr.INDEX
)
NON_ALIASING_ADD = OpDef(
    "ScatterNdNonAliasingAdd(input: T, indices: Tindices, updates: T) -> T", Tindices=attr.INDEX
)
TENSOR_SCATTER_UPDATE, TENSOR_SCATTER_ADD, TENSOR_SCATTER_SUB = (
    OpDef(
        f"TensorScatter{kind}(tensor: T, indices: Tindices, updates: T) -> T",
        moves_data=kind == "Update",
        Tindices=attr.INDEX,
    )
    for kind in ("Update", "Add", "Sub")
)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: ShapeLike, name: str | None = None
) -> Tensor:
    index_type = shape.dtype if isinstance(shape, Tensor) else None
    return SCATTER_ND(indices, updates, shape, Tindices=index_type, name=name)


def tensor_scatter_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    return TENSOR_SCATTER_UPDATE(tensor, indices, updates, name=name)


def tensor_scatter_add(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    return TENSOR_SCATTER_ADD(tensor, indices, updates, name=name)


def tensor_scatter_sub(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    return TENSOR_SCATTER_SUB(tensor, indices, updates, name=name)


def _scattered_shape(whole: TensorShape, indices: Tensor, updates: Tensor) -> TensorShape:
    if whole.num_elements() == 0 and (indices.shape.num_elements() or updates.shape.num_elements()):
        raise ValueError("Indices and updates specified for empty output shape")
    if indices.shape.rank != 1 and 0 not in (indices.shape.sizes or ()):
        check_updates(_picked_shape(whole, indices), indices, updates, whole)
    return whole


def check_updates(
    wanted: TensorShape, indices: Tensor, updates: Tensor, whole: TensorShape
) -> None:
    if wanted.is_compatible_with(updates.shape):
        return
    outer = len(indices.shape) - 1
    part, of = (
        (f"inner {len(wanted) - outer}", f"input.shape={whole.bracketed()}")
        if wanted[:outer].is_compatible_with(updates.shape[:outer])
        else (f"outer {outer}", f"indices.shape={indices.shape.bracketed()}")
    )
    raise ValueError(
        f"The {part} dimensions of {of} must match "
        f"those of updates.shape={updates.shape.bracketed()}"
    )


def _scatter_into(target: Value, indices: Value, updates: Value, sign: int) -> Value:
    """Adds (1), subtracts (-1) or writes (0) the updates, in place."""
    if not indices.numel() and not updates.numel():
        return target
    if indices.ndim == 1 and updates.shape == indices.shape + target.shape[1:]:
        indices = indices[:, None]
    places, depth = flat_positions(indices, target.shape), indices.shape[-1]
    if updates.shape != indices.shape[:-1] + target.shape[depth:]:
        raise invalid(
            f"Must have updates.shape = indices.shape[:-1] + shape[{depth}:], got updates.shape "
            f"{bracketed(updates.shape)}, indices.shape {bracketed(indices.shape)}, shape "
            f"{bracketed(target.shape)}"
        )
    rows, updates = _as_rows(target, depth), _as_rows(updates, indices.ndim - 1)
    if sign:
        rows.index_add_(0, places.to(rows.device), updates if sign > 0 else -updates)
    else:
        _write_rows(rows, places.to(rows.device), updates)
    return target


def _write_rows(rows: Value, places: Value, updates: Value) -> None:
    """Where places repeat the last update wins, which torch's threads would not promise."""
    if rows.is_cpu and rows.dtype is not torch.bfloat16:
        rows.numpy()[places.numpy()] = updates.numpy(force=True)
    else:
        rows[places] = updates


def _scatter_kernel(x: Value, indices: Value, updates: Value, *, op: Operation) -> Value:
    sign = {TENSOR_SCATTER_UPDATE: 0, TENSOR_SCATTER_SUB: -1}.get(op.definition, 1)
    return _scatter_into(x.clone(memory_format=torch.contiguous_format), indices, updates, sign)


SCATTER_ND.shape(lambda indices, rows, shape: _scattered_shape(static_shape(shape), indices, rows))


@SCATTER_ND.kernel
def _(indices: Value, rows: Any, shape: list[int]) -> Any:
    if not isinstance(rows, np.ndarray):
        return _scatter_into(rows.new_zeros(shape), indices, rows, 1)
    strings, depth = np.full(shape, b"", object), indices.shape[-1]
    places = flat_positions(indices, shape).numpy()
    np.add.at(strings.reshape(-1, *shape[depth:]), places, rows.reshape(-1, *shape[depth:]))
    return strings


SCATTER_ND.gradient(lambda op, grad: [None, gather_nd(grad, op.inputs[0]), None])
for _definition in (
    TENSOR_SCATTER_UPDATE,
    TENSOR_SCATTER_ADD,
    TENSOR_SCATTER_SUB,
    NON_ALIASING_ADD,
):
    _definition.shape(lambda x, indices, updates: _scattered_shape(x.shape, indices, updates))
    _definition.kernel(_scatter_kernel)
for _definition in (TENSOR_SCATTER_ADD, NON_ALIASING_ADD):
    _definition.gradient(lambda op, grad: [grad, None, gather_nd(grad, op.inputs[1])])
TENSOR_SCATTER_SUB.gradient(lambda op, grad: [grad, None, -gather_nd(grad, op.inputs[1])])


@TENSOR_SCATTER_UPDATE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    _, indices, updates = op.inputs
    kept = tensor_scatter_update(grad, indices, ops.zeros_like(updates))
    return [kept, None, gather_nd(grad, indices)]


DYNAMIC_PARTITION = OpDef(
    "DynamicPartition(data: T, partitions: int32) -> num_partitions*T", moves_data=True
)


def dynamic_partition(
    data: TensorLike, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    return DYNAMIC_PARTITION(data, partitions, num_partitions=num_partitions, name=name)


def _row_shape(data: TensorShape, indices: TensorShape) -> TensorShape:
    """What is left of `data` after the axes that `indices` covers."""
    if not indices or not data:
        return unknown_shape()
    if not data[: len(indices)].is_compatible_with(indices):
        raise ValueError(f"data.shape must start with the indices' shape: {data} and {indices}")
    return data[len(indices) :]


DYNAMIC_PARTITION.shape(lambda data, partitions: [None] + _row_shape(data.shape, partitions.shape))


@DYNAMIC_PARTITION.kernel
def _(data: Value, partitions: Value, *, num_partitions: int) -> Sequence[Value]:
    _row_shape(TensorShape(data.shape), TensorShape(partitions.shape))
    check_indices(partitions, num_partitions, "partitions")
    labels = partitions.reshape(-1)
    order = labels.argsort(stable=True).to(data.device)
    rows = any_width(torch.index_select, _as_rows(data, partitions.ndim), 0, order)
    return rows.split_with_sizes(labels.bincount(minlength=num_partitions).tolist())


@DYNAMIC_PARTITION.gradient
def _(op: Operation, *grads: Any) -> list[Any]:
    data, partitions = op.inputs
    places = ops.reshape(ops.range(ops.size(partitions)), ops.shape(partitions))
    parts = [ops.zeros_like(y) if grad is None else grad for y, grad in zip(op.outputs, grads)]
    rows = dynamic_stitch(dynamic_partition(places, partitions, len(parts)), parts)
    return [ops.reshape(rows, ops.shape(data)), None]


DYNAMIC_STITCH, PARALLEL_DYNAMIC_STITCH = (
    OpDef(f"{op_type}(indices: N*int32, data: N*T) -> T", moves_data=True)
    for op_type in ("DynamicStitch", "ParallelDynamicStitch")
)


def dynamic_stitch(indices: TensorLike, data: TensorLike, name: str | None = None) -> Tensor:
    return DYNAMIC_STITCH(indices, data, name=name)


def parallel_dynamic_stitch(
    indices: TensorLike, data: TensorLike, name: str | None = None
) -> Tensor:
    return PARALLEL_DYNAMIC_STITCH(indices, data, name=name)


def _stitched_shape(indices: list[Tensor], data: list[Tensor]) -> TensorShape:
    row = unknown_shape()
    for places, part in zip(indices, data):
        row = row.merge_with(_row_shape(part.shape, places.shape))
    known = [static_value(each) for each in indices]
    if any(each is None for each in known):
        return [None] + row
    return [max(each.max(initial=-1) for each in known) + 1] + row


def _stitch_kernel(indices: list[Value], data: list[Value]) -> Value:
    for each, part in zip(indices, data):
        _row_shape(TensorShape(part.shape), TensorShape(each.shape))
    places = torch.cat([each.reshape(-1) for each in indices]).long()
    rows = torch.cat([_as_rows(part, each.ndim) for each, part in zip(indices, data)])
    count = int(places.max()) + 1 if len(places) else 0
    check_indices(places, count)
    merged = rows.new_zeros(count, *rows.shape[1:])
    _write_rows(merged, places.to(rows.device), rows)
    return merged


def _stitch_gradient(op: Operation, grad: Any) -> list[Any]:
    indices, grad = op.inputs[: op.attrs["N"]], convert_to_tensor(grad)
    return [None] * len(indices) + [ops.gather(grad, each) for each in indices]


for _definition in (DYNAMIC_STITCH, PARALLEL_DYNAMIC_STITCH):
    _definition.shape(_stitched_shape)
    _definition.kernel(_stitch_kernel)
    _definition.gradient(_stitch_gradient)

UNRAVEL_INDEX = OpDef("UnravelIndex(indices: Tidx, #dims: Tidx) -> Tidx", Tidx=INDEX32)
UNRAVEL_INDEX.shape(lambda indices, dims: dims.shape.with_rank(1).concatenate(indices.shape))
UNRAVEL_INDEX.no_gradient()


def unravel_index(indices: TensorLike, dims: ShapeLike, name: str | None = None) -> Tensor:
    return UNRAVEL_INDEX(indices, dims, name=name)


@UNRAVEL_INDEX.kernel
def _(indices: Value, dims: list[int]) -> Value:
    check_indices(indices, math.prod(dims))
    parts = [indices // math.prod(dims[axis + 1 :]) % size for axis, size in enumerate(dims)]
    return torch.stack(parts)
