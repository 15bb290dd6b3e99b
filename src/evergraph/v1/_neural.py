"""Top-level names that belong with `tf.nn`."""
