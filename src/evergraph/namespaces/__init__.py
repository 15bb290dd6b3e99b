"""What makes `v1`'s modules behave as TensorFlow's, and serves its internal paths."""
