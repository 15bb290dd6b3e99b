"""Variations on the LSTM."""

import math
from typing import Any

from evergraph import ops
from evergraph.contrib.layers.normalization import layer_norm
from evergraph.graph import Tensor, TensorShape
from evergraph.nn.rnn.base import LayerRNNCell, depth_of
from evergraph.nn.rnn.cells import LSTMCell, LSTMStateTuple, MemoryCell
from evergraph.nn.rnn.linear import affine, linear
from evergraph.nn.rnn.naming import named
from evergraph.variables import (
    constant_initializer,
    get_variable,
    random_uniform_initializer,
    variable_scope,
)


def _normalized(x: Tensor, scope: str, gain: float, shift: float) -> Tensor:
    with variable_scope(scope):
        for name, start in (("gamma", gain), ("beta", shift)):
            get_variable(name, x.shape[-1:], x.dtype, constant_initializer(start))
    return layer_norm(x, reuse=True, scope=scope)


class LayerNormBasicLSTMCell(MemoryCell):
    _tracks_variables = True

    def __init__(
        self, num_units: int, forget_bias: float = 1.0, input_size: Any = None,
        activation: Any = None, layer_norm: bool = True, norm_gain: float = 1.0,
        norm_shift: float = 0.0, dropout_keep_prob: Any = 1.0, dropout_prob_seed: Any = None,
        reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse)
        self._forget_bias, self._layer_norm = forget_bias, layer_norm
        self._norm_gain, self._norm_shift = norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def _norm(self, inp: Tensor, scope: str) -> Tensor:
        return _normalized(inp, scope, self._norm_gain, self._norm_shift)

    def _linear(self, args: Tensor) -> Tensor:
        columns, dtype = 4 * self._num_units, args.dtype
        shape = [depth_of(args.shape), columns]
        kernel = get_variable(named("kernel", "linear/weights"), shape, dtype)
        if self._layer_norm:
            return affine([args], kernel)
        return affine([args], kernel, get_variable(named("bias", "linear/b"), [columns], dtype))

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = self._parted(state)
        i, j, f, o = ops.split(self._linear(ops.concat([inputs, h], 1)), 4, 1)
        if self._layer_norm:
            i, j, f, o = map(self._norm, (i, j, f, o), ("input", "transform", "forget", "output"))
        value = ops.dropout(self._activation(j), self._keep_prob, seed=self._seed)
        c = c * ops.sigmoid(f + self._forget_bias) + ops.sigmoid(i) * value
        c = self._norm(c, "state") if self._layer_norm else c
        h = self._activation(c) * ops.sigmoid(o)
        return h, LSTMStateTuple(c, h)


class CoupledInputForgetGateLSTMCell(LSTMCell):
    _tracks_variables = True

    def __init__(
        self, num_units: int, use_peepholes: bool = False, initializer: Any = None,
        num_proj: Any = None, proj_clip: Any = None, num_unit_shards: int = 1,
        num_proj_shards: int = 1, forget_bias: float = 1.0, state_is_tuple: bool = True,
        activation: Any = None, reuse: Any = None, layer_norm: bool = False,
        norm_gain: float = 1.0, norm_shift: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(
            num_units, bool(use_peepholes), None, initializer, num_proj, proj_clip, num_unit_shards,
            num_proj_shards, forget_bias, state_is_tuple, activation, reuse,
        )  # fmt: skip
        self._layer_norm, self._norm_start = layer_norm, (norm_gain, norm_shift)

    def build(self, inputs_shape: Any) -> None:
        units, rows = self._num_units, depth_of(inputs_shape) + self.output_size
        self._kernel = self._numbered_shards("W", rows, 3 * units, self._num_unit_shards)
        self._bias = self._weight("B", [3 * units], constant_initializer())
        if self._use_peepholes:
            self._w_f_diag, self._w_o_diag = (self._weight(f"W_{g}_diag", [units]) for g in "FO")
        if self._num_proj:
            shards = self._num_proj_shards
            self._proj_kernel = self._numbered_shards("W_P", units, self._num_proj, shards)

    def call(self, inputs: Any, state: Any) -> Any:
        def norm(x: Tensor, scope: str) -> Tensor:
            return _normalized(x, scope, *self._norm_start) if self._layer_norm else x

        c, h = self._parted(state)
        sums = affine([inputs, h], self._kernel, None if self._layer_norm else self._bias)
        j, f, o = map(norm, ops.split(sums, 3, 1), ("transform", "forget", "output"))
        forget = ops.sigmoid(self._peeping("f", f + self._forget_bias, c))
        c = norm(forget * c + (1 - forget) * self._activation(j), "state")
        h = self._projected(ops.sigmoid(self._peeping("o", o, c)) * self._activation(c))
        return h, self._joined(c, h)


class IndyLSTMCell(MemoryCell):
    """Each unit sees only its own output from the step before."""

    def __init__(
        self, num_units: int, forget_bias: float = 1.0, activation: Any = None, reuse: Any = None,
        kernel_initializer: Any = None, bias_initializer: Any = None, name: Any = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype)
        self._forget_bias = forget_bias
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        columns, depth = 4 * self._num_units, depth_of(inputs_shape)
        self._kernel_w = self._weight("kernel_w", [depth, columns], self._kernel_initializer)
        self._kernel_u = self._weight("kernel_u", [1, columns], random_uniform_initializer(-1, 1))
        self._bias = self._weight(
            "bias", [columns], self._bias_initializer or constant_initializer()
        )

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = self._parted(state)
        sums = affine([inputs], self._kernel_w, self._bias) + ops.tile(h, [1, 4]) * self._kernel_u
        c, h = self._remember(sums, c)
        return h, LSTMStateTuple(c, h)


class GLSTMCell(LSTMCell):
    """Groups of units that each see their own part of the input (Kuchaiev and Ginsburg, 2017)."""

    def __init__(
        self, num_units: int, initializer: Any = None, num_proj: Any = None,
        number_of_groups: int = 1, forget_bias: float = 1.0, activation: Any = None,
        reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(
            num_units, initializer=initializer, num_proj=num_proj, forget_bias=forget_bias,
            activation=activation, reuse=reuse,
        )  # fmt: skip
        self._number_of_groups = number_of_groups
        self._group_units = self._share("num_units", num_units)
        self._group_outputs = self._share("num_proj", self.output_size)

    def _share(self, label: str, size: int) -> int:
        if size % self._number_of_groups:
            raise ValueError(f"{label} ({size}) must be divisible by number_of_groups")
        return size // self._number_of_groups

    def build(self, inputs_shape: Any) -> None:
        units, start = self._num_units, self._initializer
        rows = self._share("input size", depth_of(inputs_shape)) + self._group_outputs
        shape = [rows, 4 * self._group_units]
        groups = range(self._number_of_groups)
        self._kernels = [self._weight(f"group{n}/kernel", shape, start) for n in groups]
        self._biases = [self._weight(f"bias_{g}", [units], constant_initializer()) for g in "ijfo"]
        if self._num_proj:
            self._proj_kernel = self._weight("projection/kernel", [units, self._num_proj])

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = self._parted(state)
        parts = zip(*(ops.split(x, self._number_of_groups, 1) for x in (inputs, h)))
        gates = zip(*(ops.split(affine(list(x), w), 4, 1) for x, w in zip(parts, self._kernels)))
        sums = ops.concat([part for gate in gates for part in gate], 1)
        c, h = self._remember(sums + ops.concat(self._biases, 0), c)
        h = self._projected(h)
        return h, LSTMStateTuple(c, h)


class PhasedLSTMCell(MemoryCell):
    """Takes (time, features); a unit changes in part of its own period (Neil et al., 2016)."""

    def __init__(
        self, num_units: int, use_peepholes: bool = False, leak: float = 0.001,
        ratio_on: float = 0.1, trainable_ratio_on: bool = True, period_init_min: float = 1.0,
        period_init_max: float = 1000.0, reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, None, reuse)
        self.input_spec, self._sees_memory, self._leak = None, use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._log_periods = math.log(period_init_min), math.log(period_init_max)

    def _openness(self, time: Tensor, dtype: Any) -> Tensor:
        def periods(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Tensor:
            return ops.exp(ops.random_uniform(shape, *self._log_periods, dtype=dtype))

        shape = [self._num_units]
        period = get_variable("period", shape, dtype, periods)
        phase = get_variable(
            "phase", shape, dtype, random_uniform_initializer(0.0, period.initial_value)
        )
        start, trainable = constant_initializer(self._ratio_on), self._trainable_ratio_on
        ratio = get_variable("ratio_on", shape, dtype, start, trainable=trainable)
        time, phase, period = (ops.cast(x, time.dtype) for x in (time, phase, period))
        place = ops.cast(ops.floormod(time - phase, ops.stop_gradient(period)) / period, dtype)
        rising = 2 * place / ratio
        falling = ops.where(place < ratio, 2 - rising, self._leak * place)
        return ops.where(place < ratio / 2, rising, falling)

    def call(self, inputs: Any, state: Any) -> Any:
        def layer(name: str, memory: list[Tensor], count: int = 1) -> Tensor:
            parts = [x, h, *(memory if self._sees_memory else [])]
            return linear(parts, count * self._num_units, True, scope=name)

        (time, x), (c, h) = inputs, state
        keep_new, keep_old = ops.split(ops.sigmoid(layer("mask_gates", [c], 2)), 2, 1)
        new_c = c * keep_old + keep_new * ops.tanh(layer("new_input", []))
        new_h = ops.tanh(new_c) * ops.sigmoid(layer("output_gate", [new_c]))
        share = self._openness(time, c.dtype)
        c, h = share * new_c + (1 - share) * c, share * new_h + (1 - share) * h
        return h, LSTMStateTuple(c, h)


class NASCell(MemoryCell):
    """The cell found by Zoph and Le's architecture search (2017)."""

    def __init__(
        self, num_units: int, num_proj: Any = None, use_bias: bool = False, reuse: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        self._use_bias = kwargs.pop("use_biases", use_bias)
        super().__init__(num_units, None, reuse, **kwargs)
        self._num_proj = num_proj

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self.recurrent_kernel = self._weight("recurrent_kernel", [self.output_size, 8 * units])
        self.kernel = self._weight("kernel", [depth_of(inputs_shape), 8 * units])
        self.bias = None
        if self._use_bias:
            self.bias = self._weight("bias", [8 * units], constant_initializer())
        if self._num_proj:
            self.projection_weights = self._weight("projection_weights", [units, self._num_proj])

    def call(self, inputs: Any, state: Any) -> Any:
        sigmoid, relu, tanh = ops.sigmoid, ops.relu, ops.tanh
        c, h = self._parted(state)
        xs = ops.split(ops.matmul(inputs, self.kernel), 8, 1)
        hs = ops.split(affine([h], self.recurrent_kernel, self.bias), 8, 1)
        sums = [x * y if index == 3 else x + y for index, (x, y) in enumerate(zip(xs, hs))]
        functions = sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid
        leaf = [function(x) for function, x in zip(functions, sums)]
        c = tanh(tanh(leaf[0] * leaf[1]) + c) * tanh(leaf[2] + leaf[3])
        h = tanh(c * tanh(tanh(leaf[4] * leaf[5]) + sigmoid(leaf[6] + leaf[7])))
        h = ops.matmul(h, self.projection_weights) if self._num_proj else h
        return h, LSTMStateTuple(c, h)


class ConvLSTMCell(LayerRNNCell):
    def __init__(
        self, conv_ndims: int, input_shape: Any, output_channels: int, kernel_shape: Any,
        use_bias: bool = True, skip_connection: bool = False, forget_bias: float = 1.0,
        initializers: Any = None, name: str = "conv_lstm_cell",
    ) -> None:  # fmt: skip
        super().__init__(name=name)
        if conv_ndims != len(input_shape) - 1:
            raise ValueError(f"Invalid input_shape {input_shape} for conv_ndims={conv_ndims}.")
        *space, depth = TensorShape(input_shape).as_list()
        self._kernel_shape, self._output_channels = list(kernel_shape), output_channels
        self._use_bias, self._skip_connection = use_bias, skip_connection
        self._forget_bias = forget_bias
        memory = TensorShape([*space, output_channels])
        self.output_size = TensorShape([*space, output_channels + depth * bool(skip_connection)])
        self.state_size = LSTMStateTuple(memory, self.output_size)

    def build(self, inputs_shape: Any) -> None:
        depth = depth_of(inputs_shape) + depth_of(self.output_size)
        columns = 4 * self._output_channels
        self._kernel = self.add_weight("kernel", [*self._kernel_shape, depth, columns])
        if self._use_bias:
            self._bias = self.add_weight("biases", [columns], initializer=constant_initializer())

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        sums = ops.convolution(ops.concat([inputs, h], -1), self._kernel, "SAME")
        i, j, f, o = ops.split(sums + self._bias if self._use_bias else sums, 4, -1)
        c = ops.sigmoid(f + self._forget_bias) * c + ops.sigmoid(i) * ops.tanh(j)
        h = ops.tanh(c) * ops.sigmoid(o)
        h = ops.concat([h, inputs], -1) if self._skip_connection else h
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=3, name=name, **kwargs)
