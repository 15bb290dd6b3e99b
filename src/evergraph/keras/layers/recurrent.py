"""Keras's recurrent layers, and the wrappers that go with them."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape
from evergraph.keras import recurrence, state
from evergraph.keras.layers import recurrent_cells as cells
from evergraph.keras.layers.calls import give_masks, masks_of
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import choice, configure_with, configured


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
        step = TensorShape([batch]).concatenate(shape[2:])
        cells.build_in_place(self.cell, step, self.dtype, self._cell_shapes(step))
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

    def _cell_shapes(self, step: TensorShape) -> Any:
        return step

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

    def get_initial_state(self, inputs: Any) -> list[Tensor]:
        first = inputs[0] if self.time_major else inputs[:, 0]
        if isinstance(self.cell, cells._Cell):
            return nest.flatten(self.cell.get_initial_state(first))
        if not hasattr(self.cell, "get_initial_state"):
            return nest.flatten(cells.zero_states(self.cell.state_size, first, None, None))
        batch = first.shape[0].value or ops.shape(first)[0]
        return nest.flatten(
            self.cell.get_initial_state(inputs=None, batch_size=batch, dtype=first.dtype)
        )

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None,
        constants: Any = None,
    ) -> Any:  # fmt: skip
        if isinstance(inputs, list | tuple):
            inputs, initial_state = inputs[0], list(inputs[1:]) or initial_state
        if initial_state is None:
            initial_state = self.states if self.stateful else self.get_initial_state(inputs)
        first = list(map(ops.identity, nest.flatten(initial_state)))
        if len(first) != len(self.states):
            raise ValueError(f"Layer has {len(self.states)} states but was passed {len(first)}.")
        layout = self.cell.state_size
        takes_bare_state = hasattr(self.cell, "zero_state")
        layout = layout if isinstance(layout, list | tuple) or takes_bare_state else [layout]
        options = {} if constants is None else {"constants": nest.flatten(constants)}

        def step(x: Tensor, states: Any) -> Any:
            return cells.stepped(
                self.cell, x, nest.pack_sequence_as(layout, list(states)), **options
            )

        with cells.sharing_dropout_masks(self._family()):
            last, outputs, final = recurrence.rnn(
                step, inputs, first, self.go_backwards, nest.flatten(mask)[0], None, self.unroll,
                None, self.time_major, self.zero_output_for_mask,
            )  # fmt: skip
        if self.stateful:
            self.add_update([ops.assign(*pair) for pair in zip(self.states, final)])
        result = outputs if self.return_sequences else last
        return [result, *final] if self.return_state else result


def with_cell(cell_class: Any) -> Any:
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


SimpleRNN, GRU, LSTM = map(with_cell, (cells.SimpleRNNCell, cells.GRUCell, cells.LSTMCell))


@configured
class Wrapper(KerasLayer):
    layer: Any


@configured
class Bidirectional(Wrapper):
    layer: Any
    merge_mode: Any = "concat"
    backward_layer: Any = None
    _zeroes_masked_steps = True

    def configure(self) -> None:
        if self.merge_mode is not None:
            choice(self.merge_mode, "merge_mode", "sum", "mul", "ave", "concat")
        self.forward_layer = self._copy("forward", self.layer.go_backwards)
        if self.backward_layer is None:
            self.backward_layer = self._copy("backward", not self.layer.go_backwards)
        if self.backward_layer.go_backwards == self.layer.go_backwards:
            raise ValueError(
                "Forward layer and backward layer should have different `go_backwards` value."
            )
        for name in "stateful", "return_sequences", "return_state":
            if getattr(self.backward_layer, name) != getattr(self.layer, name):
                raise ValueError(
                    "Forward layer and backward layer are expected to have the same value for "
                    f"attribute {name}."
                )
            setattr(self, name, getattr(self.layer, name))
        for each in self._members():
            each.zero_output_for_mask = each.return_sequences and self._zeroes_masked_steps

    def _copy(self, direction: str, go_backwards: bool) -> Any:
        config = self.layer.get_config()
        config |= {"name": f"{direction}_{self.layer.name}", "go_backwards": go_backwards}
        return self.layer.from_config(config)

    def _members(self) -> list[Any]:
        return [self.forward_layer, self.backward_layer]

    def reset_states(self) -> None:
        for each in self._members():
            each.reset_states()

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.layer.compute_mask(inputs, mask)

    def call(
        self, inputs: Any, mask: Any = None, initial_state: Any = None, constants: Any = None,
        training: Any = None,
    ) -> Any:  # fmt: skip
        given = {"mask": mask, "constants": constants}
        options = {name: value for name, value in given.items() if value is not None}
        if isinstance(inputs, list | tuple):
            inputs, initial_state = inputs[0], list(inputs[1:]) or initial_state
        half, odd = divmod(0 if initial_state is None else len(nest.flatten(initial_state)), 2)
        if odd:
            raise ValueError(
                "When passing `initial_state` to a Bidirectional RNN, the state should be a list "
                f"containing the states of the underlying RNNs. Found: {initial_state}"
            )
        halves = (initial_state[:half], initial_state[half:]) if half else (None, None)
        (ahead, *ahead_states), (back, *back_states) = (
            nest.flatten(layer(inputs, **options | ({"initial_state": first} if first else {})))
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


def _steps_as_rows(x: Tensor) -> Tensor:
    running = ops.shape(x)
    sizes = [running[axis] if n is None else n for axis, n in enumerate(x.shape.as_list())]
    return ops.reshape(x, [-1, *sizes[2:]])


def _rows_as_steps(rows: Tensor, like: Tensor) -> Tensor:
    steps = ops.reshape(rows, ops.concat([ops.shape(like)[:2], ops.shape(rows)[1:]], 0))
    steps.set_shape(like.shape[:2].concatenate(rows.shape[1:]))
    return steps


def _mask_within_steps(mask: Any) -> Any:
    return None if mask is None or mask.shape.rank == 2 else _steps_as_rows(mask)


@configured
class TimeDistributed(Wrapper):
    layer: Any
    supports_masking = True

    def configure(self) -> None:
        if not isinstance(self.layer, KerasLayer):
            raise ValueError(
                "Please initialize `TimeDistributed` layer with a `Layer` instance. "
                f"You passed: {self.layer}"
            )

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Tensor:
        rows = _steps_as_rows(inputs)
        give_masks(rows, _mask_within_steps(mask))
        if not self.layer.built:  # Here, so that the variables take the wrapper's name.
            self.layer._build_once(rows)
        y = self.layer(rows)
        self._inner_mask = masks_of(y)
        return _rows_as_steps(y, inputs)

    def _output_masks(self, inputs: Any, mask: Any) -> Any:
        # A model's mask is known only from calling it.
        inner = vars(self).pop("_inner_mask", None)
        return self.compute_mask(inputs, mask) if inner is None else _rows_as_steps(inner, inputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        inner = self.layer.compute_mask(_steps_as_rows(inputs), _mask_within_steps(mask))
        if inner is not None:
            return _rows_as_steps(inner, inputs)
        return None if mask is None else ops.reduce_any(mask, list(range(2, len(mask.shape))))
