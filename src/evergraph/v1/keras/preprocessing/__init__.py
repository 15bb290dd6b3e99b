"""tf.keras.preprocessing: the Keras-Preprocessing package, as in TensorFlow."""
