"""tf.distribute"""

from evergraph.cluster.server import Server
from evergraph.train.strategies.inputs import InputContext
from evergraph.train.strategies.replicas import ReduceOp, ReplicaContext
from evergraph.train.strategies.strategies import (
    CrossDeviceOps,
    CrossDeviceOps as HierarchicalCopyAllReduce,
    CrossDeviceOps as NcclAllReduce,
    CrossDeviceOps as ReductionToOneDevice,
    MirroredStrategy,
    OneDeviceStrategy,
    Strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
