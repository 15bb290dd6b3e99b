"""Release 1.0's decoders, which are functions that `dynamic_rnn_decoder` calls at each step.

One takes (time, state, input, output, context), and gives (done, state, input, output, context).
At the first step the state and the output are None.
"""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.contrib.layers.weighted import fully_connected
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.nn.rnn.cells import LSTMStateTuple
from evergraph.nn.rnn.dynamic import raw_rnn
from evergraph.nn.rnn.stepping import transpose_batch_time
from evergraph.ops.arrays.common import size_along
from evergraph.variables import get_variable, variable_scope

DecoderFunction = Callable[..., tuple[Any, Any, Any, Any, Any]]


def dynamic_rnn_decoder(
    cell: Any, decoder_fn: DecoderFunction, inputs: Any = None, sequence_length: Any = None,
    parallel_iterations: int | None = None, swap_memory: bool = False, time_major: bool = False,
    scope: Any = None, name: str | None = None,
) -> tuple[Tensor, Any, Any]:  # fmt: skip
    oriented = convert_to_tensor if time_major else transpose_batch_time
    with name_scope(name, "dynamic_rnn_decoder"):
        steps = None
        if inputs is not None:
            if ((inputs := oriented(inputs)).shape.rank or 2) < 2:
                raise ValueError("Inputs must have at least two dimensions")
            # The step after the last is read too, though nothing is made of it.
            padded = ops.concat([inputs, ops.zeros_like(inputs[:1])], 0)
            steps = ops.TensorArray(inputs.dtype, size_along(padded, 0)).unstack(padded)

        def loop(time: Tensor, output: Any, state: Any, context: Any) -> Any:
            x = None if steps is None else steps.read(time)
            done, state, x, emitted, context = decoder_fn(time, state, x, output, context)
            if done is None:
                if sequence_length is None:
                    raise ValueError("A decoder_fn that never says `done` needs sequence_length.")
                done = time >= ops.cast(sequence_length, dtypes.int32)
            return done, x, state, emitted, context

        outputs, state, context = raw_rnn(cell, loop, parallel_iterations, swap_memory, scope)
        return oriented(outputs.stack()), state, context


def simple_decoder_fn_train(encoder_state: Any, name: str | None = None) -> DecoderFunction:
    def decoder_fn(time: Any, state: Any, x: Any, output: Any, context: Any) -> Any:
        return None, encoder_state if state is None else state, x, output, context

    return decoder_fn


def simple_decoder_fn_inference(
    output_fn: Any, encoder_state: Any, embeddings: Any, start_of_sequence_id: Any,
    end_of_sequence_id: Any, maximum_length: Any, num_decoder_symbols: Any,
    dtype: Any = dtypes.int32, name: str | None = None,
) -> DecoderFunction:  # fmt: skip
    def decoder_fn(time: Any, state: Any, x: Any, output: Any, context: Any) -> Any:
        if x is not None:
            raise ValueError(f"Expected cell_input to be None, but saw: {x}")
        if output is None:
            rows = size_along(convert_to_tensor(nest.flatten(encoder_state)[0]), 0)
            ids = ops.fill([rows], ops.cast(start_of_sequence_id, dtype))
            done, state = ops.zeros([rows], dtypes.bool), encoder_state
            output = ops.zeros([num_decoder_symbols], dtypes.float32)
        else:
            output = output_fn(output) if output_fn else output
            ids = ops.cast(ops.argmax(output, 1), dtype)
            done = ops.equal(ids, ops.cast(end_of_sequence_id, dtype))
        done = ops.logical_or(done, time > ops.cast(maximum_length, dtypes.int32))
        return done, state, ops.gather(embeddings, ids), output, context

    return decoder_fn


def _attending(
    plain: DecoderFunction, encoder_state: Any, keys: Any, values: Any, construct: Any
) -> DecoderFunction:
    """`plain`, with what attention reads as the cell's output and as part of its next input."""

    def decoder_fn(time: Any, state: Any, x: Any, output: Any, context: Any) -> Any:
        if output is None:
            top = encoder_state[-1] if isinstance(encoder_state, tuple) else encoder_state
            read = ops.zeros_like(top.h if isinstance(top, LSTMStateTuple) else top)
        else:
            read = output = construct(output, keys, values)
        done, state, x, output, context = plain(time, state, x, output, context)
        return done, state, ops.concat([x, read], 1), output, context

    return decoder_fn


def attention_decoder_fn_train(
    encoder_state: Any, attention_keys: Any, attention_values: Any, attention_score_fn: Any,
    attention_construct_fn: Any, name: str | None = None,
) -> DecoderFunction:  # fmt: skip
    plain = simple_decoder_fn_train(encoder_state)
    return _attending(
        plain, encoder_state, attention_keys, attention_values, attention_construct_fn
    )


def attention_decoder_fn_inference(
    output_fn: Any, encoder_state: Any, attention_keys: Any, attention_values: Any,
    attention_score_fn: Any, attention_construct_fn: Any, embeddings: Any,
    start_of_sequence_id: Any, end_of_sequence_id: Any, maximum_length: Any,
    num_decoder_symbols: Any, dtype: Any = dtypes.int32, name: str | None = None,
) -> DecoderFunction:  # fmt: skip
    plain = simple_decoder_fn_inference(
        output_fn, encoder_state, embeddings, start_of_sequence_id, end_of_sequence_id,
        maximum_length, num_decoder_symbols, dtype,
    )  # fmt: skip
    return _attending(
        plain, encoder_state, attention_keys, attention_values, attention_construct_fn
    )


def prepare_attention(
    attention_states: Any, attention_option: str, num_units: int, reuse: bool = False
) -> tuple[Tensor, Any, Callable[..., Tensor], Callable[..., Tensor]]:
    """The keys, the values, a function that reads from them, and one that also mixes the query."""
    if attention_option not in ("bahdanau", "luong"):
        raise ValueError(f"Unknown attention option {attention_option}: give bahdanau or luong.")

    def projection(name: str) -> Callable[[Tensor], Tensor]:
        def project(x: Tensor) -> Tensor:
            y = fully_connected(
                x, num_units, activation_fn=None, biases_initializer=None, scope=scope
            )
            scope.reuse_variables()
            return y

        with variable_scope(name, reuse=reuse) as scope:
            return project

    keys, mix = projection("attention_keys")(attention_states), projection("attention_construct")
    if attention_option == "bahdanau":
        with variable_scope("attention_score", reuse=reuse):
            kernel = get_variable("attnW", [num_units, num_units])
            vector = get_variable("attnV", [num_units])

    def read(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if attention_option == "bahdanau":
            terms = vector * ops.tanh(keys + ops.expand_dims(ops.matmul(query, kernel), 1))
        else:
            terms = keys * ops.expand_dims(query, 1)
        shares = ops.softmax(ops.reduce_sum(terms, 2))
        return ops.reduce_sum(ops.expand_dims(shares, 2) * values, 1)

    def construct(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return mix(ops.concat([query, read(query, keys, values)], 1))

    return keys, attention_states, read, construct
