"""tf.keras.datasets.cifar100"""

from evergraph.keras.datasets import cifar100 as load_data
