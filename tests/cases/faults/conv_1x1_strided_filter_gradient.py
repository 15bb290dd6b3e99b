"""The filter gradient of a ResNet's strided 1x1 shortcut on an RGB image."""

import signal

import numpy as np
import tensorflow as tf

signal.alarm(20)  # It can also hang.
random = np.random.RandomState(0)
images = random.randn(16, 32, 32, 3).astype(np.float32)
upstream = random.randn(16, 16, 16, 16).astype(np.float32)
x = tf.placeholder(tf.float32, images.shape)
w = tf.ones([1, 1, 3, 16])
y = tf.nn.conv2d(x, w, [1, 2, 2, 1], "SAME")
(gradient,) = tf.gradients(y, w, upstream)
expected = np.einsum("bhwc,bhwk->ck", images[:, ::2, ::2], upstream)
with tf.Session() as sess:
    runs = [sess.run(gradient, {x: images})[0, 0] for _ in range(8)]
print("wrong runs:", sum(not np.allclose(each, expected, atol=0.02) for each in runs))
