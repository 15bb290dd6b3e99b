"""Linear operators: batches of matrices, each made from a description of its structure."""

import contextlib
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.saving.tracking import Module


def with_common_batch(batch_matrices: Any, name: str | None = None) -> list[Tensor]:
    """The matrices, each having taken on the others' batch axes."""
    matrices = [convert_to_tensor(each) for each in batch_matrices]
    first = matrices[0].shape[:-2]
    if first.is_fully_defined() and all(each.shape[:-2] == first for each in matrices):
        return matrices
    zeros = sum(ops.reduce_sum(ops.zeros_like(x), [-2, -1], keepdims=True) for x in matrices)
    return [each + zeros for each in matrices]


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    matrix = convert_to_tensor(matrix)
    matrix, rhs = with_common_batch([matrix, convert_to_tensor(rhs, matrix.dtype)])
    return ops.matrix_triangular_solve(matrix, rhs, lower, adjoint, name)


def broadcasting_solve(
    matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None
) -> Tensor:
    matrix = convert_to_tensor(matrix)
    matrix, rhs = with_common_batch([matrix, convert_to_tensor(rhs, matrix.dtype)])
    return ops.matrix_solve(matrix, rhs, adjoint, name)


def broadcasting_cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True, name=name)


def _adjoint_if(x: Tensor, adjoint: bool) -> Tensor:
    return ops.matrix_transpose(x, conjugate=True) if adjoint else x


class LinearOperator(Module):
    """Works on dense matrices, but for what a subclass can do with its structure.

    A subclass passes the matrices, or else a dtype and defines `_shape`, `_shape_tensor` and
    `_matmul`. The hints are the caller's claims, and are only kept.
    """

    def __init__(
        self, matrix: Any = None, is_non_singular: Any = None, is_self_adjoint: Any = None,
        is_positive_definite: Any = None, is_square: Any = None, name: str | None = None, *,
        dtype: Any = None, graph_parents: Any = None,
    ) -> None:  # fmt: skip
        if isinstance(matrix, dtypes.DType):
            matrix, dtype = None, matrix
        self._dense = None if matrix is None else convert_to_tensor(matrix, name="matrix")
        if self._dense is not None and self._dense.shape.rank in (0, 1):
            raise ValueError(f"An operator must have at least 2 dimensions, not {self.shape}.")
        self._dtype = (
            dtypes.as_dtype(dtype) if self._dense is None else self._dense.dtype
        ).base_dtype
        self._graph_parents = [each for each in graph_parents or [self._dense] if each is not None]
        self._is_non_singular = True if is_positive_definite else is_non_singular
        self._is_self_adjoint, self._is_positive_definite = is_self_adjoint, is_positive_definite
        self._is_square = True if self._is_non_singular or is_self_adjoint else is_square
        self._name = name or type(self).__name__

    dtype = property(lambda self: self._dtype)
    graph_parents = property(lambda self: self._graph_parents)
    is_non_singular = property(lambda self: self._is_non_singular)
    is_self_adjoint = property(lambda self: self._is_self_adjoint)
    is_positive_definite = property(lambda self: self._is_positive_definite)
    shape = property(lambda self: TensorShape(self._shape()))
    batch_shape = property(lambda self: self.shape[:-2])
    tensor_rank = property(lambda self: self.shape.rank)
    range_dimension = property(lambda self: self.shape[-2])
    domain_dimension = property(lambda self: self.shape[-1])

    @property
    def is_square(self) -> Any:
        sizes = self.range_dimension.value, self.domain_dimension.value
        return self._is_square if None in sizes else sizes[0] == sizes[1]

    @contextlib.contextmanager
    def _name_scope(self, name: str | None = None) -> Iterator[str]:
        with name_scope(f"{self.name}/{name}" if name else self.name) as scope:
            yield scope

    def _shape(self) -> TensorShape:
        return self._to_dense().shape

    def _shape_tensor(self) -> Tensor:
        return ops.shape(self._to_dense())

    def _to_dense(self) -> Tensor:
        if self._dense is not None:
            return self._dense
        size, batch = self.domain_dimension_tensor(), self.batch_shape_tensor()
        return self._matmul(ops.eye(size, batch_shape=batch, dtype=self.dtype))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return ops.matmul(self._dense, x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return broadcasting_solve(self._to_dense(), _adjoint_if(rhs, adjoint_arg), adjoint)

    def _determinant(self) -> Tensor:
        return ops.matrix_determinant(self._to_dense())

    def _log_abs_determinant(self) -> Tensor:
        if self.is_self_adjoint and self.is_positive_definite:
            return ops.logdet(self._to_dense())
        return ops.slogdet(self._to_dense())[1]

    def _diag_part(self) -> Tensor:
        return ops.matrix_diag_part(self._to_dense())

    def to_dense(self, name: str = "to_dense") -> Tensor:
        return ops.identity(self._to_dense(), name)

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        if self.shape.is_fully_defined():
            return ops.constant(self.shape.as_list(), dtypes.int32, name=name)
        return self._shape_tensor()

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        return ops.size(self.shape_tensor(name))

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    def _check_input_dtype(self, arg: Tensor) -> None:
        if arg.dtype.base_dtype is not self.dtype:
            raise TypeError(f"Expected argument to have dtype {self.dtype}. Found: {arg}")

    def _operand(self, x: Any, along_rows: bool, adjoint_arg: bool) -> Tensor:
        x = convert_to_tensor(x, self.dtype)
        own = self.range_dimension if along_rows else self.domain_dimension
        own.assert_is_compatible_with(x.shape[-1 if adjoint_arg else -2])
        return x

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        with self._name_scope(name):
            if isinstance(x, LinearOperator):
                product = self.matmul(x.to_dense(), adjoint, adjoint_arg)
                return LinearOperatorFullMatrix(product, self.is_non_singular and x.is_non_singular)
            x = self._operand(x, adjoint, adjoint_arg)
            return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        column = ops.expand_dims(convert_to_tensor(x, self.dtype), -1)
        return ops.squeeze(self.matmul(column, adjoint), -1, name)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        with self._name_scope(name):
            if isinstance(rhs, LinearOperator):
                return LinearOperatorFullMatrix(self.solve(rhs.to_dense(), adjoint, adjoint_arg))
            rhs = self._operand(rhs, not adjoint, adjoint_arg)
            return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        column = ops.expand_dims(convert_to_tensor(rhs, self.dtype), -1)
        return ops.squeeze(self.solve(column, adjoint), -1, name)

    def determinant(self, name: str = "det") -> Tensor:
        return ops.identity(self._determinant(), name)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        return ops.identity(self._log_abs_determinant(), name)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return ops.identity(self._diag_part(), name)

    def trace(self, name: str = "trace") -> Tensor:
        return ops.reduce_sum(self._diag_part(), -1, name=name)

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        return ops.add(self._to_dense(), x, name)

    def _hints(self) -> tuple[Any, ...]:
        return self.is_non_singular, self.is_self_adjoint, self.is_positive_definite

    def adjoint(self, name: str = "adjoint") -> "LinearOperator":
        if self.is_self_adjoint:
            return self
        return LinearOperatorFullMatrix(_adjoint_if(self._to_dense(), True), *self._hints())

    def inverse(self, name: str = "inverse") -> "LinearOperator":
        inverse = ops.matrix_inverse(self._to_dense(), name=name)
        return LinearOperatorFullMatrix(inverse, True, *self._hints()[1:])

    def cholesky(self, name: str = "cholesky") -> "LinearOperator":
        return LinearOperatorLowerTriangular(ops.cholesky(self._to_dense(), name), True)

    def assert_non_singular(self, name: str = "assert_non_singular") -> Operation:
        is_finite = ops.reduce_all(ops.is_finite(ops.real(self._log_abs_determinant())))
        return ops.Assert(is_finite, ["Singular operator."], name=name)

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Operation:
        dense, message = self._to_dense(), "Matrix was not equal to its adjoint."
        return ops.assert_equal(dense, _adjoint_if(dense, True), message=message, name=name)

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Operation:
        dense = self._to_dense()
        values = ops.real(ops.self_adjoint_eigvals(dense + _adjoint_if(dense, True)))
        return ops.assert_positive(values, message="Matrix was not positive definite.", name=name)

    H = property(lambda self: self.adjoint())
    apply = matmul  # The name before 1.2.


class LinearOperatorFullMatrix(LinearOperator):
    _matrix = property(lambda self: self._dense)


class _Triangular(LinearOperator):
    def _determinant(self) -> Tensor:
        return ops.reduce_prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return ops.cast(ops.reduce_sum(ops.log(ops.abs(self._diag_part())), -1), self.dtype)


class LinearOperatorLowerTriangular(_Triangular):
    def __init__(self, tril: Any, *args: Any, **kwargs: Any) -> None:
        self._tril = _kept(tril)
        super().__init__(ops.matrix_band_part(self._tril, -1, 0), *args, **kwargs)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return triangular_solve(self._dense, _adjoint_if(rhs, adjoint_arg), adjoint=adjoint)


def _kept(value: Any) -> Any:
    """A variable stays one, so that the operator lists it among its own."""
    return value if hasattr(value, "initializer") else convert_to_tensor(value)


class LinearOperatorDiag(_Triangular):
    def __init__(self, diag: Any, *args: Any, **kwargs: Any) -> None:
        self._diag = _kept(diag)
        super().__init__(ops.matrix_diag(self._diag), *args, **kwargs)
        if self._is_self_adjoint is None and not self.dtype.is_complex:
            self._is_self_adjoint = True

    diag = property(lambda self: self._diag)

    def _shape_tensor(self) -> Tensor:
        sizes = ops.shape(self._diag)
        return ops.concat([sizes, sizes[-1:]], 0)

    def _diag_part(self) -> Tensor:
        return convert_to_tensor(self._diag)

    def _column(self, adjoint: bool) -> Tensor:
        return ops.expand_dims(ops.conj(self._diag) if adjoint else self._diag, -1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._column(adjoint) * _adjoint_if(x, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return _adjoint_if(rhs, adjoint_arg) / self._column(adjoint)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return LinearOperatorDiag(ops.reciprocal(self._diag, name), True, *self._hints()[1:])

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        return LinearOperatorDiag(ops.sqrt(self._diag, name), True, True, True)


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    def __init__(
        self, num_rows: Any, multiplier: Any, *args: Any, assert_proper_shapes: bool = False,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        self.multiplier, self._num_rows = _kept(multiplier), num_rows
        ones = ops.ones([num_rows], self.multiplier.dtype.base_dtype)
        super().__init__(ops.expand_dims(self.multiplier, -1) * ones, *args, **kwargs)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    def __init__(
        self, num_rows: Any, batch_shape: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        ones = ops.ones([] if batch_shape is None else batch_shape, dtype or dtypes.float32)
        super().__init__(num_rows, ones, *args, **kwargs)
        self._is_non_singular = self._is_self_adjoint = self._is_positive_definite = True
