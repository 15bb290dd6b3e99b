"""tf.keras.constraints."""

from evergraph.keras.constraints import (
    Constraint,
    MaxNorm,
    MaxNorm as max_norm,
    MinMaxNorm,
    MinMaxNorm as min_max_norm,
    NonNeg,
    NonNeg as non_neg,
    UnitNorm,
    UnitNorm as unit_norm,
    deserialize,
    get,
)
from evergraph.keras.lookup import serialize
