"""tf.contrib.distributions."""

from evergraph.distributions.bijectors import TransformedDistribution
from evergraph.distributions.compound import Independent, Mixture, MixtureSameFamily
from evergraph.distributions.discrete import OneHotCategorical, Poisson
from evergraph.distributions.helpers import (
    fill_triangular,
    fill_triangular_inverse,
    matrix_diag_transform,
    percentile,
    reduce_weighted_logsumexp,
    softplus_inverse,
)
from evergraph.distributions.located import Cauchy, Logistic, NormalWithSoftplusScale
from evergraph.distributions.multivariate import (
    MultivariateNormalDiag,
    MultivariateNormalDiagWithSoftplusScale,
    MultivariateNormalFullCovariance,
    MultivariateNormalTriL,
)
from evergraph.distributions.points import Deterministic, QuantizedDistribution, VectorDeterministic
from evergraph.distributions.relaxed import (
    ExpRelaxedOneHotCategorical,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
)
from evergraph.distributions.skewed import Chi2, HalfNormal, InverseGamma, Kumaraswamy
from evergraph.distributions.trials import Binomial, Geometric, NegativeBinomial
from evergraph.distributions.unconstrained import (
    BetaWithSoftplusConcentration,
    Chi2WithAbsDf,
    ExponentialWithSoftplusRate,
    GammaWithSoftplusConcentrationRate,
    InverseGammaWithSoftplusConcentrationRate,
    LaplaceWithSoftplusScale,
    StudentTWithAbsDfSoftplusScale,
)
from evergraph.v1.distributions import *
