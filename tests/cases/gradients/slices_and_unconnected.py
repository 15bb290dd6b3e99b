"""Slices scatter their gradient back into zeros; a path through integers or none at all
gives None.
"""

import numpy as np
import tensorflow as tf

x = tf.constant(np.arange(12).reshape(3, 4), tf.float32)
row = tf.placeholder(tf.int32, [])
with tf.Session() as sess:
    for name, y in [
        ("[1:, ::-2]", x[1:, ::-2]),
        ("[..., -1]", x[..., -1]),
        ("[None, row]", x[None, row]),
        ("[:2, 1:99]", x[:2, 1:99]),
        ("slice", tf.slice(x, [1, 2], [-1, 1])),
        ("split", tf.split(x, [1, -1], 1)[1]),
        ("unstack", tf.unstack(x, axis=1)[2]),
        ("tile", tf.tile(x[:1, :2], [2, 2])),
        ("pad", tf.pad(x[:1], [[0, 0], [2, 1]], "REFLECT")),
        ("concat", tf.concat([x[0], x[0, :2]], 0)),
        ("gather_nd", tf.gather_nd(x, [[2, 1], [2, 1]])),
    ]:
        value, gradient = sess.run([y, tf.gradients(tf.nn.l2_loss(y + 1), x)[0]], {row: 2})
        print(name, y.shape.as_list(), value.tolist(), gradient.ravel().tolist())

    unused = tf.constant([1.0, 2.0])
    for name, y in [
        ("argmax", tf.to_float(tf.argmax(x, 1))),
        ("compare", tf.to_float(x > 3)),
        ("floor", tf.floor(x)),
        ("zeros_like", tf.zeros_like(x)),
        ("stopped", tf.stop_gradient(x)),
        ("times zero", 0 * x),
    ]:
        print(name, [g is None for g in tf.gradients(y, [x, unused])])
    print(sess.run(tf.gradients(x, unused, unconnected_gradients="zero")[0]).tolist())
