"""tf.profiler: parameters, arithmetic and time, by scope or by type of op."""
