"""tf.raw_ops. Its row in `namespaces/internal_paths/` gives it a function for each op type."""
