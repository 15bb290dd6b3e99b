"""Training resumed from a checkpoint in a new graph continues exactly, because the optimizer's
state is saved too.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
inputs = rng.normal(size=(8, 3)).astype(np.float32)
targets = inputs.dot([[1.0], [-2.0], [0.5]]).astype(np.float32)


def train(steps, restore=None, save=None):
    with tf.Graph().as_default(), tf.Session() as sess:
        w = tf.get_variable("w", [3, 1], initializer=tf.zeros_initializer())
        global_step = tf.train.get_or_create_global_step()
        loss = tf.reduce_mean(tf.square(tf.matmul(inputs, w) - targets))
        step = tf.train.AdamOptimizer(0.2).minimize(loss, global_step)
        saver = tf.train.Saver()
        if restore:
            saver.restore(sess, restore)
        else:
            sess.run(tf.global_variables_initializer())
        for _ in range(steps):
            sess.run(step)
        print(
            int(sess.run(global_step)),
            global_step.dtype.base_dtype.name,
            sess.run(w).ravel().tolist(),
        )
        return save and saver.save(sess, save, global_step)


train(9)
path = train(4, save="./half")
train(5, restore=path)
for name, shape in tf.train.list_variables(path):
    print(name, shape, np.ravel(tf.train.load_variable(path, name)).tolist())
