"""tf.keras.wrappers."""
