"""tf.distributions."""

from evergraph.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    ReparameterizationType,
    kl_divergence,
)
from evergraph.distributions.discrete import (
    Bernoulli,
    Categorical,
    DirichletMultinomial,
    Multinomial,
)
from evergraph.distributions.gammas import Beta, Dirichlet, Exponential, Gamma, StudentT
from evergraph.distributions.located import Laplace, Normal, Uniform
