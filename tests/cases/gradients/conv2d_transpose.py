"""conv2d_transpose takes a [h, w, out, in] filter; two output sizes can fit one input; the batch
may be a tensor.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(2)
x = tf.placeholder(tf.float32, [None, 2, 2, 3])
feed = {x: rng.randint(-2, 3, (2, 2, 2, 3))}
with tf.Session() as sess:
    for kernel, size, padding in [
        (5, 4, "SAME"),
        (3, 3, "SAME"),
        (4, 4, "SAME"),
        (3, 5, "VALID"),
        (3, 6, "VALID"),
    ]:
        w = tf.constant(rng.randint(-2, 3, (kernel, kernel, 2, 3)), tf.float32)
        shape = tf.stack([tf.shape(x)[0], size, size, 2])
        y = tf.nn.conv2d_transpose(x, w, shape, [1, 2, 2, 1], padding)
        value, (dx, dw) = sess.run([y, tf.gradients(tf.nn.l2_loss(y), [x, w])], feed)
        print(kernel, padding, value.shape)
        print("  y ", value[1, :, :, 0].tolist())
        print("  dx", dx[0].ravel().tolist())
        print("  dw", dw[:, :, 1, 2].tolist())
