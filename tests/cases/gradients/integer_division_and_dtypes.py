"""Integer div floors, mod follows the divisor, casts truncate, and dtypes never mix silently."""

import numpy as np
import tensorflow as tf

a = tf.constant([7, -7, 7, -7])
b = tf.constant([2, 2, -2, -2])
halves = tf.constant([-2.5, -1.5, -0.7, 0.5, 1.5, 2.5])
with tf.Session() as sess:
    for name, y in [
        ("/", a / b),
        ("//", a // b),
        ("%", a % b),
        ("div", tf.div(a, b)),
        ("truncatediv", tf.truncatediv(a, b)),
        ("truncatemod", tf.truncatemod(a, b)),
        ("reduce_mean", tf.reduce_mean([[1, 2], [-1, -2]], 1)),
        ("float %", halves % 2),
        ("float //", halves // 2),
        ("round", tf.round(halves)),
        ("cast", tf.cast(halves, tf.int32)),
        ("uint8 /", tf.constant([3], tf.uint8) / 2),
        ("uint8 +", tf.constant([250], tf.uint8) + 10),
        ("float64 array", halves * np.ones(6)),
    ]:
        value = sess.run(y)
        print(name, y.dtype.name, value.dtype.name, value.tolist())

for name, build in [
    ("int32 * 0.5", lambda: a * 0.5),
    ("float32 matmul float64", lambda: tf.matmul(tf.ones([1, 1]), tf.ones([1, 1], tf.float64))),
    ("int32 add int64", lambda: tf.add(a, tf.constant(1, tf.int64))),
]:
    try:
        build()
    except TypeError:
        print(name, "TypeError")
