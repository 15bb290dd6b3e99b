import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

linalg = tf.linalg
MATRICES = np.random.RandomState(0).rand(2, 3, 3) + np.eye(3)
RIGHT = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("make", "dense"),
    [
        (lambda: linalg.LinearOperatorFullMatrix(MATRICES), MATRICES),
        (lambda: tf.contrib.linalg.LinearOperatorTriL(MATRICES), np.tril(MATRICES)),
        (lambda: linalg.LinearOperatorDiag(MATRICES[0, 0]), np.diag(MATRICES[0, 0])),
        (lambda: linalg.LinearOperatorIdentity(3, [2], tf.float64), np.stack([np.eye(3)] * 2)),
        (lambda: linalg.LinearOperatorScaledIdentity(3, np.float64(2)), 2 * np.eye(3)),
        (
            lambda: linalg.LinearOperatorComposition(
                map(linalg.LinearOperatorFullMatrix, MATRICES)
            ),
            MATRICES[0] @ MATRICES[1],
        ),
    ],
)
def test_an_operator_acts_as_its_matrix(make, dense):
    operator = make()
    assert operator.shape.as_list() == list(dense.shape) and operator.is_square
    pairs = [
        (operator.to_dense(), dense),
        (operator.matmul(RIGHT, adjoint=True), dense.swapaxes(-1, -2) @ RIGHT),
        (operator.matvec(RIGHT[:, 0]), dense @ RIGHT[:, 0]),
        (operator.solve(RIGHT), np.linalg.inv(dense) @ RIGHT),
        (operator.inverse().to_dense(), np.linalg.inv(dense)),
        (operator.log_abs_determinant(), np.linalg.slogdet(dense)[1]),
        (operator.trace(), np.trace(dense, 0, -2, -1)),
    ]
    for found, (_, expected) in zip(run([tensor for tensor, _ in pairs]), pairs):
        assert_close(found, expected)


def test_hints_that_follow_from_the_kind():
    def hints(operator):
        return operator.is_non_singular, operator.is_self_adjoint, operator.is_positive_definite

    identity = linalg.LinearOperatorIdentity(2)
    assert hints(identity) == (True, True, True)
    assert hints(linalg.LinearOperatorDiag([1.0, 2])) == (None, True, None)
    assert hints(linalg.LinearOperatorDiag([1j, 2])) == (None, None, None)
    assert hints(linalg.LinearOperatorComposition([identity] * 2)) == (True, None, None)
