"""The torch functions that an Array understands, in terms of the compiler's few operations."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph.compiler.arrays import FUNCTIONS, Array, combine, consecutive, index_along, unified
from evergraph.ir import primitives, views
from evergraph.ir.refusals import Unsupported


def _function(function: Callable[..., Any]) -> Callable[..., Any]:
    FUNCTIONS[function.__name__.strip("_")] = function
    return function


for _name in primitives.FUNCTIONS:
    FUNCTIONS[_name] = functools.partial(combine, _name, floating=True)
for _name in ("maximum", "minimum"):
    FUNCTIONS[_name] = functools.partial(combine, _name)
for _name in ("add", "sub", "mul", "neg", "lt", "le", "gt", "ge", "eq", "ne"):
    FUNCTIONS[_name] = getattr(operator, _name)
for _prefix in ("logical", "bitwise"):
    for _name, _operator in (
        ("and", operator.and_),
        ("or", operator.or_),
        ("xor", operator.xor),
        ("not", operator.invert),
    ):
        FUNCTIONS[f"{_prefix}_{_name}"] = _operator

FUNCTIONS |= {
    "div": lambda x, y: combine("divide", x, y),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "relu": lambda x: combine("maximum", x, 0),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "zeros_like": lambda x: x.full(x.shape, 0),
    "ones_like": lambda x: x.full(x.shape, 1),
}


@_function
def _abs(x: Array) -> Array:
    return combine("abs", x) if x.is_floating_point() else where(x < 0, -x, x)


@_function
def where(condition: Array, chosen: Any, other: Any) -> Array:
    if not isinstance(chosen, Array) and not isinstance(other, Array):
        chosen = condition.viewing(condition.flow.scalar(chosen, np.dtype(np.float32)))
    operands = [condition, *unified([chosen, other])]
    return condition.viewing(
        condition.flow.map("select", [each.view for each in operands], operands[1].view.dtype)
    )


@_function
def clamp(x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else combine("maximum", x, min)
    return x if max is None else combine("minimum", x, max)


@_function
def remainder(x: Array, y: Array) -> Array:
    rest = x.fmod(y)
    return where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


@_function
def log1p(x: Array) -> Array:
    # Dividing by the rounded sum's excess over one cancels the rounding.
    rounded = 1 + x
    return where((rounded == 1) | (x == np.inf), x, rounded.log() * (x / (rounded - 1)))


@_function
def _pow(x: Any, y: Any) -> Array:
    x, y = unified([x, y], floating=True)
    exponent = y.view.number
    if exponent not in (1, 2, 3, 4, -1, -2):
        return combine("pow", x, y)
    product = functools.reduce(operator.mul, [x] * int(abs(exponent)))
    return (product if exponent > 0 else 1 / product).expand(views.common_shape(x.shape, y.shape))


@_function
def _sum(x: Array, axes: Any = None, keepdim: bool = False, dtype: Any = None) -> Array:
    if not x.is_floating_point() and dtype is None:
        raise Unsupported("a sum that widens its type")
    return x.to(dtype or x.dtype).reduce("add", axes, keepdim)


def shifted_exponentials(x: Array, axis: int) -> tuple[Array, Array, Array]:
    """x less its maximum, the exponentials of that, and their sum."""
    shifted = x - x.reduce("maximum", axis, keep=True)
    exponentials = shifted.exp()
    return shifted, exponentials, exponentials.reduce("add", axis, keep=True)


@_function
def softmax(x: Array, axis: int) -> Array:
    _, exponentials, total = shifted_exponentials(x, axis)
    return exponentials * (1 / total)


@_function
def log_softmax(x: Array, axis: int) -> Array:
    shifted, _, total = shifted_exponentials(x, axis)
    return shifted - total.log()


@_function
def flip(x: Array, axes: Sequence[int]) -> Array:
    for axis in axes:
        x = x.along(axis, slice(None, None, -1))
    return x


@_function
def cat(parts: Sequence[Any], axis: int = 0) -> Array:
    parts = unified(parts)
    first = parts[0]
    if len(parts) == 1:
        return first
    axis = range(first.ndim)[axis]
    sizes = [part.shape[axis] for part in parts]
    shape = (*first.shape[:axis], sum(sizes), *first.shape[axis + 1 :])
    pieces = [
        (index_along(axis, place), part.view) for place, part in zip(consecutive(sizes), parts)
    ]
    return first.viewing(first.flow.assemble(shape, pieces))


@_function
def stack(parts: Sequence[Any], axis: int = 0) -> Array:
    return cat([part.unsqueeze(axis) for part in unified(parts)], axis)
