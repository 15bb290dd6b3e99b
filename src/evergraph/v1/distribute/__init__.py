"""tf.distribute"""

from evergraph.cluster.server import Server
from evergraph.estimator.one_device import MirroredStrategy, OneDeviceStrategy
