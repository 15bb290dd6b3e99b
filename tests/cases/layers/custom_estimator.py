"""An Estimator trains, resumes up to max_steps, evaluates over batches and predicts row by row."""

import os

import numpy as np
import tensorflow as tf


def model_fn(features, labels, mode, params):
    output = tf.layers.dense(features["x"], 1, kernel_initializer=tf.zeros_initializer())[:, 0]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"y": output})
    loss = tf.losses.mean_squared_error(labels, output)
    step = tf.train.GradientDescentOptimizer(params["rate"]).minimize(
        loss, tf.train.get_global_step()
    )
    metrics = {"error": tf.metrics.mean_absolute_error(labels, output)}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, eval_metric_ops=metrics)


x = np.random.RandomState(11).normal(size=(6, 2)).astype(np.float32)
y = 2 * x[:, 0] - x[:, 1] + 1


def batches(epochs):
    return tf.estimator.inputs.numpy_input_fn(
        {"x": x}, y, batch_size=4, num_epochs=epochs, shuffle=False
    )


estimator = tf.estimator.Estimator(model_fn, "model", params={"rate": 0.1})
for options in [{"steps": 3}, {"max_steps": 5}]:
    estimator.train(batches(None), **options)
    print(sorted((name, value.tolist()) for name, value in estimator.evaluate(batches(1)).items()))
print([float(row["y"]) for row in estimator.predict(batches(1))])
print(estimator.get_variable_names(), estimator.get_variable_value("dense/kernel").tolist())
print(os.path.basename(estimator.latest_checkpoint()))
