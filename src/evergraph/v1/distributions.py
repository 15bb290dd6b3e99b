"""tf.distributions."""

from evergraph.nn.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    ReparameterizationType,
    kl_divergence,
)
from evergraph.nn.distributions.discrete import (
    Bernoulli,
    Categorical,
    DirichletMultinomial,
    Multinomial,
)
from evergraph.nn.distributions.gammas import Beta, Dirichlet, Exponential, Gamma, StudentT
from evergraph.nn.distributions.located import Laplace, Normal, Uniform
