"""TensorFlow's public names."""
