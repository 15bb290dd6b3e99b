"""tf.keras.initializers."""

from evergraph.keras.initializers import (
    RandomNormal,
    RandomNormal as normal,
    RandomNormal as random_normal,
    RandomUniform,
    RandomUniform as random_uniform,
    RandomUniform as uniform,
    TruncatedNormal,
    TruncatedNormal as truncated_normal,
    deserialize,
    get,
)
from evergraph.keras.lookup import serialize
from evergraph.variables.initializers import (
    Constant,
    Constant as constant,
    GlorotNormal as glorot_normal,
    GlorotUniform as glorot_uniform,
    Identity,
    Identity as identity,
    Initializer,
    Ones,
    Ones as ones,
    Orthogonal,
    Orthogonal as orthogonal,
    VarianceScaling,
    Zeros,
    Zeros as zeros,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
)
