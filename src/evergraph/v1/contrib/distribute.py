"""tf.contrib.distribute"""

from evergraph.estimator.one_device import (
    MirroredStrategy,
    OneDeviceStrategy,
    has_strategy,
    has_strategy as has_distribution_strategy,
)
