"""What 1.15 had of TensorFlow 2, for graphs: its spellings, `tf.function` and its settings."""
