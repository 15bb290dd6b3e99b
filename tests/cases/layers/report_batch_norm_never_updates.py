"""slim.batch_norm's moving statistics stay put under minimize, and move under create_train_op or
UPDATE_OPS.
"""

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
data = np.random.RandomState(2).normal(5, 2, (4, 2, 2, 1)).astype(np.float32)


def network(is_training):
    return slim.conv2d(
        data,
        2,
        1,
        weights_initializer=tf.constant_initializer([1.0, -0.5]),
        scope="conv",
        reuse=not is_training,
        normalizer_fn=slim.batch_norm,
        normalizer_params={"is_training": is_training, "decay": 0.6},
    )


for way in ["minimize", "create_train_op", "control_dependencies"]:
    with tf.Graph().as_default(), tf.Session() as sess:
        loss = tf.reduce_mean(tf.square(network(True) - 1))
        evaluation = tf.reduce_mean(network(False), [0, 1, 2])
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        beta = slim.get_variables_by_name("beta")
        if way == "create_train_op":
            step = slim.learning.create_train_op(loss, optimizer, variables_to_train=beta)
        else:
            updates = (
                tf.get_collection(tf.GraphKeys.UPDATE_OPS) if way == "control_dependencies" else []
            )
            with tf.control_dependencies(updates):
                step = optimizer.minimize(loss, var_list=beta)
        sess.run(tf.global_variables_initializer())
        for _ in range(5):
            sess.run(step)
        print(way, sess.run(evaluation).tolist())
        for v in slim.get_model_variables():
            print("  ", v.op.name, sess.run(v).ravel().tolist())
