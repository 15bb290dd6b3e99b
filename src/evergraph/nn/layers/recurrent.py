"""Keras's recurrent layers, and the wrappers that go with them."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape
from evergraph.nn.keras import state
from evergraph.nn.layers import recurrent_cells as cells
from evergraph.nn.layers.keras_layer import KerasLayer
from evergraph.nn.layers.settings import choice, configure_with, configured


def _swap_time(x: Tensor) -> Tensor:
    return ops.transpose(x, [1, 0, *range(2, len(x.shape))])


@configured
class RNN(KerasLayer):
    cell: Any
    return_sequences: bool = False
    return_state: bool = False
    go_backwards: bool = False
    stateful: bool = False
    unroll: bool = False
    time_major: bool = False
    zero_output_for_mask: bool = False

    def configure(self) -> None:
        if isinstance(self.cell, list | tuple):
            self.cell = cells.StackedRNNCells(self.cell)

    def build(self, input_shape: Any) -> None:
        shape = TensorShape(input_shape[0] if isinstance(input_shape, list) else input_shape)
        batch = shape.with_rank_at_least(3)[int(self.time_major)].value
        cells.build_in_place(self.cell, TensorShape([batch]).concatenate(shape[2:]), self.dtype)
        if self.stateful:
            if batch is None:
                raise ValueError(
                    "If a RNN is stateful, it needs to know its batch size. Give the first layer "
                    "a `batch_input_shape`."
                )
            count = len(self._non_trainable_weights)
            for size in nest.flatten(self.cell.state_size):
                sizes = [batch, *TensorShape(size).as_list()]
                self.add_weight("Variable", sizes, initializer="zeros", trainable=False)
            # A state is carried between runs, but is no weight.
            self._carried = self._non_trainable_weights[count:]
            del self._non_trainable_weights[count:]
        self.built = True

    def _members(self) -> list[Any]:
        return [self.cell]

    @property
    def states(self) -> list[Any]:
        return self._carried if self.stateful else [None] * len(nest.flatten(self.cell.state_size))

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError("Layer must be stateful.")
        zeros = [np.zeros(each.shape.as_list()) for each in self.states]
        state.batch_set_value(zip(self.states, zeros if states is None else nest.flatten(states)))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return nest.flatten(mask)[0] if self.return_sequences else None

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None
    ) -> Any:
        if isinstance(inputs, list | tuple):
            inputs, initial_state = inputs[0], list(inputs[1:]) or initial_state
        x, mask = inputs, nest.flatten(mask)[0]
        if not self.time_major:
            x, mask = _swap_time(x), None if mask is None else _swap_time(mask)
        if self.go_backwards:
            x, mask = x[::-1], None if mask is None else mask[::-1]
        if initial_state is None and self.stateful:
            initial_state = [ops.identity(each) for each in self.states]
        elif initial_state is None:
            initial_state = cells.zero_states(self.cell.state_size, x[0], None, None)
        first = nest.flatten(initial_state)
        if len(first) != len(self.states):
            raise ValueError(f"Layer has {len(self.states)} states but was passed {len(first)}.")
        outputs, last, final = self._sweep(x, mask, first, training)
        if self.stateful:
            self.add_update([ops.assign(*pair) for pair in zip(self.states, final)])
        if self.return_sequences:
            last = outputs if self.time_major else _swap_time(outputs)
        return [last, *final] if self.return_state else last

    def _sweep(self, x: Tensor, mask: Any, first: list[Tensor], training: Any) -> tuple[Any, ...]:
        """All outputs, the last output and the final states, for time-major inputs."""
        layout = self.cell.state_size
        takes_bare_state = hasattr(self.cell, "zero_state")
        layout = layout if isinstance(layout, list | tuple) or takes_bare_state else [layout]

        def step(carried: list[Tensor], given: list[Tensor]) -> list[Tensor]:
            y, new = self.cell(given[0], nest.pack_sequence_as(layout, carried[1:]))
            fresh = [y, *nest.flatten(new)]
            if mask is None:
                return fresh
            if self.zero_output_for_mask:
                carried = [ops.zeros_like(y), *carried[1:]]
            return [ops.where(given[1], a, b) for a, b in zip(fresh, carried)]

        # A trial step builds the cells, and draws the dropout masks that every step then shares.
        droppers = [each for each in self._family() if isinstance(each, cells._Cell)]
        try:
            for each in droppers:
                each.keeps_masks = True
            trial = self.cell(x[0], nest.pack_sequence_as(layout, first))[0]
            carried = [ops.zeros_like(trial), *first]
            sequences = [x] if mask is None else [x, ops.cast(mask, "bool")]
            if not self.unroll:
                history = ops.scan(step, sequences, carried)
                return history[0], history[0][-1], [each[-1] for each in history[1:]]
            outputs = []
            for given in zip(*map(ops.unstack, sequences)):
                carried = step(carried, list(given))
                outputs.append(carried[0])
            return ops.stack(outputs), carried[0], carried[1:]
        finally:
            for each in droppers:
                each.keeps_masks, each.masks = False, None


def _with_cell(cell_class: Any) -> Any:
    """An RNN that makes its own cell, and takes that cell's settings."""

    def configure(self: Any) -> None:
        given = {name: getattr(self, name) for name in cell_class.settings}
        self.cell = cell_class(**given, dtype=self.dtype, trainable=self.trainable)

    settings = {}
    for name, default in cell_class.settings.items():
        if name != "reset_after":
            settings[name] = default
        if name == "bias_regularizer":
            settings["activity_regularizer"] = None
    settings |= {name: False for name in RNN.settings if name != "cell"}  # type: ignore[attr-defined]
    settings |= {"reset_after": False} if "reset_after" in cell_class.settings else {}
    fields = {"configure": configure, "__module__": __name__}
    return configure_with(type(cell_class.__name__.removesuffix("Cell"), (RNN,), fields), settings)


SimpleRNN, GRU, LSTM = map(_with_cell, (cells.SimpleRNNCell, cells.GRUCell, cells.LSTMCell))


@configured
class Bidirectional(KerasLayer):
    layer: Any
    merge_mode: Any = "concat"
    backward_layer: Any = None

    def configure(self) -> None:
        if self.merge_mode is not None:
            choice(self.merge_mode, "merge_mode", "sum", "mul", "ave", "concat")
        self.forward_layer = self._copy("forward", self.layer.go_backwards)
        if self.backward_layer is None:
            self.backward_layer = self._copy("backward", not self.layer.go_backwards)
        for each in self._members():
            each.zero_output_for_mask = each.return_sequences
        self.stateful = self.layer.stateful

    def _copy(self, direction: str, go_backwards: bool) -> Any:
        config = self.layer.get_config()
        config |= {"name": f"{direction}_{self.layer.name}", "go_backwards": go_backwards}
        if "cell" in config:
            config["cell"] = config["cell"].from_config(config["cell"].get_config())
        return self.layer.from_config(config)

    def _members(self) -> list[Any]:
        return [self.forward_layer, self.backward_layer]

    def reset_states(self) -> None:
        for each in self._members():
            each.reset_states()

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.layer.compute_mask(inputs, mask)

    def call(self, inputs: Any, mask: Any = None, initial_state: Any = None) -> Any:
        if isinstance(inputs, list | tuple):
            inputs, initial_state = inputs[0], list(inputs[1:]) or initial_state
        half = len(initial_state or ()) // 2
        halves = (initial_state[:half], initial_state[half:]) if half else (None, None)
        (ahead, *ahead_states), (back, *back_states) = (
            nest.flatten(layer(inputs, mask=mask, initial_state=first))
            for layer, first in zip(self._members(), halves)
        )
        if self.layer.return_sequences:
            back = ops.reverse(back, [0 if self.layer.time_major else 1])
        if self.merge_mode in ("concat", None):
            merged = [ops.concat([ahead, back], -1)] if self.merge_mode else [ahead, back]
        else:
            joined = ahead * back if self.merge_mode == "mul" else ahead + back
            merged = [joined / 2 if self.merge_mode == "ave" else joined]
        outputs = merged + ahead_states + back_states
        return outputs if len(outputs) > 1 else outputs[0]


@configured
class TimeDistributed(KerasLayer):
    layer: Any
    supports_masking = True

    def call(self, inputs: Any) -> Tensor:
        running = ops.shape(inputs)
        sizes = [running[axis] if n is None else n for axis, n in enumerate(inputs.shape.as_list())]
        rows = ops.reshape(inputs, [-1, *sizes[2:]])
        if not self.layer.built:  # Here, so that the variables take the wrapper's name.
            self.layer._build_once(rows)
        y = self.layer(rows)
        result = ops.reshape(y, ops.concat([running[:2], ops.shape(y)[1:]], 0))
        result.set_shape(inputs.shape[:2].concatenate(y.shape[1:]))
        return result
