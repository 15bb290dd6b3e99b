"""tf.contrib.linalg."""

from evergraph.nn.linear_operators import (
    LinearOperator,
    LinearOperatorComposition,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorFullMatrix as LinearOperatorMatrix,
    LinearOperatorIdentity,
    LinearOperatorLowerTriangular,
    LinearOperatorLowerTriangular as LinearOperatorTriL,
    LinearOperatorScaledIdentity,
)
