"""Adding a bias to each channel."""

from typing import Any

from evergraph import ops
from evergraph.base import errors
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.neural.geometry import channels, channels_first
from evergraph.ops.values import Value

__all__ = ["bias_add", "bias_add_grad", "bias_add_v1", "relu_layer", "xw_plus_b", "xw_plus_b_v1"]

_FORMAT = attr.one_of("NHWC", "NCHW")("NHWC")
BIAS_ADD = OpDef(
    "BiasAdd(value: T, bias: T) -> T", traceable=True, T=attr.NUMERIC, data_format=_FORMAT
)
BIAS_ADD_V1 = OpDef("BiasAddV1(value: T, bias: T) -> T", traceable=True, T=attr.NUMERIC)
BIAS_ADD_GRAD = OpDef(
    "BiasAddGrad(out_backprop: T) -> T", traceable=True, T=attr.NUMERIC, data_format=_FORMAT
)


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channels."""
    if data_format and not (channels_first(data_format) or data_format.endswith("C")):
        raise ValueError(f"data_format must be of the form `N...C` or `NC...`, not {data_format}")
    with name_scope(name, "BiasAdd", [value, bias]) as scope:
        value = convert_to_tensor(value, name="input")
        bias = convert_to_tensor(bias, value.dtype, name="bias")
        data_format = "NCHW" if channels_first(data_format) else "NHWC"
        return BIAS_ADD(value, bias, data_format=data_format, name=scope)


def bias_add_v1(value: TensorLike, bias: TensorLike, name: str | None = None) -> Tensor:
    return BIAS_ADD_V1(value, bias, name=name)


def bias_add_grad(out_backprop: Any, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    return BIAS_ADD_GRAD(out_backprop, data_format=data_format, name=name)


def _format(op: Operation) -> str:
    return op.attrs.get("data_format", "NHWC")


@BIAS_ADD.shape
@BIAS_ADD_V1.shape
def _(x: Tensor, bias: Tensor, *, op: Operation) -> Any:
    (count,) = bias.shape.with_rank(1).as_list()
    if not x.shape.with_rank_at_least(2):
        return None
    sizes, axis = x.shape.as_list(), 1 if _format(op) == "NCHW" else -1
    sizes[axis] = merge_sizes(sizes[axis], count)
    return sizes


@BIAS_ADD.kernel
@BIAS_ADD_V1.kernel
def _(x: Value, bias: Value, *, op: Operation) -> Value:
    data_format = _format(op)
    if x.ndim < 2 or bias.shape != (channels(x.shape, data_format),):
        raise errors.InvalidArgumentError.of(
            "Must provide as many biases as the last dimension of the input tensor: "
            f"{list(bias.shape)} vs. {list(x.shape)}"
        )
    return x + (bias if data_format == "NHWC" else bias.reshape(-1, *[1] * (x.ndim - 2)))


@BIAS_ADD.gradient
@BIAS_ADD_V1.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    return [grad, bias_add_grad(grad, _format(op))]


@BIAS_ADD_GRAD.shape
def _(grad: Tensor, *, data_format: str) -> Any:
    known = grad.shape.with_rank_at_least(2)
    return [channels(known.as_list(), data_format) if known else None]


@BIAS_ADD_GRAD.kernel
def _(grad: Value, *, data_format: str) -> Value:
    kept = 1 if data_format == "NCHW" else grad.ndim - 1
    return grad.sum([axis for axis in range(grad.ndim) if axis != kept], dtype=grad.dtype)


@BIAS_ADD_GRAD.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    return bias_add(ops.zeros_like(op.inputs[0]), grad, _format(op))


def xw_plus_b(x: TensorLike, weights: TensorLike, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(ops.matmul(x, weights), biases, name=scope)


def xw_plus_b_v1(
    x: TensorLike, weights: TensorLike, biases: Any, name: str | None = None
) -> Tensor:
    with name_scope(name, "xw_plus_b_v1", [x, weights, biases]) as scope:
        return bias_add_v1(ops.matmul(x, weights), biases, name=scope)


def relu_layer(x: TensorLike, weights: TensorLike, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return ops.relu(bias_add(ops.matmul(x, weights), biases), name=scope)
