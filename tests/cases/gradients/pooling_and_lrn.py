"""avg_pool leaves padding out of its divisor, max_pool never picks it, and lrn does not divide
alpha by the window.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(3)
image = tf.constant(-1.0 - rng.permutation(25).reshape(1, 5, 5, 1), tf.float32)
with tf.Session() as sess:
    for name, pool in [("max", tf.nn.max_pool), ("avg", tf.nn.avg_pool)]:
        for window, stride, padding in [(2, 2, "SAME"), (3, 2, "SAME"), (3, 2, "VALID")]:
            y = pool(image, [1, window, window, 1], [1, stride, stride, 1], padding)
            value, dx = sess.run([y, tf.gradients(y, image)[0]])
            print(name, window, stride, padding, value[0, :, :, 0].tolist())
            print("  gradient", dx[0, :, :, 0].tolist())

    channels = tf.constant(rng.uniform(-2, 2, (1, 1, 1, 7)), tf.float32)
    for y in [tf.nn.lrn(channels), tf.nn.lrn(channels, 2, bias=2.0, alpha=0.3, beta=0.75)]:
        value, dx = sess.run([y, tf.gradients(y, channels)[0]])
        print("lrn", value.ravel().tolist())
        print("  gradient", dx.ravel().tolist())
