"""tf.keras.utils."""

from evergraph.nn.keras.losses import to_categorical
