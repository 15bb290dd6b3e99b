"""The convolution op types: plain, 3D and depthwise, each with its two gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, attr
from evergraph.ops.neural.geometry import (
    Axis,
    arranged,
    channels,
    geometry,
    running_geometry,
)
from evergraph.ops.neural.layouts import from_torch, to_torch
from evergraph.ops.static import static_shape
from evergraph.ops.values import Value


class Convolution:
    """Three op types that are each other's gradients."""

    def __init__(self, types: Sequence[str], rank: int, depthwise: bool, **attrs: Any) -> None:
        self.rank, self.depthwise = rank, depthwise
        attrs = {
            "strides": attr.INTS,
            **attrs,
            "dilations": attr.INTS([1] * (rank + 2)),
            "T": attr.REAL,
        }
        sizes = {"Tshape": attr.INDEX(dtypes.int32)} if rank == 3 else {}
        self.forward = OpDef(f"{types[0]}(input: T, filter: T) -> T", **attrs)
        self.backprop_input = OpDef(
            f"{types[1]}(#input_sizes: {'Tshape' if sizes else 'int32'}, filter: T, "
            "out_backprop: T) -> T",
            **attrs,
            **sizes,  # type: ignore[arg-type]
        )
        self.backprop_filter = OpDef(
            f"{types[2]}(input: T, #filter_sizes: int32, out_backprop: T) -> T", **attrs
        )
        self.forward.shape(self._forward_shape)
        self.forward.kernel(self._forward)
        self.forward.gradient(self._forward_gradient)
        self.backprop_input.shape(lambda sizes, w, grad: static_shape(sizes).with_rank(rank + 2))
        self.backprop_input.kernel(self._backprop_input)
        self.backprop_input.gradient(self._backprop_input_gradient)
        self.backprop_filter.shape(lambda x, sizes, grad: static_shape(sizes).with_rank(rank + 2))
        self.backprop_filter.kernel(self._backprop_filter)
        self.backprop_filter.gradient(self._backprop_filter_gradient)

    def _output_depth(self, depth: Any, filter_sizes: Sequence[Any]) -> Any:
        *_, inner, outer = filter_sizes
        if self.depthwise:
            if None not in (depth, inner) and depth != inner:
                raise ValueError(f"Dimensions must be equal, but are {depth} and {inner}")
            depth = inner if depth is None else depth
            return None if None in (depth, outer) else depth * outer
        if depth and inner:
            if depth % inner:
                raise ValueError(
                    f"Depth of input ({depth}) is not a multiple of input depth of filter ({inner})"
                )
            if outer and outer % (depth // inner):
                raise ValueError(
                    f"Depth of output ({outer}) is not a multiple of the number of groups "
                    f"({depth // inner})"
                )
        return outer

    def _forward_shape(self, x: Tensor, w: Tensor, *, op: Operation) -> Any:
        sizes, filter_sizes = (each.shape.with_rank(self.rank + 2).as_list() for each in (x, w))
        data_format = op.attrs["data_format"]
        axes = geometry(sizes, filter_sizes[:-2], op.attrs)
        depth = self._output_depth(channels(sizes, data_format), filter_sizes)
        return arranged(sizes[0], [axis and axis.output for axis in axes], depth, data_format)

    def _checked(
        self, sizes: Sequence[int], filter_sizes: Sequence[int], op: Operation
    ) -> tuple[list[Axis], list[int]]:
        """The geometry and the output's shape."""
        attrs, data_format = op.attrs, op.attrs["data_format"]
        if len(filter_sizes) != self.rank + 2:
            raise errors.InvalidArgumentError.of(
                f"filter must be {self.rank + 2}-dimensional: {list(filter_sizes)}"
            )
        axes = running_geometry(sizes, filter_sizes[:-2], attrs)
        for name in ("strides", "dilations"):
            if attrs[name][0] != 1 or channels(attrs[name], data_format) != 1:
                raise errors.InvalidArgumentError.of(
                    f"Current implementation does not yet support {name} in the batch and depth "
                    "dimensions."
                )
        try:
            depth = self._output_depth(channels(sizes, data_format), filter_sizes)
        except ValueError as error:
            raise errors.InvalidArgumentError.of(str(error)) from None
        return axes, arranged(sizes[0], [axis.output for axis in axes], depth, data_format)

    def _weights(self, w: Value) -> Value:
        """The filter in torch's order: outputs, the inputs of one group, then the window."""
        if self.depthwise:
            w = w.flatten(-2).unsqueeze(-2)
        return w.permute(-1, -2, *range(self.rank))

    def _forward(self, x: Value, w: Value, *, op: Operation) -> Value:
        axes, output = self._checked(x.shape, w.shape, op)
        if not (x.numel() and w.numel()):
            return x.new_zeros(output)
        return self.convolved(x, w, axes, op.attrs["data_format"])

    def convolved(self, x: Value, w: Value, axes: list[Axis], data_format: str) -> Value:
        y = _convolve(_padded(x, axes, data_format), self._weights(w), axes)
        return from_torch(y, data_format)

    def _backprop_input(self, sizes: list[int], w: Value, grad: Value, *, op: Operation) -> Value:
        axes = self._checked_backward(sizes, w.shape, grad, op)
        if not (grad.numel() and w.numel()):
            return grad.new_zeros(sizes)
        return self.input_gradient(sizes, w, grad, axes, op.attrs["data_format"])

    def input_gradient(
        self, sizes: Sequence[int], w: Value, grad: Value, axes: list[Axis], data_format: str
    ) -> Value:
        extra = [_uneven_padding(axis) for axis in axes]
        inner = [axis.size + sum(pair) for axis, pair in zip(axes, extra)]
        # torch takes the shape and layout from an input whose values it does not read.
        blank = grad.new_empty(arranged(sizes[0], inner, channels(sizes, data_format), data_format))
        result = _backward(
            to_torch(grad, data_format), to_torch(blank, data_format), self._weights(w), axes, 0
        )
        for index, (axis, (before, _)) in enumerate(zip(axes, extra)):
            result = result.narrow(index + 2, before, axis.size)
        return from_torch(result, data_format)

    def _backprop_filter(self, x: Value, sizes: list[int], grad: Value, *, op: Operation) -> Value:
        axes = self._checked_backward(x.shape, sizes, grad, op)
        if not (grad.numel() and x.numel()):
            return grad.new_zeros(sizes)
        return self.filter_gradient(x, sizes, grad, axes, op.attrs["data_format"]).contiguous()

    def filter_gradient(
        self, x: Value, sizes: Sequence[int], grad: Value, axes: list[Axis], data_format: str
    ) -> Value:
        blank = x.new_empty(self._weights(x.new_empty(sizes)).shape)
        result = _backward(
            to_torch(grad, data_format), _padded(x, axes, data_format), blank, axes, 1
        )
        return result.permute(*range(2, self.rank + 2), 1, 0).reshape(sizes)

    def _checked_backward(
        self, sizes: Sequence[int], filter_sizes: Sequence[int], grad: Value, op: Operation
    ) -> list[Axis]:
        if min(*sizes, *filter_sizes, 0) < 0:
            raise errors.InvalidArgumentError.of(
                f"Dimension {min(*sizes, *filter_sizes)} must be >= 0. Give every size of the "
                "output; one that varies can come from tf.shape."
            )
        axes, output = self._checked(sizes, filter_sizes, op)
        if list(grad.shape) == output:
            return axes
        problem = "Size of out_backprop doesn't match computed"
        if grad.shape[:1] != (sizes[0],):
            problem = "input and out_backprop must have the same batch size"
        raise errors.InvalidArgumentError.of(
            f"{op.type}: {problem}: convolving {list(sizes)} with a filter of "
            f"{list(filter_sizes)} gives {output}, not {list(grad.shape)}"
        )

    def _attrs(self, op: Operation) -> dict[str, Any]:
        return {name: op.attrs[name] for name in self.forward.attrs}

    def _forward_gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        (x, w), attrs = op.inputs, self._attrs(op)
        return [
            self.backprop_input(ops.shape(x), w, grad, **attrs),
            self.backprop_filter(x, ops.shape(w), grad, **attrs),
        ]

    def _backprop_input_gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        (_, w, y), attrs = op.inputs, self._attrs(op)
        return [
            None,
            self.backprop_filter(grad, ops.shape(w), y, **attrs),
            self.forward(grad, w, **attrs),
        ]

    def _backprop_filter_gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        (x, _, y), attrs = op.inputs, self._attrs(op)
        return [
            self.backprop_input(ops.shape(x), grad, y, **attrs),
            None,
            self.forward(x, grad, **attrs),
        ]


def _uneven_padding(axis: Axis) -> tuple[int, int]:
    """What must be added by copying, since torch pads both ends alike."""
    even = min(axis.before, axis.after)
    return axis.before - even, axis.after - even


def _padded(x: Value, axes: list[Axis], data_format: str) -> Value:
    if any(axis.before != axis.after for axis in axes):
        pairs = arranged((0, 0), [_uneven_padding(axis) for axis in axes], (0, 0), data_format)
        x = torch.constant_pad_nd(x, [amount for pair in reversed(pairs) for amount in pair])
    return to_torch(x, data_format)


def _settings(x: Value, w: Value, axes: list[Axis]) -> tuple[Any, ...]:
    return (
        [axis.stride for axis in axes],
        [min(axis.before, axis.after) for axis in axes],
        [axis.dilation for axis in axes],
        False,
        [0] * len(axes),
        x.shape[1] // w.shape[1],
    )


def _without_skipped_inputs(x: Value, axes: list[Axis]) -> tuple[Value, list[Axis]]:
    """Turns a strided 1x1 convolution into one of stride 1.

    On AVX2, oneDNN's filter gradient for the strided form overruns a buffer when the input is
    channels-last and shallow: it gives garbage, hangs or aborts.
    """
    if any(axis.window > 1 or min(axis.before, axis.after) for axis in axes):
        return x, axes
    steps = [1, 1, *(axis.stride for axis in axes)]
    return x[tuple(slice(None, None, step) for step in steps)], [
        axis._replace(stride=1) for axis in axes
    ]


def _integers_as_doubles(function: Callable[..., Value]) -> Callable[..., Value]:
    @functools.wraps(function)
    def call(first: Value, *rest: Any) -> Value:
        if first.is_floating_point():
            return function(first, *rest)
        doubles = [each.double() if isinstance(each, Value) else each for each in (first, *rest)]
        return function(*doubles).round().to(first.dtype)

    return call


@_integers_as_doubles
def _convolve(x: Value, w: Value, axes: list[Axis]) -> Value:
    return torch.convolution(x, w, None, *_settings(x, w, axes))


@_integers_as_doubles
def _backward(grad: Value, x: Value, w: Value, axes: list[Axis], wanted: int) -> Value:
    mask = [wanted == 0, wanted == 1, False]
    if wanted == 1:
        x, axes = _without_skipped_inputs(x, axes)
    return torch.ops.aten.convolution_backward.default(
        grad, x, w, None, *_settings(x, w, axes), mask
    )[wanted]


PADDING = attr.one_of("SAME", "VALID")
FORMAT_2D = attr.one_of("NHWC", "NCHW")("NHWC")
FORMAT_3D = attr.one_of("NDHWC", "NCDHW")("NDHWC")

CONV_2D = Convolution(
    ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"],
    rank=2,
    depthwise=False,
    padding=attr.one_of("SAME", "VALID", "EXPLICIT"),
    use_cudnn_on_gpu=attr.BOOL(True),
    explicit_paddings=attr.INTS([]),
    data_format=FORMAT_2D,
)
CONV_3D = Convolution(
    ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"],
    rank=3,
    depthwise=False,
    padding=PADDING,
    data_format=FORMAT_3D,
)
DEPTHWISE = Convolution(
    [f"DepthwiseConv2dNative{part}" for part in ("", "BackpropInput", "BackpropFilter")],
    rank=2,
    depthwise=True,
    padding=PADDING,
    data_format=FORMAT_2D,
)
