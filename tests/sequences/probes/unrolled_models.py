"""legacy_seq2seq, which was tf.nn.seq2seq."""

from sequences.probes.networks import steps
from sequences.probing import batch, cells, is_oldest, probe, weights


def library(tf):
    return tf.nn.seq2seq if is_oldest(tf) else tf.contrib.legacy_seq2seq


def symbols(tf):
    return [tf.constant([step, 4 - step]) for step in range(3)]


def stack(tf):
    return cells(tf).MultiRNNCell([cells(tf).BasicLSTMCell(3) for _ in range(2)])


@probe(basic="basic_rnn_seq2seq", tied="tied_rnn_seq2seq")
def plain_model(tf, name):
    return getattr(library(tf), name)(steps(tf), steps(tf, 2), cells(tf).GRUCell(3))


@probe(taught=lambda tf: False, fed=lambda tf: True, either=lambda tf: tf.constant(True))
def embedding_model(tf, feeds):
    model = library(tf).embedding_rnn_seq2seq
    return model(symbols(tf), symbols(tf), stack(tf), 5, 6, 2, feed_previous=feeds(tf))


@probe()
def tied_embedding_model(tf):
    return library(tf).embedding_tied_rnn_seq2seq(symbols(tf), symbols(tf), stack(tf), 5, 2)


@probe(whole=False, projected=True)
def attention_model(tf, is_projected):
    projection = (weights(tf, "w", 3, 6), weights(tf, "b", 6)) if is_projected else None
    return library(tf).embedding_attention_seq2seq(
        symbols(tf), symbols(tf), stack(tf), 5, 6, 2, 2, projection, feed_previous=is_projected
    )


@probe()
def resumed_attention(tf):
    return library(tf).attention_decoder(
        steps(tf), batch(tf, 2, 3), batch(tf, 2, 4, 5), cells(tf).GRUCell(3), output_size=2,
        initial_state_attention=True,
    )  # fmt: skip


@probe(last="1.0")
def buckets(tf):
    cell, x = cells(tf).GRUCell(3), symbols(tf)
    shares = [tf.constant([1.0, 0.5 * step]) for step in range(3)]
    return library(tf).model_with_buckets(
        x, x, x, shares, [(2, 2), (3, 3)],
        lambda a, b: library(tf).embedding_attention_seq2seq(a, b, cell, 5, 5, 2),
    )  # fmt: skip
