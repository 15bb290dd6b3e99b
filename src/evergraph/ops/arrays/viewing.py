"""Seeing the same data under another type or a surer shape, and shapes under broadcasting."""

from typing import Any

import numpy as np

from evergraph.base.dtypes import DType
from evergraph.graph import (
    OpDef,
    ShapeLike,
    Tensor,
    TensorLike,
    TensorShape,
    as_shape,
    attr,
    broadcast_shape,
    merge_sizes,
)
from evergraph.ops.arrays.common import INDEX32, bracketed, invalid
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "bitcast", "broadcast_dynamic_shape", "broadcast_static_shape", "ensure_shape",
    "guarantee_const",
]  # fmt: skip

BITCAST = OpDef("Bitcast(input: T) -> type")
BITCAST.no_gradient()


def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    return BITCAST(input, type=type, name=name)


def _bitcast_sizes(sizes: Any, old: DType, new: DType) -> list[Any]:
    if old.size >= new.size:
        return [*sizes] + [old.size // new.size] * (old.size > new.size)
    merge_sizes(sizes[-1] if sizes else 1, new.size // old.size)
    return [*sizes[:-1]]


@BITCAST.shape
def _(x: Tensor, *, T: DType, type: DType) -> Any:
    if T.kind in "so" or type.kind in "so":
        raise ValueError(f"Cannot bitcast type {T.name} to {type.name}")
    return _bitcast_sizes(x.shape.sizes, T, type) if x.shape else None


@BITCAST.kernel
def _(x: Value, *, T: DType, type: DType) -> Value:
    sizes = _bitcast_sizes(x.shape, T, type)
    # A fresh copy is aligned for any type.
    return x.new_empty(x.numel()).copy_(x.reshape(-1)).view(torch_dtype(type)).reshape(sizes)


ENSURE_SHAPE = OpDef("EnsureShape(input: T) -> T", traceable=True, shape=attr.SHAPE)
ENSURE_SHAPE.shape(lambda x, *, shape: x.shape.merge_with(shape))
ENSURE_SHAPE.gradient(lambda op, grad: grad)


def ensure_shape(x: TensorLike, shape: ShapeLike, name: str | None = None) -> Tensor:
    return ENSURE_SHAPE(x, shape=as_shape(shape), name=name)


@ENSURE_SHAPE.kernel
def _(x: Any, *, op: Any, shape: TensorShape) -> Any:
    if not shape.is_compatible_with(x.shape):
        raise invalid(
            f"Shape of tensor {op.inputs[0].op.name} {bracketed(x.shape)} is not compatible with "
            f"expected shape {shape.bracketed()}."
        )
    return x


GUARANTEE_CONST = OpDef("GuaranteeConst(input: T) -> T", forwards=True)
GUARANTEE_CONST.shape(lambda x: x.shape)
GUARANTEE_CONST.kernel(lambda x: x)


def guarantee_const(input: TensorLike, name: str | None = None) -> Tensor:
    return GUARANTEE_CONST(input, name=name)


BROADCAST_ARGS = OpDef("BroadcastArgs(#s0: T, #s1: T) -> T", on_host=True, T=INDEX32)
BROADCAST_ARGS.no_gradient()


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    return BROADCAST_ARGS(shape_x, shape_y)


def broadcast_static_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    return broadcast_shape(as_shape(shape_x), as_shape(shape_y))


@BROADCAST_ARGS.shape
def _(*shapes: Tensor) -> Any:
    ranks = [shape.shape.with_rank(1)[0].value for shape in shapes]
    return [None if None in ranks else max(ranks)]


@BROADCAST_ARGS.kernel
def _(first: list[int], second: list[int]) -> Any:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise invalid(f"Incompatible shapes: {bracketed(first)} vs. {bracketed(second)}") from None
