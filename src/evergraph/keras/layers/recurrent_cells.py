"""Keras's recurrent cells. Each maps `(inputs, states)` to `(output, states)`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape
from evergraph.keras import backend
from evergraph.keras.layers.core import add_setting_weight
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.phases import by_phase
from evergraph.keras.layers.settings import configured


class AbstractRNNCell(KerasLayer):
    """Subclasses define `state_size`, `output_size` and `call(inputs, states)`."""

    state_size: Any

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        return zero_states(self.state_size, inputs, batch_size, dtype)


class _Cell(AbstractRNNCell):
    """Its kernels hold the gates side by side."""

    gates: int
    units: int
    use_bias: bool
    dropout: float
    recurrent_dropout: float
    implementation = 1
    keeps_masks = False
    masks: Any = None

    state_size = property(lambda self: self.units)
    output_size = property(lambda self: self.units)

    def build(self, input_shape: Any) -> None:
        width = self.gates * self.units
        self.kernel = add_setting_weight(self, "kernel", [TensorShape(input_shape)[-1], width])
        self.recurrent_kernel = add_setting_weight(
            self, "recurrent", [self.units, width], "recurrent_kernel"
        )
        self.bias = self._add_bias(width) if self.use_bias else None
        self.built = True

    def _add_bias(self, width: int) -> Any:
        return add_setting_weight(self, "bias", [width])

    def draw_masks(self, x: Tensor, h: Tensor, training: Any) -> list[list[Tensor]]:
        """Dropout masks for the input and the state: none, or one a gate."""

        def mask(like: Tensor, rate: float) -> Tensor:
            ones = ops.ones_like(like)
            return by_phase(training, lambda: backend.dropout(ones, rate), lambda: ones)

        pairs = (x, self.dropout), (h, self.recurrent_dropout)
        return [
            [mask(like, rate) for _ in range(self.gates if 0 < rate < 1 else 0)]
            for like, rate in pairs
        ]

    def _products(self, x: Tensor, masks: list[Tensor], kernel: Any, bias: Any) -> list[Tensor]:
        if len(masks) > 1:
            kernels = ops.split(kernel, len(masks), 1)
            y = ops.concat([ops.matmul(x * m, w) for m, w in zip(masks, kernels)], 1)
        else:
            y = ops.matmul(x * masks[0] if masks else x, kernel)
        y = y if bias is None else ops.bias_add(y, bias)
        return ops.split(y, kernel.shape[1].value // self.units, 1)

    def step(self, x: Tensor, states: list[Tensor], masks: Any) -> list[Tensor]:
        raise NotImplementedError

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[Tensor, list[Tensor]]:
        states = list(states) if isinstance(states, list | tuple) else [states]
        masks = self.masks or self.draw_masks(inputs, states[0], training)
        self.masks = masks if self.keeps_masks else None
        if self.implementation == 2:  # The first masks serve all the gates.
            states[0] = states[0] * masks[1][0] if masks[1] else states[0]
            masks = [masks[0][:1], []]
        new = self.step(inputs, states, masks)
        return new[0], new


@contextlib.contextmanager
def sharing_dropout_masks(layers: list[KerasLayer]) -> Iterator[None]:
    """Within it, each cell keeps the masks of its first step."""
    droppers = [each for each in layers if isinstance(each, _Cell)]
    for each in droppers:
        each.keeps_masks = True
    try:
        yield
    finally:
        for each in droppers:
            each.keeps_masks, each.masks = False, None


def build_in_place(cell: Any, input_shape: Any, dtype: Any, told: Any = None) -> TensorShape:
    """Makes a cell's variables under its owner's name. Gives the shape of the cell's output.

    `told` is what the cell's `build` gets, if not the input's shape.
    """
    shape = TensorShape(input_shape)
    if isinstance(cell, KerasLayer) and not cell._uses_variable_scope and not cell.built:
        cell._dtype = cell.dtype or dtype
        cell.build(shape if told is None else told)
        cell.built = True
    size = getattr(cell, "output_size", None) or nest.flatten(cell.state_size)[0]
    return shape[:1].concatenate(TensorShape(size))


def stepped(cell: Any, inputs: Any, states: Any, **options: Any) -> Any:
    """A cell need be no layer: any object with `call` and `state_size` is one."""
    return (cell if callable(cell) else cell.call)(inputs, states, **options)


def zero_states(state_size: Any, inputs: Any, batch_size: Any, dtype: Any) -> Any:
    if inputs is not None:
        batch_size, dtype = inputs.shape[0].value or ops.shape(inputs)[0], inputs.dtype
    if isinstance(state_size, list | tuple):
        return [zero_states(each, None, batch_size, dtype) for each in state_size]
    return ops.zeros([batch_size, *TensorShape(state_size).as_list()], dtype)


@configured
class SimpleRNNCell(_Cell):
    units: int
    activation: Any = "tanh"
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    recurrent_initializer: Any = "orthogonal"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    recurrent_regularizer: Any = None
    bias_regularizer: Any = None
    kernel_constraint: Any = None
    recurrent_constraint: Any = None
    bias_constraint: Any = None
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    gates = 1

    def step(self, x: Tensor, states: list[Tensor], masks: Any) -> list[Tensor]:
        (driven,) = self._products(x, masks[0], self.kernel, self.bias)
        (kept,) = self._products(states[0], masks[1], self.recurrent_kernel, None)
        return [self.activation(driven + kept)]


@configured
class GRUCell(_Cell):
    units: int
    activation: Any = "tanh"
    recurrent_activation: Any = "hard_sigmoid"
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    recurrent_initializer: Any = "orthogonal"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    recurrent_regularizer: Any = None
    bias_regularizer: Any = None
    kernel_constraint: Any = None
    recurrent_constraint: Any = None
    bias_constraint: Any = None
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    implementation: int = 1
    reset_after: bool = False
    gates = 3

    def _add_bias(self, width: int) -> Any:
        return add_setting_weight(self, "bias", [2, width] if self.reset_after else [width])

    def step(self, x: Tensor, states: list[Tensor], masks: Any) -> list[Tensor]:
        h, kernel, edge = states[0], self.recurrent_kernel, 2 * self.units
        both = self.reset_after and self.use_bias
        bias, own_bias = ops.unstack(self.bias) if both else (self.bias, None)
        update, reset, fresh = self._products(x, masks[0], self.kernel, bias)
        if self.reset_after:
            kept = self._products(h, masks[1], kernel, own_bias)
        else:
            kept = self._products(h, masks[1][:2], kernel[:, :edge], None)
        update, reset = (self.recurrent_activation(a + b) for a, b in zip((update, reset), kept))
        if self.reset_after:
            fresh += reset * kept[2]
        else:
            fresh += self._products(reset * h, masks[1][2:], kernel[:, edge:], None)[0]
        return [update * h + (1 - update) * self.activation(fresh)]


@configured
class LSTMCell(_Cell):
    units: int
    activation: Any = "tanh"
    recurrent_activation: Any = "hard_sigmoid"
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    recurrent_initializer: Any = "orthogonal"
    bias_initializer: Any = "zeros"
    unit_forget_bias: bool = True
    kernel_regularizer: Any = None
    recurrent_regularizer: Any = None
    bias_regularizer: Any = None
    kernel_constraint: Any = None
    recurrent_constraint: Any = None
    bias_constraint: Any = None
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    implementation: int = 1
    gates = 4

    state_size = property(lambda self: [self.units, self.units])

    def _add_bias(self, width: int) -> Any:
        if not self.unit_forget_bias:
            return super()._add_bias(width)

        def initializer(shape: Any, dtype: Any = None) -> Tensor:
            counts = width - 3 * self.units, 2 * self.units
            first, last = (self.bias_initializer([count], dtype=dtype) for count in counts)
            return ops.concat([first, ops.ones([self.units], dtype), last], 0)

        return self.add_weight(
            "bias", [width], None, initializer, self.bias_regularizer, None, self.bias_constraint
        )

    def step(self, x: Tensor, states: list[Tensor], masks: Any) -> list[Tensor]:
        driven = self._products(x, masks[0], self.kernel, self.bias)
        kept = self._products(states[0], masks[1], self.recurrent_kernel, None)
        write, forget, fresh, read = (a + b for a, b in zip(driven, kept))
        gate = self.recurrent_activation
        memory = gate(forget) * states[1] + gate(write) * self.activation(fresh)
        return [gate(read) * self.activation(memory), memory]


@configured
class StackedRNNCells(KerasLayer):
    cells: Any

    state_size = property(lambda self: tuple(cell.state_size for cell in self.cells))
    output_size = property(lambda self: self.cells[-1].output_size)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        return tuple(zero_states(self.state_size, inputs, batch_size, dtype))

    def build(self, input_shape: Any) -> None:
        for cell in self.cells:
            input_shape = build_in_place(cell, input_shape, self.dtype)
        self.built = True

    def call(self, inputs: Any, states: Any) -> tuple[Tensor, Any]:
        new = []
        for cell, own in zip(self.cells, states):
            is_listed = isinstance(own, Tensor) and not hasattr(cell, "zero_state")
            inputs, state = stepped(cell, inputs, [own] if is_listed else own)
            new.append(state[0] if isinstance(own, Tensor) and isinstance(state, list) else state)
        return inputs, tuple(new)
