"""What 0.12 gave for spellings that later releases changed."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.base import releases

A = np.arange(6, dtype="float32").reshape(2, 3)
IMAGE, FILTER = np.ones((1, 2, 2, 1), "float32"), np.ones((2, 2, 1, 1), "float32")
ONE_HOT = np.eye(3, dtype="float32")[[0, 2]]


@pytest.fixture(autouse=True)
def written_for_0_12():
    releases.infer(releases.OLDEST)


def sparse():
    return tf.SparseTensor(indices=[[0, 0], [1, 2]], values=[1.0, 2.0], shape=[2, 3])


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: tf.concat(0, [[1], [2, 3]]), [1, 2, 3]),
        (lambda: tf.concat_v2([[1], [2]], 0), [1, 2]),
        (lambda: tf.split(split_dim=1, num_split=3, value=A)[1], [[1.0], [4.0]]),
        (lambda: tf.reverse(A, [False, True]), A[:, ::-1]),
        (lambda: tf.batch_matmul(A[None], A[None], adj_y=True), [A @ A.T]),
        (lambda: tf.nn.softmax_cross_entropy_with_logits(A, ONE_HOT), [2.407606, 0.407606]),
        (lambda: tf.cond(tf.constant(True), lambda: [1], lambda: [2], "choice"), 1),
        (lambda: tf.scan(tf.add, A[0], None, 10, True, False, True, "sums"), [0.0, 1.0, 3.0]),
        (lambda: tf.nn.depthwise_conv2d(IMAGE, FILTER, [1] * 4, "VALID", "each"), [[[[4.0]]]]),
        (lambda: tf.decode_csv(["1;2"], [[0], [0]], ";", "row"), [[1], [2]]),
        (lambda: sparse().shape, [2, 3]),
        (lambda: tf.sparse_tensor_to_dense(tf.sparse_split(0, 2, sparse())[1]), [[0.0, 0.0, 2.0]]),
    ],
)
def test_values(build, expected):
    assert_close(run(build()), expected)


def test_a_sparse_value_takes_its_shape_by_either_name():
    assert tf.SparseTensorValue([[0]], [1], shape=[2]) == ([[0]], [1], [2])


def test_a_tensors_average_is_corrected_for_starting_at_zero():
    averages, x = tf.train.ExponentialMovingAverage(0.9), tf.constant(2.0) * 2
    with tf.control_dependencies([averages.apply([x])]):
        assert_close(run(tf.identity(averages.average(x))), 4.0)


def test_a_block_cell_takes_peepholes_third():
    tf.contrib.rnn.LSTMBlockCell(3, 1.0, True)(tf.constant(A), (tf.constant(A), tf.constant(A)))
    names = [variable.op.name for variable in tf.global_variables()]
    assert names == [f"LSTMBlockCell/{name}" for name in ("W", "b", "wci", "wco", "wcf")]
