"""tf.contrib.learn.datasets"""

from evergraph.contrib.learn.mnist import DATASETS, load_dataset
from evergraph.contrib.learn.tables import load_boston, load_iris
