"""tf.Module, the base of TensorFlow Probability's classes, in graph mode."""

import tensorflow as tf


class Scale(tf.Module):
    def __init__(self):
        super(Scale, self).__init__(name="scale")
        with self.name_scope:
            self.w = tf.Variable(2.0, name="w")


print([v.name for v in Scale().trainable_variables])
