"""Cells made of other cells."""

import itertools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import nest, releases
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, device, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn.base import Assignable, RNNCell, assert_like_rnncell
from evergraph.nn.rnn.cells import LSTMStateTuple
from evergraph.nn.rnn.naming import named
from evergraph.variables import variable_scope


class MultiRNNCell(RNNCell):
    """Cells one above another, each reading the output of the one below."""

    def __init__(self, cells: Any, state_is_tuple: bool = True) -> None:
        super().__init__()
        if not nest.is_sequence(cells):
            raise TypeError(f"cells must be a list or tuple, but saw: {cells}.")
        if not cells:
            raise ValueError("Must specify at least one cell for MultiRNNCell.")
        if not state_is_tuple and any(nest.is_sequence(cell.state_size) for cell in cells):
            raise ValueError(
                "Some cells return tuples of states, but the flag state_is_tuple is not set. "
                f"State sizes are: {[cell.state_size for cell in cells]}"
            )
        self._cells, self._state_is_tuple = cells, state_is_tuple
        self._takes_one_depth = getattr(cells[0], "_takes_one_depth", False)

    output_size = Assignable(lambda self: self._cells[-1].output_size)

    @Assignable
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with name_scope("MultiRNNCellZeroState", values=[batch_size]):
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            # Programs rely on columns beyond the last cell's being left out.
            ends = [0, *itertools.accumulate(cell.state_size for cell in self._cells)]
            state = [convert_to_tensor(state)[:, a:b] for a, b in itertools.pairwise(ends)]
        elif not nest.is_sequence(state) or len(state) < len(self._cells):
            raise ValueError(
                f"Expected state to be a tuple of length {len(self._cells)}, but received: {state}"
            )
        states = []
        for index, cell in enumerate(self._cells):
            with variable_scope(named(f"cell_{index}", f"Cell{index}")):
                inputs, following = cell(inputs, state[index])
            states.append(following)
        return inputs, tuple(states) if self._state_is_tuple else ops.concat(states, 1)


class Wrapper(RNNCell):
    """A cell with the sizes and the state of the one inside it."""

    def __init__(self, cell: Any, reuse: Any = None, **kwargs: Any) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        assert_like_rnncell("cell", cell)
        self._cell = cell
        self._takes_one_depth = getattr(cell, "_takes_one_depth", False)

    cell = Assignable(lambda self: self._cell)
    wrapped_cell = Assignable(lambda self: self._cell)
    state_size = Assignable(lambda self: self._cell.state_size)
    output_size = Assignable(lambda self: self._cell.output_size)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return self._cell.zero_state(batch_size, dtype)

    def _step(self, inputs: Any, state: Any, scope: Any) -> Any:
        return self._cell(inputs, state) if scope is None else self._cell(inputs, state, scope)


def _all_but_memory(state: Any) -> Any:
    return LSTMStateTuple(False, True) if isinstance(state, LSTMStateTuple) else True


def _selected(visitor: Callable[[Any], Any], state: Any) -> list[bool]:
    """For each leaf, whether the visitor lets it and every structure around it through."""
    verdict = visitor(state)
    if not nest.is_sequence(state):
        return [bool(verdict) and isinstance(state, Tensor) and state.dtype.is_floating]
    parts = [state[key] for key in sorted(state)] if isinstance(state, dict) else state
    verdicts = nest.flatten(verdict) if nest.is_sequence(verdict) else [verdict] * len(parts)
    return [
        bool(wanted) and leaf
        for wanted, part in zip(verdicts, parts)
        for leaf in _selected(visitor, part)
    ]


class DropoutWrapper(Wrapper):
    """A cell with dropout on its input, output or state."""

    def __init__(
        self, cell: Any, input_keep_prob: Any = 1.0, output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0, variational_recurrent: bool = False, input_size: Any = None,
        dtype: Any = None, seed: Any = None, dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(cell, dtype=dtype, **kwargs)
        is_seed = state_keep_prob is None or type(state_keep_prob) is int
        if is_seed and releases.DROPOUT_SEED_COMES_FOURTH.meant:
            seed, state_keep_prob = state_keep_prob, 1.0
        if not callable(visitor := dropout_state_filter_visitor or _all_but_memory):
            raise TypeError("dropout_state_filter_visitor must be callable")
        self._input_keep_prob = _probability("input_keep_prob", input_keep_prob)
        self._output_keep_prob = _probability("output_keep_prob", output_keep_prob)
        self._state_keep_prob = _probability("state_keep_prob", state_keep_prob)
        self._dropout_state_filter, self._seed = visitor, seed
        self._variational_recurrent = variational_recurrent
        self._noise: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            self._draw_noise(input_size, dtype)

    def _draw_noise(self, input_size: Any, dtype: Any) -> None:
        """One draw a run, which every step and every row of the batch shares."""
        if dtype is None:
            raise ValueError("When variational_recurrent=True, dtype must be provided")
        sizes = {"state": self._cell.state_size, "output": self._cell.output_size}
        if not _keeps_all(self._input_keep_prob):
            if input_size is None:
                raise ValueError(
                    "When variational_recurrent=True and input_keep_prob < 1.0 or is unknown, "
                    "input_size must be provided"
                )
            sizes["input"] = input_size
        for place, size in sizes.items():
            shapes = [[1, *TensorShape(each).as_list()] for each in nest.flatten(size)]
            self._noise[place] = [
                ops.random_uniform(shape, dtype=dtype, seed=self._seed_for(place, index))
                for index, shape in enumerate(shapes)
            ]

    def _seed_for(self, place: str, index: int) -> int | None:
        offset = 3 * index + ("input", "state", "output").index(place)
        return None if self._seed is None else self._seed + 7919 * offset

    def _dropped(self, place: str, values: Any, keep: Any, chosen: Any = None) -> Any:
        if _keeps_all(keep):
            return values
        leaves = nest.flatten(values)
        for index, x in enumerate(leaves):
            if chosen and not chosen[index]:
                continue
            x = convert_to_tensor(x)
            share = keep if isinstance(keep, float) else ops.cast(keep, x.dtype.base_dtype)
            if self._variational_recurrent:
                leaves[index] = x / share * ops.floor(share + self._noise[place][index])
            else:
                leaves[index] = ops.dropout(x, share, seed=self._seed_for(place, index))
        return nest.pack_sequence_as(values, leaves)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        inputs = self._dropped("input", inputs, self._input_keep_prob)
        output, state = self._step(inputs, state, scope)
        chosen = _selected(self._dropout_state_filter, state)
        state = self._dropped("state", state, self._state_keep_prob, chosen)
        return self._dropped("output", output, self._output_keep_prob), state


def _keeps_all(probability: Any) -> bool:
    return isinstance(probability, float) and probability == 1


def _probability(name: str, value: Any) -> Any:
    known = value if isinstance(value, int | float) else None
    if known is None and (known := ops.constant_value(value := convert_to_tensor(value))) is None:
        return value
    if not 0 <= known <= 1:
        raise ValueError(f"Parameter {name} must be between 0 and 1: {known}")
    # A constant tensor can still be fed.
    return value if isinstance(value, Tensor) and known < 1 else float(known)


class ResidualWrapper(Wrapper):
    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._step(inputs, state, scope)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state

        def added(x: Tensor, y: Tensor) -> Tensor:
            x.shape.assert_is_compatible_with(y.shape)
            return x + y

        return nest.map_structure(added, map_leaves(convert_to_tensor, inputs), outputs), state


class DeviceWrapper(Wrapper):
    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with device(self._device):
            return self._step(inputs, state, scope)
