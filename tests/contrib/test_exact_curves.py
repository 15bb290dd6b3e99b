import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf

metrics = tf.contrib.metrics
RANDOM = np.random.default_rng(0)
LABELS, SCORES = RANDOM.random(60) < 0.4, RANDOM.integers(0, 10, 60) / 10 + 0.05
# For each positive and each negative, whether they rank rightly. A tie counts half.
RIGHT = (np.sign(SCORES[LABELS, None] - SCORES[~LABELS]) + 1) / 2


def in_two_batches(session, metric, *args, **kwargs):
    labels, scores = tf.placeholder(tf.bool, [None]), tf.placeholder(tf.float64, [None])
    value, update = metric(labels, scores, *args, **kwargs)
    session.run(tf.local_variables_initializer())
    for part in slice(25), slice(25, None):
        session.run(update, {labels: LABELS[part], scores: SCORES[part]})
    return session.run(value)


def test_areas_are_the_share_of_pairs_that_rank_rightly(session):
    assert_close(in_two_batches(session, metrics.streaming_dynamic_auc), RIGHT.mean())
    assert_close(in_two_batches(session, metrics.auc_using_histogram, [0, 1], 10), RIGHT.mean())


def test_a_histograms_area_wants_vectors_unless_told_not_to_check():
    labels, scores = [[True, False]], [[0.9, 0.1]]
    with pytest.raises(ValueError, match="rank 1"):
        metrics.auc_using_histogram(labels, scores, [0, 1])
    assert metrics.auc_using_histogram(labels, scores, [0, 1], check_shape=False)[0].shape == []


def test_the_interval_of_an_area_is_delongs(session):
    found = in_two_batches(
        session, metrics.auc_with_confidence_intervals, logit_transformation=False
    )
    variance = sum(RIGHT.mean(axis).var(ddof=1) / RIGHT.shape[1 - axis] for axis in (0, 1))
    assert_close(list(found), RIGHT.mean() + np.array([0, -1.959964, 1.959964]) * variance**0.5)


def test_counts_at_equal_thresholds(session):
    found = in_two_batches(session, metrics.precision_recall_at_equal_thresholds, None, 6)
    chosen = np.linspace(0, 1, 6)[:, None] <= SCORES
    assert_close(found.tp, (chosen & LABELS).sum(1))
    assert_close(found.tn, (~chosen & ~LABELS).sum(1))
    assert_close(found.recall, (chosen & LABELS).sum(1) / LABELS.sum())
