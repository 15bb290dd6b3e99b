"""Convolution layers."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, TensorShape
from evergraph.keras.layers.core import add_setting_weight
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import channel_order, choice, configured, op_format, sizes
from evergraph.ops.neural.geometry import arranged, channels, spatial


class _Convolution(KerasLayer):
    """Subclasses make the kernels and convolve; this adds the bias and the activation."""

    rank: int
    filters: Any
    kernel_size: Any
    strides: Any
    padding: Any
    data_format: Any
    activation: Any
    use_bias: bool
    dilation_rate: Any = 1

    def configure(self) -> None:
        for name in ("kernel_size", "strides", "dilation_rate"):
            setattr(self, name, sizes(getattr(self, name), self.rank, name))
        self.padding = choice(self.padding, "padding", "valid", "same", "causal")
        if self.padding == "causal" and self.rank != 1:
            raise ValueError("Causal padding is only supported for `Conv1D` and `SeparableConv1D`.")
        self.data_format = channel_order(self.data_format)
        self._format = op_format(self.data_format, self.rank)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def add_kernels(self, depth: int) -> int:
        """Gives the depth of the output."""
        raise NotImplementedError

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        depth = channels(TensorShape(input_shape).as_list(), self._format)
        if depth is None:
            raise ValueError(
                "The channel dimension of the inputs should be defined. Found `None`. "
                "Give it with set_shape or tf.reshape."
            )
        axis = 1 if self.data_format == "channels_first" else -1
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: depth})
        outputs = self.add_kernels(depth)
        self.bias = add_setting_weight(self, "bias", [outputs]) if self.use_bias else None
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        if self.padding == "causal":
            past = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs = ops.pad(inputs, arranged([0, 0], [[past, 0]], [0, 0], self._format))
        y = self.convolve(inputs, "SAME" if self.padding == "same" else "VALID")
        y = ops.bias_add(y, self.bias, self._format) if self.use_bias else y
        return y if self.activation is None else self.activation(y)


@configured
class Conv2D(_Convolution):
    filters: Any
    kernel_size: Any
    strides: Any = 1
    padding: Any = "valid"
    data_format: Any = None
    dilation_rate: Any = 1
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    rank = 2

    def add_kernels(self, depth: int) -> int:
        self.kernel = add_setting_weight(self, "kernel", [*self.kernel_size, depth, self.filters])
        return self.filters

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        name = ("conv1d", "Conv2D", "Conv3D")[self.rank - 1]
        return ops.convolution(
            x, self.kernel, padding, self.strides, self.dilation_rate, name, self._format
        )


class Conv1D(Conv2D):
    rank = 1


class Conv3D(Conv2D):
    rank = 3


@configured
class Conv2DTranspose(_Convolution):
    filters: Any
    kernel_size: Any
    strides: Any = 1
    padding: Any = "valid"
    output_padding: Any = None
    data_format: Any = None
    dilation_rate: Any = 1
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    rank = 2

    def add_kernels(self, depth: int) -> int:
        self.kernel = add_setting_weight(self, "kernel", [*self.kernel_size, self.filters, depth])
        return self.filters

    def _grown(self, size: Any, axis: int) -> Any:
        stride = self.strides[axis]
        extent = (self.kernel_size[axis] - 1) * self.dilation_rate[axis] + 1
        if self.output_padding is None:
            return size * stride + (0 if self.padding == "same" else max(extent - stride, 0))
        extra = sizes(self.output_padding, self.rank, "output_padding")[axis]
        if extra >= stride:
            raise ValueError(f"Stride {stride} must be greater than output padding {extra}")
        return (size - 1) * stride + extra + (extent % 2 if self.padding == "same" else extent)

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        running = ops.shape(x)
        given = [running[axis] if n is None else n for axis, n in enumerate(x.shape.as_list())]
        inner = [self._grown(size, axis) for axis, size in enumerate(spatial(given, self._format))]
        output = arranged(given[0], inner, int(self.filters), self._format)
        return ops.conv_transpose(
            x, self.kernel, output, self.strides, padding, self._format, self.dilation_rate,
            f"conv{self.rank}d_transpose",
        )  # fmt: skip


class Conv3DTranspose(Conv2DTranspose):
    rank = 3


@configured
class DepthwiseConv2D(_Convolution):
    kernel_size: Any
    strides: Any = 1
    padding: Any = "valid"
    depth_multiplier: Any = 1
    data_format: Any = None
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    depthwise_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    depthwise_constraint: Any = None
    bias_constraint: Any = None
    dilation_rate: Any = 1
    rank = 2
    unused_options = ("kernel_constraint", "kernel_initializer", "kernel_regularizer")

    def add_kernels(self, depth: int) -> int:
        shape = [*self.kernel_size, depth, self.depth_multiplier]
        self.depthwise_kernel = add_setting_weight(self, "depthwise", shape, "depthwise_kernel")
        return depth * self.depth_multiplier

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        return ops.depthwise_conv2d(
            x, self.depthwise_kernel, self.strides, padding, self.dilation_rate, None, self._format
        )


@configured
class SeparableConv2D(DepthwiseConv2D):
    filters: Any
    kernel_size: Any
    strides: Any = 1
    padding: Any = "valid"
    data_format: Any = None
    dilation_rate: Any = 1
    depth_multiplier: Any = 1
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = "glorot_uniform"
    pointwise_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    depthwise_regularizer: Any = None
    pointwise_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    depthwise_constraint: Any = None
    pointwise_constraint: Any = None
    bias_constraint: Any = None

    def add_kernels(self, depth: int) -> int:
        shape = [*[1] * self.rank, super().add_kernels(depth), self.filters]
        self.pointwise_kernel = add_setting_weight(self, "pointwise", shape, "pointwise_kernel")
        return self.filters

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        kernels = self.depthwise_kernel, self.pointwise_kernel
        return ops.separable_conv2d(
            x, *kernels, self.strides, padding, self.dilation_rate, None, self._format
        )


class SeparableConv1D(SeparableConv2D):
    rank = 1

    def convolve(self, x: Tensor, padding: str) -> Tensor:
        axis = 2 if self.data_format == "channels_first" else 1
        y = ops.separable_conv2d(
            ops.expand_dims(x, axis),
            ops.expand_dims(self.depthwise_kernel, 0),
            ops.expand_dims(self.pointwise_kernel, 0),
            (1, *self.strides),
            padding,
            (1, *self.dilation_rate),
            data_format=op_format(self.data_format, 2),
        )
        return ops.squeeze(y, [axis])
