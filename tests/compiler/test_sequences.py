"""Running totals, rankings and draws compile, alone and in loops."""

import numpy as np
import pytest
from both_ways import check_compiled

import evergraph.v1 as tf

rng = np.random.RandomState(0)


def feeds(x, *others, scale=1):
    return [{x: scale * rng.randn(rows, *others)} for rows in (3, 5, 40, 17)]


@pytest.mark.parametrize("scan", [tf.cumsum, tf.cumprod])
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.int32, tf.int8])
@pytest.mark.parametrize(
    "axis, exclusive, reverse", [(0, False, False), (1, True, False), (-1, True, True)]
)
def test_running_totals(scan, dtype, axis, exclusive, reverse):
    x = tf.placeholder(tf.float32, [None, 70, 9])
    y = scan(tf.cast(x / 8 + 1, dtype), axis, exclusive, reverse)
    gradients = tf.gradients(y, x) if dtype.is_floating else []
    check_compiled([y, gradients], feeds(x, 70, 9), 1)


@pytest.mark.parametrize("k", [1, 5, 16])
def test_the_largest_few_with_ties(k):
    x = tf.placeholder(tf.float32, [None, 30, 16])
    check_compiled(list(tf.nn.top_k(tf.round(x), k)), feeds(x, 30, 16, scale=3), 1)


def test_a_nan_is_ranked_by_the_ops_own_kernel():
    x = tf.placeholder(tf.float32, [4])
    check_compiled(list(tf.nn.top_k(x * 2, 2)), [{x: [1, np.nan, 3, 2]}])


@pytest.mark.parametrize("extreme", [tf.unsorted_segment_max, tf.unsorted_segment_min])
def test_extremes_of_segments(extreme):
    x = tf.placeholder(tf.float32, [None, 11])
    y = extreme(x, tf.to_int32(tf.abs(x[:, 0]) * 9) % 7 - 1, 8)
    check_compiled([y, tf.gradients(tf.tanh(y), x)], feeds(x, 11), 1)


DRAWS = {
    "classes": lambda x: tf.multinomial(x, 1, seed=1),
    "several": lambda x: tf.multinomial(tf.log(tf.to_double(x) + 1), 5, 2, output_dtype=tf.int32),
    "integers": lambda x: tf.random_uniform(tf.shape(x), -5, 2**31 - 1, tf.int32, seed=3),
    "doubles": lambda x: tf.random_uniform(tf.shape(x), dtype=tf.float64, seed=4),
    "normal doubles": lambda x: tf.random_normal(tf.shape(x), dtype=tf.float64, seed=5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_seeded_draws_are_those_of_the_ops_own_kernels(name):
    x = tf.placeholder(tf.float32, [None, 7])
    check_compiled(DRAWS[name](x), feeds(x, 7), 1, rtol=1e-12, atol=1e-12)


def test_a_loop_that_samples_is_compiled_turn_by_turn():
    moves, turns = tf.constant(rng.randn(6, 6), tf.float32), tf.placeholder(tf.int32, [])

    def turn(count, state):
        chosen = tf.multinomial(tf.cumsum(state, 1), 1, seed=1)[:, 0]
        return count + 1, state / 2 + tf.gather(moves, chosen)

    _, state = tf.while_loop(lambda count, _: count < turns, turn, [0, tf.zeros([4, 6])])
    assert check_compiled(state, [{turns: n} for n in (50, 70, 31, 44)]) < 20


def test_images_are_cropped_and_flipped_in_a_compiled_loop():
    def distorted(image):
        return tf.image.random_flip_left_right(tf.random_crop(image, [4, 5, 3], seed=1), seed=2)

    x = tf.placeholder(tf.float32, [None, 6, 7, 3])
    assert check_compiled(tf.map_fn(distorted, x), feeds(x, 6, 7, 3)) < 20
