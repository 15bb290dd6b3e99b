import numpy as np
import pytest
from checks import check_gradients, check_value, run

import evergraph.v1 as tf

INDICES = [[0, 1], [0, 3], [2, 0], [2, 1]]
VALUES = np.array([1.0, -2.0, 3.0, 0.5])
A = np.zeros((3, 4))
A[tuple(np.transpose(INDICES))] = VALUES
B = np.random.RandomState(0).randn(3, 4)

CASES = {
    "matmul": (lambda a, b: tf.sparse.matmul(a, b, adjoint_b=True), A @ B.T),
    "adjoint matmul": (lambda a, b: tf.sparse.matmul(a, b, adjoint_a=True), A.T @ B),
    "add dense": (tf.sparse_add, A + B),
    "add": (lambda a, b: tf.sparse_add(a, a), 2 * A),
    "scale": (lambda a, b: a * b[0], A * B[0]),
    "sum": (lambda a, b: tf.sparse_reduce_sum(a, -1), A.sum(-1)),
    "transpose": (lambda a, b: tf.sparse_transpose(a), A.T),
    "reshape": (lambda a, b: tf.sparse_reshape(a, [2, -1]), A.reshape(2, 6)),
    "slice": (lambda a, b: tf.sparse_slice(a, [0, 1], [9, 2]), A[:, 1:3]),
    "fill": (
        lambda a, b: tf.sparse_fill_empty_rows(a, b[0, 0])[0],
        A + B[0, 0] * np.outer([0, 1, 0], [1, 0, 0, 0]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_dense_result(name):
    operation, expected = CASES[name]

    def function(values, b):
        result = operation(tf.SparseTensor(INDICES, values, [3, 4]), b)
        return tf.sparse.to_dense(result) if isinstance(result, tf.SparseTensor) else result

    check_value(function, [VALUES, B], expected)
    check_gradients(function, VALUES, B, order=1)


def test_survives_splitting_and_serializing():
    a = tf.sparse_placeholder(tf.float64)
    joined = tf.sparse_concat(1, tf.sparse_split(sp_input=a, num_split=3, axis=1))
    back = tf.deserialize_many_sparse(tf.serialize_many_sparse(joined), tf.float64)
    feed = {a: tf.SparseTensorValue(INDICES, VALUES, [3, 4])}
    assert run(tf.sparse.to_dense(back), feed).tolist() == A.tolist()


@pytest.mark.parametrize(
    ("indices", "problem"),
    [([2, 0], "out of order"), ([2, 2], "repeated"), ([2, 7], "out of bounds")],
)
def test_bad_indices_are_named(indices, problem):
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        run(tf.sparse_to_dense(indices, [5], 1))


def test_sets_are_sorted_rows():
    found = run(tf.sets.difference([[4, 1, 2], [3, 3, 3]], [[2], [3]]))
    assert [each.tolist() for each in found] == [[[0, 0], [0, 1]], [1, 4], [2, 2]]
