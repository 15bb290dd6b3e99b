"""tf.keras: layers and models for graph programs."""

from evergraph.nn.layers.models import Input, Model, Sequential
