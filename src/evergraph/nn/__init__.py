"""tf.layers, cells, feature columns, losses and metrics."""
