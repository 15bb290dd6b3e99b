import numpy as np
import pytest
import scipy.linalg
import scipy.stats

import evergraph.v1 as tf
from evergraph.contrib import internals

A, D, U = np.array([[2.0, 1], [0.5, 3]]), np.array([2.0, -3]), np.array([[1.0], [2]])
linalg = tf.linalg


def both():
    return [linalg.LinearOperatorFullMatrix(A), linalg.LinearOperatorDiag(D)]


class Doubling(linalg.LinearOperator):
    def __init__(self):
        super().__init__(dtype=tf.float64)

    def _shape(self):
        return tf.TensorShape([2, 2])

    def _matmul(self, x, adjoint=False, adjoint_arg=False):
        return 2 * x


@pytest.mark.parametrize(
    ("build", "dense"),
    [
        (Doubling, 2 * np.eye(2)),
        (lambda: linalg.LinearOperatorDiag([D, 2 * D]), [np.diag(D), np.diag(2 * D)]),
        (lambda: linalg.LinearOperatorLowerTriangular(A), np.tril(A)),
        (lambda: linalg.LinearOperatorBlockDiag(both()), scipy.linalg.block_diag(A, np.diag(D))),
        (lambda: linalg.LinearOperatorKronecker(both()), np.kron(A, np.diag(D))),
        (lambda: linalg.LinearOperatorComposition(both()), A * D),
        (lambda: linalg.LinearOperatorLowRankUpdate(both()[0], U, [3.0]), A + 3 * U @ U.T),
        (lambda: linalg.LinearOperatorAdjoint(both()[0]), A.T),
        (lambda: linalg.LinearOperatorInversion(both()[1]), np.diag(1 / D)),
        (
            lambda: linalg.LinearOperatorToeplitz(A[:, 0], A[0]),
            scipy.linalg.toeplitz(A[:, 0], A[0]),
        ),
        (lambda: linalg.LinearOperatorHouseholder(U[:, 0]), np.eye(2) - 0.4 * U @ U.T),
    ],
)
def test_against_numpy(session, build, dense):
    operator, dense = build(), np.array(dense)
    x = np.arange(dense.shape[-1], dtype=float)[:, None] + 1
    assert operator.shape == dense.shape
    found = operator.to_dense(), operator.matmul(x, adjoint=True), operator.solve(x)
    expected = dense, dense.swapaxes(-1, -2) @ x, np.linalg.solve(dense, x)
    for tensor, value in zip(found, expected):
        np.testing.assert_allclose(session.run(tensor), value, atol=1e-12)
    log_volume = session.run(operator.log_abs_determinant())
    np.testing.assert_allclose(log_volume, np.linalg.slogdet(dense)[1], atol=1e-12)


def test_truncated_normals_have_the_right_means_even_far_out(session):
    low, high = [-1.0, 9.0], [2.0, 12.0]
    drawn = internals.parameterized_truncated_normal([2, 4000], 0.0, 1.0, low, high, seed=1)
    expected = scipy.stats.truncnorm(low, high).mean()
    np.testing.assert_allclose(session.run(drawn).mean(1), expected, atol=0.04)


def test_a_circulant_operator_convolves_around_a_torus(session):
    kernel, image = np.random.default_rng(0).normal(size=(2, 3, 4))
    operator = tf.linalg.LinearOperatorCirculant2D(np.fft.fft2(kernel), tf.float64)
    expected = np.fft.ifft2(np.fft.fft2(kernel) * np.fft.fft2(image)).real
    np.testing.assert_allclose(session.run(operator.matvec(image.ravel())), expected.ravel())
