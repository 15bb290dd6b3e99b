"""Functions of one argument, element by element."""

import math
from collections.abc import Callable
from typing import Any

import torch

from evergraph import ops
from evergraph.base.docstrings import documented
from evergraph.graph import OpDef, SparseTensor, Tensor, attr, convert_to_tensor, name_scope
from evergraph.graph.overloading import overloadable
from evergraph.ops.math.formulas import Builder, Formula, binary, unary, widened
from evergraph.ops.values import Value

__all__ = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "erfc",
    "exp", "expm1", "floor", "is_finite", "is_inf", "is_nan", "log", "log1p", "log_sigmoid",
    "negative", "reciprocal", "rint", "round", "rsqrt", "sigmoid", "sigmoid_grad", "sign", "sin",
    "sinh", "sqrt", "square", "tan", "tanh", "tanh_grad",
]  # fmt: skip


def _conjugate(y: Value) -> Value:
    return y.conj_physical() if y.dtype.is_complex else y


def _from_output(op_type: str, slope: Formula, curvature: Callable[[Tensor], Tensor]) -> OpDef:
    """The gradient op (y, dy) -> dy * slope(y). `curvature` is the derivative of `slope`."""
    definition: OpDef = binary(
        op_type,
        lambda y, dy: slope(_conjugate(y), dy),
        lambda g, y, dy, z: ops.conj(g) * dy * ops.conj(curvature(y)),
        lambda g, y, dy, z: definition(ops.conj(y), g),
        types=attr.INEXACT,
        names="y dy",
    )
    return definition


TANH_GRAD = _from_output("TanhGrad", lambda y, dy: dy * (1 - y * y), lambda y: -2 * y)
SIGMOID_GRAD = _from_output("SigmoidGrad", lambda y, dy: dy * y * (1 - y), lambda y: 1 - 2 * y)
SQRT_GRAD = _from_output(
    "SqrtGrad", lambda y, dy: torch.where(dy == 0, 0.0, 0.5 * dy / y), lambda y: -0.5 / (y * y)
)
RSQRT_GRAD = _from_output(
    "RsqrtGrad",
    lambda y, dy: torch.where(dy == 0, 0.0, -0.5 * (dy * y) * (y * y)),
    lambda y: -1.5 * y * y,
)
RECIPROCAL_GRAD, INV_GRAD = (
    _from_output(name, lambda y, dy: torch.where(dy == 0, 0.0, -dy * y * y), lambda y: -2 * y)
    for name in ("ReciprocalGrad", "InvGrad")
)


def tanh_grad(y: Any, dy: Any, name: str | None = None) -> Tensor:
    return TANH_GRAD(y, dy, name=name)


def sigmoid_grad(y: Any, dy: Any, name: str | None = None) -> Tensor:
    return SIGMOID_GRAD(y, dy, name=name)


def _times(slope: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda grad, x, y: grad * ops.conj(slope(x, y))


def _over(run: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda grad, x, y: grad / ops.conj(run(x, y))


def _sign(x: Value) -> Value:
    return torch.sgn(x) if x.dtype.is_complex else torch.sign(x)


def _round(x: Value) -> Value:
    return torch.round(x) if x.is_floating_point() else x


_ERF_SLOPE = 2 / math.sqrt(math.pi)

NEG = unary("Neg", widened(lambda x: -x), lambda g, x, y: -g, attr.NUMERIC)
ABS = unary(
    "Abs",
    lambda x: torch.abs(x) if x.dtype.is_signed else x,
    lambda g, x, y: g * sign(x),
    attr.REAL,
)
SIGN = unary("Sign", widened(_sign), lambda g, x, y: ops.zeros_like(x), attr.NUMERIC)
SQUARE = unary("Square", widened(lambda x: x * x), _times(lambda x, y: x * 2), attr.NUMERIC)
RECIPROCAL = unary("Reciprocal", lambda x: 1 / x, lambda g, x, y: RECIPROCAL_GRAD(y, g))
INV = unary("Inv", lambda x: 1 / x, lambda g, x, y: RECIPROCAL_GRAD(y, g))
SQRT = unary("Sqrt", torch.sqrt, lambda g, x, y: SQRT_GRAD(y, g))
RSQRT = unary("Rsqrt", torch.rsqrt, lambda g, x, y: RSQRT_GRAD(y, g))
EXP = unary("Exp", torch.exp, _times(lambda x, y: y))
EXPM1 = unary("Expm1", torch.expm1, _times(lambda x, y: exp(x)))
LOG = unary("Log", torch.log, _times(lambda x, y: reciprocal(x)))
LOG1P = unary("Log1p", torch.log1p, _over(lambda x, y: 1 + x))
TANH = unary("Tanh", torch.tanh, lambda g, x, y: TANH_GRAD(y, g))
SIGMOID = unary("Sigmoid", torch.sigmoid, lambda g, x, y: SIGMOID_GRAD(y, g))
SIN = unary("Sin", torch.sin, _times(lambda x, y: cos(x)))
COS = unary("Cos", torch.cos, _times(lambda x, y: -sin(x)))
TAN = unary("Tan", torch.tan, _over(lambda x, y: square(cos(x))))
ASIN = unary("Asin", torch.asin, _over(lambda x, y: sqrt(1 - square(x))))
ACOS = unary("Acos", torch.acos, _over(lambda x, y: -sqrt(1 - square(x))))
ATAN = unary("Atan", torch.atan, _over(lambda x, y: 1 + square(x)))
SINH = unary("Sinh", torch.sinh, _times(lambda x, y: cosh(x)))
COSH = unary("Cosh", torch.cosh, _times(lambda x, y: sinh(x)))
ASINH = unary("Asinh", torch.asinh, _over(lambda x, y: cosh(y)))
ACOSH = unary("Acosh", torch.acosh, _over(lambda x, y: sinh(y)))
ATANH = unary("Atanh", torch.atanh, _over(lambda x, y: 1 - square(x)))
ERF = unary("Erf", torch.erf, _times(lambda x, y: _ERF_SLOPE * exp(-square(x))), attr.FLOATING)
ERFC = unary("Erfc", torch.erfc, _times(lambda x, y: -_ERF_SLOPE * exp(-square(x))), attr.FLOATING)
FLOOR = unary("Floor", torch.floor, None, attr.FLOATING)
CEIL = unary("Ceil", torch.ceil, None, attr.FLOATING)
RINT = unary("Rint", torch.round, None, attr.FLOATING)
ROUND = unary("Round", _round, None, attr.REAL)
IS_NAN = unary("IsNan", lambda x: x != x, None, attr.FLOATING, "bool")
IS_INF = unary("IsInf", lambda x: torch.abs(x) == math.inf, None, attr.FLOATING, "bool")
IS_FINITE = unary("IsFinite", lambda x: torch.abs(x) < math.inf, None, attr.FLOATING, "bool")


def builder(definition: OpDef, public_name: str, keeps_zero: bool = False) -> Builder:
    """The function (x, name) that builds the op. One that keeps zero takes sparse tensors too."""

    def build(x: Any, name: str | None = None) -> Any:
        if keeps_zero and isinstance(x, SparseTensor):
            return SparseTensor(x.indices, definition(x.values, name=name), x.dense_shape)
        return definition(x, name=name)

    build.__name__ = build.__qualname__ = public_name
    return build


negative: Builder = builder(NEG, "negative", keeps_zero=True)
sign: Builder = builder(SIGN, "sign", keeps_zero=True)
square: Builder = documented(
    builder(SQUARE, "square", keeps_zero=True), "Each element times itself."
)
sqrt: Builder = documented(builder(SQRT, "sqrt", keeps_zero=True), "Each element's square root.")
tanh: Builder = documented(
    builder(TANH, "tanh", keeps_zero=True), "Each element's hyperbolic tangent."
)
erf: Builder = builder(ERF, "erf", keeps_zero=True)
erfc: Builder = builder(ERFC, "erfc")
reciprocal: Builder = builder(RECIPROCAL, "reciprocal")
rsqrt: Builder = builder(RSQRT, "rsqrt")
exp: Builder = documented(builder(EXP, "exp"), "e to the power of each element.")
expm1: Builder = builder(EXPM1, "expm1")
log: Builder = documented(builder(LOG, "log"), "Each element's natural logarithm.")
log1p: Builder = builder(LOG1P, "log1p")
sigmoid: Builder = documented(builder(SIGMOID, "sigmoid"), "`1 / (1 + exp(-x))` of each element.")
sin: Builder = builder(SIN, "sin")
cos: Builder = builder(COS, "cos")
tan: Builder = builder(TAN, "tan")
asin: Builder = builder(ASIN, "asin")
acos: Builder = builder(ACOS, "acos")
atan: Builder = builder(ATAN, "atan")
sinh: Builder = builder(SINH, "sinh")
cosh: Builder = builder(COSH, "cosh")
asinh: Builder = builder(ASINH, "asinh")
acosh: Builder = builder(ACOSH, "acosh")
atanh: Builder = builder(ATANH, "atanh")
floor: Builder = builder(FLOOR, "floor")
ceil: Builder = builder(CEIL, "ceil")
rint: Builder = builder(RINT, "rint")
is_nan: Builder = builder(IS_NAN, "is_nan")
is_inf: Builder = builder(IS_INF, "is_inf")
is_finite: Builder = builder(IS_FINITE, "is_finite")


@overloadable
def abs(x: Any, name: str | None = None) -> Any:
    """Each element's magnitude."""
    if isinstance(x, SparseTensor):
        return SparseTensor(x.indices, abs(x.values, name), x.dense_shape)
    with name_scope(name, "Abs", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        return ops.complex_abs(x, scope) if x.dtype.is_complex else ABS(x, name=scope)


@overloadable
def round(x: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    return x if x.dtype.is_integer else ROUND(x, name=name)


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return negative(ops.softplus(-convert_to_tensor(x, name="x")), scope)
