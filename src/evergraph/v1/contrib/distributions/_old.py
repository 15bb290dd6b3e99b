"""Names that 0.12 had."""

from evergraph.nn.distributions.base import kl_divergence as kl
from evergraph.nn.distributions.multivariate import (
    MultivariateNormalFullCovariance as MultivariateNormalFull,
    MultivariateNormalTriL as MultivariateNormalCholesky,
)
