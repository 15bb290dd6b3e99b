"""Layers: Keras's, and in `scoped` those of tf.layers."""
