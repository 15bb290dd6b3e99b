import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

# From TensorFlow 1.15, for nine numbers with seed=7: the first run's last, and the second's first.
RECORDED = [
    (tf.random_uniform, tf.float32, 0.76910353, 0.79121947),
    (tf.random_normal, tf.float32, -0.22877391, -0.47286680),
    (tf.truncated_normal, tf.float32, -1.19400835, -0.47286680),
    (tf.random_uniform, tf.float64, 0.23706711, 0.32975642),
    (tf.truncated_normal, tf.float64, -1.41128544, -0.47526653),
]


@pytest.mark.parametrize(("draw", "dtype", "last", "following"), RECORDED)
def test_each_session_gives_tensorflows_numbers(draw, dtype, last, following):
    x = draw([9], dtype=dtype, seed=7)
    for _ in range(2):
        with tf.Session() as session:
            assert_close([session.run(x)[-1], session.run(x)[0]], [last, following])
    assert_close(run(draw([999], dtype=dtype, seed=7))[8], last)


def test_integers_shuffles_and_stateless_numbers_are_tensorflows():
    assert_close(run(tf.random_uniform([3], 3, 1000, tf.int64, seed=7)), [525, 923, 406])
    assert_close(run(tf.random_shuffle(tf.range(8), seed=7)), [7, 5, 3, 0, 4, 2, 6, 1])
    assert_close(run(tf.random.stateless_uniform([2], [1, 2])), [0.8440604, 0.19204533])


def test_a_graph_seed_gives_each_op_its_own_stream():
    tf.set_random_seed(1)
    pair = [tf.random_normal([4]) for _ in range(2)]
    assert_close(run(pair), run(pair))
    assert not np.allclose(*run(pair))


def test_unseeded_numbers_differ_and_stay_truncated():
    x = tf.truncated_normal([50000])
    first, second = run(x), run(x)
    assert not np.allclose(first, second)
    assert 1.9 < np.abs(first).max() < 2


def test_distributions_have_their_means():
    classes = tf.multinomial(np.log([[0.25, 0.75]]), 20000, seed=1)
    draws = [
        classes,
        tf.random_gamma([20000], 3.0, 2.0, seed=1),
        tf.random_poisson(4.0, [20000], seed=1),
    ]
    assert_close([each.mean() for each in run(draws)], [0.75, 1.5, 4], rtol=0.02)


def test_unigram_samplers_keep_their_counts_between_runs():
    classes = tf.constant([[1]], tf.int64)
    fixed = tf.nn.fixed_unigram_candidate_sampler(classes, 1, 4, False, 3, unigrams=[0, 0, 5])
    learned = tf.nn.learned_unigram_candidate_sampler(classes, 1, 1, False, 2)
    with tf.Session() as session:
        assert session.run(fixed[0]).tolist() == [2] * 4
        assert [session.run(learned[1]).item() for _ in range(2)] == pytest.approx([1 / 2, 2 / 3])


def test_numbers_drawn_one_at_a_time_are_uniform_and_follow_their_bounds(session):
    limit = tf.placeholder(tf.int32, [])
    draws = tf.random_uniform([]), tf.random_uniform([2], 0, limit, tf.int32)
    fractions, wholes = zip(*[session.run(draws, {limit: 9 if n < 300 else 2}) for n in range(400)])
    assert len(set(fractions)) == 400 and abs(np.mean(fractions) - 0.5) < 0.05
    assert set(np.ravel(wholes[:300])) == set(range(9)) and set(np.ravel(wholes[300:])) == {0, 1}


@pytest.mark.parametrize(
    ("build", "recorded"),
    [
        (lambda x: tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=x), 0.8601692),
        (lambda x: tf.verify_tensor_all_finite(x, "m"), 0.52111566),
    ],
)
def test_a_graphs_seed_gives_tensorflows_number_after_other_ops(build, recorded):
    tf.set_random_seed(1)
    build(tf.constant([1.0, 2.0]))
    assert_close(run(tf.random_uniform([])), recorded)
