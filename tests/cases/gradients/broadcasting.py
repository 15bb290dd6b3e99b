"""The gradient of a broadcast operand is summed back to its shape, also when only a feed tells the
shape.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
a = tf.placeholder(tf.float32)
b = tf.placeholder(tf.float32)
results = [
    ("add", a + b),
    ("subtract", a - b),
    ("multiply", a * b),
    ("divide", a / b),
    ("pow", a**b),
    ("squared_difference", tf.squared_difference(a, b)),
    ("minimum", tf.minimum(a, b)),
]
results = [(name, y, tf.gradients(tf.square(y), [a, b])) for name, y in results]
with tf.Session() as sess:
    for shape_a, shape_b in [((2, 3), (3,)), ((2, 1), (1, 3)), ((), (2, 2)), ((2, 1, 2), (3, 1))]:
        feed = {a: rng.uniform(0.5, 2, shape_a), b: rng.uniform(0.5, 2, shape_b)}
        for name, y, gradients in results:
            value, (da, db) = sess.run([y, gradients], feed)
            print(name, value.shape, da.tolist(), db.tolist())
