"""tf.distribute.experimental"""

from evergraph.train.strategies.strategies import (
    CentralStorageStrategy,
    CollectiveCommunication,
    MultiWorkerMirroredStrategy,
)
