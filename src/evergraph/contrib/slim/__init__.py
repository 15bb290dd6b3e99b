"""tf.contrib.slim"""
