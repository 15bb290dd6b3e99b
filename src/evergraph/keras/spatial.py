"""The functions of tf.keras.backend that depend on where the channels are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.keras.layers.reshaping import UpSampling2D, UpSampling3D, ZeroPadding3D
from evergraph.keras.layers.settings import channel_order, op_format
from evergraph.ops.neural.geometry import arranged


def temporal_padding(x: Any, padding: Any = (1, 1)) -> Tensor:
    return ops.pad(x, [(0, 0), padding, (0, 0)])


def spatial_2d_padding(x: Any, padding: Any = ((1, 1), (1, 1)), data_format: Any = None) -> Tensor:
    return ops.pad(x, arranged((0, 0), padding, (0, 0), op_format(channel_order(data_format), 2)))


def bias_add(x: Any, bias: Any, data_format: Any = None) -> Tensor:
    first = channel_order(data_format) == "channels_first"
    if len(bias.shape) == 1:
        return ops.bias_add(x, bias, "NCHW" if first else "NHWC")
    last = len(bias.shape) - 1
    return x + (ops.transpose(bias, [last, *range(last)]) if first else bias)


def batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: float = 1e-3
) -> Tensor:
    if len(x.shape) == 4 and axis in (1, -3):
        mean, var, beta, gamma = (
            None if each is None else ops.reshape(each, [-1, 1, 1])
            for each in (mean, var, beta, gamma)
        )
    return ops.batch_normalization(x, mean, var, beta, gamma, epsilon)


def _convolution(rank: int) -> Callable[..., Tensor]:
    def convolve(
        x: Any, kernel: Any, strides: Any = 1, padding: str = "valid", data_format: Any = None,
        dilation_rate: Any = 1,
    ) -> Tensor:  # fmt: skip
        layout = op_format(channel_order(data_format), rank)
        if padding == "causal" and rank == 1:
            past = int(np.max(dilation_rate)) * (kernel.shape[0].value - 1)
            x, padding = ops.pad(x, arranged([0, 0], [[past, 0]], [0, 0], layout)), "valid"
        return ops.convolution(x, kernel, padding.upper(), strides, dilation_rate, None, layout)

    return convolve


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))


def pool2d(
    x: Any, pool_size: Any, strides: Any = 1, padding: str = "valid", data_format: Any = None,
    pool_mode: str = "max",
) -> Tensor:  # fmt: skip
    if pool_mode not in ("max", "avg"):
        raise ValueError(f"Invalid pooling mode: {pool_mode}")
    pool = ops.max_pool_v2 if pool_mode == "max" else ops.avg_pool_v2
    layout = op_format(channel_order(data_format), len(pool_size))
    return pool(x, pool_size, strides, padding.upper(), layout)


def _spatial_step(value: Any) -> list[int]:
    return np.broadcast_to(value, 2).tolist()


def conv2d_transpose(
    x: Any, kernel: Any, output_shape: Any, strides: Any = 1, padding: str = "valid",
    data_format: Any = None, dilation_rate: Any = 1,
) -> Tensor:  # fmt: skip
    if isinstance(output_shape, list | tuple) and output_shape[0] is None:
        output_shape = [ops.shape(x)[0], *output_shape[1:]]
    layout = op_format(channel_order(data_format), 2)
    return ops.conv_transpose(
        x, kernel, output_shape, strides, padding.upper(), layout, dilation_rate
    )


def depthwise_conv2d(
    x: Any, depthwise_kernel: Any, strides: Any = 1, padding: str = "valid",
    data_format: Any = None, dilation_rate: Any = 1,
) -> Tensor:  # fmt: skip
    strides, rate = _spatial_step(strides), _spatial_step(dilation_rate)
    layout = op_format(channel_order(data_format), 2)
    return ops.depthwise_conv2d(x, depthwise_kernel, strides, padding.upper(), rate, None, layout)


def separable_conv2d(
    x: Any, depthwise_kernel: Any, pointwise_kernel: Any, strides: Any = 1, padding: str = "valid",
    data_format: Any = None, dilation_rate: Any = 1,
) -> Tensor:  # fmt: skip
    y = depthwise_conv2d(x, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv2d(y, pointwise_kernel, data_format=data_format)


def _through(layer_class: Any, x: Any, *settings: Any) -> Tensor:
    """Named, so as not to use up a layer's number."""
    return layer_class(*settings, name="unnumbered").call(x)


def spatial_3d_padding(x: Any, padding: Any = ((1, 1),) * 3, data_format: Any = None) -> Tensor:
    return _through(ZeroPadding3D, x, padding, data_format)


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Tensor:
    return _through(UpSampling2D, x, (height_factor, width_factor), data_format, interpolation)


def resize_volumes(
    x: Any, depth_factor: int, height_factor: int, width_factor: int, data_format: str
) -> Tensor:
    return _through(UpSampling3D, x, (depth_factor, height_factor, width_factor), data_format)


def normalize_batch_in_training(
    x: Any, gamma: Any, beta: Any, reduction_axes: Any, epsilon: float = 1e-3
) -> tuple[Tensor, Tensor, Tensor]:
    means, spreads = ops.moments(x, list(reduction_axes), keep_dims=True)
    beta, gamma = (y if y is None else ops.reshape(y, ops.shape(means)) for y in (beta, gamma))
    y = ops.batch_normalization(x, means, spreads, beta, gamma, epsilon)
    if y.shape.rank == 4 and list(reduction_axes) == [0, 1, 2]:  # Keras used the fused op here.
        count = ops.cast(ops.size(x) // ops.size(means), y.dtype)
        spreads *= count / ops.maximum(count - 1, 1)
    return y, ops.squeeze(means, list(reduction_axes)), ops.squeeze(spreads, list(reduction_axes))
