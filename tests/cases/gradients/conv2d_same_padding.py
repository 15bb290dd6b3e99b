"""SAME padding puts the odd row and column at the bottom and right, for even kernels and for
strides.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(1)
with tf.Session() as sess:
    for size, kernel, stride, padding in [
        (4, 2, 1, "SAME"),
        (4, 3, 2, "SAME"),
        (5, 4, 2, "SAME"),
        (5, 1, 3, "SAME"),
        (5, 2, 2, "VALID"),
    ]:
        x = tf.constant(rng.randint(-3, 4, (1, size, size, 2)), tf.float32)
        w = tf.constant(rng.randint(-2, 3, (kernel, kernel, 2, 1)), tf.float32)
        y = tf.nn.conv2d(x, w, [1, stride, stride, 1], padding)
        value, (dx, dw) = sess.run([y, tf.gradients(tf.nn.l2_loss(y), [x, w])])
        print(size, kernel, stride, padding, y.shape.as_list())
        print("  y ", value[0, :, :, 0].tolist())
        print("  dx", dx[0, :, :, 1].tolist())
        print("  dw", dw[:, :, 0, 0].tolist())
