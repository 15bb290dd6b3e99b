"""Linear algebra, special functions, spectra and derivatives, in each kind of export."""

import numpy as np
import pytest
from exports import check_exports, floats, named, normal

import evergraph.v1 as tf
from evergraph import ops


@pytest.mark.parametrize("side", [3, None])
def test_linear_algebra(tmp_path, side):
    x = floats(None, side, side)
    square = tf.matmul(x, x, True) + tf.eye(tf.shape(x)[1])
    # Its first pivot is zero.
    crossed = tf.roll(tf.matrix_band_part(square, 0, -1), 1, 1)
    outputs = named(
        [tf.matrix_inverse(crossed), tf.matrix_solve(crossed, x[..., :2], adjoint=True)],
        [tf.cholesky(square), tf.matrix_inverse(square[0])],
        [tf.linalg.det(crossed), tf.linalg.det(square * 0), *tf.linalg.slogdet(-square)],
        [tf.matrix_triangular_solve(square, x, adjoint=each) for each in (False, True)],
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 3, 3)], [normal(1, side or 4, side or 4)])


def test_gamma_functions(tmp_path):
    x = floats(None)
    feed = [-7.3, -0.5, 1e-4, 0.3, 0.5, 1, 2, 4.5, 70, 1e6]
    check_exports(tmp_path, [x], named(tf.lgamma(x), tf.digamma(x)), [feed], tol=1e-5)


def test_erfc_keeps_its_digits_in_the_tail(tmp_path):
    x = floats(None)
    check_exports(tmp_path, [x], tf.log(tf.erfc(x)), [[-3, 0, 1.9, 2.01, 4, 9]], tol=1e-5)


def test_double_precision_where_onnx_runtime_has_none(tmp_path):
    x = tf.placeholder(tf.float64, [None, None, 2])
    y = tf.layers.conv1d(x, 3, 2)
    outputs = named([f(y) for f in (tf.nn.elu, tf.nn.softplus, tf.nn.leaky_relu, tf.erf, tf.atan)])
    check_exports(tmp_path, [x], outputs, [normal(2, 4, 2)], tol=1e-5)


def test_spectrograms(tmp_path):
    x = floats(None, None)
    spectra = tf.signal.stft(x, 20, 8, 32)
    y = tf.abs(spectra)
    outputs = named(
        [y, tf.signal.mfccs_from_log_mel_spectrograms(tf.log(y + 1))],
        tf.signal.inverse_stft(spectra * tf.cast(tf.sigmoid(y), tf.complex64), 20, 8, 32),
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 64)], [normal(1, 93)])


def test_the_front_end_of_a_keyword_spotter(tmp_path):
    x, rate = floats(None, 2), tf.placeholder(tf.int32, [])
    power = ops.audio_spectrogram(x, 100, 40, magnitude_squared=True)
    outputs = named(
        ops.audio_spectrogram(x, 32, 9),
        ops.mfcc(power, rate),
        ops.mfcc(power, 8000, 3000, 90, 9, 5),
    )
    feeds = (normal(200, 2), 16000), (normal(333, 2), 7000)
    check_exports(tmp_path, [x, rate], outputs, *feeds, tol=1e-3)


def test_complex_numbers(tmp_path):
    x = floats(None, 4, 6)
    z, signal = tf.complex(x, x[::-1] * 2), tf.signal
    results = [
        *(f(z) for f in (signal.fft, signal.ifft, signal.fft2d, signal.ifft2d, signal.fftshift)),
        *(signal.rfft2d(x, sizes) for sizes in ([4, 6], [3, 8])),
        tf.concat([tf.conj(z) - z * 1j, -tf.complex(x, 1.0) + 2], 1),
        tf.matmul(z, tf.where(x > 0, z, tf.zeros_like(z)), adjoint_b=True),
        tf.reduce_sum(tf.pad(tf.transpose(z), [[1, 0], [0, 2], [0, 0]]), 0),
    ]
    outputs = named(
        [(tf.real(each), tf.imag(each)) for each in results],
        [signal.irfft(z, [length]) for length in (7, 10)],
        [signal.irfft2d(z, [4, 10]), tf.angle(z)],
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 4, 6)], [normal(3, 4, 6)])


@pytest.mark.parametrize("freeze", [False, True])
def test_derivatives_as_outputs(tmp_path, freeze):
    x, nn = floats(None, 2), tf.nn
    functions = [tf.tanh, tf.sigmoid, nn.relu, nn.relu6, nn.leaky_relu, nn.elu, nn.selu]
    functions += [nn.softplus, nn.softsign]
    y = tf.concat([tf.layers.dense(x, 2, f) for f in functions], 1)
    positive = y[:, :1] ** 2 + 1
    y = tf.sqrt(positive) * y[:, ::-2] + tf.rsqrt(positive) + tf.reciprocal(positive)
    slope, *to_weights = tf.gradients(y, [x, *tf.trainable_variables()[:2]])
    kept = tf.dynamic_stitch([[0, 1], [1]], [tf.shape(x), [1]])
    axes, _ = ops.broadcast_gradient_args(kept, tf.shape(x))
    summed = tf.reshape(tf.reduce_sum(x, axes), kept)
    outputs = named(slope, to_weights, tf.gradients(slope[:, 0], x), summed)
    check_exports(tmp_path, [x], outputs, [normal(1, 2)], [normal(4, 2)], freeze=freeze)


@pytest.mark.parametrize("axes", [None, 1, [0, 2]])
def test_a_second_derivative_through_a_mean(tmp_path, axes):
    x = floats(None, None, 3)
    (slope,) = tf.gradients(tf.sin(tf.reduce_mean(tf.tanh(x), axes)), x)
    outputs = named(tf.gradients(tf.reduce_mean(slope**2) * 100, x))
    check_exports(tmp_path, [x], outputs, [normal(1, 2, 3)], [normal(2, 1, 3)], [normal(3, 4, 3)])


@pytest.mark.parametrize("sides", [(None, None), (7, 6)])
def test_derivatives_with_respect_to_an_image(tmp_path, sides):
    x, nn, image = floats(None, *sides, 3), tf.nn, tf.image
    scale, offset, mean, variance = (tf.Variable(tf.ones(3)) for _ in range(4))
    layers = [
        [nn.avg_pool(x, [1, 3, 2, 1], [1, n, 2, 1], p) for p in ("SAME", "VALID") for n in (1, 4)],
        nn.avg_pool3d(x[..., None], [1, 2, 3, 2, 1], [1, 2, 1, 1, 1], "SAME"),
        [
            nn.depthwise_conv2d(x, tf.Variable(normal(3, 2, 3, n)), [1, n, n, 1], padding)
            for n, padding in [(1, "VALID"), (2, "SAME")]
        ],
        nn.lrn(x, 1, 2.0, 0.3, 0.75),
        nn.fused_batch_norm(x, scale, offset)[0],
        nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0],
        [
            resize(x, [11, 4], **grid)
            for resize in (image.resize_bilinear, image.resize_nearest_neighbor)
            for grid in ({}, {"align_corners": True}, {"half_pixel_centers": True})
        ],
        image.resize_bicubic(x, [9, 5]),
        [tf.pad(x, [[0, 0], [1, 3], [2, 0], [0, 1]], mode) for mode in ("REFLECT", "SYMMETRIC")],
    ]
    slopes = [tf.gradients(tf.sin(y), [x, scale, offset]) for y in tf.nest.flatten(layers)]
    outputs = named([each for each in tf.nest.flatten(slopes) if each is not None])
    feeds = [normal(1, 7, 6, 3)], [normal(2, *(n or 5 for n in sides), 3)]
    check_exports(tmp_path, [x], outputs, *feeds, tol=1e-3)


def test_a_crf_s_likelihood(tmp_path):
    x, tags = floats(None, None, 3), tf.placeholder(tf.int32, [None, None])
    y, _ = tf.contrib.crf.crf_log_likelihood(x, tags, tf.count_nonzero(tags + 1, 1))
    open_ended = tf.gather_nd(x, tf.boolean_mask([1, 0, 2], tf.shape(x) > 0)[None])
    feeds = ((normal(2, n, 3), np.arange(2 * n).reshape(2, n) % 3) for n in (1, 4))
    check_exports(tmp_path, [x, tags], named(y, open_ended), *feeds)


def test_decompositions_are_in_the_source_alone(tmp_path):
    x = floats(None, 4, 3)
    square = tf.matmul(x, x, True)
    outputs = named(
        [(tf.svd(x, full), tf.qr(x, full)) for full in (False, True)],
        [tf.svd(x, compute_uv=False), tf.self_adjoint_eig(square), tf.self_adjoint_eigvals(square)],
    )
    check_exports(tmp_path, [x], outputs, [normal(1, 4, 3)], [normal(2, 4, 3)], ways="py torch")
    with pytest.raises(ValueError, match="Svd has no counterpart in ONNX"):
        check_exports(tmp_path, [x], outputs, ways="onnx")


def test_a_scalar_s_broadcast_is_undone_at_any_rank(tmp_path):
    x = tf.placeholder(tf.float32)
    # As TensorFlow differentiates `x - 1` and `1 - x`.
    axes = ops.broadcast_gradient_args(tf.shape(x), tf.shape(1.0))
    turned = ops.broadcast_gradient_args(tf.shape(1.0), tf.shape(x))
    outputs = named(axes[1], turned[0], tf.reduce_sum(x, axes[0]), tf.reduce_sum(x, turned[1]))
    check_exports(tmp_path, [x], outputs, [normal(2)], [normal(2, 3, 4)], ways="py torch")


def test_histograms(tmp_path):
    x, bins = floats(None, 3), tf.placeholder(tf.int32, [])
    outputs = named(
        tf.histogram_fixed_width(x, [-1.0, 0.5], 4),
        tf.histogram_fixed_width(x, [tf.reduce_min(x), tf.reduce_max(x)], bins, tf.int64),
        tf.histogram_fixed_width(tf.to_int32(x * 9), [0, 10], 3),
    )
    check_exports(tmp_path, [x, bins], outputs, [normal(2, 3), 1], [normal(20, 3), 7])
