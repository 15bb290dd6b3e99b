"""Decoders that are unrolled over a list of inputs."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.nn.rnn.linear import linear
from evergraph.ops.arrays.common import size_along
from evergraph.variables import get_variable, get_variable_scope, variable_scope


def _extract_argmax_and_embed(
    embedding: Any, output_projection: Any = None, update_embedding: bool = True
) -> Callable[[Tensor, int], Tensor]:
    """The loop function that feeds back the likeliest symbol."""

    def loop_function(previous: Tensor, _: int) -> Tensor:
        if output_projection is not None:
            previous = ops.xw_plus_b(previous, *output_projection[:2])
        embedded = ops.embedding_lookup(embedding, ops.argmax(previous, 1))
        return embedded if update_embedding else ops.stop_gradient(embedded)

    return loop_function


def _step_input(given: Any, outputs: list[Any], loop_function: Any) -> Any:
    if outputs:
        get_variable_scope().reuse_variables()
    if loop_function is None or not outputs:
        return given
    with variable_scope("loop_function", reuse=True):
        return loop_function(outputs[-1], len(outputs))


def rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "rnn_decoder"):
        outputs: list[Any] = []
        state = initial_state
        for given in decoder_inputs:
            output, state = cell(_step_input(given, outputs, loop_function), state)
            outputs.append(output)
    return outputs, state


def check_projection(output_projection: Any, num_symbols: int) -> None:
    if output_projection is not None:
        weights, biases = map(convert_to_tensor, output_projection[:2])
        weights.shape.assert_is_compatible_with([None, num_symbols])
        biases.shape.assert_is_compatible_with([num_symbols])


def _embedded(
    symbols: Any, shape: list[int], projection: Any, feed_previous: bool, update: bool
) -> tuple[list[Tensor], Any]:
    """The decoder's inputs and its loop function."""
    check_projection(projection, shape[0])
    embedding = get_variable("embedding", shape)
    loop = _extract_argmax_and_embed(embedding, projection, update) if feed_previous else None
    return [ops.embedding_lookup(embedding, each) for each in symbols], loop


def embedding_rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, num_symbols: int, embedding_size: int,
    output_projection: Any = None, feed_previous: bool = False,
    update_embedding_for_previous: bool = True, scope: Any = None,
) -> tuple[list[Any], Any]:  # fmt: skip
    with variable_scope(scope or "embedding_rnn_decoder"):
        inputs, loop_function = _embedded(
            decoder_inputs, [num_symbols, embedding_size], output_projection, feed_previous,
            update_embedding_for_previous,
        )  # fmt: skip
        return rnn_decoder(inputs, initial_state, cell, loop_function)


def _attention_head(index: int, memory: Tensor, depth: int) -> Callable[[Any], Tensor]:
    kernel = get_variable(f"AttnW_{index}", [1, 1, depth, depth], memory.dtype)
    vector = get_variable(f"AttnV_{index}", [depth], memory.dtype)
    keys = ops.tensordot(memory, ops.reshape(kernel, [depth, depth]), 1)

    def read(state: Any) -> Tensor:
        with variable_scope(f"Attention_{index}"):
            query = ops.expand_dims(linear(nest.flatten(state), depth, True), 1)
            weights = ops.softmax(ops.reduce_sum(vector * ops.tanh(keys + query), 2))
            return ops.reduce_sum(ops.expand_dims(weights, 2) * memory, 1)

    return read


def attention_decoder(
    decoder_inputs: Any, initial_state: Any, attention_states: Any, cell: Any,
    output_size: Any = None, num_heads: int = 1, loop_function: Any = None, dtype: Any = None,
    scope: Any = None, initial_state_attention: bool = False,
) -> tuple[list[Any], Any]:  # fmt: skip
    if not decoder_inputs:
        raise ValueError("Must provide at least 1 input to attention decoder.")
    if num_heads < 1:
        raise ValueError("With less than 1 heads, use a non-attention decoder.")
    memory = convert_to_tensor(attention_states)
    if (depth := memory.shape[2].value) is None:
        raise ValueError(f"Shape[2] of attention_states must be known: {memory.shape}")
    with variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = [_attention_head(index, memory, depth) for index in range(num_heads)]
        outputs: list[Any] = []
        state = initial_state
        if initial_state_attention:
            contexts = [read(state) for read in heads]
        else:
            rows = size_along(convert_to_tensor(decoder_inputs[0]), 0)
            contexts = [ops.zeros([rows, depth], memory.dtype)] * num_heads
        for given in decoder_inputs:
            x = convert_to_tensor(_step_input(given, outputs, loop_function))
            if (size := x.shape.with_rank(2)[1].value) is None:
                raise ValueError(f"Could not infer input size from input: {x.name}")
            output, state = cell(linear([x, *contexts], size, True), state)
            with variable_scope(get_variable_scope(), reuse=initial_state_attention or None):
                contexts = [read(state) for read in heads]
            with variable_scope("AttnOutputProjection"):
                outputs.append(linear([output, *contexts], output_size or cell.output_size, True))
    return outputs, state


def embedding_attention_decoder(
    decoder_inputs: Any, initial_state: Any, attention_states: Any, cell: Any, num_symbols: int,
    embedding_size: int, num_heads: int = 1, output_size: Any = None, output_projection: Any = None,
    feed_previous: bool = False, update_embedding_for_previous: bool = True, dtype: Any = None,
    scope: Any = None, initial_state_attention: bool = False,
) -> tuple[list[Any], Any]:  # fmt: skip
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        inputs, loop_function = _embedded(
            decoder_inputs, [num_symbols, embedding_size], output_projection, feed_previous,
            update_embedding_for_previous,
        )  # fmt: skip
        return attention_decoder(
            inputs, initial_state, attention_states, cell, output_size, num_heads, loop_function,
            initial_state_attention=initial_state_attention,
        )  # fmt: skip
