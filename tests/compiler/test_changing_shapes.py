"""One trace serves many shapes, and gives what the plain kernels give for each."""

import numpy as np
import pytest
from both_ways import check_compiled, compilations, session_in

import evergraph.v1 as tf

FEEDS = 9


def check(function, *shapes, low=9, high=40, dtype=tf.float32, most_traces=4):
    """A letter in a shape is a size that changes. The gradients are checked too."""
    rng = np.random.RandomState(0)
    tf.set_random_seed(0)
    xs = [tf.placeholder(dtype, [n if type(n) is int else None for n in each]) for each in shapes]
    y, feeds = function(*xs), []
    for _ in range(FEEDS):
        sizes = dict(zip("abcd", rng.randint(low, high, 4)))
        feeds.append({x: rng.randn(*(sizes.get(n, n) for n in s)) for x, s in zip(xs, shapes)})
    gradients = tf.gradients(tf.sin(y), xs + tf.trainable_variables())
    with compilations() as traces:
        check_compiled([y, list(map(tf.convert_to_tensor, gradients))], feeds, 1, 2e-3, 2e-3)
    assert len(traces) <= 2 * most_traces, traces


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize(
    "first, second",
    [("ab", "bc"), ("dab", "dbc"), ((1, "b"), "bc"), ("ab", ("b", 1)), ((2, 3, *"ab"), (3, *"bc"))],
)
@pytest.mark.parametrize("flipped", [False, True])
def test_products(first, second, flipped, dtype):
    second = (*second[:-2], second[-1], second[-2]) if flipped else second
    check(lambda a, b: tf.matmul(a, b / 4, transpose_b=flipped), first, second, dtype=dtype)


def test_large_products():
    check(lambda a, b: tf.matmul(a, b / 30), "ab", "bc", low=150, high=600)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    "size, stride, rate", [(3, 1, 1), (3, 2, 1), (1, 2, 1), (4, 3, 1), (3, 1, 2)]
)
def test_convolutions(size, stride, rate, padding):
    layer = tf.layers.Conv2D(5, size, stride, padding, dilation_rate=rate, activation=tf.nn.relu)
    check(layer, (2, "a", "b", 3), most_traces=5)


@pytest.mark.parametrize("stride", [1, 2])
def test_convolutions_large_enough_for_winograd(stride):
    layer = tf.layers.Conv2D(32, 3, stride, "SAME")
    check(lambda x: layer(x) / 30, (2, "a", "b", 32), low=24 * stride, high=40 * stride)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.layers.conv2d_transpose(x, 4, 3, 2, "SAME"),
        lambda x: tf.layers.separable_conv2d(x, 4, 3, 2, "SAME", depth_multiplier=2),
        lambda x: tf.layers.max_pooling2d(x, 3, 2, "SAME"),
        lambda x: tf.layers.average_pooling2d(x, 2, 2),
        lambda x: tf.layers.batch_normalization(x, training=True),
        lambda x: tf.nn.lrn(x, 2),
        lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], "REFLECT"),
        lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], "SYMMETRIC"),
        lambda x: tf.image.resize_nearest_neighbor(x, tf.shape(x)[1:3] * 2),
        lambda x: tf.image.resize_nearest_neighbor(x, [17, 23], align_corners=True),
        lambda x: tf.image.resize_nearest_neighbor(x, tf.shape(x)[2:0:-1]),
        lambda x: tf.image.resize_bilinear(x, tf.shape(x)[2:0:-1]),
        lambda x: tf.image.resize_bilinear(x, tf.shape(x)[1:3] * 3, half_pixel_centers=True),
        lambda x: tf.depth_to_space(x, 2),
    ],
)
def test_images(function):
    check(function, ("c", "a", "b", 4), low=4, high=16)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.softmax(x),
        lambda x: tf.reduce_mean(x, [0, 2]),
        lambda x: tf.reduce_logsumexp(x, 1),
        lambda x: tf.matrix_band_part(x, -1, 0),
        lambda x: tf.nn.dropout(x, rate=0.5),
        lambda x: x + tf.random_normal(tf.shape(x)),
        lambda x: tf.tensordot(x, x, [[0, 2], [0, 2]]) / 30,
        lambda x: x * tf.one_hot(tf.argmax(x, 2), tf.shape(x)[2]),
        lambda x: tf.gather(x, tf.argmax(x, 1)[:, :3], batch_dims=1),
        lambda x: tf.reverse_sequence(x, tf.argmax(x[:, :, 0], 1), 1),
        lambda x: tf.unsorted_segment_sum(x, tf.argmax(x[:, 0], 1), tf.shape(x)[2]),
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.argmin(x, 2), logits=x),
        lambda x: tf.concat(tf.split(tf.tile(x, [1, 2, 1]), 2, 1), 2),
    ],
)
def test_sequences(function):
    check(function, "abc")


def test_large_reductions():
    check(lambda x: tf.reduce_mean(x * x, 0) + tf.reduce_mean(x), "ab", low=200, high=790)
    check(lambda x: tf.reduce_sum(x, 1) / 100, (3, "a"), low=30_000, high=100_000)


def test_sizes_that_follow_from_the_data():
    x = tf.placeholder(tf.float32, [60, 8])
    kept = tf.boolean_mask(x, x[:, 0] > 0)
    count = tf.reduce_sum(tf.cast(x[:, 1] > 0, tf.int32))
    fetches = [tf.reduce_mean(tf.tanh(kept * 2 + 1), 0), tf.exp(tf.fill([count, 2], x[0, 0])) + 1]
    feeds = [{x: np.random.RandomState(seed).randn(60, 8)} for seed in range(20)]
    with compilations() as traces:
        check_compiled(fetches, feeds)
    assert len(traces) <= 12


def test_a_size_of_another_class_is_traced_again():
    x = tf.placeholder(tf.float32, [None])
    y = tf.reduce_sum(x * 2)
    with session_in("always") as session, compilations() as traces:
        for size in (5, 6, 60, 1, 0, 5000, 7000, 33):
            assert session.run(y, {x: np.ones(size)}) == 2 * size
    assert traces == [[], [6], [], [], [5000]]


def test_shapes_that_stop_fitting_raise_the_usual_error():
    x, y = (tf.placeholder(tf.float32, [None]) for _ in range(2))
    total = (x + y) * 2
    with session_in("always") as session:
        for size in (3, 4, 5):
            session.run(total, {x: np.ones(size), y: np.ones(size)})
        assert session.run(total, {x: np.ones(3), y: [2]}).tolist() == [6] * 3
        with pytest.raises(tf.errors.InvalidArgumentError, match="Incompatible shapes"):
            session.run(total, {x: np.ones(4), y: np.ones(5)})


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("use_bias", [True, False])
def test_a_frozen_batch_norm_after_a_convolution(fused, use_bias):
    x, start = (
        tf.placeholder(tf.float32, [1, None, None, 16]),
        tf.random_uniform_initializer(1, 2, 1),
    )
    y = tf.layers.conv2d(
        x,
        16,
        3,
        use_bias=use_bias,
        bias_initializer=start,
        kernel_initializer=tf.glorot_normal_initializer(1),
    )
    parts = ("beta", "gamma", "moving_mean", "moving_variance")
    y = tf.layers.batch_normalization(y, fused=fused, **{f"{p}_initializer": start for p in parts})
    feeds = [{x: np.random.randn(1, n, n + 3, 16)} for n in (30, 40, 50, 70)]
    assert check_compiled(tf.nn.relu(y), feeds)


def test_a_relu6_after_a_batch_norm():
    def layer(x, scale, offset):
        return tf.nn.relu6(tf.nn.fused_batch_norm(x, scale * 5, offset)[0])

    check(layer, ["a", 5, 3, 20], [20], [20])
