"""What `tf.test` offers to the tests of TensorFlow programs."""
