"""tf.keras.datasets"""
