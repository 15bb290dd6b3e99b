"""Convolutions and pools against loops over their windows."""

import itertools

import numpy as np
import pytest
from checks import assert_close, check_gradients, check_value, run

import evergraph.v1 as tf


def random(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape)


def windows(x, window, strides, padding, dilations=None):
    """Shape [batch, *output, *window, depth], with NaN where a window hangs over the edge."""
    dilations = dilations or [1] * len(window)
    extents = [(k - 1) * d + 1 for k, d in zip(window, dilations)]
    if padding == "SAME":
        totals = [
            max((n - 1) // s * s + k - n, 0) for n, k, s in zip(x.shape[1:], extents, strides)
        ]
        padding = [(0, 0), *((t // 2, t - t // 2) for t in totals), (0, 0)]
    if padding != "VALID":
        x = np.pad(x, padding, constant_values=np.nan)
    view = np.lib.stride_tricks.sliding_window_view(x, extents, range(1, x.ndim - 1))
    steps = [1, *strides, 1, *dilations]
    return np.moveaxis(view[tuple(slice(None, None, s) for s in steps)], x.ndim - 1, -1)


def convolved(x, w, *settings):
    return np.tensordot(np.nan_to_num(windows(x, w.shape[:-2], *settings)), w, w.ndim - 1)


SETTINGS = [
    ((3, 3), (1, 1), "SAME", (1, 1)),
    ((2, 4), (1, 1), "SAME", (1, 1)),
    ((5, 3), (2, 2), "SAME", (1, 1)),
    ((1, 2), (3, 4), "SAME", (1, 1)),
    ((3, 2), (2, 3), "VALID", (1, 1)),
    ((2, 3), (1, 1), "SAME", (3, 2)),
    ((3, 3), (2, 1), [[0, 0], [2, 0], [1, 3], [0, 0]], (1, 1)),
]


@pytest.mark.parametrize(("window", "strides", "padding", "dilations"), SETTINGS)
def test_conv2d(window, strides, padding, dilations):
    x, w = random(2, 6, 7, 3), random(*window, 3, 4)

    def conv(x, w):
        return tf.nn.conv2d(x, w, strides, padding, dilations=dilations)

    expected = convolved(x, w, strides, padding, dilations)
    check_value(conv, [x.astype("f"), w.astype("f")], expected, atol=1e-5)
    check_gradients(conv, x / 3, w / 3)


def test_float32_gradients_match_float64():
    found = []
    for dtype in ("f", "d"):
        x, w = (tf.constant(random(*s).astype(dtype)) for s in [(4, 16, 16, 8), (5, 5, 8, 16)])
        found.append(run(tf.gradients(tf.nn.l2_loss(tf.nn.conv2d(x, w, 2, "SAME")), [x, w])))
    for narrow, wide in zip(*found):
        assert_close(narrow, wide, 1e-3, 1e-2)


def test_channels_first_and_groups():
    x, w = random(2, 5, 6, 4), random(2, 3, 2, 6)
    halves = [
        convolved(x[..., 2 * g :][..., :2], w[..., 3 * g :][..., :3], (2, 1), "SAME")
        for g in (0, 1)
    ]

    def conv(x, w):
        return tf.nn.conv2d(x, w, [1, 1, 2, 1], "SAME", data_format="NCHW")

    x = x.transpose(0, 3, 1, 2)
    check_value(conv, [x, w], np.concatenate(halves, 3).transpose(0, 3, 1, 2))
    check_gradients(conv, x / 3, w / 3)


@pytest.mark.parametrize("rank", [1, 3])
def test_other_ranks(rank):
    x, w = random(2, *[4] * rank, 2), random(*[3] * rank, 2, 3)

    def conv(x, w):
        return tf.nn.convolution(x, w, "SAME", [2] * rank)

    check_value(conv, [x, w], convolved(x, w, [2] * rank, "SAME"))
    check_gradients(conv, x / 3, w / 3)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_transpose_is_the_adjoint(rank):
    x, w, y = random(2, *[6] * rank, 2), random(*[3] * rank, 2, 3), random(2, *[3] * rank, 3)
    back = run(tf.nn.conv_transpose(y, w, x.shape, 2))
    assert_close((back * x).sum(), (convolved(x, w, [2] * rank, "SAME") * y).sum())


def test_depthwise():
    x, w = random(2, 5, 5, 3), random(2, 3, 3, 2)
    patches = np.nan_to_num(windows(x, (2, 3), (2, 2), "SAME"))

    def conv(x, w):
        return tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME")

    check_value(conv, [x, w], np.einsum("nhwijc,ijcm->nhwcm", patches, w).reshape(2, 3, 3, 6))
    check_gradients(conv, x / 3, w / 3)


@pytest.mark.parametrize(
    ("pool", "reduce"), [(tf.nn.max_pool, np.nanmax), (tf.nn.avg_pool, np.nanmean)]
)
def test_pool_values(pool, reduce):
    x = random(2, 5, 8, 2)
    settings = list(itertools.product([1, 2, 3, 4, 5], [1, 2, 3, 5], ["SAME", "VALID"]))
    settings += [(7, 1, "SAME"), (8, 3, "SAME")]
    for value, (k, s, padding) in zip(run([pool(x, *each) for each in settings]), settings):
        assert_close(value, reduce(windows(x, (k, k), (s, s), padding), (3, 4)))


@pytest.mark.parametrize("kind", ["MAX", "AVG"])
@pytest.mark.parametrize(
    ("window", "strides"),
    [((3, 2), (2, 1)), ((3, 3), (2, 2)), ((2,), (2,)), ((2, 3, 5), (1, 2, 2))],
)
def test_pool_gradients(kind, window, strides):
    x, rank = random(2, *[4] * len(window), 2), len(window)

    def pool(x):
        return tf.nn.pool(x, window, kind, "SAME", strides=strides)

    reduce = np.nanmax if kind == "MAX" else np.nanmean
    axes = tuple(range(rank + 1, 2 * rank + 1))
    check_value(pool, [x], reduce(windows(x, window, strides, "SAME"), axes))
    check_gradients(pool, x)


def test_max_pool_across_depth():
    x = random(2, 2, 3, 6)

    def pool(x):
        return tf.nn.max_pool(x, [1, 1, 1, 3], [1, 1, 1, 3], "VALID")

    check_value(pool, [x], x.reshape(2, 2, 3, 2, 3).max(-1))
    check_gradients(pool, x)


def test_argmax_points_at_the_maxima():
    x = random(2, 5, 5, 3)
    y, places = run(tf.nn.max_pool_with_argmax(x, 2, 2, "SAME", include_batch_in_index=True))
    assert_close(x.ravel()[places], y)
    check_gradients(lambda x: tf.nn.max_pool_with_argmax(x, 3, 2, "SAME")[0], x)


def test_bad_shapes_are_named():
    with pytest.raises(ValueError, match="Negative dimension size caused by subtracting 5 from 3"):
        tf.nn.conv2d(random(1, 3, 3, 1), random(5, 5, 1, 1), 1, "VALID")
    with pytest.raises(ValueError, match=r"Depth of input \(3\) is not a multiple"):
        tf.nn.conv2d(random(1, 3, 3, 3), random(1, 1, 2, 1), 1, "VALID")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Size of out_backprop doesn't match"):
        run(tf.nn.conv2d_transpose(random(1, 2, 2, 1), random(3, 3, 1, 1), [1, 9, 9, 1], 2))


def test_gradients_are_adjoints_at_awkward_sizes():
    """Sizes of one make a layout ambiguous, and send torch to its less tolerant kernels."""
    rng, checks = np.random.RandomState(0), []
    for _ in range(60):
        batch, height, width, depth, outputs, rows, columns = rng.choice([1, 1, 2, 3], 7)
        data_format, dtype = rng.choice(["NHWC", "NCHW"]), rng.choice(["f", "d"])
        sizes = (height, width, depth) if data_format == "NHWC" else (depth, height, width)
        x = tf.constant(rng.randn(batch, *sizes).astype(dtype))
        w = tf.constant(rng.randn(rows, columns, depth, outputs).astype(dtype))
        conv = tf.nn.conv2d if rng.rand() < 0.7 else tf.nn.depthwise_conv2d
        y = conv(x, w, int(rng.choice([1, 2])), "SAME", data_format=str(data_format))
        dx, dw = tf.gradients(tf.nn.l2_loss(y), [x, w])
        checks.append([tf.reduce_sum(a * b) for a, b in ((y, y), (x, dx), (w, dw))])
    for energy, by_input, by_filter in run(checks):
        assert_close([by_input, by_filter], [energy, energy], 1e-4, 1e-4)


def test_dilation():
    x, w = random(2, 6, 5, 2), random(2, 3, 2)

    def dilate(x, w):
        return tf.nn.dilation2d(x, w, [1, 2, 1, 1], [1, 1, 2, 1], "SAME")

    check_value(dilate, [x, w], np.nanmax(windows(x, (2, 3), (2, 1), "SAME", (1, 2)) + w, (3, 4)))
    check_gradients(dilate, x, w, order=1)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(
    ("pool", "reduce"), [(tf.nn.fractional_max_pool, np.max), (tf.nn.fractional_avg_pool, np.mean)]
)
def test_fractional_pools_follow_their_edges(pool, reduce, overlap):
    x = random(2, 7, 9, 2)

    def pooled(x):
        return pool(x, [1, 1.5, 2.2, 1], overlap, overlap, deterministic=True, seed=3)

    y, rows, columns = run(pooled(x))
    assert (y.shape, rows[0], rows[-1], columns[-1]) == ((2, 4, 4, 2), 0, 7, 9)
    for i, j in np.ndindex(4, 4):
        window = x[:, rows[i] : rows[i + 1] + overlap, columns[j] : columns[j + 1] + overlap]
        assert_close(y[:, i, j], reduce(window, (1, 2)))
    check_gradients(lambda x: pooled(x).output, x, order=1)
