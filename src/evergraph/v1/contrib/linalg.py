"""tf.contrib.linalg."""

from evergraph.distributions.compound_operators import (
    LinearOperatorAdjoint,
    LinearOperatorBlockDiag,
    LinearOperatorComposition,
    LinearOperatorHouseholder,
    LinearOperatorInversion,
    LinearOperatorKronecker,
    LinearOperatorLowRankUpdate,
    LinearOperatorToeplitz,
    LinearOperatorZeros,
)
from evergraph.distributions.linear_operators import (
    LinearOperator,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorFullMatrix as LinearOperatorMatrix,
    LinearOperatorIdentity,
    LinearOperatorLowerTriangular,
    LinearOperatorLowerTriangular as LinearOperatorTriL,
    LinearOperatorScaledIdentity,
)
