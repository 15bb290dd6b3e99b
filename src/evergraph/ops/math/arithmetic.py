"""Sums, products, quotients and powers, element by element."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import callsite, dtypes, errors
from evergraph.base.docstrings import documented
from evergraph.graph import (
    IndexedSlices,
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
from evergraph.ops.math.formulas import (
    WIDE_UNSIGNED,
    Builder,
    Formula,
    binary,
    choose,
    ordered,
    require_same_shapes,
    widened,
)
from evergraph.ops.values import Value

__all__ = [
    "accumulate_n", "add", "add_n", "add_v2", "atan2", "div", "div_no_nan", "divide", "floor_div",
    "floordiv", "floormod", "maximum", "minimum", "mod", "multiply", "multiply_no_nan", "pow",
    "realdiv", "reciprocal_no_nan", "scalar_mul", "squared_difference", "subtract", "truediv",
    "truncatediv", "truncatemod", "xdivy", "xlogy",
]  # fmt: skip


def _is_integer(x: Value) -> bool:
    return not (x.dtype.is_floating_point or x.dtype.is_complex)


def _add(x: Any, y: Any) -> Any:
    if isinstance(x, np.ndarray):
        return np.asarray(x + y, object)
    if x.dtype in WIDE_UNSIGNED:
        return (x.to(torch.int64) + y.to(torch.int64)).to(x.dtype)
    return x + y


def _division(of_floats: Formula, of_signed: Formula, of_unsigned: Callable[..., Any]) -> Formula:
    def kernel(x: Value, y: Value) -> Value:
        if not _is_integer(x):
            return of_floats(x, y)
        if x.numel() and bool((y == 0).any()):
            raise errors.InvalidArgumentError.of("Integer division by zero")
        if x.dtype in WIDE_UNSIGNED:
            result = of_unsigned(x.numpy(force=True), y.numpy(force=True))
            return torch.as_tensor(np.asarray(result), device=x.device)
        return of_signed(x, y)

    return kernel


def _truncated_quotient(x: Value, y: Value) -> Value:
    # The processor traps on the lowest integer over -1.
    flips = (y == -1) & x.dtype.is_signed
    return torch.where(flips, -x, torch.div(x, torch.where(flips, 1, y), rounding_mode="trunc"))


def _floored_quotient(x: Value, y: Value) -> Value:
    quotient = _truncated_quotient(x, y)
    rest = x - quotient * y
    return quotient - ((rest != 0) & ((rest < 0) ^ (y < 0))).to(x.dtype)


def _remainder(function: Formula) -> Formula:
    return lambda x, y: function(x, torch.where((y == -1) & x.dtype.is_signed, 1, y))


def _pow(x: Value, y: Value) -> Value:
    if _is_integer(x) and bool((y < 0).any()):
        raise errors.InvalidArgumentError.of("Integers to negative integer powers are not allowed")
    return torch.pow(x, y)


def _extreme(prefers_second: Formula) -> Formula:
    # With a NaN on either side the first operand wins.
    return lambda x, y: choose(prefers_second(ordered(x), ordered(y)), y, x)


def _squared_difference(x: Value, y: Value) -> Value:
    difference = x - y
    return difference * (difference.conj_physical() if x.dtype.is_complex else difference)


def _zero_where_zero(guard: Value, result: Value) -> Value:
    return torch.where(guard == 0, 0.0, result)


def _masked(keep: Tensor, grad: Tensor) -> Tensor:
    return ops.where_v2(keep, grad, ops.constant(0, grad.dtype))


def _log_of_base(x: Tensor) -> Tensor:
    usable = ops.not_equal(x, 0) if x.dtype.is_complex else x > 0
    return ops.log(ops.where_v2(usable, x, ops.constant(1, x.dtype)))


def _same(grad: Tensor, *_: Tensor) -> Tensor:
    return grad


_ADDABLE = attr.one_of(*(attr.NUMERIC.allowed or ()), dtypes.string)
_QUOTIENT = (
    lambda g, x, y, z: realdiv(g, ops.conj(y)),
    lambda g, x, y, z: g * ops.conj(realdiv(-z, y)),
)
_divide = _division(operator.truediv, _truncated_quotient, np.floor_divide)
_truncate_mod = _division(torch.fmod, _remainder(torch.fmod), np.mod)

ADD = binary("Add", _add, _same, _same, types=_ADDABLE)
ADD_V2 = binary("AddV2", _add, _same, _same)
SUB = binary("Sub", widened(lambda x, y: x - y), _same, lambda g, x, y, z: -g)
MUL = binary(
    "Mul",
    widened(lambda x, y: x * y),
    lambda g, x, y, z: multiply(g, ops.conj(y)),
    lambda g, x, y, z: multiply(g, ops.conj(x)),
)
DIV = binary("Div", _divide, *_QUOTIENT)
REAL_DIV = binary("RealDiv", _divide, *_QUOTIENT)
TRUNCATE_DIV = binary("TruncateDiv", _divide)
FLOOR_DIV = binary(
    "FloorDiv", _division(lambda x, y: torch.floor(x / y), _floored_quotient, np.floor_divide)
)
FLOOR_MOD = binary(
    "FloorMod",
    _division(torch.remainder, _remainder(torch.remainder), np.mod),
    _same,
    lambda g, x, y, z: g * -floor_div(x, y),
    types=attr.REAL,
)
MOD = binary("Mod", _truncate_mod, types=attr.REAL)
TRUNCATE_MOD = binary("TruncateMod", _truncate_mod, types=attr.REAL)
POW = binary(
    "Pow",
    widened(_pow),
    # The gradient comes first in each product, since the rest may overflow by itself.
    lambda g, x, y, z: g * ops.conj(y) * ops.conj(pow(x, y - 1)),
    lambda g, x, y, z: g * ops.conj(z) * ops.conj(_log_of_base(x)),
)
MAXIMUM = binary(
    "Maximum",
    _extreme(operator.lt),
    lambda g, x, y, z: _masked(x >= y, g),
    lambda g, x, y, z: _masked(~(x >= y), g),
    types=attr.REAL,
)
MINIMUM = binary(
    "Minimum",
    _extreme(operator.gt),
    lambda g, x, y, z: _masked(x <= y, g),
    lambda g, x, y, z: _masked(~(x <= y), g),
    types=attr.REAL,
)
SQUARED_DIFFERENCE = binary(
    "SquaredDifference",
    widened(_squared_difference),
    lambda g, x, y, z: g * 2 * (x - y),
    lambda g, x, y, z: g * 2 * (y - x),
)
DIV_NO_NAN = binary(
    "DivNoNan",
    lambda x, y: _zero_where_zero(y, x / y),
    lambda g, x, y, z: div_no_nan(g, ops.conj(y)),
    lambda g, x, y, z: g * ops.conj(div_no_nan(-z, y)),
    types=attr.INEXACT,
)
MUL_NO_NAN = binary(
    "MulNoNan",
    lambda x, y: _zero_where_zero(y, x * y),
    lambda g, x, y, z: multiply_no_nan(g, y),
    lambda g, x, y, z: multiply_no_nan(x, g),
    types=attr.INEXACT,
)
XLOGY = binary(
    "Xlogy",
    lambda x, y: _zero_where_zero(x, x * torch.log(y)),
    lambda g, x, y, z: g * xlogy(ops.cast(ops.not_equal(x, 0), x.dtype), y),
    lambda g, x, y, z: g * xdivy(x, y),
    types=attr.INEXACT,
)
XDIVY = binary(
    "Xdivy",
    lambda x, y: _zero_where_zero(x, x / y),
    lambda g, x, y, z: g * xdivy(ops.cast(ops.not_equal(x, 0), x.dtype), y),
    lambda g, x, y, z: g * xdivy(-x, y * y),
    types=attr.INEXACT,
)
ATAN2 = binary(
    "Atan2",
    lambda y, x: torch.atan2(y, x),
    lambda g, y, x, z: g * x / (x * x + y * y),
    lambda g, y, x, z: g * -y / (x * x + y * y),
    types=attr.FLOATING,
    names="y x",
)


def operands(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Both as tensors; a literal takes the type of the other."""
    if has_dtype(y) and not has_dtype(x):
        return convert_to_tensor(x, y.dtype, "x"), convert_to_tensor(y, name="y")
    x = convert_to_tensor(x, name="x")
    return x, convert_to_tensor(y, None if has_dtype(y) else x.dtype, "y")


def builder(definition: OpDef, public_name: str) -> Builder:
    """The function (x, y, name) that builds an op of two operands."""

    def build(x: Any, y: Any, name: str | None = None) -> Tensor:
        # In a program's own call the first operand sets the type, so maximum(0, x) needs integers.
        if has_dtype(y) and not has_dtype(x) and not callsite.called_by_program():
            return definition(x, y, name=name, **_type_of(definition, y))
        return definition(x, y, name=name)

    build.__name__ = build.__qualname__ = public_name
    return build


def _type_of(definition: OpDef, x: Any) -> dict[str, Any]:
    return {"T": x.dtype} if "T" in definition.attrs else {}


add: Builder = documented(builder(ADD, "add"), "`x + y`, with broadcasting.")
add_v2: Builder = builder(ADD_V2, "add_v2")
subtract: Builder = documented(builder(SUB, "subtract"), "`x - y`, with broadcasting.")
multiply: Builder = documented(
    builder(MUL, "multiply"), "`x * y`, element by element, with broadcasting."
)
realdiv: Builder = builder(REAL_DIV, "realdiv")
floor_div: Builder = builder(FLOOR_DIV, "floor_div")
truncatediv: Builder = builder(TRUNCATE_DIV, "truncatediv")
floormod: Builder = builder(FLOOR_MOD, "floormod")
mod: Builder = floormod
truncatemod: Builder = builder(TRUNCATE_MOD, "truncatemod")
maximum: Builder = documented(
    builder(MAXIMUM, "maximum"), "The larger of each pair of elements, with broadcasting."
)
minimum: Builder = documented(
    builder(MINIMUM, "minimum"), "The smaller of each pair of elements, with broadcasting."
)
squared_difference: Builder = builder(SQUARED_DIFFERENCE, "squared_difference")
xlogy: Builder = builder(XLOGY, "xlogy")
xdivy: Builder = builder(XDIVY, "xdivy")


def _scoped(definition: OpDef, x: Any, y: Any, name: str | None, default_name: str) -> Tensor:
    with name_scope(name, default_name, [x, y]) as scope:
        return definition(*operands(x, y), name=scope)


def pow(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x ** y`, with broadcasting."""
    return _scoped(POW, x, y, name, "Pow")


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    return _scoped(FLOOR_DIV, x, y, name, "floordiv")


def div_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    return _scoped(DIV_NO_NAN, x, y, name, "div_no_nan")


def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    return _scoped(MUL_NO_NAN, x, y, name, "multiply_no_nan")


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    return _scoped(DIV_NO_NAN, 1.0, x, name, "reciprocal_no_nan")


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    return _scoped(ATAN2, y, x, name, "Atan2")


def _division_operands(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    x, y = operands(x, y)
    if x.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(
            f"x and y must have the same dtype, got {x.dtype.base_dtype!r} != "
            f"{y.dtype.base_dtype!r}. Convert one with tf.cast."
        )
    return x, y


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's division: integers are floored."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = _division_operands(x, y)
        return (FLOOR_DIV if x.dtype.is_integer else REAL_DIV)(x, y, name=scope)


@overloadable
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "truediv", [x, y]) as scope:
        x, y = _division_operands(x, y)
        if x.dtype.is_integer:
            dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
            x, y = ops.cast(x, dtype), ops.cast(y, dtype)
        return REAL_DIV(x, y, name=scope)


def divide(x: Any, y: Any, name: str | None = None) -> Any:
    """`x / y`, with broadcasting. Integers give floats."""
    # Without a name this is Python's `/`, so two numbers give a number.
    return x / y if name is None and not isinstance(x, list | tuple) else truediv(x, y, name)


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    x = x if has_dtype(x) else convert_to_tensor(x)
    scalar = convert_to_tensor(scalar, x.dtype, "scalar")
    if scalar.shape.rank != 0:
        raise ValueError(f"Only scalar multiply works, got shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(multiply(scalar, x.values, name), x.indices, x.dense_shape)
    return multiply(scalar, x, name)


_LIST_WANTED = "inputs must be a list of at least one Tensor with the same dtype and shape"
_SUMMABLE = attr.one_of(*(attr.NUMERIC.allowed or ()), dtypes.variant)
ADD_N = OpDef("AddN(inputs: N*T) -> T", formula=True, T=_SUMMABLE)
ACCUMULATE_N = OpDef("AccumulateNV2(inputs: N*T) -> T", formula=True, shape=attr.SHAPE)


def _merged_shape(xs: list[Tensor]) -> TensorShape:
    return functools.reduce(TensorShape.merge_with, (x.shape for x in xs))


def _add_all(xs: list[Any], *, T: dtypes.DType, op: Operation) -> Any:
    if T is dtypes.variant:
        return functools.reduce(operator.add, xs)
    require_same_shapes(op, xs)
    return functools.reduce(_add, xs)


ADD_N.shape(_merged_shape)
ACCUMULATE_N.shape(lambda xs, *, shape: shape.merge_with(_merged_shape(xs)))
for _definition in (ADD_N, ACCUMULATE_N):
    _definition.kernel(_add_all)
    _definition.gradient(lambda op, grad: [grad] * len(op.inputs))


def _summands(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError(_LIST_WANTED)
    return list(inputs)


@overloadable
def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape."""
    inputs = _summands(inputs)
    if len(inputs) > 1:
        return ADD_N(inputs, name=name)
    return ops.identity(inputs[0], name) if name else convert_to_tensor(inputs[0])


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    inputs = [convert_to_tensor(x) for x in _summands(inputs)]
    if len({x.dtype.base_dtype for x in inputs}) > 1:
        raise ValueError(_LIST_WANTED)
    if tensor_dtype is not None and inputs[0].dtype.base_dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but input is of type {inputs[0].dtype}")
    shape = TensorShape(shape).merge_with(_merged_shape(inputs))
    if len(inputs) == 1:
        return add_n(inputs, name)
    return ACCUMULATE_N(inputs, shape=shape, name=name)
