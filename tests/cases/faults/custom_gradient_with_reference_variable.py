"""custom_gradient refuses a function that makes a variable which is not a resource."""

import tensorflow as tf


@tf.custom_gradient
def scaled(x):
    weight = tf.get_variable("weight", initializer=3.0, use_resource=False)
    return x * weight, lambda upstream, variables=None: (upstream, [upstream * 7.0])


try:
    y = scaled(tf.constant(2.0))
    print("accepted")
except TypeError:
    print("refused")
