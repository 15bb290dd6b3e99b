"""`import keras`: Keras 2.2, the package that programs installed beside TensorFlow 1."""
