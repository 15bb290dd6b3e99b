"""tf.contrib.tfprof."""
