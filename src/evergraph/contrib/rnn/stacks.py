"""Bidirectional layers, each of which reads both directions of the one below."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.nn.rnn.dynamic import bidirectional_dynamic_rnn
from evergraph.nn.rnn.naming import named
from evergraph.nn.rnn.static import static_bidirectional_rnn
from evergraph.variables import get_variable_scope, variable_scope


def _stacked(
    layer: Callable[..., Any], inputs: Any, scope: Any, cells_fw: Any, cells_bw: Any,
    states_fw: Any, states_bw: Any,
) -> tuple[Any, Any, Any]:  # fmt: skip
    for side, cells, states in (("fw", cells_fw, states_fw), ("bw", cells_bw, states_bw)):
        if not isinstance(cells, list | tuple) or not cells:
            raise ValueError(f"cells_{side} must be a list of RNNCells (one per layer).")
        if states is not None and not (
            isinstance(states, list | tuple) and len(states) == len(cells)
        ):
            raise ValueError(f"initial_states_{side} must be a list of states (one per layer).")
    if len(cells_fw) != len(cells_bw):
        raise ValueError("Forward and Backward cells must have the same depth.")
    finals = []
    with variable_scope(scope or named("stack_bidirectional_rnn")):
        for index, cells in enumerate(zip(cells_fw, cells_bw)):
            states = [each[index] if each else None for each in (states_fw, states_bw)]
            with variable_scope(named(f"cell_{index}", f"Layer{index}")):
                inputs, *final = layer(*cells, inputs, *states)
            finals.append(final)
    forward, backward = zip(*finals)
    return inputs, forward, backward


def stack_bidirectional_rnn(
    cells_fw: Any, cells_bw: Any, inputs: Any, initial_states_fw: Any = None,
    initial_states_bw: Any = None, dtype: Any = None, sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    def layer(fw: Any, bw: Any, x: Any, state_fw: Any, state_bw: Any) -> Any:
        here = None if releases.CAPITALIZED_CELL_NAMES.meant else get_variable_scope()
        return static_bidirectional_rnn(fw, bw, x, state_fw, state_bw, dtype, sequence_length, here)

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Any, cells_bw: Any, inputs: Any, initial_states_fw: Any = None,
    initial_states_bw: Any = None, dtype: Any = None, sequence_length: Any = None,
    parallel_iterations: Any = None, time_major: bool = False, scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:  # fmt: skip
    def layer(fw: Any, bw: Any, x: Any, state_fw: Any, state_bw: Any) -> Any:
        outputs, states = bidirectional_dynamic_rnn(
            fw, bw, x, sequence_length, state_fw, state_bw, dtype, parallel_iterations,
            swap_memory, time_major,
        )  # fmt: skip
        return ops.concat(list(outputs), 2), *states

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)
