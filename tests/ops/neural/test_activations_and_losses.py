import numpy as np
import pytest
from checks import assert_close, check_gradients, check_value, run

import evergraph.v1 as tf

X = np.random.RandomState(0).randn(4, 5) * 3
IMAGES = np.random.RandomState(1).randn(2, 3, 2, 5)
LABELS = np.array([0, 4, 2, 2])


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (tf.nn.relu, np.maximum(X, 0)),
        (tf.nn.relu6, np.clip(X, 0, 6)),
        (tf.nn.leaky_relu, np.maximum(X, 0.2 * X)),
        (tf.nn.elu, np.where(X > 0, X, np.expm1(X))),
        (tf.nn.selu, 1.05070098 * np.where(X > 0, X, 1.67326324 * np.expm1(X))),
        (tf.nn.softplus, np.logaddexp(X, 0)),
        (tf.nn.softsign, X / (1 + abs(X))),
        (tf.nn.swish, X / (1 + np.exp(-X))),
        (tf.nn.crelu, np.maximum(np.hstack([X, -X]), 0)),
        (tf.nn.softmax, softmax(X)),
        (lambda x: tf.nn.softmax(x, 0), softmax(X, 0)),
        (tf.nn.log_softmax, np.log(softmax(X))),
        (lambda x: tf.nn.l2_loss(x / 9), (X * X).sum() / 162),
        (lambda x: tf.nn.l2_normalize(x, 1), X / np.linalg.norm(X, axis=1, keepdims=True)),
        (lambda x: tf.nn.bias_add(x, x[0]), X + X[0]),
        (lambda x: tf.nn.top_k(x, 2).values, -np.sort(-X)[:, :2]),
        (
            lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=LABELS, logits=x),
            -np.log(softmax(X))[range(4), LABELS],
        ),
        (
            lambda x: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(-x, 0), x, 0),
            -(softmax(-X, 0) * np.log(softmax(X, 0))).sum(0),
        ),
        (
            lambda x: tf.nn.sigmoid_cross_entropy_with_logits(labels=x / 9, logits=x),
            np.logaddexp(X, 0) - X * X / 9,
        ),
    ],
)
def test_values_and_gradients(function, expected):
    check_value(function, [X], expected)
    check_gradients(function, X, tolerance=1e-4)


def test_moments():
    check_value(lambda x: tf.nn.moments(x, [0]), [X], (X.mean(0), X.var(0)))
    # TensorFlow holds the mean fixed inside the variance, which only the first order cannot see.
    check_gradients(lambda x: tf.nn.moments(x, [0]), X, order=1)


def test_lrn():
    def lrn(x):
        return tf.nn.lrn(x, 1, bias=2, alpha=0.25, beta=0.75)

    sums = np.stack([(IMAGES[..., max(c - 1, 0) : c + 2] ** 2).sum(-1) for c in range(5)], -1)
    check_value(lrn, [IMAGES], IMAGES / (2 + 0.25 * sums) ** 0.75)
    check_gradients(lrn, IMAGES)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_fused_batch_norm(training, data_format):
    order = (0, 3, 1, 2) if data_format == "NCHW" else (0, 1, 2, 3)
    mean, variance = (
        (IMAGES.mean((0, 1, 2)), IMAGES.var((0, 1, 2))) if training else (X[2], X[3] ** 2)
    )
    given = (None, None) if training else (mean, variance)

    def normalize(x, scale, offset):
        return tf.nn.fused_batch_norm(x, scale, offset, *given, 0.125, data_format, training)

    y = (IMAGES - mean) / np.sqrt(variance + 0.125) * X[0] + X[1]
    inputs = IMAGES.transpose(order), X[0], X[1]
    check_value(
        normalize, inputs, (y.transpose(order), mean, variance * (12 / 11 if training else 1))
    )
    check_gradients(lambda *inputs: normalize(*inputs)[0] / 9, *inputs)


def test_a_label_out_of_range_is_an_error():
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0, 5, 1, 1], logits=X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="label value of 5"):
        run(loss)


def test_ties_in_rankings():
    scores = np.float32([[1] * 12, [0, 2, 2] + [1] * 9])
    assert run(tf.nn.top_k(scores, 2).indices).tolist() == [[0, 1], [1, 2]]
    assert run(tf.nn.in_top_k(scores, [7, 3], 2)).tolist() == [True, False]


def test_dropout_scales_what_it_keeps():
    y = run(tf.nn.dropout(tf.ones([400, 3]), 0.25, noise_shape=[None, 1], seed=1))
    assert set(map(tuple, y)) == {(0, 0, 0), (4, 4, 4)}
    assert 0.8 < y.mean() < 1.2


@pytest.mark.parametrize("strategy", ["mod", "div"])
def test_lookup_in_shards(strategy):
    table, ids = X.reshape(10, 2), np.array([[9, 0, 4], [3, 7, 7]])
    shards = [table[n::3] for n in range(3)] if strategy == "mod" else np.array_split(table, 3)

    def lookup(*shards):
        return tf.nn.embedding_lookup(shards, ids, strategy, max_norm=3.0)

    norms = np.linalg.norm(table[ids], axis=-1, keepdims=True)
    check_value(lookup, shards, table[ids] * np.minimum(1, 3 / norms))
    check_gradients(lookup, *shards)


def test_sparse_lookup():
    ids = tf.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 1]], np.int64([3, 1, 2, -1]), [3, 2])
    weights = tf.SparseTensor(ids.indices, [1.0, 3.0, 2.0, 1.0], [3, 2])
    found = run(tf.nn.safe_embedding_lookup_sparse([X], ids, weights))
    assert_close(found, [(X[3] + 3 * X[1]) / 4, np.zeros(5), X[2]])
