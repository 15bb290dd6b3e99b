"""Gradient ops that programs build themselves, as guided backpropagation does."""

from typing import Any

from evergraph.graph import Tensor
from evergraph.ops.neural import activations, pooling_ops

__all__ = ["avg_pool_grad", "elu_grad", "max_pool_grad", "relu6_grad", "relu_grad"]


def relu_grad(gradients: Any, features: Any, name: str | None = None) -> Tensor:
    return activations.RELU_GRAD(gradients, features, name=name)


def relu6_grad(gradients: Any, features: Any, name: str | None = None) -> Tensor:
    return activations.RELU6_GRAD(gradients, features, name=name)


def elu_grad(gradients: Any, outputs: Any, name: str | None = None) -> Tensor:
    return activations.ELU_GRAD(gradients, outputs, name=name)


def max_pool_grad(
    orig_input: Any, orig_output: Any, grad: Any, ksize: Any, strides: Any, padding: Any,
    data_format: Any = "NHWC", name: str | None = None,
) -> Tensor:  # fmt: skip
    attrs = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
    return pooling_ops.MAX_POOL_GRAD(orig_input, orig_output, grad, name=name, **attrs)


def avg_pool_grad(
    orig_input_shape: Any, grad: Any, ksize: Any, strides: Any, padding: Any,
    data_format: Any = "NHWC", name: str | None = None,
) -> Tensor:  # fmt: skip
    attrs = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
    return pooling_ops.AVG_POOL_GRAD(orig_input_shape, grad, name=name, **attrs)
