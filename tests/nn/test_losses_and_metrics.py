import numpy as np
import pytest
from checks import assert_close, run
from scipy import special
from sklearn import metrics

import evergraph.v1 as tf

RNG = np.random.RandomState(0)
LABELS, SCORES = RNG.randint(2, size=(8, 3)).astype("f"), RNG.rand(8, 3).astype("f")
WEIGHTS = np.array([1, 0, 2, 0.5, 1, 1, 0, 3], "f")[:, None]
SQUARES = (LABELS - SCORES) ** 2


@pytest.mark.parametrize(
    ("reduction", "divisor"),
    [("SUM", 1), ("MEAN", 25.5), ("SUM_OVER_BATCH_SIZE", 24), ("SUM_BY_NONZERO_WEIGHTS", 18)],
)
def test_reductions_of_losses(reduction, divisor):
    reduction = getattr(tf.losses.Reduction, reduction)
    loss = tf.losses.mean_squared_error(LABELS, SCORES, WEIGHTS, reduction=reduction)
    assert tf.losses.get_losses() == [loss]
    assert_close(run(tf.losses.get_total_loss()), (SQUARES * WEIGHTS).sum() / divisor)


def test_cross_entropies():
    classes, logs = LABELS.argmax(1), special.log_softmax(SCORES, 1)
    smoothed = np.eye(3)[classes] * 0.7 + 0.1
    found = tf.losses.softmax_cross_entropy(np.eye(3)[classes], SCORES, label_smoothing=0.3)
    assert_close(run(found), -(smoothed * logs).sum(1).mean())
    found = tf.losses.sparse_softmax_cross_entropy(classes[:, None], SCORES, WEIGHTS)
    assert_close(run(found), -(logs[range(8), classes] * WEIGHTS[:, 0]).sum() / 6)


def test_weights_must_have_the_rank_of_the_losses_except_in_contrib():
    with pytest.raises(ValueError, match="weights can not be broadcast"):
        tf.losses.hinge_loss(LABELS, SCORES, [1.0, 2.0, 3.0])
    fed = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="weights can not be broadcast"):
        run(tf.losses.hinge_loss(LABELS, SCORES, fed), {fed: [1, 2, 3]})
    found = tf.contrib.losses.mean_squared_error(SCORES, LABELS, weight=WEIGHTS[:, 0])
    assert_close(run(found), (SQUARES * WEIGHTS).sum() / 18)


def streamed(metric, labels=LABELS, scores=SCORES):
    """The metric's value after the data has been given in two batches."""
    holders = [tf.placeholder(x.dtype, [None, *x.shape[1:]]) for x in (labels, scores)]
    value, update = metric(*holders)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        for rows in (slice(3), slice(3, None)):
            session.run(update, dict(zip(holders, (labels[rows], scores[rows]))))
        return session.run(value)


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        (tf.metrics.accuracy, metrics.accuracy_score),
        (tf.metrics.precision, metrics.precision_score),
        (tf.metrics.recall, metrics.recall_score),
        (tf.metrics.mean_absolute_error, metrics.mean_absolute_error),
        (tf.metrics.auc, metrics.roc_auc_score),
        (
            lambda y, p: tf.metrics.mean_iou(y, p, 2),
            lambda y, p: metrics.jaccard_score(y, p, average="macro"),
        ),
        (lambda y, p: tf.metrics.mean_per_class_accuracy(y, p, 2), metrics.balanced_accuracy_score),
        (tf.contrib.metrics.streaming_pearson_correlation, lambda y, p: np.corrcoef(y, p)[0, 1]),
    ],
)
def test_metrics_accumulate(metric, oracle):
    guesses = SCORES.round()
    assert_close(streamed(metric, LABELS, guesses), oracle(LABELS.ravel(), guesses.ravel()), 1e-4)


def test_top_k_metrics_treat_labels_as_sets():
    labels, scores = np.array([[0, 0], [1, 2]] * 2), np.array([[0.5, 0.3, 0.2]] * 4, "f")
    assert_close(streamed(lambda y, p: tf.metrics.precision_at_k(y, p, 2), labels, scores), 0.5)
    assert_close(streamed(lambda y, p: tf.metrics.recall_at_k(y, p, 2), labels, scores), 2 / 3)


def test_variables_have_tensorflows_names():
    tf.metrics.accuracy(LABELS, LABELS)
    tf.metrics.precision(LABELS, LABELS)
    tf.metrics.average_precision_at_k([[0]], SCORES[:1], 2)
    assert not tf.global_variables()
    assert [v.op.name for v in tf.local_variables()] == [
        "accuracy/total", "accuracy/count", "precision/true_positives/count",
        "precision/false_positives/count", "average_precision_at_2/max_1",
        "average_precision_at_2/total",
    ]  # fmt: skip


def test_streaming_concat():
    assert_close(
        streamed(lambda y, p: tf.contrib.metrics.streaming_concat(p, max_size=5)), SCORES[:5]
    )
