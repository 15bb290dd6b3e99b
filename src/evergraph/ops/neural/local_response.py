"""Local response normalization: each channel against its neighbours."""

import functools
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, TensorLike, attr
from evergraph.ops.values import Value

__all__ = ["local_response_normalization", "lrn"]

_ATTRS: dict[str, Any] = {
    "depth_radius": attr.INT(5), "bias": attr.FLOAT(1), "alpha": attr.FLOAT(1),
    "beta": attr.FLOAT(0.5), "T": attr.FLOATING(dtypes.float32),
}  # fmt: skip
LRN = OpDef("LRN(input: T) -> T", **_ATTRS)
LRN_GRAD = OpDef("LRNGrad(input_grads: T, input_image: T, output_image: T) -> T", **_ATTRS)
LRN.shape(lambda x: x.shape.with_rank(4))
LRN_GRAD.shape(lambda grad, x, y: grad.shape.with_rank(4).merge_with(x.shape).merge_with(y.shape))


def local_response_normalization(
    input: TensorLike, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    return LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)


lrn = local_response_normalization


@functools.lru_cache(64)
def _band(depth: int, radius: int, dtype: torch.dtype, device: torch.device) -> Value:
    return torch.ones(depth, depth, dtype=dtype, device=device).triu(-radius).tril(radius)


def _window_sums(x: Value, radius: int) -> Value:
    if x.ndim != 4 or radius < 0:
        raise errors.InvalidArgumentError.of(
            f"LRN wants a 4-dimensional input and depth_radius >= 0, "
            f"not {list(x.shape)} and {radius}"
        )
    return x @ _band(x.shape[3], radius, x.dtype, x.device)


def _inverse_power(x: Value, beta: float) -> Value:
    if beta == 0.75:  # The usual choice, and roots are much faster than powers.
        root = x.rsqrt()
        return root.sqrt().mul_(root)
    return x.pow(-beta)


@LRN.kernel
def _(x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    norm = _window_sums(x * x, depth_radius).mul_(alpha).add_(bias)
    return _inverse_power(norm, beta).mul_(x)


@LRN_GRAD.kernel
def _(
    grad: Value, x: Value, y: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    norm = _window_sums(x * x, depth_radius).mul_(alpha).add_(bias)
    shared = _window_sums((grad * y).div_(norm), depth_radius)
    return _inverse_power(norm, beta).mul_(grad).addcmul_(x, shared, value=-2 * alpha * beta)


@LRN.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    return LRN_GRAD(grad, op.inputs[0], op.outputs[0], **{key: op.attrs[key] for key in _ATTRS})


@LRN_GRAD.gradient
def _(op: Operation, outer: Tensor) -> list[Tensor]:
    grad, x, y = op.inputs
    radius, bias, alpha, beta = (op.attrs[k] for k in ("depth_radius", "bias", "alpha", "beta"))
    places = ops.range(ops.shape(x)[3])
    band = ops.cast(ops.abs(places - ops.expand_dims(places, 1)) <= radius, x.dtype)

    def sums(values: Tensor) -> Tensor:
        return ops.tensordot(values, band, [[3], [0]])

    norm = bias + alpha * sums(x * x)
    direct = outer * norm**-beta
    shared = -2 * alpha * beta * sums(outer * x) / norm
    by_norm = -(beta * direct + shared * y) * grad / norm
    by_x = 2 * alpha * (x * sums(by_norm) - beta * outer * sums(grad * y / norm))
    return [direct + shared * y, by_x, shared * grad]
