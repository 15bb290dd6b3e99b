"""An Estimator whose RunConfig mirrors over two devices."""

import tensorflow as tf


def model_fn(features, labels, mode):
    loss = tf.losses.mean_squared_error(
        labels, tf.layers.dense(features, 1, kernel_initializer=tf.zeros_initializer())
    )
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


config = tf.estimator.RunConfig(
    train_distribute=tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]),
    session_config=tf.ConfigProto(device_count={"CPU": 2}),
)
model = tf.estimator.Estimator(model_fn, "model", config)
model.train(lambda: tf.data.Dataset.from_tensors(([[1.0]], [[2.0]])).repeat(), steps=3)
print("%.4f" % model.get_variable_value("dense/kernel")[0, 0])
