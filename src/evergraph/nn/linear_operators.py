"""Linear operators: batches of matrices, each made from a description of its structure."""

import functools
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorShape, convert_to_tensor


class LinearOperator:
    """Holds the dense matrices. The hints are the caller's claims, and are only kept."""

    def __init__(
        self, matrix: Any, is_non_singular: Any = None, is_self_adjoint: Any = None,
        is_positive_definite: Any = None, is_square: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._matrix = convert_to_tensor(matrix, name="matrix")
        self.shape, self.dtype = self._matrix.shape, self._matrix.dtype.base_dtype
        if self.shape.rank in (0, 1):
            raise ValueError(f"An operator must have at least 2 dimensions, not {self.shape}.")
        self.batch_shape: TensorShape = self.shape[:-2]
        self.range_dimension, self.domain_dimension = self.shape[-2], self.shape[-1]
        if is_square is None and self.shape[-2:].is_fully_defined():
            is_square = self.range_dimension.value == self.domain_dimension.value
        self.is_non_singular = True if is_positive_definite else is_non_singular
        self.is_self_adjoint, self.is_positive_definite = is_self_adjoint, is_positive_definite
        self.is_square, self.tensor_rank = is_square, self.shape.rank
        self.name = name or type(self).__name__

    def to_dense(self, name: str = "to_dense") -> Tensor:
        return ops.identity(self._matrix, name)

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        return ops.shape(self._matrix, name)

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        options: dict[str, Any] = {"adjoint_a": adjoint, "adjoint_b": adjoint_arg, "name": name}
        if isinstance(x, LinearOperator):
            return LinearOperatorFullMatrix(ops.matmul(self._matrix, x._matrix, **options))
        return ops.matmul(self._matrix, x, **options)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return ops.squeeze(self.matmul(ops.expand_dims(x, -1), adjoint), -1, name)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Tensor:
        rhs = convert_to_tensor(rhs, self.dtype)
        rhs = ops.matrix_transpose(rhs, conjugate=True) if adjoint_arg else rhs
        # Each side takes on the other's batch axes.
        matrix, rhs = (
            x + ops.zeros_like(other[..., :1, :1])
            for x, other in ((self._matrix, rhs), (rhs, self._matrix))
        )
        return ops.matrix_solve(matrix, rhs, adjoint, name)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        return ops.squeeze(self.solve(ops.expand_dims(rhs, -1), adjoint), -1, name)

    def determinant(self, name: str = "det") -> Tensor:
        return ops.matrix_determinant(self._matrix, name)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        return ops.slogdet(self._matrix, name)[1]

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return ops.matrix_diag_part(self._matrix, name)

    def trace(self, name: str = "trace") -> Tensor:
        return ops.trace(self._matrix, name)

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        return ops.add(self._matrix, x, name)

    def adjoint(self, name: str = "adjoint") -> "LinearOperator":
        return LinearOperatorFullMatrix(ops.matrix_transpose(self._matrix, name, conjugate=True))

    def inverse(self, name: str = "inverse") -> "LinearOperator":
        return LinearOperatorFullMatrix(ops.matrix_inverse(self._matrix, name=name))

    def cholesky(self, name: str = "cholesky") -> "LinearOperator":
        return LinearOperatorLowerTriangular(ops.cholesky(self._matrix, name))

    H = property(adjoint)
    apply = matmul  # The name before 1.2.


class LinearOperatorFullMatrix(LinearOperator):
    pass


class LinearOperatorLowerTriangular(LinearOperator):
    def __init__(self, tril: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(ops.matrix_band_part(tril, -1, 0), *args, **kwargs)


class LinearOperatorDiag(LinearOperator):
    def __init__(self, diag: Any, *args: Any, **kwargs: Any) -> None:
        self.diag = convert_to_tensor(diag, name="diag")
        super().__init__(ops.matrix_diag(self.diag), *args, **kwargs)
        if self.is_self_adjoint is None and not self.dtype.is_complex:
            self.is_self_adjoint = True


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    def __init__(
        self, num_rows: Any, multiplier: Any, *args: Any, assert_proper_shapes: bool = False,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        self.multiplier = convert_to_tensor(multiplier, name="multiplier")
        ones = ops.ones([num_rows], self.multiplier.dtype.base_dtype)
        super().__init__(ops.expand_dims(self.multiplier, -1) * ones, *args, **kwargs)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    def __init__(
        self, num_rows: Any, batch_shape: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        ones = ops.ones([] if batch_shape is None else batch_shape, dtype or dtypes.float32)
        super().__init__(num_rows, ones, *args, **kwargs)
        self.is_non_singular = self.is_self_adjoint = self.is_positive_definite = True


class LinearOperatorComposition(LinearOperator):
    def __init__(self, operators: Any, *args: Any, **kwargs: Any) -> None:
        self.operators = list(operators)
        if not self.operators:
            raise ValueError(f"Expected a non-empty list of operators. Found: {operators}")
        matrices = [each.to_dense() for each in self.operators]
        super().__init__(functools.reduce(ops.matmul, matrices), *args, **kwargs)
        if all(each.is_non_singular for each in self.operators):
            self.is_non_singular = True
