"""tf.distribute: one step's function built once for each device, and on each worker."""
