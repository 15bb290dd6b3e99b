"""Recurrent networks that run as a loop in the graph."""

from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn import stepping
from evergraph.nn.rnn.base import assert_like_rnncell
from evergraph.nn.rnn.naming import named
from evergraph.ops.arrays.common import size_along
from evergraph.variables import variable_scope


def _leading_shape(sequences: list[Tensor]) -> TensorShape:
    """The steps and the batch size, on which all inputs must agree."""
    leading = TensorShape([None, None])
    for x in sequences:
        shape = x.shape.with_rank_at_least(3)
        if not shape[2:].is_fully_defined():
            raise ValueError(
                "Input size (depth of inputs) must be accessible via shape inference, but saw "
                f"shape {x.shape}. Give it with set_shape or tf.reshape."
            )
        if not leading.is_compatible_with(shape[:2]):
            raise ValueError(
                "Time steps and batch_size must be the same for all the elements in the input, "
                f"but saw {leading} and {shape[:2]}."
            )
        leading = leading.merge_with(shape[:2])
    return leading


def _checked_lengths(sequence_length: Any, batch_size: Any) -> Tensor:
    lengths = stepping.as_lengths(sequence_length)
    if isinstance(batch_size, int) and lengths.shape[0].value == batch_size:
        return lengths
    actual = ops.shape(lengths)
    message = [f"Expected shape for Tensor {lengths.name} is ", [batch_size], " but saw ", actual]
    check = ops.Assert(ops.equal(actual[0], batch_size), message)
    return ops.with_dependencies([check], lengths, "CheckSeqLen")


def dynamic_rnn(
    cell: Any, inputs: Any, sequence_length: Any = None, initial_state: Any = None,
    dtype: Any = None, parallel_iterations: int | None = None, swap_memory: bool = False,
    time_major: bool = False, scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    """Runs a cell over `inputs` of the shape [batch, time, ...]. Gives the outputs and the last
    state.

    Past a row's `sequence_length` its outputs are zeros and its state stays. Give `dtype` or
    `initial_state`.
    """
    assert_like_rnncell("cell", cell)
    with variable_scope(scope or named("rnn")):
        oriented = convert_to_tensor if time_major else stepping.transpose_batch_time
        sequences = [oriented(x) for x in nest.flatten(inputs)]
        leading = _leading_shape(sequences)
        batch_size = stepping.best_effort_input_batch_size(sequences)
        steps = bound = size_along(sequences[0], 0)
        lengths = None
        if sequence_length is not None:
            lengths = _checked_lengths(sequence_length, batch_size)
            bound = ops.minimum(steps, ops.maximum(1, ops.reduce_max(lengths)))
        state = stepping.first_state(cell, initial_state, batch_size, dtype)
        sources = [ops.TensorArray(x.dtype, steps, name="input").unstack(x) for x in sequences]
        dtype, sizes = stepping.output_dtype(state, dtype) or sequences[0].dtype, cell.output_size
        sinks = [ops.TensorArray(dtype, bound, name="output") for _ in nest.flatten(sizes)]

        def advance(time: Tensor, written: list[Any], state: Any) -> Any:
            x = nest.pack_sequence_as(inputs, [source.read(time) for source in sources])
            output, following = stepping.step(cell, x, state)
            if len(nest.flatten(output)) != len(written):
                raise ValueError(f"The cell's output {output} is unlike its output_size, {sizes}.")
            if lengths is not None:
                finished = time >= lengths
                output = stepping.zeroed_where(finished, output)
                following = stepping.kept_where(finished, state, following)
            written = [sink.write(time, y) for sink, y in zip(written, nest.flatten(output))]
            return time + 1, written, stepping.shaped_like(state, following)

        # The test is on the counter alone, which is what lets the compiler unroll the loop.
        _, sinks, state = ops.while_loop(
            lambda time, *_: time < bound,
            advance,
            (ops.constant(0, name="time"), sinks, state),
            parallel_iterations=parallel_iterations or 32,
            swap_memory=swap_memory,
        )
        outputs = []
        for sink, size in zip(sinks, nest.flatten(sizes)):
            y = sink.stack()
            if not isinstance(size, Tensor):
                declared = leading[1:].concatenate(TensorShape(size))
                if y.shape[1:].is_compatible_with(declared):
                    y.set_shape(TensorShape([None]).concatenate(declared))
            if lengths is not None:
                y = _padded(y, steps - bound)
            y.set_shape(leading.concatenate(y.shape[2:]))
            outputs.append(oriented(y))
        return nest.pack_sequence_as(sizes, outputs), state


def _padded(y: Tensor, steps: Tensor) -> Tensor:
    filler = ops.zeros(ops.concat([[steps], ops.shape(y)[1:]], 0), y.dtype)
    return ops.concat([y, filler], 0)


def bidirectional_dynamic_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Any, sequence_length: Any = None,
    initial_state_fw: Any = None, initial_state_bw: Any = None, dtype: Any = None,
    parallel_iterations: int | None = None, swap_memory: bool = False, time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    """Runs one cell forward in time and one backward. Gives both outputs, and both last states."""
    assert_like_rnncell("cell_fw", cell_fw)
    assert_like_rnncell("cell_bw", cell_bw)
    time_axis = 0 if time_major else 1
    lengths = None if sequence_length is None else stepping.as_lengths(sequence_length)

    def flipped(x: Any) -> Tensor:
        if lengths is None:
            return ops.reverse(x, [time_axis])
        return ops.reverse_sequence(x, lengths, time_axis, 1 - time_axis)

    def run(direction: str, cell: Any, x: Any, state: Any) -> Any:
        with variable_scope(named(direction)) as opened:
            return dynamic_rnn(
                cell, x, lengths, state, dtype, parallel_iterations, swap_memory, time_major, opened
            )

    with variable_scope(scope or named("bidirectional_rnn")):
        forward, state_fw = run("fw", cell_fw, inputs, initial_state_fw)
        with name_scope("reverse"):
            reverse = map_leaves(flipped, inputs)
        backward, state_bw = run("bw", cell_bw, reverse, initial_state_bw)
    return (forward, map_leaves(flipped, backward)), (state_fw, state_bw)


def raw_rnn(
    cell: Any, loop_fn: Any, parallel_iterations: int | None = None, swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    assert_like_rnncell("cell", cell)
    if not callable(loop_fn):
        raise TypeError("loop_fn must be a callable")
    with variable_scope(scope or named("rnn")):
        start = ops.constant(0)
        finished, inputs, state, emit, memo = loop_fn(start, None, None, None)
        inputs, state = stepping.as_tensors((inputs, state))
        batch = nest.flatten(inputs)[0].shape[:1]
        if emit is None:
            emit, dtype = cell.output_size, nest.flatten(state)[0].dtype
            kinds = [(dtype, TensorShape(size)) for size in nest.flatten(emit)]
        else:
            kinds = [(x.dtype, x.shape) for x in nest.flatten(emit)]
        sinks = [ops.TensorArray(kind, 0, True, name="rnn_output") for kind, _ in kinds]

        def advance(
            time: Any, finished: Any, x: Any, written: Any, state: Any, memo_in: Any
        ) -> Any:
            output, following = stepping.step(cell, x, state)
            done, next_x, following, emitted, next_memo = loop_fn(
                time + 1, output, following, None if memo is None else memo_in
            )
            nest.assert_same_structure(emit, emitted, check_types=False)
            values = nest.flatten(stepping.as_tensors(emitted))
            for y, (_, shape) in zip(values, kinds):
                if y.shape.is_compatible_with(batch.concatenate(shape)):
                    y.set_shape(batch.concatenate(shape))
            values = stepping.kept_where(finished, [ops.zeros_like(y) for y in values], values)
            return (
                time + 1,
                stepping.shaped_like(finished, ops.logical_or(finished, done)),
                stepping.shaped_like(x, next_x),
                [sink.write(time, y) for sink, y in zip(written, values)],
                stepping.shaped_like(state, stepping.kept_where(finished, state, following)),
                memo_in if next_memo is None else next_memo,
            )

        *_, sinks, state, last_memo = ops.while_loop(
            lambda _, finished, *rest: ops.logical_not(ops.reduce_all(finished)),
            advance,
            (start, finished, inputs, sinks, state, start if memo is None else memo),
            parallel_iterations=parallel_iterations or 32,
            swap_memory=swap_memory,
        )
        return nest.pack_sequence_as(emit, sinks), state, None if memo is None else last_memo
