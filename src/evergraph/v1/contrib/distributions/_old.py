"""Names that 0.12 had."""

from evergraph.nn.distributions.base import kl_divergence as kl
from evergraph.nn.distributions.located import NormalWithSoftplusScale as NormalWithSoftplusSigma
from evergraph.nn.distributions.multivariate import (
    MultivariateNormalFullCovariance as MultivariateNormalFull,
    MultivariateNormalTriL as MultivariateNormalCholesky,
)
from evergraph.nn.distributions.unconstrained import (
    BetaWithSoftplusConcentration as BetaWithSoftplusAB,
    ExponentialWithSoftplusRate as ExponentialWithSoftplusLam,
    GammaWithSoftplusConcentrationRate as GammaWithSoftplusAlphaBeta,
    InverseGammaWithSoftplusConcentrationRate as InverseGammaWithSoftplusAlphaBeta,
    StudentTWithAbsDfSoftplusScale as StudentTWithAbsDfSoftplusSigma,
)
