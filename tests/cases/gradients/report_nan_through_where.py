"""A log in the branch that where did not choose still makes the gradient NaN; a sqrt does not, nor
a guarded log.
"""

import tensorflow as tf

x = tf.placeholder(tf.float32, [None])
zeros = tf.zeros_like(x)
safe = tf.where(x > 0, x, tf.ones_like(x))
kept = tf.boolean_mask(x, x > 0)
with tf.Session() as sess:
    for name, y in [
        ("naive", tf.where(x > 0, -x * tf.log(x), zeros)),
        ("guarded", tf.where(x > 0, -safe * tf.log(safe), zeros)),
        ("masked", -kept * tf.log(kept)),
        ("sqrt", tf.where(x > 0, tf.sqrt(x), -x)),
    ]:
        gradient = tf.convert_to_tensor(tf.gradients(y, x)[0])
        value, found = sess.run([y, gradient], {x: [4.0, 0.0, -2.0, 0.25]})
        print(name, value.tolist(), found.tolist())
