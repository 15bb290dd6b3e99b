"""tf.keras.activations."""

from evergraph.nn.keras.activations import (
    deserialize,
    elu,
    exponential,
    get,
    hard_sigmoid,
    linear,
    relu,
    softmax,
)
from evergraph.nn.keras.lookup import serialize
from evergraph.ops import selu, sigmoid, softplus, softsign, tanh
