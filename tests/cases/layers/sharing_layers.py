"""Layers share weights by name under reuse or by being one object; dense works on the last axis of
any rank.
"""

import numpy as np
import tensorflow as tf

x = tf.constant(np.arange(12).reshape(2, 2, 3), tf.float32)
half = tf.constant_initializer(0.5)


def tower(inputs, reuse):
    with tf.variable_scope("tower", reuse=reuse):
        hidden = tf.layers.dense(
            inputs, 2, kernel_initializer=half, kernel_regularizer=tf.nn.l2_loss
        )
        return tf.layers.dense(
            hidden, 1, kernel_initializer=half, bias_initializer=tf.ones_initializer()
        )


outputs = [tower(x, False), tower(-x, True), tower(2 * x, tf.AUTO_REUSE)]
layer = tf.layers.Dense(1, kernel_initializer=half, trainable=False, name="frozen")
print(layer.built, len(layer.variables))
outputs += [layer(x), layer.apply(x[0])]
print(layer.built, [v.name for v in layer.variables], layer.kernel.shape.as_list())
print([v.op.name for v in tf.trainable_variables()], len(tf.losses.get_regularization_losses()))
try:
    tower(x, False)
except ValueError:
    print("made twice: ValueError")
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for y in outputs:
        print(y.shape.as_list(), sess.run(y).ravel().tolist())
