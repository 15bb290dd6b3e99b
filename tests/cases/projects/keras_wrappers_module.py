"""Every keras-bert package reads `keras.wrappers` as it is imported."""

from tensorflow import keras

print(hasattr(keras, "wrappers"))
