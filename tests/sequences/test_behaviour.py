"""What recorded values cannot show: randomness, initial values, errors and mixed releases."""

import inspect
import itertools

import numpy as np
import pytest
from checks import assert_close, check_gradients, run

import evergraph.v1 as tf
from evergraph.base import releases
from sequences.probing import numbers

rnn, seq2seq = tf.contrib.rnn, tf.contrib.seq2seq


def names():
    return [variable.op.name for variable in tf.global_variables()]


def test_a_grus_gates_start_open():
    tf.nn.dynamic_rnn(rnn.GRUCell(1), tf.ones([1, 1, 1]), dtype=tf.float32)
    biases = [each for each in tf.global_variables() if each.op.name.endswith("bias")]
    assert [each.tolist() for each in run(biases)] == [[1, 1], [0]]


def test_one_cell_twice_is_two_layers_where_only_early_releases_allowed_it():
    tf.nn.dynamic_rnn(rnn.MultiRNNCell([rnn.LSTMCell(3)] * 2), tf.ones([1, 2, 4]), dtype=tf.float32)
    assert sum(name.endswith("kernel") for name in names()) == 2


def test_a_cells_parameters_can_be_inspected():
    assert inspect.getfullargspec(rnn.GRUCell.__init__).args[:2] == ["self", "num_units"]


def test_buckets_share_one_set_of_variables():
    """1.15 failed here, for it could not copy a cell that had been used."""
    library, cell, x = tf.contrib.legacy_seq2seq, rnn.GRUCell(3), [tf.constant([1])] * 3
    library.model_with_buckets(
        x, x, x, [tf.ones([1])] * 3, [(2, 2), (3, 3)],
        lambda a, b: library.embedding_rnn_seq2seq(a, b, cell, 5, 5, 2),
    )  # fmt: skip
    assert sum(name.endswith("gates/kernel") for name in names()) == 2


@pytest.mark.parametrize("is_variational", [False, True])
def test_variational_dropout_keeps_one_mask_for_all_steps(is_variational):
    cell = rnn.DropoutWrapper(
        rnn.GRUCell(200), output_keep_prob=0.75, variational_recurrent=is_variational,
        dtype=tf.float32, seed=1,
    )  # fmt: skip
    dropped = run(tf.nn.dynamic_rnn(cell, tf.ones([1, 3, 2]), dtype=tf.float32)[0])[0] == 0
    assert 0.15 < dropped.mean() < 0.35
    assert (dropped == dropped[0]).all() == is_variational


@pytest.mark.parametrize(
    ("layer", "cell"),
    [("CudnnLSTM", "CudnnCompatibleLSTMCell"), ("CudnnGRU", "CudnnCompatibleGRUCell")],
)
def test_a_cudnn_layer_is_its_compatible_cells(layer, cell):
    x = tf.constant(numbers(3, 2, 4))
    fused, _ = getattr(tf.contrib.cudnn_rnn, layer)(2, 3, name="net")(x)
    with tf.variable_scope("net", reuse=True):
        stack = rnn.MultiRNNCell([getattr(tf.contrib.cudnn_rnn, cell)(3) for _ in range(2)])
        plain, _ = tf.nn.dynamic_rnn(stack, x, dtype=tf.float32, time_major=True)
    assert_close(*run([fused, plain]))


def test_viterbi_finds_the_best_of_all_paths():
    scores, moves = numbers(4, 3), numbers(3, 3, seed=1)

    def total(path):
        return scores[range(4), path].sum() + moves[path[:-1], path[1:]].sum()

    best = max(map(list, itertools.product(range(3), repeat=4)), key=total)
    path, score = tf.contrib.crf.viterbi_decode(scores, moves)
    assert list(path) == best and score == pytest.approx(total(best))


def test_ctc_has_no_gradient_beyond_a_rows_length():
    def loss(logits):
        return tf.nn.ctc_loss_v2([[1, 1], [2, 0]], logits, [2, 1], [4, 2], blank_index=0)

    check_gradients(loss, numbers(4, 2, 3), order=1)


def test_log_uniform_samples_follow_their_law():
    drawn, _, expected = run(tf.nn.log_uniform_candidate_sampler([[0]], 1, 5000, False, 4, seed=1))
    law = np.log(np.arange(2, 6) / np.arange(1, 5)) / np.log(5)
    assert_close(np.bincount(drawn) / 5000, law, atol=0.03)
    assert_close(expected, 5000 * law[drawn], rtol=1e-4)


def test_the_private_helpers_that_programs_import():
    cells, loops = tf.python.ops.rnn_cell_impl, tf.python.ops.rnn
    assert cells._like_rnncell(rnn.GRUCell(1)) and not cells._like_rnncell(len)
    assert cells._concat(tf.placeholder(tf.int32, []), 3, static=True) is None
    assert run(cells._concat(tf.constant(2), tf.TensorShape([3, 4]))).tolist() == [2, 3, 4]
    zeros, old, new = tf.zeros([2]), tf.ones([2]), tf.fill([2], 2.0)
    stepped = loops._rnn_step(1, [1, 2], 1, 2, zeros, old, lambda: (new, new), 1)
    assert_close(run(stepped), [[0.0, 2.0], [1.0, 2.0]])


def test_0_12_gives_a_loss_function_its_logits_first():
    releases.infer(releases.OLDEST)
    logits, targets, shares = [tf.constant([[1.0, 2.0]])], [tf.constant([7.0])], [tf.ones([1])]
    loss = tf.nn.seq2seq.sequence_loss(
        logits, targets, shares, True, True, lambda a, b: b - a[:, 1]
    )
    assert_close(run(loss), 5.0)


def unroll(x, **options):
    return tf.nn.dynamic_rnn(rnn.GRUCell(2), x, **options)


def transcribe(labels, steps):
    sparse = tf.SparseTensor([[0, place] for place in range(len(labels))], labels, [1, len(labels)])
    return run(tf.nn.ctc_loss(sparse, tf.zeros([3, 1, 3]), [steps]))


@pytest.mark.parametrize(
    ("build", "error", "phrase"),
    [
        (lambda: unroll(tf.ones([1, 2, 3])), ValueError, "give a dtype"),
        (lambda: unroll(tf.placeholder(tf.float32, [1, 2, None])), ValueError, "depth of inputs"),
        (lambda: tf.nn.static_rnn(rnn.GRUCell(2), tf.ones([1, 2, 3])), TypeError, "tf.unstack"),
        (lambda: tf.nn.dynamic_rnn(rnn.GRUCell, tf.ones([1, 2, 3])), TypeError, "a class"),
        (lambda: rnn.GRUCell(2).zero_state(None, tf.float32), ValueError, "tf.shape"),
        (lambda: rnn.GLSTMCell(5, number_of_groups=2), ValueError, "divisible"),
        (lambda: seq2seq.prepare_attention(tf.ones([1, 2, 3]), "dot", 3), ValueError, "luong"),
        (lambda: transcribe([1, 0, 1], 2), tf.errors.InvalidArgumentError, "Not enough time"),
        (lambda: transcribe([1], 4), tf.errors.InvalidArgumentError, "sequence_length"),
        (lambda: transcribe([5, 1], 3), tf.errors.InvalidArgumentError, "label"),
    ],
)
def test_bad_input_is_explained(build, error, phrase):
    with pytest.raises(error, match=phrase):
        build()
