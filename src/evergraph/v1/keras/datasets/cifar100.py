"""tf.keras.datasets.cifar100"""

from evergraph.nn.keras.datasets import cifar100 as load_data
