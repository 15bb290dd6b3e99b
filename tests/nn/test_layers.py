"""tf.layers. Names and counts are those that TensorFlow 1.15 gave."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

DATA = np.float32([[1, 10], [2, 14], [4, 12], [9, 20]])


def shapes():
    return {v.op.name: v.shape.as_list() for v in tf.global_variables()}


def test_dense_computes_and_is_shared_by_scope():
    def tower(reuse):
        with tf.variable_scope("net", reuse=reuse, initializer=tf.constant_initializer(0.5)):
            hidden = tf.layers.dense(DATA, 3, kernel_regularizer=tf.nn.l2_loss)
            return tf.layers.dense(hidden, 1, tf.negative)

    for value in run([tower(False), tower(True)]):
        assert_close(value, -0.75 * DATA.sum(1, keepdims=True))
    assert list(shapes()) == [
        f"net/{a}/{b}" for a in ("dense", "dense_1") for b in ("kernel", "bias")
    ]
    assert len(tf.losses.get_regularization_losses()) == 1
    with pytest.raises(ValueError, match="already exists"):
        tower(False)


def test_a_class_numbers_its_name_where_a_function_does_not():
    first, second = (tf.layers.Dense(1, name="x") for _ in range(2))
    outputs = [layer(DATA).name for layer in (first, second, first)]
    assert outputs == ["x/BiasAdd:0", "x_1/BiasAdd:0", "x/BiasAdd_1:0"]


def test_kernel_layouts():
    x = tf.placeholder(tf.float32, [None, 5, 5, 2])
    outputs = [
        tf.layers.conv2d(x, 3, (1, 2), use_bias=False),
        tf.layers.conv2d_transpose(x, 3, 4, 2, "same", use_bias=False),
        tf.layers.separable_conv2d(x, 3, 2, depth_multiplier=4, use_bias=False),
    ]
    assert [y.shape.as_list()[1:] for y in outputs] == [[5, 4, 3], [10, 10, 3], [4, 4, 3]]
    assert shapes() == {
        "conv2d/kernel": [1, 2, 2, 3],
        "conv2d_transpose/kernel": [4, 4, 3, 2],
        "separable_conv2d/depthwise_kernel": [2, 2, 2, 4],
        "separable_conv2d/pointwise_kernel": [1, 1, 8, 3],
    }


@pytest.mark.parametrize(("shape", "ddof"), [((4, 2), 0), ((2, 2, 1, 2), 1)])
def test_batch_normalization_follows_the_training_flag(shape, ddof):
    training = tf.placeholder(tf.bool, [])
    y = tf.layers.batch_normalization(DATA.reshape(shape), momentum=0.5, training=training)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for flag in (False, True, False):
            session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS), {training: flag})
        trained, inferred = (session.run(y, {training: f}).reshape(4, 2) for f in (True, False))
    assert_close(trained, (DATA - DATA.mean(0)) / np.sqrt(DATA.var(0) + 1e-3), atol=1e-5)
    variance = (1 + DATA.var(0, ddof=ddof)) / 2
    assert_close(inferred, (DATA - DATA.mean(0) / 2) / np.sqrt(variance + 1e-3), atol=1e-5)


def test_frozen_batch_normalization_has_no_updates():
    tf.layers.batch_normalization(DATA, training=True, trainable=False)
    assert tf.get_collection(tf.GraphKeys.UPDATE_OPS) == tf.trainable_variables() == []


def test_bad_inputs_are_named():
    with pytest.raises(ValueError, match="expected ndim=4, found ndim=2"):
        tf.layers.conv2d(DATA, 1, 1)
    with pytest.raises(ValueError, match="last dimension of the inputs to `Dense`"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 1)
    with pytest.raises(TypeError, match=r"dense\(\) got an unexpected keyword argument 'scope'"):
        tf.layers.dense(DATA, 1, scope="x")
