"""tf.contrib.learn.datasets.mnist"""

from evergraph.contrib.learn.mnist import (
    DEFAULT_SOURCE_URL,
    DEFAULT_SOURCE_URL as SOURCE_URL,
    DataSet,
    dense_to_one_hot,
    extract_images,
    extract_labels,
    load_mnist,
    read_data_sets,
)
from evergraph.v1.contrib.learn.datasets import base
