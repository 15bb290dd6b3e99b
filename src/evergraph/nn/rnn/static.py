"""Recurrent networks unrolled over a Python list of steps."""

from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import control_dependencies
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn import stepping
from evergraph.nn.rnn.base import assert_like_rnncell
from evergraph.nn.rnn.naming import named
from evergraph.ops.arrays.common import size_along
from evergraph.variables import variable_scope


def _check_steps(inputs: Any) -> None:
    if not nest.is_sequence(inputs):
        raise TypeError(
            "inputs must be a sequence, with one tensor a step. Split a tensor with tf.unstack, or "
            "use tf.nn.dynamic_rnn."
        )
    if not inputs:
        raise ValueError("inputs must not be empty")


def static_rnn(
    cell: Any, inputs: Any, initial_state: Any = None, dtype: Any = None,
    sequence_length: Any = None, scope: Any = None,
) -> tuple[list[Any], Any]:  # fmt: skip
    assert_like_rnncell("cell", cell)
    _check_steps(inputs)
    with variable_scope(scope or named("rnn")) as opened:
        inputs = stepping.as_tensors(list(inputs))
        first = nest.flatten(inputs)[0]
        first.shape.with_rank_at_least(1)
        state = stepping.first_state(cell, initial_state, size_along(first, 0), dtype)
        lengths = None if sequence_length is None else stepping.as_lengths(sequence_length)
        outputs = []
        for time, x in enumerate(inputs):
            if time:
                opened.reuse_variables()
            output, following = stepping.step(cell, x, state)
            if lengths is not None:
                finished = lengths <= time
                output = stepping.zeroed_where(finished, output)
                following = stepping.kept_where(finished, state, following)
            outputs.append(output)
            state = following
        return outputs, state


def static_state_saving_rnn(
    cell: Any, inputs: Any, state_saver: Any, state_name: Any, sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:  # fmt: skip
    names, sizes = nest.flatten(state_name), cell.state_size
    if nest.is_sequence(state_name) != nest.is_sequence(sizes) or len(names) != len(
        nest.flatten(sizes)
    ):
        raise ValueError(
            "state_name should be the same type as cell.state_size, with as many elements. "
            f"state_name: {state_name}, cell.state_size: {sizes}"
        )
    initial = nest.pack_sequence_as(sizes, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, initial, None, sequence_length, scope)
    saves = [state_saver.save_state(*pair) for pair in zip(names, nest.flatten(state))]
    with control_dependencies(saves):
        outputs[-1] = map_leaves(ops.identity, outputs[-1])
        return outputs, map_leaves(ops.identity, state)


def reversed_steps(steps: list[Any], lengths: Any) -> list[Any]:
    if lengths is None:
        return steps[::-1]
    columns = [
        ops.unstack(ops.reverse_sequence(ops.stack(list(column)), lengths, 0, 1), len(steps))
        for column in zip(*map(nest.flatten, steps))
    ]
    return [nest.pack_sequence_as(like, leaves) for like, leaves in zip(steps, zip(*columns))]


def static_bidirectional_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Any, initial_state_fw: Any = None,
    initial_state_bw: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None,
) -> tuple[list[Any], Any, Any]:  # fmt: skip
    assert_like_rnncell("cell_fw", cell_fw)
    assert_like_rnncell("cell_bw", cell_bw)
    _check_steps(inputs)
    lengths = None if sequence_length is None else stepping.as_lengths(sequence_length)
    with variable_scope(scope or named("bidirectional_rnn")):
        with variable_scope(named("fw")) as opened:
            forward, state_fw = static_rnn(
                cell_fw, inputs, initial_state_fw, dtype, lengths, opened
            )
        with variable_scope(named("bw")) as opened:
            steps = reversed_steps(list(inputs), lengths)
            backward, state_bw = static_rnn(
                cell_bw, steps, initial_state_bw, dtype, lengths, opened
            )
    backward = reversed_steps(backward, lengths)
    outputs = nest.map_structure(lambda *pair: ops.concat(list(pair), -1), forward, backward)
    return outputs, state_fw, state_bw
