"""tf.keras.datasets.boston_housing"""

from evergraph.keras.datasets import boston_housing as load_data
