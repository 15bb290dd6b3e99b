"""tf.contrib.distribute"""

from evergraph.base.unavailable import TPUStrategy
from evergraph.train.strategies.strategies import (
    CollectiveAllReduceStrategy,
    CrossDeviceOps as AllReduceCrossDeviceOps,
    CrossDeviceOps as AllReduceCrossTowerOps,
    MirroredStrategy,
    OneDeviceStrategy,
    get_replica_context,
    get_strategy,
    get_strategy as get_distribution_strategy,
    has_strategy,
    has_strategy as has_distribution_strategy,
)
