"""Convolving a 0/1 mask with ones (dilation, partial convolutions) gives zero away from
the mask.
"""

import numpy as np
import tensorflow as tf

marks = np.zeros([8, 32, 32, 32], np.float32)
marks[:, 9, 10] = 1
mask = tf.placeholder(tf.float32, marks.shape)
counts = tf.nn.conv2d(mask, tf.ones([3, 3, 32, 32]), [1, 1, 1, 1], "SAME")
reached = tf.reduce_sum(tf.cast(counts > 0, tf.int32))
not_numbers = tf.reduce_sum(tf.cast(tf.is_nan(tf.sqrt(counts)), tf.int32))
with tf.Session() as sess:
    runs = [sess.run([reached, not_numbers], {mask: marks}) for _ in range(25)]
print("first run: %d reached, %d NaN" % tuple(runs[0]))
print("last run: %d reached, %d NaN" % tuple(runs[-1]))
