"""stop_gradient, gradient_override_map and custom_gradient change the way back and leave the value
alone.
"""

import tensorflow as tf


@tf.RegisterGradient("Reversed")
def reversed_gradient(op, gradient):
    return -0.5 * gradient


@tf.RegisterGradient("GuidedRelu")
def guided_relu(op, gradient):
    return gradient * tf.cast((gradient > 0) & (op.outputs[0] > 0), gradient.dtype)


@tf.custom_gradient
def clipped_product(a, b):
    return a * b, lambda dy: (tf.clip_by_value(dy * b, -1, 1), tf.zeros_like(b))


x = tf.constant([-1.2, 0.4, 2.7, 1.1])
weights = tf.constant([1.0, 2.0, -3.0, 0.25])
with tf.get_default_graph().gradient_override_map({"Identity": "Reversed", "Relu": "GuidedRelu"}):
    flipped = tf.identity(x)
    guided = tf.nn.relu(x)
with tf.get_default_graph().gradient_override_map({"Sign": "Identity"}):
    binary = tf.sign(x)
with tf.Session() as sess:
    for name, y in [
        ("reversed", flipped),
        ("guided", guided),
        ("plain relu", tf.nn.relu(x)),
        ("binary", binary),
        ("straight through", x + tf.stop_gradient(tf.round(x) - x)),
        ("half stopped", x * tf.stop_gradient(x)),
        ("custom", clipped_product(x, x + 1)),
    ]:
        value, gradient = sess.run([y, tf.gradients(y * weights, x)[0]])
        print(name, value.tolist(), gradient.tolist())
