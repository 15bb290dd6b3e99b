"""Evergraph runs TensorFlow 0.12-1.15 programs without TensorFlow."""
