"""CRF, CTC and the sampled losses."""

import numpy as np

from sequences.probing import batch, is_oldest, numbers, probe, weights


@probe(long=4)
@probe("1.8", single=1)
def crf_likelihood(tf, steps):
    tags = np.random.RandomState(0).randint(3, size=(3, steps)).astype("int32")
    lengths = tf.constant(np.minimum([4, 1, 2], steps).astype("int32"))
    scores = weights(tf, "scores", 3, steps, 3)
    return tf.contrib.crf.crf_log_likelihood(scores, tf.constant(tags), lengths)


@probe("1.8", long=4, single=1)
def crf_decoding(tf, steps):
    lengths = tf.constant(np.minimum([4, 1, 2], steps).astype("int32"))
    scores, transitions = weights(tf, "scores", 3, steps, 4), tf.constant(numbers(4, 4))
    return tf.contrib.crf.crf_decode(scores, transitions, lengths)


@probe("1.15")
def crf_empty_row(tf):
    scores, lengths = weights(tf, "scores", 2, 3, 3), tf.constant([0, 3])
    return tf.contrib.crf.crf_log_likelihood(scores, tf.constant([[1, 2, 0], [0, 0, 1]]), lengths)


@probe("1.15")
def crf_several_tags(tf):
    allowed = tf.constant(numbers(2, 3, 3) > -0.6)
    return tf.contrib.crf.crf_multitag_sequence_score(
        weights(tf, "scores", 2, 3, 3), allowed, tf.constant([2, 3]), weights(tf, "moves", 3, 3)
    )


def transcripts(tf):
    places = np.array([[0, 0], [0, 1], [0, 2], [1, 0]], "int64")
    return tf.SparseTensor(places, np.array([1, 1, 2, 0], "int32"), np.array([2, 3], "int64"))


@probe(
    plain={},
    collapsed={"preprocess_collapse_repeated": True},
    unmerged={"ctc_merge_repeated": False},
)
def ctc(tf, options):
    pair = [transcripts(tf), weights(tf, "logits", 6, 2, 4)]
    return tf.nn.ctc_loss(*pair[:: -1 if is_oldest(tf) else 1], [6, 3], **options) / 8


@probe("1.8")
def ctc_too_short(tf):
    logits = weights(tf, "logits", 2, 6, 4)
    options = {"time_major": False, "ignore_longer_outputs_than_inputs": True}
    return tf.nn.ctc_loss(transcripts(tf), logits, [2, 3], **options) / 8


@probe("1.15", zero=0, final=-1)
def ctc_dense_labels(tf, blank):
    labels, logits = tf.constant([[1, 1, 2], [2, 0, 0]]), weights(tf, "logits", 6, 2, 4)
    return tf.nn.ctc_loss_v2(labels, logits, [3, 1], [6, 6], blank_index=blank) / 8


@probe("1.8", merged=True, unmerged=False)
def ctc_decoding(tf, merges):
    logits, lengths = 3 * batch(tf, 9, 3, 4), [9, 5, 1]
    greedy = tf.nn.ctc_greedy_decoder(logits, lengths, merges)
    beams = tf.nn.ctc_beam_search_decoder(logits, lengths, 4, 2, merges)
    return greedy, beams


@probe(nce="nce_loss", softmax="sampled_softmax_loss")
def sampled(tf, name):
    drawn = (
        tf.constant([1, 4, 2], tf.int64),
        tf.constant([[0.5, 0.2], [0.3, 0.6]]),
        tf.constant([0.2, 0.3, 0.4]),
    )
    pair = [tf.constant([[0, 1], [4, 5]], tf.int64), weights(tf, "inputs", 2, 3)]
    table, biases = weights(tf, "table", 6, 3), weights(tf, "biases", 6)
    loss = getattr(tf.nn, name)
    return loss(table, biases, *pair[:: -1 if is_oldest(tf) else 1], 3, 6, 2, drawn) / 8


@probe("1.15")
def sampled_with_one_label(tf):
    drawn = tf.constant([1, 4], tf.int64), tf.constant([[0.5], [0.3]]), tf.constant([0.2, 0.3])
    inputs = tf.contrib.nn.scaled_softplus(weights(tf, "inputs", 2, 3), 0.5, 0.7)
    table, biases = weights(tf, "table", 6, 3), weights(tf, "biases", 6)
    labels = tf.constant([[0], [4]], tf.int64)
    return tf.contrib.nn.sampled_sparse_softmax_loss(table, biases, labels, inputs, 2, 6, drawn)
