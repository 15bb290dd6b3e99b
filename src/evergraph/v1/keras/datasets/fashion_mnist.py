"""tf.keras.datasets.fashion_mnist"""

from evergraph.nn.keras.datasets import fashion_mnist as load_data
