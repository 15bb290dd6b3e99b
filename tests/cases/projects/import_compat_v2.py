"""TensorFlow Probability 0.8, and so Sonnet 1 and Tensor2Tensor, use compat.v2 on
ordinary graphs.
"""

import tensorflow.compat.v1 as tf1
import tensorflow.compat.v2 as tf

with tf.name_scope("scope"):
    y = tf.where([True, False], tf.math.log([[1.0, 2.0]]), 5.0)
print(y.name, tf1.Session().run(y).round(3).tolist())
