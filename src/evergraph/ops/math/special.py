"""The gamma, beta, zeta and Bessel functions."""

import importlib
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.graph import Operation, Tensor, TensorLike, attr, convert_to_tensor, name_scope
from evergraph.ops.math.arithmetic import operands
from evergraph.ops.math.formulas import Builder, Formula, binary, broadcasting, unary, unbroadcast
from evergraph.ops.math.functions import builder
from evergraph.ops.values import Value

__all__ = [
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "betainc", "digamma", "igamma", "igammac",
    "lbeta", "lgamma", "nextafter", "polygamma", "polyval", "zeta",
]  # fmt: skip


def _from_scipy(function: str) -> Formula:
    def kernel(*xs: Value) -> Value:
        compute = getattr(importlib.import_module("scipy.special"), function)
        result = compute(*(x.numpy(force=True).astype(np.float64) for x in xs))
        return torch.as_tensor(np.asarray(result)).to(xs[0])

    return kernel


def _digamma(x: Value) -> Value:
    return torch.where((x <= 0) & (x == torch.floor(x)), torch.inf, torch.digamma(x))


def _polygamma(n: Value, x: Value) -> Value:
    higher = (-1) ** (n + 1) * torch.exp(torch.lgamma(n + 1)) * torch.special.zeta(n + 1, x)
    return torch.where(n == 0, torch.digamma(x), higher)


def _igamma_slope_in_a(a: Value, x: Value) -> Value:
    # No library has this derivative. Each tail is differenced where it is the small one.
    wide, at = a.double(), x.double()
    step = 1e-5 * torch.minimum(wide, wide.sqrt())
    lower, upper = (
        (tail(wide + step, at) - tail(wide - step, at)) / (2 * step)
        for tail in (_from_scipy("gammainc"), _from_scipy("gammaincc"))
    )
    return torch.where(at < wide, lower, -upper).to(a.dtype)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ops.exp(ops.xlogy(a - 1, x) - x - lgamma(a))


def _i1e_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    usable = abs(x) > float(np.finfo(x.dtype.as_numpy_dtype).eps)
    slope = bessel_i0e(x) - y * (ops.sign(x) + 1 / ops.where_v2(usable, x, 1))
    return grad * ops.where_v2(usable, slope, 0.5)


_REAL = attr.FLOATING
_OF_A_AND_X: dict[str, Any] = {"types": _REAL, "names": "a x"}
LGAMMA = unary("Lgamma", torch.lgamma, lambda g, x, y: g * digamma(x), _REAL)
DIGAMMA = unary("Digamma", _digamma, lambda g, x, y: g * polygamma(1, x), _REAL)
BESSEL_I0E = unary(
    "BesselI0e", torch.special.i0e, lambda g, x, y: g * (bessel_i1e(x) - ops.sign(x) * y), _REAL
)
BESSEL_I1E = unary("BesselI1e", torch.special.i1e, _i1e_gradient, _REAL)
POLYGAMMA = binary(
    "Polygamma", _polygamma, None, lambda g, n, x, z: g * polygamma(n + 1, x), **_OF_A_AND_X
)
ZETA = binary(
    "Zeta",
    torch.special.zeta,
    None,
    lambda g, x, q, z: g * -x * zeta(x + 1, q),
    types=_REAL,
    names="x q",
)
IGAMMA_GRAD_A = binary("IgammaGradA", _igamma_slope_in_a, **_OF_A_AND_X)
IGAMMA = binary(
    "Igamma",
    torch.igamma,
    lambda g, a, x, z: g * IGAMMA_GRAD_A(a, x),
    lambda g, a, x, z: g * _gamma_density(a, x),
    **_OF_A_AND_X,
)
IGAMMAC = binary(
    "Igammac",
    torch.igammac,
    lambda g, a, x, z: -g * IGAMMA_GRAD_A(a, x),
    lambda g, a, x, z: -g * _gamma_density(a, x),
    **_OF_A_AND_X,
)
NEXT_AFTER = binary(
    "NextAfter",
    torch.nextafter,
    lambda g, x, y, z: g,
    lambda g, x, y, z: g * 0,
    types=_REAL,
    names="x1 x2",
)
BETAINC = broadcasting("Betainc(a: T, b: T, x: T) -> T", _from_scipy("betainc"), T=_REAL)


@BETAINC.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    a, b, x = op.inputs
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    density = ops.exp(ops.xlogy(b - 1, 1 - x) + ops.xlogy(a - 1, x) - log_beta)
    return [None, None, unbroadcast(grad * density, x, a, b)]


lgamma: Builder = builder(LGAMMA, "lgamma")
digamma: Builder = builder(DIGAMMA, "digamma")
bessel_i0e: Builder = builder(BESSEL_I0E, "bessel_i0e")
bessel_i1e: Builder = builder(BESSEL_I1E, "bessel_i1e")


def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i0", [x]):
        return ops.exp(ops.abs(x)) * bessel_i0e(x)


def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i1", [x]):
        return ops.exp(ops.abs(x)) * bessel_i1e(x)


def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    return POLYGAMMA(*operands(a, x), name=name)


def zeta(x: TensorLike, q: Any, name: str | None = None) -> Tensor:
    return ZETA(*operands(x, q), name=name)


def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    return IGAMMA(*operands(a, x), name=name)


def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    return IGAMMAC(*operands(a, x), name=name)


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    return NEXT_AFTER(*operands(x1, x2), name=name)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    a, x = operands(a, x)
    return BETAINC(a, b, x, name=name)


def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "lbeta", [x]):
        x = convert_to_tensor(x, name="x")
        return ops.reduce_sum(lgamma(x), -1) - lgamma(ops.reduce_sum(x, -1))


def polyval(coeffs: Any, x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "polyval", [coeffs, x]):
        x = convert_to_tensor(x, name="x")
        terms = [convert_to_tensor(each, x.dtype, "coeff") for each in coeffs]
        total = terms[0] if terms else ops.zeros_like(x)
        for term in terms[1:]:
            total = term + total * x
        return total
