"""tf.contrib.distributions.bijectors."""

from evergraph.distributions.bijectors import (
    AffineScalar,
    Bijector,
    Chain,
    Exp,
    Identity,
    Invert,
    Sigmoid,
    Softplus,
)
