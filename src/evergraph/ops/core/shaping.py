"""Asking for a tensor's shape, and giving it another."""

import math
import sys
from typing import Any

import torch

from evergraph import ops
from evergraph.base import callsite, dtypes, errors, releases
from evergraph.base.dtypes import DType
from evergraph.graph import (
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    convert_to_tensor_or_sparse_tensor,
    name_scope,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.static import static_ints, static_shape
from evergraph.ops.values import Value, torch_dtype

__all__ = ["rank", "reshape", "shape", "shape_n", "size"]

SHAPE = OpDef("Shape(input: T) -> out_type", reads_shapes=True, out_type=attr.INDEX(dtypes.int32))
SHAPE_N = OpDef(
    "ShapeN(input: N*T) -> N*out_type", reads_shapes=True, out_type=attr.INDEX(dtypes.int32)
)
SIZE = OpDef("Size(input: T) -> out_type", reads_shapes=True, out_type=attr.INDEX(dtypes.int32))
RANK = OpDef("Rank(input: T) -> int32", reads_shapes=True)

for _definition in (SHAPE, SHAPE_N, SIZE, RANK):
    _definition.no_gradient()
SHAPE.shape(lambda x: [x.shape.rank])
SHAPE_N.shape(lambda xs: [[x.shape.rank] for x in xs])
SIZE.shape(lambda x: [])
RANK.shape(lambda x: [])


def _sizes(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


@SHAPE.kernel
def _shape_kernel(x: Any, *, out_type: DType) -> Value:
    return torch.tensor(_sizes(x), dtype=torch_dtype(out_type), device="cpu")


@SHAPE_N.kernel
def _(xs: list[Any], *, out_type: DType) -> list[Value]:
    return [_shape_kernel(x, out_type=out_type) for x in xs]


@SIZE.kernel
def _(x: Any, *, out_type: DType) -> Value:
    return torch.tensor(math.prod(_sizes(x)), dtype=torch_dtype(out_type), device="cpu")


@RANK.kernel
def _(x: Any) -> Value:
    return torch.tensor(len(_sizes(x)), dtype=torch.int32, device="cpu")


def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The tensor's sizes during a run, as a vector."""
    with name_scope(name, "Shape", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return ops.cast(x.dense_shape, out_type, scope)
        if x.shape.is_fully_defined():
            return ops.constant(x.shape.as_list(), out_type, name=scope)
        return SHAPE(x, out_type=out_type, name=scope)


def shape_internal(
    input: Any, name: str | None = None, optimize: bool = True, out_type: Any = dtypes.int32
) -> Tensor:
    """Without `optimize`, the shape is read at run time even if it is known now."""
    return shape(input, name, out_type) if optimize else SHAPE(input, out_type=out_type, name=name)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    return SHAPE_N(input, out_type=out_type, name=name)


@overloadable
def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """How many elements the tensor has during a run."""
    with name_scope(name, "Size", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return ops.reduce_prod(ops.cast(x.dense_shape, out_type), name=scope)
        if x.shape.is_fully_defined():
            return ops.constant(x.shape.num_elements(), out_type, name=scope)
        return SIZE(x, out_type=out_type, name=scope)


@overloadable
def rank(input: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Rank", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return size(x.dense_shape, scope)
        return ops.constant(x.shape.rank, name=scope) if x.shape else RANK(x, name=scope)


def _sparse_shape(self: SparseTensor) -> TensorShape:
    return static_shape(self.dense_shape)


def _sparse_shape_attribute(self: SparseTensor) -> Any:
    is_users = not callsite.is_internal(sys._getframe(1).f_code.co_filename)
    if is_users and releases.SPARSE_SHAPE_IS_A_TENSOR.meant:
        return self.dense_shape
    return _sparse_shape(self)


SparseTensor.get_shape = _sparse_shape  # type: ignore[method-assign]
SparseTensor.shape = property(_sparse_shape_attribute)  # type: ignore[attr-defined]

RESHAPE = OpDef(
    "Reshape(tensor: T, #shape: Tshape) -> T",
    traceable=True,
    moves_data=True,
    Tshape=attr.INDEX(dtypes.int32),
)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, to take what is left."""
    return RESHAPE(tensor, shape, name=name)


def reshaped_sizes(old: Any, new: list[Any]) -> list[Any]:
    """`new` with its -1 worked out where it can be; either may hold Nones."""
    if new.count(-1) > 1 or any(n is not None and n < -1 for n in new):
        raise ValueError(f"Only one size may be -1, and none less, but the shape is {new}")
    sizes = [None if n == -1 else n for n in new]
    if old is None or None in old or sizes.count(None) > 1:
        return sizes
    count, known = math.prod(old), math.prod(n for n in sizes if n is not None)
    if None not in sizes and count != known:
        raise ValueError(
            f"Cannot reshape a tensor with {count} elements to shape "
            f"{TensorShape(new).bracketed()} ({known} elements)"
        )
    if None in sizes and known:
        if count % known:
            raise ValueError(f"Dimension size must be evenly divisible by {known} but is {count}")
        sizes[sizes.index(None)] = count // known
    return sizes


@RESHAPE.shape
def _(x: Tensor, shape: Tensor) -> Any:
    shape.shape.with_rank_at_most(1)
    sizes = static_ints(shape)
    return None if sizes is None else reshaped_sizes(x.shape.sizes, sizes)


@RESHAPE.kernel
def _reshaped(x: Value, shape: Any) -> Value:
    try:
        return x.reshape(shape)
    except RuntimeError:
        known = math.prod(n for n in shape if n != -1)
        if known == 0 and x.numel() == 0:
            rest = math.prod(filter(None, x.shape)) // math.prod(n for n in shape if n > 0)
            return x.reshape([rest if n == -1 else n for n in shape])
        wanted = f"requires a multiple of {known}" if -1 in shape else f"has {known}"
        raise errors.InvalidArgumentError.of(
            f"Input to reshape is a tensor with {x.numel()} values, but the requested shape "
            f"{wanted}"
        ) from None


@RESHAPE.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [reshape(convert_to_tensor(grad), shape(op.inputs[0])), None]
