"""An encoder and a decoder together."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest, releases
from evergraph.contrib.legacy_seq2seq import decoders
from evergraph.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper
from evergraph.graph import is_tensor
from evergraph.nn.rnn.base import unused_copy
from evergraph.nn.rnn.static import static_rnn
from evergraph.variables import get_variable, get_variable_scope, variable_scope

Decoded = tuple[list[Any], Any]


def _encoder_like(cell: Any) -> Any:
    return cell if releases.CELLS_FOLLOW_THE_SCOPE.meant else unused_copy(cell)


def _either_way(feed_previous: Any, decode: Callable[[bool, bool], Decoded]) -> Decoded:
    """`decode` is told whether to feed back its outputs, and whether to train on that."""
    if not is_tensor(feed_previous):
        return decode(bool(feed_previous), True)

    def branch(feeds: bool) -> Decoded:
        with variable_scope(get_variable_scope(), reuse=None if feeds else True):
            return decode(feeds, False)

    outputs, state = ops.cond(feed_previous, lambda: branch(True), lambda: branch(False))
    return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Decoded:  # fmt: skip
    with variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = static_rnn(_encoder_like(cell), encoder_inputs, dtype=dtype)
        return decoders.rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, loop_function: Any = None,
    dtype: Any = dtypes.float32, scope: Any = None,
) -> Decoded:  # fmt: skip
    with variable_scope("combined_tied_rnn_seq2seq") as outer:
        scope = scope or "tied_rnn_seq2seq"
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        outer.reuse_variables()
        return decoders.rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def embedding_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, num_encoder_symbols: int,
    num_decoder_symbols: int, embedding_size: int, output_projection: Any = None,
    feed_previous: Any = False, dtype: Any = None, scope: Any = None,
) -> Decoded:  # fmt: skip
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype) as opened:
        encoder = EmbeddingWrapper(_encoder_like(cell), num_encoder_symbols, embedding_size)
        _, state = static_rnn(encoder, encoder_inputs, dtype=opened.dtype)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        decode = functools.partial(
            decoders.embedding_rnn_decoder, decoder_inputs, state, cell, num_decoder_symbols,
            embedding_size, output_projection,
        )  # fmt: skip
        return _either_way(feed_previous, decode)


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, num_symbols: int, embedding_size: int,
    num_decoder_symbols: Any = None, output_projection: Any = None, feed_previous: Any = False,
    dtype: Any = None, scope: Any = None,
) -> Decoded:  # fmt: skip
    with variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as opened:
        decoders.check_projection(output_projection, num_symbols)
        embedding = get_variable("embedding", [num_symbols, embedding_size])
        sources, targets = (
            [ops.embedding_lookup(embedding, each) for each in symbols]
            for symbols in (encoder_inputs, decoder_inputs)
        )
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols or num_symbols)

        def decode(feeds: bool, update: bool) -> Decoded:
            loop = decoders._extract_argmax_and_embed(embedding, output_projection, update)
            return tied_rnn_seq2seq(sources, targets, cell, loop if feeds else None, opened.dtype)

        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, num_encoder_symbols: int,
    num_decoder_symbols: int, embedding_size: int, num_heads: int = 1,
    output_projection: Any = None, feed_previous: Any = False, dtype: Any = None, scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:  # fmt: skip
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype) as opened:
        encoder = EmbeddingWrapper(_encoder_like(cell), num_encoder_symbols, embedding_size)
        outputs, state = static_rnn(encoder, encoder_inputs, dtype=opened.dtype)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        decode = functools.partial(
            decoders.embedding_attention_decoder, decoder_inputs, state, ops.stack(outputs, 1),
            cell, num_decoder_symbols, embedding_size, num_heads, None, output_projection,
            initial_state_attention=initial_state_attention,
        )  # fmt: skip
        return _either_way(feed_previous, decode)


def one2many_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs_dict: Any, *args: Any, **kwargs: Any
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Early releases took one `cell` in the place of `enc_cell` and `dec_cells_dict`."""
    if "cell" in kwargs or (len(args) > 1 and not isinstance(args[1], Mapping)):
        cell, *rest = (kwargs.pop("cell"), *args) if "cell" in kwargs else args
        args = (cell, {name: _encoder_like(cell) for name in decoder_inputs_dict}, *rest)
    return _one_to_many(encoder_inputs, decoder_inputs_dict, *args, **kwargs)


def _one_to_many(
    encoder_inputs: Any, decoder_inputs_dict: Any, enc_cell: Any, dec_cells_dict: Any,
    num_encoder_symbols: int, num_decoder_symbols_dict: Any, embedding_size: int,
    feed_previous: Any = False, dtype: Any = None, scope: Any = None,
) -> tuple[dict[Any, Any], dict[Any, Any]]:  # fmt: skip
    if set(dec_cells_dict) != set(decoder_inputs_dict):
        raise ValueError("keys of dec_cells_dict != keys of decoder_inputs_dict")
    outputs, states = {}, {}
    with variable_scope(scope or "one2many_rnn_seq2seq", dtype=dtype) as opened:
        encoder = EmbeddingWrapper(enc_cell, num_encoder_symbols, embedding_size)
        _, state = static_rnn(encoder, encoder_inputs, dtype=opened.dtype)
        for name, inputs in decoder_inputs_dict.items():
            symbols = num_decoder_symbols_dict[name]
            with variable_scope(f"one2many_decoder_{name}"):
                cell = OutputProjectionWrapper(dec_cells_dict[name], symbols)

                def decode(feeds: bool, _: bool, given: Any = (inputs, cell, symbols)) -> Decoded:
                    x, decoder, count = given
                    return decoders.embedding_rnn_decoder(
                        x, state, decoder, count, embedding_size, feed_previous=feeds
                    )

                outputs[name], last = _either_way(feed_previous, decode)
                states[name] = nest.pack_sequence_as(state, nest.flatten(last))
    return outputs, states
