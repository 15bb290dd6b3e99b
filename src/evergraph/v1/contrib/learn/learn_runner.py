"""tf.contrib.learn.learn_runner"""

from evergraph.contrib.learn.experiment import run
