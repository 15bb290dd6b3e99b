import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from checks import assert_close, check_gradients, check_value, run

import evergraph.v1 as tf

RNG = np.random.RandomState(0)
A, B = RNG.randn(2, 3, 3) + 2 * np.eye(3), RNG.randn(2, 3, 2)
POSITIVE = A @ A.transpose(0, 2, 1)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_matmul(flip_a, flip_b):
    def product(a, b):
        return tf.matmul(a, b, flip_a, flip_b)

    a, b = A.transpose(0, 2, 1) if flip_a else A, B[0].T if flip_b else B[0]
    check_value(product, [a, b], A @ B[0])
    check_gradients(lambda a, b: [product(a, b), product(a[0], b)], a, b)


@pytest.mark.parametrize(
    "equation", ["bij,bjk->bik", "bij,ajk->kai", "bii,bik", "...ij,...jk->...k"]
)
def test_einsum(equation):
    check_value(lambda a, b: tf.einsum(equation, a, b), [A, B], np.einsum(equation, A, B))


@pytest.mark.parametrize("axes", [0, [[2], [1]], [[1, 0], [1, -1]]])
def test_tensordot(axes):
    check_value(lambda a, b: tf.tensordot(a, b, axes), [A, B], np.tensordot(A, B, axes))


@pytest.mark.parametrize(
    ("order", "axis"), [(3, 1), (np.inf, 0), (1, (1, 2)), (2, (0, 2)), ("fro", (1, 2))]
)
def test_norm(order, axis):
    check_value(lambda x: tf.norm(x, order, axis), [B], np.linalg.norm(B, order, axis))


@pytest.mark.parametrize(
    ("function", "oracle"),
    [
        (tf.cholesky, np.linalg.cholesky),
        (tf.matrix_inverse, np.linalg.inv),
        (tf.linalg.logdet, lambda x: np.linalg.slogdet(x)[1]),
        (lambda x: tf.linalg.det(x / 4), lambda x: np.linalg.det(x / 4)),
        (tf.linalg.eigvalsh, np.linalg.eigvalsh),
        (lambda x: abs(tf.linalg.eigh(x)[1]), lambda x: abs(np.linalg.eigh(x)[1])),
        (lambda x: tf.linalg.expm(-x), lambda x: scipy.linalg.expm(-x)),
        (tf.linalg.sqrtm, lambda x: [scipy.linalg.sqrtm(each) for each in x]),
    ],
)
def test_functions_of_positive_matrices(function, oracle):
    check_value(function, [POSITIVE], oracle(POSITIVE))
    check_gradients(lambda a: function(tf.matmul(a, a, transpose_b=True)), A, order=1)


def test_solvers():
    check_value(tf.matrix_solve, [A, B], np.linalg.solve(A, B))
    check_value(tf.matrix_triangular_solve, [A, B], np.linalg.solve(np.tril(A), B))
    check_value(tf.matrix_solve_ls, [B, A], np.linalg.pinv(B) @ A)
    check_gradients(lambda a, b: tf.matrix_solve(a, b, adjoint=True), A, B)
    check_gradients(lambda a, b: tf.matrix_triangular_solve(a, b, False, True), A, B)
    check_gradients(lambda a, b: tf.matrix_solve_ls(a[:, :2], b[:, :2], 0.1), A, B, order=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        run(tf.matrix_inverse([[0.0]]))


def test_decompositions():
    s, u, v = run(tf.svd(B))
    assert_close(u * s[:, None] @ v.transpose(0, 2, 1), B)
    assert_close(np.matmul(*run(tf.qr(B))), B)
    assert np.isnan(run(tf.svd([[np.nan, 1.0]], compute_uv=False))).all()
    check_gradients(lambda x: [abs(part) for part in (*tf.svd(x), *tf.qr(x))], B, order=1)


def test_fourier_transforms():
    x = RNG.randn(2, 7).astype(np.float32)
    check_value(lambda x: tf.signal.rfft(x, [8]), [x], np.fft.rfft(x, 8), atol=1e-5)
    check_value(lambda x: tf.signal.dct(x, norm="ortho"), [x], scipy.fft.dct(x, norm="ortho"))
    check_value(tf.signal.idct, [x], scipy.fft.dct(x, 3), atol=1e-5)
    check_gradients(lambda a: abs(tf.ifft(tf.fft2d(tf.complex(a, a * a)))), A)
    # A round trip is the identity, so its gradient is too.
    source = tf.constant(x)
    back = tf.signal.irfft(tf.signal.rfft(source), [7])
    assert_close(run(tf.gradients(back, source, x))[0], x)


def test_a_spectrogram_can_be_inverted():
    x = RNG.randn(40).astype(np.float32)
    window = tf.signal.inverse_stft_window_fn(2)
    back = run(tf.signal.inverse_stft(tf.signal.stft(x, 6, 2), 6, 2, window_fn=window))
    assert_close(back[6:-6], x[6:-6], atol=1e-5)
    assert run(tf.signal.frame([1, 2, 3], 2, 2, True, 9)).tolist() == [[1, 2], [3, 9]]


def test_padded_frames_keep_the_other_sizes():
    channels = tf.placeholder(tf.float32, [2, None])
    assert tf.signal.stft(channels, 256, 64, pad_end=True).shape.as_list() == [2, None, 129]
