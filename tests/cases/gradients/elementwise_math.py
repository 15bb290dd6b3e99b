"""Values and gradients of the one-argument functions that models use as activations and
in losses.
"""

import tensorflow as tf

x = tf.constant([-1.5, -0.25, 0.0, 0.5, 7.0])
positive = tf.constant([0.25, 1.0, 3.5])
anywhere = [
    ("tanh", tf.tanh),
    ("sigmoid", tf.sigmoid),
    ("relu", tf.nn.relu),
    ("relu6", tf.nn.relu6),
    ("elu", tf.nn.elu),
    ("selu", tf.nn.selu),
    ("leaky_relu", tf.nn.leaky_relu),
    ("softplus", tf.nn.softplus),
    ("softsign", tf.nn.softsign),
    ("abs", tf.abs),
    ("sign", tf.sign),
    ("square", tf.square),
    ("exp", tf.exp),
    ("erf", tf.erf),
    ("sin", tf.sin),
    ("atan", tf.atan),
    ("log_sigmoid", tf.log_sigmoid),
]
above_zero = [
    ("log", tf.log),
    ("log1p", tf.log1p),
    ("sqrt", tf.sqrt),
    ("rsqrt", tf.rsqrt),
    ("reciprocal", tf.reciprocal),
    ("lgamma", tf.lgamma),
]
with tf.Session() as sess:
    for argument, functions in [(x, anywhere), (positive, above_zero)]:
        for name, function in functions:
            y = function(argument)
            value, gradient = sess.run([y, tf.gradients(y, argument)[0]])
            print(name, value.tolist())
            print("  gradient", gradient.tolist())
