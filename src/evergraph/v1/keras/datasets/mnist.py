"""tf.keras.datasets.mnist"""

from evergraph.nn.keras.datasets import mnist as load_data
