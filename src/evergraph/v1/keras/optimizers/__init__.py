"""tf.keras.optimizers"""

from evergraph.keras.lookup import serialize
from evergraph.keras.optimizer import Optimizer
from evergraph.keras.optimizers import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    Ftrl,
    Nadam,
    RMSprop,
    deserialize,
    get,
)
