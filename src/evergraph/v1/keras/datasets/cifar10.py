"""tf.keras.datasets.cifar10"""

from evergraph.keras.datasets import cifar10 as load_data
