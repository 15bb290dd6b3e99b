"""tf.keras.optimizers"""

from evergraph.nn.keras.lookup import serialize
from evergraph.nn.keras.optimizer import Optimizer
from evergraph.nn.keras.optimizers import (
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
