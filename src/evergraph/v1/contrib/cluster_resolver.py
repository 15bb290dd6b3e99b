"""tf.contrib.cluster_resolver"""

from evergraph.estimator.one_device import TPUClusterResolver
