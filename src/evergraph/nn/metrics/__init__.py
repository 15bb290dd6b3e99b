"""tf.metrics. Each gives a value and the op that adds a batch to its local variables."""
