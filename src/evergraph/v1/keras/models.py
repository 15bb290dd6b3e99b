"""tf.keras.models."""

from evergraph.nn.layers.models import Model, Sequential
