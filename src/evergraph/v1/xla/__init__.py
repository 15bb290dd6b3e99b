"""tf.xla."""
