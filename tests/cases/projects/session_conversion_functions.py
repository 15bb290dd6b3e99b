"""Edward and ZhuSuan make their random variables fetchable this way."""

import tensorflow as tf
from tensorflow.python.client.session import register_session_run_conversion_functions


class Box(object):
    value = tf.constant(3)


register_session_run_conversion_functions(Box, lambda box: ([box.value], lambda values: values[0]))
print(tf.Session().run(Box()))
