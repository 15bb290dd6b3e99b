"""Tensors of one value, and one-hot rows."""

from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.arrays.common import INDEX32, as_list, invalid, only, shape_tensor
from evergraph.ops.static import static_int, static_ints
from evergraph.ops.values import Value

__all__ = ["fill", "one_hot", "ones", "ones_like", "zeros", "zeros_like"]

# Anything larger is a Fill, which keeps saved graphs small.
_LARGEST_CONSTANT = 999

FILL = OpDef("Fill(#dims: index_type, value: T) -> T", moves_data=True, index_type=INDEX32)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor of the shape `dims`, full of the scalar `value`."""
    return FILL(dims, value, name=name)


@FILL.shape
def _(dims: Tensor, value: Tensor) -> Any:
    dims.shape.with_rank_at_most(1)
    value.shape.with_rank(0)
    return static_ints(dims)


@FILL.kernel
def _(dims: Any, value: Value) -> Value:
    sizes = as_list(dims)
    if min(sizes, default=0) < 0:
        raise invalid(f"Dimension {min(sizes)} must be >= 0")
    if value.numel() != 1:
        raise invalid(f"value must be a scalar, got shape {list(value.shape)}")
    return value.new_empty(sizes).copy_(value.reshape(()))


FILL.gradient(lambda op, grad: [None, ops.reduce_sum(grad)])


def _element(number: int, dtype: DType) -> np.ndarray:
    if dtype is not dtypes.string:
        return np.array(number, dtype.as_numpy_dtype)
    if number:
        raise TypeError("Expected string, got 1 of type 'int' instead: strings have no ones.")
    return np.array(b"", object)


def _literal_sizes(shape: Any) -> list[int] | None:
    if has_dtype(shape) or (isinstance(shape, list | tuple) and any(map(has_dtype, shape))):
        return None
    known = TensorShape(shape)
    return known.as_list() if known.is_fully_defined() else None


def _filled(number: int, shape: Any, dtype: Any, scope: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    element, sizes = _element(number, dtype), _literal_sizes(shape)
    if sizes is not None and np.prod(sizes) <= _LARGEST_CONSTANT:
        return ops.constant(np.full(sizes, element), dtype, name=scope)
    dims = shape_tensor(shape if sizes is None else sizes, "shape_as_tensor")
    return fill(dims, ops.constant(element, dtype), scope)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of this shape, full of zeros."""
    with name_scope(name, "zeros", [shape]) as scope:
        return _filled(0, shape, dtype, scope)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of this shape, full of ones."""
    with name_scope(name, "ones", [shape]) as scope:
        return _filled(1, shape, dtype, scope)


ZEROS_LIKE = OpDef("ZerosLike(x: T) -> T")
ONES_LIKE = OpDef("OnesLike(x: T) -> T")
for _definition in (ZEROS_LIKE, ONES_LIKE):
    _definition.shape(lambda x: x.shape)
    _definition.no_gradient()
ONES_LIKE.kernel(lambda x: torch.ones_like(x))


@ZEROS_LIKE.kernel
def _(x: Any) -> Any:
    if isinstance(x, Value):
        return torch.zeros_like(x)
    return np.full(x.shape, b"", object) if isinstance(x, np.ndarray) else x.zeros_like()


def _filled_like(number: int, x: Tensor, dtype: Any, optimize: bool, scope: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype or x.dtype).base_dtype
    if dtype.kind != "o" and optimize and x.shape.is_fully_defined():
        return _filled(number, x.shape, dtype, scope)
    if not number and dtype is x.dtype.base_dtype:
        return ZEROS_LIKE(x, name=scope)
    return _filled(number, ops.shape(x) if optimize else ops.shape_n([x])[0], dtype, scope)


@overloadable
def zeros_like(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Zeros in the tensor's shape, and in its type unless `dtype` is given."""
    with name_scope(name, "zeros_like", [tensor]) as scope:
        return _filled_like(0, convert_to_tensor(tensor, name="tensor"), dtype, optimize, scope)


@overloadable
def ones_like(
    tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Ones in the tensor's shape, and in its type unless `dtype` is given."""
    with name_scope(name, "ones_like", [tensor]) as scope:
        return _filled_like(1, convert_to_tensor(tensor, name="tensor"), dtype, optimize, scope)


ONE_HOT = OpDef(
    "OneHot(indices: TI, #depth: int32, on_value: T, off_value: T) -> T",
    moves_data=True,
    axis=attr.INT(-1),
    TI=attr.one_of(dtypes.uint8, dtypes.int32, dtypes.int64)(dtypes.int64),
)
ONE_HOT.no_gradient()


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """For each index, a row of `depth` values that is on at that index only."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
        given = {}
        for label, value in (("on_value", on_value), ("off_value", off_value)):
            if value is None:
                continue
            given[label] = convert_to_tensor(value, name=label, preferred_dtype=dtype)
            found = given[label].dtype.base_dtype
            if dtype not in (None, found):
                raise TypeError(f"dtype {found} of {label} does not match dtype parameter {dtype}")
        dtype = next((each.dtype for each in given.values()), dtype or dtypes.float32).base_dtype
        for label, number in (("on_value", 1), ("off_value", 0)):
            if label not in given:
                given[label] = ops.constant(_element(number, dtype), dtype, name=label)
        return ONE_HOT(indices, depth, given["on_value"], given["off_value"], axis=axis, name=scope)


def _depth_axis(axis: int, rank: int) -> int:
    if not -1 <= axis <= rank:
        raise ValueError(f"Expected axis to be -1 or between [0, {rank + 1}), but got {axis}")
    return rank if axis == -1 else axis


@ONE_HOT.shape
def _(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, op: Operation) -> Any:
    if not indices.shape:
        return None
    sizes = indices.shape.as_list()
    sizes.insert(_depth_axis(op.attrs["axis"], len(sizes)), static_int(depth))
    return sizes


@ONE_HOT.kernel
def _(indices: Value, depth: Any, on: Value, off: Value, *, axis: int) -> Value:
    depth, axis = only(depth), _depth_axis(axis, indices.ndim)
    if depth < 0 or on.ndim or off.ndim:
        raise invalid("depth must be non-negative, and on_value and off_value must be scalars")
    classes = torch.arange(depth, device=indices.device).view(depth, *[1] * (indices.ndim - axis))
    return torch.where(indices.unsqueeze(axis) == classes, on, off)
