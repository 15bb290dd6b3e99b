"""tf.keras.datasets.mnist"""

from evergraph.keras.datasets import mnist as load_data
