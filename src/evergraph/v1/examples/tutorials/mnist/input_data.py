"""tensorflow.examples.tutorials.mnist.input_data"""

from evergraph.v1.contrib.learn.datasets.mnist import *
