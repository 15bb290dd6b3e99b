"""tf.contrib.layers"""
