"""tf.contrib.distributions.bijectors."""

from evergraph.nn.distributions.bijectors import (
    AffineScalar,
    Bijector,
    Chain,
    Exp,
    Identity,
    Invert,
    Sigmoid,
    Softplus,
)
