import numpy as np
import pytest
from checks import assert_close, check_gradients, check_value, run
from scipy import special

import evergraph.v1 as tf

X = np.random.RandomState(0).randn(2, 3, 2)
ROWS = np.array([[1.0, 2], [3, 0], [5, -6], [7, 8]])
REDUCTIONS = {
    "sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "prod": np.prod, "std": np.std,
    "logsumexp": special.logsumexp,
}  # fmt: skip


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(("axis", "keep"), [(None, False), (-2, False), ((0, 2), True)])
def test_reductions(name, axis, keep):
    def reduce(x):
        return getattr(tf.math, f"reduce_{name}")(x, axis, keep)

    check_value(reduce, [X], REDUCTIONS[name](X, axis, keepdims=keep))
    check_gradients(reduce, X)


def test_reductions_over_unknown_ranks_and_fed_axes():
    x, axis = tf.placeholder(tf.float64), tf.placeholder(tf.int32)
    assert tf.reduce_sum(x).shape == []
    [found] = run(tf.gradients(tf.reduce_mean(x, axis), x), {x: X, axis: [-2]})
    assert_close(found, np.full(X.shape, 1 / 3))


def test_ties_empties_and_old_keywords():
    x = tf.constant([3.0, 1.0, 3.0])
    assert run(tf.gradients(tf.reduce_max(x), x))[0].tolist() == [0.5, 0, 0.5]
    assert run([tf.argmax(x), tf.reduce_max(x[:0]), tf.reduce_mean([-1, -2])]) == [0, -np.inf, -1]
    assert tf.reduce_sum(X, reduction_indices=1, keep_dims=True).shape == [2, 1, 2]
    with pytest.raises(ValueError, match="Invalid reduction dimension 3"):
        tf.reduce_sum(X, 3)


def test_sequences():
    assert run(tf.range(5, 0, -2)).tolist() == [5, 3, 1]
    assert_close(run(tf.linspace(0.0, 1.0, 4)), np.linspace(0, 1, 4))
    assert run(tf.cumsum([1, 2, 3], exclusive=True, reverse=True)).tolist() == [5, 3, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="scan axis must be a scalar"):
        run(tf.cumsum([1, 2, 3], [0]))
    check_gradients(lambda x: [tf.cumsum(x, 1, True), tf.cumprod(x, -1, reverse=True)], X)
    check_gradients(tf.math.cumulative_logsumexp, X, order=1)
    with pytest.raises(ValueError, match="Requires start <= limit"):
        tf.range(3, 1)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "prod"])
def test_segments(name):
    reduce = REDUCTIONS[name]

    def in_order(x):
        return getattr(tf, f"segment_{name}")(x, [0, 0, 2, 2])

    def in_any_order(x):
        return getattr(tf, f"unsorted_segment_{name}")(x, [1, 0, -1, 1], 2)

    check_value(in_order, [ROWS], [reduce(ROWS[:2], 0), [name == "prod"] * 2, reduce(ROWS[2:], 0)])
    check_value(in_any_order, [ROWS], [ROWS[1], reduce(ROWS[[0, 3]], 0)])
    check_gradients(lambda x: [in_order(x), in_any_order(x)], ROWS / 4, order=1)


def test_sparse_segments_and_bad_ids():
    def scaled(x):
        return tf.sparse_segment_sqrt_n(x, [3, 1, 1], [0, 0, 1])

    check_value(scaled, [ROWS], [(ROWS[3] + ROWS[1]) / 2**0.5, ROWS[1]])
    check_gradients(scaled, ROWS)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not increasing"):
        run(tf.segment_sum(ROWS, [1, 0, 0, 0]))
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"segment_ids\[1\] = 3 is out of range"
    ):
        run(tf.unsorted_segment_sum(ROWS, [0, 3, 0, 0], 3))


def test_tallies():
    assert run(tf.bincount([1, 1, 3], minlength=5)).tolist() == [0, 2, 0, 1, 0]
    assert run(tf.confusion_matrix([0, 1, 1], [1, 1, 1])).tolist() == [[0, 1], [0, 2]]
    assert run(tf.histogram_fixed_width([-1, 0, 1.5, 9], [0.0, 3.0], 3)).tolist() == [2, 1, 1]


def test_clipping_passes_slices_and_none():
    slices = tf.IndexedSlices(tf.constant([[4.0]]), tf.constant([2]))
    (dense, nothing, sparse), norm = tf.clip_by_global_norm([tf.constant([3.0]), None, slices], 1.0)
    assert nothing is None
    assert_close(run([dense[0], sparse.values[0, 0], norm]), [0.6, 0.8, 5])
    zeros = tf.zeros([2])
    assert run(tf.gradients(tf.clip_by_norm(zeros, 1.0), zeros))[0].tolist() == [1, 1]
