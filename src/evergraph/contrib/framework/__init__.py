"""tf.contrib.framework"""
