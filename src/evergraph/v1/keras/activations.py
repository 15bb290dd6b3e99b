"""tf.keras.activations."""

from evergraph.nn.keras.activations import (
    elu,
    exponential,
    get,
    get as deserialize,
    hard_sigmoid,
    linear,
    relu,
    softmax,
)
from evergraph.nn.keras.lookup import serialize
from evergraph.ops import selu, sigmoid, softplus, softsign, tanh
