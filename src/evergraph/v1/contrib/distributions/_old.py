"""Names that 0.12 had."""

from evergraph.distributions.base import kl_divergence as kl
from evergraph.distributions.located import NormalWithSoftplusScale as NormalWithSoftplusSigma
from evergraph.distributions.multivariate import (
    MultivariateNormalFullCovariance as MultivariateNormalFull,
    MultivariateNormalTriL as MultivariateNormalCholesky,
)
from evergraph.distributions.unconstrained import (
    BetaWithSoftplusConcentration as BetaWithSoftplusAB,
    ExponentialWithSoftplusRate as ExponentialWithSoftplusLam,
    GammaWithSoftplusConcentrationRate as GammaWithSoftplusAlphaBeta,
    InverseGammaWithSoftplusConcentrationRate as InverseGammaWithSoftplusAlphaBeta,
    StudentTWithAbsDfSoftplusScale as StudentTWithAbsDfSoftplusSigma,
)
