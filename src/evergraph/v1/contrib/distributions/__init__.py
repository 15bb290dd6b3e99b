"""tf.contrib.distributions."""

from evergraph.nn.distributions.bijectors import TransformedDistribution
from evergraph.nn.distributions.compound import Independent, Mixture, MixtureSameFamily
from evergraph.nn.distributions.discrete import OneHotCategorical, Poisson
from evergraph.nn.distributions.helpers import (
    fill_triangular,
    matrix_diag_transform,
    percentile,
    softplus_inverse,
)
from evergraph.nn.distributions.located import Cauchy, Logistic, NormalWithSoftplusScale
from evergraph.nn.distributions.multivariate import (
    MultivariateNormalDiag,
    MultivariateNormalDiagWithSoftplusScale,
    MultivariateNormalFullCovariance,
    MultivariateNormalTriL,
)
from evergraph.nn.distributions.points import (
    Deterministic,
    QuantizedDistribution,
    VectorDeterministic,
)
from evergraph.nn.distributions.relaxed import (
    ExpRelaxedOneHotCategorical,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
)
from evergraph.nn.distributions.skewed import Chi2, HalfNormal, InverseGamma, Kumaraswamy
from evergraph.nn.distributions.trials import Binomial, Geometric, NegativeBinomial
from evergraph.nn.distributions.unconstrained import (
    BetaWithSoftplusConcentration,
    Chi2WithAbsDf,
    ExponentialWithSoftplusRate,
    GammaWithSoftplusConcentrationRate,
    InverseGammaWithSoftplusConcentrationRate,
    LaplaceWithSoftplusScale,
    StudentTWithAbsDfSoftplusScale,
)
from evergraph.v1.distributions import *
