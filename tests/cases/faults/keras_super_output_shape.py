"""A subclass of a built-in layer that defers to its parent for the shape, as keras-bert and
bert4keras do.
"""

import tensorflow as tf

try:
    import keras
except ImportError:
    keras = tf.keras


class Tokens(keras.layers.Embedding):
    def compute_output_shape(self, input_shape):
        return super(Tokens, self).compute_output_shape(input_shape)


layer = Tokens(5, 3)
print(layer(keras.layers.Input((4,))).shape.as_list())
print(tf.TensorShape(layer.compute_output_shape((None, 4))).as_list())
