"""A penalty on a critic's input gradient is differentiated again, through conv2d, leaky relu and
tanh.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(4)
kernel = tf.Variable(rng.normal(0, 0.5, (2, 2, 1, 2)), dtype=tf.float32)
bias = tf.Variable([0.1, -0.2])
weights = tf.Variable(rng.normal(0, 0.5, (8, 1)), dtype=tf.float32)
offset = tf.Variable(0.5)
x = tf.placeholder(tf.float32, [None, 4, 4, 1])

hidden = tf.nn.bias_add(tf.nn.conv2d(x, kernel, [1, 2, 2, 1], "SAME"), bias)
hidden = tf.tanh(tf.maximum(hidden, 0.2 * hidden))
score = tf.matmul(tf.reshape(hidden, [-1, 8]), weights) + offset
slopes = tf.sqrt(tf.reduce_sum(tf.square(tf.gradients(score, x)[0]), [1, 2, 3]))
penalty = tf.reduce_mean((slopes - 1.0) ** 2)
gradients = tf.gradients(penalty, [kernel, bias, weights])

feed = {x: rng.normal(size=(3, 4, 4, 1))}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(slopes, feed).tolist(), float(sess.run(penalty, feed)))
    for gradient in sess.run(gradients, feed):
        print(gradient.shape, gradient.ravel().tolist())
print(tf.gradients(penalty, offset))
