"""The many spellings of convolution."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import name_was_at, renamed
from evergraph.graph import (
    ShapeLike,
    Tensor,
    TensorLike,
    TensorShape,
    convert_to_tensor,
    is_tensor,
    name_scope,
)
from evergraph.ops.neural.convolution_ops import CONV_2D, CONV_3D, DEPTHWISE
from evergraph.ops.neural.geometry import channels, channels_first, per_axis

__all__ = [
    "atrous_conv2d", "atrous_conv2d_transpose", "conv1d", "conv1d_transpose", "conv2d",
    "conv2d_backprop_filter", "conv2d_backprop_input", "conv2d_transpose", "conv3d",
    "conv3d_backprop_filter", "conv3d_transpose", "conv_transpose", "convolution",
    "depthwise_conv2d", "depthwise_conv2d_native", "depthwise_conv2d_native_backprop_filter",
    "depthwise_conv2d_native_backprop_input", "separable_conv2d", "with_space_to_batch",
]  # fmt: skip

Name = str | None


def _attrs(rank: int, strides: Any, padding: Any, data_format: Any, dilations: Any) -> Any:
    attrs = {
        "strides": per_axis(strides, rank, data_format, "strides"),
        "dilations": per_axis(dilations, rank, data_format, "dilations"),
        "data_format": data_format,
        "padding": padding,
    }
    if isinstance(padding, list | tuple):
        if any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in padding):
            raise ValueError(f"When padding is a list, it must hold a pair an axis, not {padding}")
        if len(padding) != rank + 2 or any((*padding[0], *channels(padding, data_format))):
            raise ValueError(
                f"When padding is a list, it must be of size {rank + 2}, with zeros for the batch "
                f"and depth dimensions. Got {padding}"
            )
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": np.ravel(padding).tolist()}
    return attrs


@name_was_at(6)
def conv2d(
    input: TensorLike, filter: TensorLike | None = None, strides: Any = None, padding: Any = None,
    use_cudnn_on_gpu: Any = True, data_format: Any = "NHWC", dilations: Any = None,
    name: Name = None, filters: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """Slides filters of the shape [height, width, in, out] over a batch of images."""
    if isinstance(dilations, str):  # Before 1.5 the name came here.
        dilations, name = None, dilations
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.forward(input, filter, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs)


def conv2d_backprop_input(
    input_sizes: Any, filter: TensorLike | None = None, out_backprop: Any = None,
    strides: Any = None, padding: Any = None, use_cudnn_on_gpu: Any = True,
    data_format: Any = "NHWC", dilations: Any = None, name: Name = None,
    filters: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.backprop_input(
        input_sizes, filter, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs
    )


def conv2d_backprop_filter(
    input: TensorLike, filter_sizes: Any, out_backprop: Any, strides: Any, padding: Any,
    use_cudnn_on_gpu: Any = True, data_format: Any = "NHWC", dilations: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return CONV_2D.backprop_filter(
        input, filter_sizes, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs
    )


def conv2d_transpose(
    value: TensorLike | None = None, filter: TensorLike | None = None,
    output_shape: ShapeLike | None = None, strides: Any = None, padding: Any = "SAME",
    data_format: Any = "NHWC", name: Name = None, input: TensorLike | None = None,
    filters: TensorLike | None = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    """The transpose of `conv2d`, for filters of the shape [height, width, out, in]."""
    value = renamed("input", input, "value", value)
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(2, strides, padding, data_format, dilations)
    name = name or "conv2d_transpose"
    return CONV_2D.backprop_input(output_shape, filter, value, name=name, **attrs)


def conv3d(
    input: TensorLike, filter: TensorLike | None = None, strides: Any = None, padding: Any = None,
    data_format: Any = "NDHWC", dilations: Any = None, name: Name = None,
    filters: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return CONV_3D.forward(input, filter, name=name, **attrs)


def conv3d_backprop_filter(
    input: TensorLike, filter_sizes: Any, out_backprop: Any, strides: Any, padding: Any,
    data_format: Any = "NDHWC", dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return CONV_3D.backprop_filter(input, filter_sizes, out_backprop, name=name, **attrs)


def conv3d_transpose(
    value: TensorLike | None = None, filter: TensorLike | None = None,
    output_shape: ShapeLike | None = None, strides: Any = None, padding: Any = "SAME",
    data_format: Any = "NDHWC", name: Name = None, input: TensorLike | None = None,
    filters: TensorLike | None = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    value = renamed("input", input, "value", value)
    filter = renamed("filters", filters, "filter", filter)
    attrs = _attrs(3, strides, padding, data_format, dilations)
    name = name or "conv3d_transpose"
    return CONV_3D.backprop_input(output_shape, filter, value, name=name, **attrs)


def as_2d(data_format: Any, **settings: Any) -> tuple[int, dict[str, Any]]:
    """A 1D op runs as a 2D one of height 1. Gives the new axis and the 2D op's arguments."""
    if data_format not in (None, "NHWC", "NWC", "NCHW", "NCW"):
        raise ValueError(f'data_format must be "NWC" or "NCW", not {data_format!r}.')
    axis = 2 if channels_first(data_format) else 1
    for name, value in settings.items():
        items = per_axis(value, 1, data_format, name)
        settings[name] = [*items[:axis], 1, *items[axis:]]
    return axis, settings | {"data_format": "NCHW" if axis == 2 else "NHWC"}


def conv1d(
    value: TensorLike | None = None, filters: TensorLike | None = None, stride: Any = None,
    padding: Any = None, use_cudnn_on_gpu: Any = None, data_format: Any = None, name: Name = None,
    input: TensorLike | None = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    value = renamed("input", input, "value", value)
    with name_scope(name, "conv1d", [value, filters]) as scope:
        axis, settings = as_2d(data_format, strides=stride, dilations=dilations)
        x, w = ops.expand_dims(value, axis), ops.expand_dims(filters, 0)
        y = conv2d(x, w, padding=padding, use_cudnn_on_gpu=use_cudnn_on_gpu, name=scope, **settings)
        return ops.squeeze(y, [axis])


def conv1d_transpose(
    input: TensorLike, filters: TensorLike, output_shape: ShapeLike, strides: Any,
    padding: Any = "SAME", data_format: Any = "NWC", dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    with name_scope(name, "conv1d_transpose", [input, filters, output_shape]) as scope:
        axis, settings = as_2d(data_format, strides=strides, dilations=dilations)
        sizes = convert_to_tensor(output_shape, dtypes.int32)
        sizes = ops.concat([sizes[:axis], [1], sizes[axis:]], 0)
        x, w = ops.expand_dims(input, axis), ops.expand_dims(filters, 0)
        y = conv2d_transpose(x, w, sizes, padding=padding, name=scope, **settings)
        return ops.squeeze(y, [axis])


def conv_transpose(
    input: Any, filters: Any, output_shape: Any, strides: Any, padding: Any = "SAME",
    data_format: Any = None, dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    count = output_shape.shape[0].value if is_tensor(output_shape) else len(output_shape)
    if count not in (3, 4, 5):
        raise ValueError(f"output_shape must be of length 3, 4 or 5 but was {count}.")
    function: Any = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[count - 3]
    return function(
        input, filters, output_shape, strides, padding, data_format,
        dilations=dilations, name=name or "conv_transpose",
    )  # fmt: skip


def check_not_strided_and_dilated(strides: Any, dilations: Any) -> None:
    if np.max(strides) > 1 and np.max(dilations) > 1:
        raise ValueError("strides > 1 not supported in conjunction with dilation_rate > 1")


def convolution(
    input: TensorLike, filter: TensorLike | None = None, padding: Any = None, strides: Any = None,
    dilation_rate: Any = None, name: Name = None, data_format: Any = None,
    filters: TensorLike | None = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    filter = renamed("filters", filters, "filter", filter)
    dilations = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    with name_scope(name, "convolution", [input, filter]) as scope:
        x = convert_to_tensor(input, name="input")
        w = convert_to_tensor(filter, preferred_dtype=x.dtype, name="filter")
        rank = (x.shape.rank or w.shape.rank or 0) - 2
        if rank not in (1, 2, 3):
            raise ValueError(
                f"Input tensor must be of rank 3, 4 or 5 but has shape {x.shape}. "
                "Where the rank is unknown, give it with set_shape."
            )
        strides = per_axis(strides, rank, data_format, "strides")
        dilations = per_axis(dilations, rank, data_format, "dilations")
        check_not_strided_and_dilated(strides, dilations)
        function: Any = (conv1d, conv2d, conv3d)[rank - 1]
        return function(
            x, w, strides, padding, data_format=data_format, dilations=dilations, name=scope
        )


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: Any, padding: Any, name: Name = None
) -> Tensor:
    return convolution(value, filters, padding, None, np.broadcast_to(rate, 2).tolist(), name)


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: ShapeLike,
    rate: Any,
    padding: Any,
    name: Name = None,
) -> Tensor:
    if rate < 1:
        raise ValueError(f"rate {rate} cannot be less than one")
    name = name or "atrous_conv2d_transpose"
    return conv2d_transpose(value, filters, output_shape, 1, padding, name=name, dilations=rate)


def depthwise_conv2d_native(
    input: TensorLike, filter: TensorLike, strides: Any, padding: Any, data_format: Any = "NHWC",
    dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE.forward(input, filter, name=name, **attrs)


def depthwise_conv2d_native_backprop_input(
    input_sizes: Any, filter: TensorLike, out_backprop: Any, strides: Any, padding: Any,
    data_format: Any = "NHWC", dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE.backprop_input(input_sizes, filter, out_backprop, name=name, **attrs)


def depthwise_conv2d_native_backprop_filter(
    input: TensorLike, filter_sizes: Any, out_backprop: Any, strides: Any, padding: Any,
    data_format: Any = "NHWC", dilations: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    attrs = _attrs(2, strides, padding, data_format, dilations)
    return DEPTHWISE.backprop_filter(input, filter_sizes, out_backprop, name=name, **attrs)


@name_was_at(4)
def depthwise_conv2d(
    input: TensorLike, filter: TensorLike, strides: Any, padding: Any, rate: Any = None,
    name: Name = None, data_format: Any = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    rate = renamed("dilations", dilations, "rate", rate)
    name = name or "depthwise"
    return depthwise_conv2d_native(input, filter, strides, padding, data_format, rate, name)


@name_was_at(5)
def separable_conv2d(
    input: TensorLike, depthwise_filter: Any, pointwise_filter: Any, strides: Any, padding: Any,
    rate: Any = None, name: Name = None, data_format: Any = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        pointwise = convert_to_tensor(pointwise_filter, name="pointwise_filter")
        pointwise.shape.assert_is_compatible_with([1, 1, None, None])
        x = depthwise_conv2d(
            input, depthwise_filter, strides, padding, rate, None, data_format, dilations
        )
        return conv2d(x, pointwise, 1, "VALID", data_format=data_format, name=scope)


def with_space_to_batch(
    input: TensorLike, dilation_rate: Any, padding: str, op: Callable[..., Tensor],
    filter_shape: Any = None, spatial_dims: Sequence[int] | None = None, data_format: Any = None,
) -> Tensor:  # fmt: skip
    """Runs `op` as if its window were dilated, by moving each phase of the input to the batch."""
    x = convert_to_tensor(input, name="input")
    rates = ops.constant_value(convert_to_tensor(dilation_rate, name="dilation_rate"))
    if rates is None or rates.ndim != 1 or rates.min() < 1:
        raise ValueError("dilation_rate must be a vector of positive constants")
    count = len(rates)
    if rates.max() == 1:
        return op(x, count, padding)
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"Invalid padding method {padding!r}")
    if padding == "SAME" and filter_shape is None:
        raise ValueError("filter_shape must be specified for SAME padding")
    first = 2 if channels_first(data_format) else 1
    axes = list(range(first, first + count) if spatial_dims is None else spatial_dims)
    if isinstance(filter_shape, TensorShape):
        filter_shape = filter_shape.as_list()
    block = [1] * max(axes)
    pads: list[Any] = [[0, 0]] * max(axes)
    crops = list(pads)
    for index, (axis, rate) in enumerate(zip(axes, rates.tolist(), strict=True)):
        total = (filter_shape[index] - 1) * rate if padding == "SAME" else 0
        size = x.shape[axis].value or ops.shape(x)[axis]
        filler = -(size + total) % rate
        block[axis - 1], crops[axis - 1] = rate, [0, filler]
        pads[axis - 1] = [total // 2, total - total // 2 + filler]
    y = op(ops.space_to_batch_nd(x, block, pads), count, "VALID")
    return ops.batch_to_space_nd(y, block, crops)
