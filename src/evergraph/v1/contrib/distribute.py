"""tf.contrib.distribute"""

from evergraph.estimator.one_device import MirroredStrategy, OneDeviceStrategy
