"""Cells whose state is one matrix."""

from typing import Any

from evergraph import ops
from evergraph.nn.rnn.base import depth_of
from evergraph.nn.rnn.cells import GRUCell, UnitsCell
from evergraph.nn.rnn.linear import affine
from evergraph.variables import constant_initializer, random_uniform_initializer


class UGRNNCell(UnitsCell):
    """A plain cell with an update gate."""

    def __init__(
        self, num_units: int, initializer: Any = None, forget_bias: float = 1.0,
        activation: Any = None, reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse)
        self._initializer, self._forget_bias = initializer, forget_bias

    def build(self, inputs_shape: Any) -> None:
        rows, columns = depth_of(inputs_shape) + self._num_units, 2 * self._num_units
        self._kernel, self._bias = self._affine_weights("", rows, columns, self._initializer)

    def call(self, inputs: Any, state: Any) -> Any:
        gate, value = ops.split(affine([inputs, state], self._kernel, self._bias), 2, 1)
        gate = ops.sigmoid(gate + self._forget_bias)
        state = gate * state + (1 - gate) * self._activation(value)
        return state, state


class IntersectionRNNCell(UnitsCell):
    """Gates both the step through time and the step through depth."""

    def __init__(
        self, num_units: int, num_in_proj: Any = None, initializer: Any = None,
        forget_bias: float = 1.0, y_activation: Any = None, reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(num_units, y_activation or ops.relu, reuse)
        self._num_input_proj = num_in_proj
        self._initializer, self._forget_bias = initializer, forget_bias

    def build(self, inputs_shape: Any) -> None:
        units, depth, start = self._num_units, depth_of(inputs_shape), self._initializer
        self._projection = None
        if depth != units:
            if not self._num_input_proj:
                raise ValueError(
                    "Must have input size == output size for Intersection RNN. To fix, set "
                    "num_in_proj to num_units."
                )
            self._projection = self._affine_weights("in_projection/", depth, units, start)
        self._kernel, self._bias = self._affine_weights("", 2 * units, 4 * units, start)

    def call(self, inputs: Any, state: Any) -> Any:
        x = affine([inputs], *self._projection) if self._projection else inputs
        keep_h, h, keep_y, y = ops.split(affine([x, state], self._kernel, self._bias), 4, 1)
        keep_h, keep_y = (ops.sigmoid(each + self._forget_bias) for each in (keep_h, keep_y))
        output = keep_y * x + (1 - keep_y) * self._activation(y)
        return output, keep_h * state + (1 - keep_h) * ops.tanh(h)


class SRUCell(UnitsCell):
    """The simple recurrent unit, whose gates see only the input."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel = self._weight("kernel", [depth_of(inputs_shape), 4 * self._num_units])
        self._bias = self._weight("bias", [2 * self._num_units], constant_initializer())

    def call(self, inputs: Any, state: Any) -> Any:
        units = self._num_units
        value, gates, skip = ops.split(affine([inputs], self._kernel), [units, 2 * units, units], 1)
        forget, reset = ops.split(ops.sigmoid(ops.bias_add(gates, self._bias)), 2, 1)
        state = forget * state + (1 - forget) * value
        return reset * self._activation(state) + (1 - reset) * skip, state


class IndRNNCell(UnitsCell):
    """Each unit sees only its own state."""

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel_w = self._weight("kernel_w", [depth_of(inputs_shape), units])
        self._kernel_u = self._weight("kernel_u", [1, units], random_uniform_initializer(-1, 1))
        self._bias = self._weight("bias", [units], constant_initializer())

    def call(self, inputs: Any, state: Any) -> Any:
        sums = affine([inputs], self._kernel_w, self._bias) + state * self._kernel_u
        output = self._activation(sums)
        return output, output


class IndyGRUCell(GRUCell):
    """A GRU each of whose units sees only its own state."""

    def build(self, inputs_shape: Any) -> None:
        def weights(kernel: str, columns: int, bias: Any) -> tuple[Any, ...]:
            prefix, shape = kernel.split("/")[0], [depth_of(inputs_shape), columns]
            return (
                self._weight(kernel, shape, self._kernel_initializer),
                self._weight(f"{prefix}/kernel_u", [1, columns], random_uniform_initializer(-1, 1)),
                self._weight(f"{prefix}/bias", [columns], self._bias_initializer or bias),
            )

        self._gates = weights("gates/kernel_w", 2 * self._num_units, constant_initializer(1.0))
        self._value = weights("candidate/kernel", self._num_units, constant_initializer())

    def call(self, inputs: Any, state: Any) -> Any:
        def sums(own: Any, kernel: Any, diagonal: Any, bias: Any) -> Any:
            return affine([inputs], kernel, bias) + own * diagonal

        reset, update = ops.split(ops.sigmoid(sums(ops.tile(state, [1, 2]), *self._gates)), 2, 1)
        state = update * state + (1 - update) * self._activation(sums(reset * state, *self._value))
        return state, state
