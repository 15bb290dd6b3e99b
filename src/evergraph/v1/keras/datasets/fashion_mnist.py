"""tf.keras.datasets.fashion_mnist"""

from evergraph.keras.datasets import fashion_mnist as load_data
