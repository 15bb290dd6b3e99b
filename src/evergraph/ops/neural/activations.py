"""Rectifiers and their smooth relatives."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.values import Value

__all__ = ["crelu", "elu", "leaky_relu", "relu", "relu6", "selu", "softplus", "softsign", "swish"]

_SELU_SCALE = 1.0507009873554805
_SELU_FLOOR = 1.7580993408473768


def _pair(name: str, saved: str, **attrs: Any) -> tuple[OpDef, OpDef]:
    """An activation and its gradient op, which reads the activation's `saved` input or output."""
    forward = OpDef(f"{name}(features: T) -> T", formula=True, **attrs)
    backward = OpDef(f"{name}Grad(gradients: T, {saved}: T) -> T", formula=True, **attrs)
    forward.shape(lambda x: x.shape)
    backward.shape(lambda grad, x: grad.shape.merge_with(x.shape))
    reads_output = saved == "outputs" or name in ("Relu", "Relu6")

    @forward.gradient
    def _(op: Operation, grad: Tensor) -> Tensor:
        kept = op.outputs[0] if reads_output else op.inputs[0]
        return backward(grad, kept, **{key: op.attrs[key] for key in attrs})

    return forward, backward


RELU, RELU_GRAD = _pair("Relu", "features", T=attr.REAL)
RELU6, RELU6_GRAD = _pair("Relu6", "features", T=attr.REAL)
LEAKY_RELU, LEAKY_RELU_GRAD = _pair(
    "LeakyRelu", "features", T=attr.FLOATING(dtypes.float32), alpha=attr.FLOAT(0.2)
)
ELU, ELU_GRAD = _pair("Elu", "outputs", T=attr.FLOATING)
SELU, SELU_GRAD = _pair("Selu", "outputs", T=attr.FLOATING)
SOFTPLUS, SOFTPLUS_GRAD = _pair("Softplus", "features", T=attr.FLOATING)
SOFTSIGN, SOFTSIGN_GRAD = _pair("Softsign", "features", T=attr.FLOATING)

RELU.kernel(lambda x: torch.relu(x))
RELU_GRAD.kernel(lambda grad, x: grad * (x > 0).to(grad.dtype))
RELU6.kernel(lambda x: torch.clamp(x, 0, 6))
RELU6_GRAD.kernel(lambda grad, x: grad * ((x > 0) & (x < 6)).to(grad.dtype))
LEAKY_RELU.kernel(lambda x, *, alpha: torch.where(x > 0, x, x * alpha))
LEAKY_RELU_GRAD.kernel(lambda grad, x, *, alpha: torch.where(x > 0, grad, grad * alpha))
ELU.kernel(lambda x: torch.where(x < 0, torch.expm1(x), x))
ELU_GRAD.kernel(lambda grad, y: torch.where(y < 0, grad * (y + 1), grad))
SELU.kernel(lambda x: torch.where(x < 0, _SELU_FLOOR * torch.expm1(x), _SELU_SCALE * x))
SELU_GRAD.kernel(lambda grad, y: torch.where(y < 0, grad * (y + _SELU_FLOOR), grad * _SELU_SCALE))
SOFTPLUS.kernel(lambda x: torch.relu(x) + torch.log1p(torch.exp(-torch.abs(x))))
SOFTPLUS_GRAD.kernel(lambda grad, x: grad * torch.sigmoid(x))
SOFTSIGN.kernel(lambda x: x / (torch.abs(x) + 1))


@SOFTSIGN_GRAD.kernel
def _(grad: Value, x: Value) -> Value:
    divisor = torch.abs(x) + 1
    return grad / (divisor * divisor)


def _again(op: Operation, grad: Tensor) -> Tensor:
    """Each gradient op is linear in its first input, and its own transpose."""
    attrs = {key: op.attrs[key] for key in op.definition.attrs}
    return op.definition(grad, op.inputs[1], **attrs)


for _definition in (RELU_GRAD, RELU6_GRAD, LEAKY_RELU_GRAD):
    _definition.gradient(lambda op, grad: [_again(op, grad), ops.zeros_like(op.inputs[1])])


@ELU_GRAD.gradient
@SELU_GRAD.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    first, y = op.inputs
    return [_again(op, grad), grad * first * ops.cast(y < 0, y.dtype)]


@SOFTPLUS_GRAD.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    return [_again(op, grad), grad * op.outputs[0] * ops.sigmoid(-op.inputs[1])]


@SOFTSIGN_GRAD.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    x = op.inputs[1]
    return [_again(op, grad), -2.0 * grad * op.outputs[0] * ops.sign(x) / (ops.abs(x) + 1.0)]


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """`max(x, 0)` of each element."""
    return RELU(features, name=name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    return RELU6(features, name=name)


def leaky_relu(features: TensorLike, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    with name_scope(name, "LeakyRelu", [features, alpha]) as scope:
        x = convert_to_tensor(features, name="features")
        if x.dtype.is_integer:
            x = ops.cast(x, dtypes.float32)
        if hasattr(alpha, "graph"):
            return ops.maximum(alpha * x, x, name=scope)
        return LEAKY_RELU(x, alpha=alpha, name=scope)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    return ELU(features, name=name)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    return SELU(features, name=name)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    return SOFTPLUS(features, name=name)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    return SOFTSIGN(features, name=name)


def crelu(features: TensorLike, name: str | None = None, axis: int = -1) -> Tensor:
    with name_scope(name, "CRelu", [features]) as scope:
        x = convert_to_tensor(features, name="features")
        return relu(ops.concat([x, -x], axis, name=scope))


def swish(features: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "swish", [features]) as scope:
        x = convert_to_tensor(features, name="features")
        return ops.multiply(x, ops.sigmoid(x), name=scope)
