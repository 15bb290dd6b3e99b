"""tf.keras.activations."""

from evergraph.keras.activations import (
    deserialize,
    elu,
    exponential,
    get,
    hard_sigmoid,
    linear,
    relu,
    softmax,
)
from evergraph.keras.lookup import serialize
from evergraph.ops import selu, sigmoid, softplus, softsign, tanh
