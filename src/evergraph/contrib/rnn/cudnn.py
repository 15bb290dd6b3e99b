"""cuDNN's recurrent layers, as ordinary cells whose variables have the names it saves under."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.contrib.rnn.blocks import LSTMBlockCell
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.nn.rnn.base import depth_of
from evergraph.nn.rnn.cells import BasicRNNCell, GRUCell, LSTMStateTuple
from evergraph.nn.rnn.dynamic import bidirectional_dynamic_rnn, dynamic_rnn
from evergraph.nn.rnn.linear import affine
from evergraph.nn.scoped_layer import Layer
from evergraph.variables import (
    constant_initializer,
    get_variable_scope,
    glorot_uniform_initializer,
    variable_scope,
)

CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION = "unidirectional", "bidirectional"
CUDNN_INPUT_LINEAR_MODE = "linear_input"


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, 0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    """Applies the reset gate after the product with the state, not before."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        units, depth, start = self._num_units, depth_of(inputs_shape), self._kernel_initializer
        self._gate_kernel, self._gate_bias = self._affine_weights(
            "gates/", depth + units, 2 * units, start, self._gate_bias_initializer()
        )
        names = "candidate/input_projection", "candidate/hidden_projection"
        self._kernels = [
            self._weight(f"{name}/kernel", [rows, units], start)
            for name, rows in zip(names, (depth, units))
        ]
        bias = self._bias_initializer or constant_initializer()
        self._biases = [self._weight(f"{name}/bias", [units], bias) for name in names]

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Tensor:
        x, h = map(affine, ([inputs], [state]), self._kernels, self._biases)
        return x + reset * h


class _CudnnRNN(Layer):
    _state_count = 1

    def __init__(
        self, num_layers: int, num_units: int, input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION, dropout: Any = 0.0, seed: Any = None,
        dtype: Any = dtypes.float32, kernel_initializer: Any = None, bias_initializer: Any = None,
        name: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(name=name, dtype=dtype)
        if direction not in (CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION):
            raise ValueError(
                f"Invalid direction: {direction}; give unidirectional or bidirectional"
            )
        if input_mode != CUDNN_INPUT_LINEAR_MODE:
            raise ValueError(f"input_mode {input_mode!r} is not supported; only linear_input is.")
        self.num_layers, self.num_units = num_layers, num_units
        self.direction, self.input_mode = direction, input_mode
        self.num_dirs = 2 if direction == CUDNN_RNN_BIDIRECTION else 1
        self.input_spec = InputSpec(ndim=3)
        self._dropout, self._seed = dropout, seed
        self._kernel_initializer = kernel_initializer or glorot_uniform_initializer(seed)
        self._bias_initializer = bias_initializer or constant_initializer()
        self._cells = [self._make_cell() for _ in range(num_layers * self.num_dirs)]

    def _make_cell(self) -> Any:
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        # Built by hand, and so outside its own scope, its weights are saved without its name.
        self.input_size, self._home = depth_of(input_shape), get_variable_scope()
        self.built = True

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return ([len(self._cells), batch_size, self.num_units],) * self._state_count

    def _initialized(self, getter: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        is_bias = len(kwargs["shape"]) == 1
        kwargs["initializer"] = self._bias_initializer if is_bias else self._kernel_initializer
        return getter(name, *args, **kwargs)

    def _layer(self, index: int, x: Tensor, states: list[Any], **options: Any) -> Any:
        if self.num_dirs == 1:
            scope = f"rnn/multi_rnn_cell/cell_{index}"
            cell, state = self._cells[index], states[index]
            y, state = dynamic_rnn(cell, x, initial_state=state, scope=scope, **options)
            return y, [state]
        (fw, bw), (state_fw, state_bw) = (v[2 * index :][:2] for v in (self._cells, states))
        with variable_scope(f"stack_bidirectional_rnn/cell_{index}"):
            ys, finals = bidirectional_dynamic_rnn(
                fw, bw, x, initial_state_fw=state_fw, initial_state_bw=state_bw, **options
            )
        return ops.concat(list(ys), 2), finals

    def call(
        self, inputs: Any, initial_state: Any = None, sequence_lengths: Any = None,
        time_major: bool = True, training: Any = True,
    ) -> Any:  # fmt: skip
        # A state's first two axes are (layer, batch), or (batch, layer) for batch-major input.
        axis, count = 0 if time_major else 1, len(self._cells)
        states: list[Any] = [None] * count
        if initial_state is not None:
            if not isinstance(initial_state, tuple) or len(initial_state) != self._state_count:
                raise TypeError(f"initial_state must be a tuple of {self._state_count} tensors.")
            parts = [ops.unstack(convert_to_tensor(x), count, axis) for x in initial_state]
            states = parts[0] if len(parts) == 1 else list(map(LSTMStateTuple, *parts[::-1]))
        options = {"sequence_length": sequence_lengths, "time_major": time_major}
        finals, x = [], inputs
        reuse = self._home.reuse or bool(self._calls) or None
        with variable_scope(self._home, reuse=reuse, custom_getter=self._initialized):
            for index in range(self.num_layers):
                if index and training is not False:
                    rate = self._dropout * (1 if training is True else ops.cast(training, x.dtype))
                    x = ops.dropout(x, rate=rate, seed=self._seed and self._seed + index)
                x, last = self._layer(index, x, states, dtype=x.dtype, **options)
                finals += last
        groups = [finals] if self._state_count == 1 else list(zip(*finals))[::-1]
        return x, tuple(ops.stack(list(group), axis) for group in groups)


class CudnnLSTM(_CudnnRNN):
    _state_count = 2

    def _make_cell(self) -> Any:
        return CudnnCompatibleLSTMCell(self.num_units)


class CudnnGRU(_CudnnRNN):
    def _make_cell(self) -> Any:
        return CudnnCompatibleGRUCell(self.num_units)


class CudnnRNNTanh(_CudnnRNN):
    def _make_cell(self) -> Any:
        return BasicRNNCell(self.num_units)


class CudnnRNNRelu(_CudnnRNN):
    def _make_cell(self) -> Any:
        return BasicRNNCell(self.num_units, ops.relu)
