"""Ops that move elements, and those on volumes, compile with their gradients."""

import numpy as np
import pytest
from both_ways import check_compiled

import evergraph.v1 as tf

rng = np.random.RandomState(0)


def check(function, *shapes):
    xs = [tf.placeholder(tf.float32, shape) for shape in shapes]
    y = function(*xs)
    feed = {x: rng.randn(*shape) for x, shape in zip(xs, shapes)}
    check_compiled([y, tf.gradients(tf.sin(y), xs)], [feed], 1, atol=1e-4)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("pairs", [[[0, 0], [1, 2], [3, 0]], [[1, 1], [2, 2], [0, 3]]])
def test_mirror(mode, pairs):
    check(lambda x: tf.pad(x, pairs, mode), (2, 3, 4))


@pytest.mark.parametrize("resize", [tf.image.resize_nearest_neighbor, tf.image.resize_bilinear])
@pytest.mark.parametrize("size", [(8, 15), (3, 7), (4, 5)])
@pytest.mark.parametrize("grid", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize(resize, size, grid):
    check(lambda x: resize(x, size, **grid), (2, 4, 5, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.depth_to_space(x, 2),
        lambda x: tf.space_to_depth(x, 2, data_format="NCHW"),
        lambda x: tf.space_to_batch_nd(x, [3, 2], [[1, 1], [0, 0]]),
        lambda x: tf.batch_to_space_nd(x, [2], [[1, 2]]),
        lambda x: tf.matrix_band_part(x, -1, 0),
        lambda x: tf.matrix_band_part(x, 1, 2),
        lambda x: tf.reverse_sequence(x, [3, 0], 1, 0),
        lambda x: tf.reverse_sequence(x, [2, 0, 1, 2], 0, 1),
        lambda x: tf.reverse_sequence(x, [8, 0, 1, 5], 3, 1),
    ],
)
def test_blocks_bands_and_reversals(function):
    check(function, (2, 4, 6, 8))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("strides", [[1, 1, 1, 1, 1], [1, 2, 1, 3, 1], [1, 4, 2, 2, 1]])
def test_volumes(padding, strides):
    check(lambda x, w: tf.nn.conv3d(x, w / 8, strides, padding), (2, 6, 5, 7, 3), (3, 2, 3, 3, 4))
    for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d):
        check(lambda x, pool=pool: pool(x, [1, 3, 2, 2, 1], strides, padding), (2, 6, 5, 7, 3))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("taps", "gap"), [(1, 1), (2, 1), (4, 1), (3, 2), (2, 3)])
def test_the_gradient_of_a_volume_of_any_depth(padding, taps, gap):
    x = tf.placeholder(tf.float32, [None, None, 5, 4, 3])
    w = tf.constant(rng.randn(taps, 2, 3, 3, 2), tf.float32)
    y = tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], padding, dilations=[1, gap, 1, 1, 1])
    feeds = [{x: rng.randn(batch, depth, 5, 4, 3)} for batch, depth in [(2, 6), (3, 7), (2, 9)]]
    check_compiled(tf.gradients(tf.sin(y), x), feeds, 1, atol=1e-4)


def test_in_top_k():
    scores, targets = tf.placeholder(tf.float32, [6, 4]), tf.placeholder(tf.int32, [6])
    values = rng.randint(3, size=(6, 4)).astype(float)
    values[2, 1] = np.nan
    fetches = [tf.nn.in_top_k(scores, targets, k) for k in (1, 2)]
    check_compiled(fetches, [{scores: values, targets: [0, 1, 2, 3, 4, -1]}], 1)
