"""tf.contrib.learn"""
