"""Inverses, determinants and linear systems, for batches of matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.math.arithmetic import operands
from evergraph.ops.values import Value

__all__ = [
    "adjoint", "cholesky", "cholesky_solve", "logdet", "matrix_determinant", "matrix_inverse",
    "matrix_solve", "matrix_solve_ls", "matrix_triangular_solve", "slogdet", "tridiagonal_matmul",
    "tridiagonal_solve",
]  # fmt: skip

_NO = attr.BOOL(False)
_LEAST_THREADED = 64  # Rows. MKL shares only larger matrices among threads.


def square_shape(x: Tensor) -> TensorShape:
    shape = x.shape.with_rank_at_least(2)
    return shape[:-2] + [merge_sizes(shape[-2].value, shape[-1].value)] * 2


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    return ops.matrix_transpose(matrix, name or "adjoint", conjugate=True)


def eye_like(x: Tensor) -> Tensor:
    return ops.matrix_diag(ops.ones_like(ops.matrix_diag_part(x)))


def per_matrix(x: Tensor) -> Tensor:
    """One number a matrix, made to broadcast against the matrices."""
    return ops.expand_dims(ops.expand_dims(x, -1), -1)


def by_lu(function: Callable[[Value], Any], x: Value) -> Any:
    """Applies a torch function that factors matrices, to large ones singly.

    Once a thread count has been set, MKL hangs on a batch of those, or gives wrong pivots.
    """
    if x.ndim < 3 or x.shape[-1] < _LEAST_THREADED or not (x.is_cpu and x.numel()):
        return function(x)

    def joined(parts: Sequence[Value]) -> Value:
        return torch.stack(list(parts)).unflatten(0, x.shape[:-2])

    results = list(map(function, x.flatten(0, -3)))
    return joined(results) if isinstance(results[0], Value) else list(map(joined, zip(*results)))


CHOLESKY = OpDef("Cholesky(input: T) -> T", T=attr.INEXACT)
CHOLESKY.shape(square_shape)


def cholesky(input: Any, name: str | None = None) -> Tensor:
    return CHOLESKY(input, name=name)


@CHOLESKY.kernel
def _(x: Value) -> Value:
    factor, failures = torch.linalg.cholesky_ex(x)
    if failures.any():
        raise invalid(
            "Cholesky decomposition was not successful. The input might not be valid: it must be "
            "positive definite."
        )
    return factor


CHOLESKY_GRAD = OpDef("CholeskyGrad(l: T, grad: T) -> T", T=attr.INEXACT)
CHOLESKY_GRAD.shape(lambda factor, grad: square_shape(factor))
CHOLESKY.gradient(lambda op, grad: CHOLESKY_GRAD(op.outputs[0], grad))
_LEAST_BLOCK, _MOST_BLOCKS = 48, 12


@CHOLESKY_GRAD.kernel
def _(factor: Value, grad: Value) -> Value:
    """Undoes a blocked factorization, last columns first, in a tenth of the closed form's work."""
    if factor.shape != grad.shape or factor.shape[-1] != factor.shape[-2]:
        raise invalid("Inputs must be square matrices of the same size.")
    count, result = factor.shape[-1], factor.new_empty(factor.shape)
    step = max(_LEAST_BLOCK, count // _MOST_BLOCKS)
    # Takes the lower triangle, and half of the diagonal.
    lower = factor.new_ones(step, step).tril() - (eye := factor.new_ones(step).diag()) / 2
    for start in reversed(range(0, count, step)):
        own, rest, size = (
            slice(start, start + step),
            slice(start + step, None),
            min(step, count - start),
        )
        corner, below = factor[..., own, own].tril(), factor[..., rest, own]
        inverse = torch.linalg.solve_triangular(corner, eye[:size, :size], upper=False)
        side = (grad[..., rest, own] / 2 - result[..., rest, rest] @ below) @ inverse
        inner = corner.mH @ (grad[..., own, own] / 2 - side.mH @ below)
        half = inverse.mH @ (inner * lower[:size, :size]) @ inverse
        result[..., own, own] = half + half.mH
        result[..., rest, own], result[..., own, rest] = side, side.mH
    return result


@CHOLESKY_GRAD.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    factor, given = op.inputs
    solved = adjoint(matrix_triangular_solve(factor, (grad + adjoint(grad)) / 2))
    middle = ops.matrix_band_part(matrix_triangular_solve(factor, solved), -1, 0)
    middle *= 1 - eye_like(factor) / 2
    to_factor = ops.matmul(given, middle, adjoint_b=True) - 2 * op.outputs[0] @ solved
    return [ops.matrix_band_part(to_factor, -1, 0), factor @ middle]


MATRIX_INVERSE = OpDef("MatrixInverse(input: T) -> T", adjoint=_NO, T=attr.INEXACT)
MATRIX_INVERSE.shape(square_shape)


def matrix_inverse(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    return MATRIX_INVERSE(input, adjoint=adjoint, name=name)


@MATRIX_INVERSE.kernel
def _(x: Value, *, adjoint: bool) -> Value:
    inverse, failures = by_lu(torch.linalg.inv_ex, x.mH if adjoint else x)
    if failures.any():
        raise invalid("Input is not invertible.")
    return inverse


@MATRIX_INVERSE.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    inverse = adjoint(op.outputs[0])
    result = -(inverse @ grad @ inverse)
    return adjoint(result) if op.attrs["adjoint"] else result


DETERMINANT = OpDef("MatrixDeterminant(input: T) -> T", T=attr.INEXACT)
DETERMINANT.shape(lambda x: square_shape(x)[:-2])
DETERMINANT.kernel(lambda x: by_lu(torch.linalg.det, x))
DETERMINANT.gradient(
    lambda op, g: per_matrix(g * ops.conj(op.outputs[0])) * matrix_inverse(op.inputs[0], True)
)
LOG_DETERMINANT = OpDef(
    "LogMatrixDeterminant(input: T) -> sign: T, log_abs_determinant: T", T=attr.INEXACT
)
LOG_DETERMINANT.shape(lambda x: square_shape(x)[:-2])
LOG_DETERMINANT.kernel(lambda x: [part.to(x.dtype) for part in by_lu(torch.linalg.slogdet, x)])
LOG_DETERMINANT.gradient(lambda op, _, g: per_matrix(g) * matrix_inverse(op.inputs[0], True))


def matrix_determinant(input: Any, name: str | None = None) -> Tensor:
    return DETERMINANT(input, name=name)


def slogdet(input: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    return LOG_DETERMINANT(input, name=name)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "logdet", [matrix]):
        return 2 * ops.reduce_sum(ops.log(ops.real(ops.matrix_diag_part(cholesky(matrix)))), -1)


SOLVE = OpDef("MatrixSolve(matrix: T, rhs: T) -> T", adjoint=_NO, T=attr.INEXACT)
TRIANGULAR_SOLVE = OpDef(
    "MatrixTriangularSolve(matrix: T, rhs: T) -> T",
    lower=attr.BOOL(True),
    adjoint=_NO,
    T=attr.INEXACT,
)
SOLVE_LS = OpDef(
    "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> T",
    fast=attr.BOOL(True),
    T=attr.INEXACT,
)


def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    return SOLVE(matrix, rhs, adjoint=adjoint, name=name)


def matrix_triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    return TRIANGULAR_SOLVE(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)


def _solution_shape(matrix: TensorShape, rhs: Tensor) -> TensorShape:
    right = rhs.shape.with_rank_at_least(2)
    merge_sizes(matrix[-2].value, right[-2].value)
    return matrix[:-2].merge_with(right[:-2]) + [matrix[-1], right[-1]]


SOLVE.shape(lambda matrix, rhs: _solution_shape(square_shape(matrix), rhs))
TRIANGULAR_SOLVE.shape(lambda matrix, rhs: _solution_shape(square_shape(matrix), rhs))
SOLVE_LS.shape(lambda matrix, rhs, l2: _solution_shape(matrix.shape.with_rank_at_least(2), rhs))


@SOLVE.kernel
def _(matrix: Value, rhs: Value, *, adjoint: bool) -> Value:
    factors, pivots, failures = by_lu(torch.linalg.lu_factor_ex, matrix)
    if failures.any():
        raise invalid("Input matrix is not invertible.")
    return torch.linalg.lu_solve(factors, pivots, rhs, adjoint=adjoint)


@TRIANGULAR_SOLVE.kernel
def _(matrix: Value, rhs: Value, *, lower: bool, adjoint: bool) -> Value:
    if (matrix.diagonal(0, -2, -1) == 0).any():
        raise invalid("Input matrix is not invertible.")
    return torch.linalg.solve_triangular(
        matrix.mH if adjoint else matrix, rhs, upper=lower == adjoint
    )


def _solve_gradients(op: Operation, rhs_grad: Tensor) -> list[Tensor]:
    factors = (op.outputs[0], rhs_grad) if op.attrs["adjoint"] else (rhs_grad, op.outputs[0])
    return [-ops.matmul(*factors, adjoint_b=True), rhs_grad]


SOLVE.gradient(
    lambda op, grad: _solve_gradients(op, matrix_solve(op.inputs[0], grad, not op.attrs["adjoint"]))
)


@TRIANGULAR_SOLVE.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    lower = op.attrs["lower"]
    solved = matrix_triangular_solve(op.inputs[0], grad, lower, not op.attrs["adjoint"])
    whole, solved = _solve_gradients(op, solved)
    return [ops.matrix_band_part(whole, -1 if lower else 0, 0 if lower else -1), solved]


def matrix_solve_ls(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """As in TensorFlow, the regularizer applies only if `fast`."""
    return SOLVE_LS(matrix, rhs, ops.cast(l2_regularizer, dtypes.float64), fast=fast, name=name)


@SOLVE_LS.kernel
def _(a: Value, b: Value, l2: Value, *, fast: bool) -> Value:
    if not fast:
        return torch.linalg.pinv(a) @ b
    is_tall = a.shape[-2] >= a.shape[-1]
    gram = a.mH @ a if is_tall else a @ a.mH
    factor, failures = torch.linalg.cholesky_ex(gram + l2 * torch.eye(gram.shape[-1]).to(gram))
    if failures.any():
        raise invalid(
            "Input matrix was rank deficient or ill-conditioned. Try setting fast=False or provide "
            "a larger l2_regularizer > 0."
        )
    return (
        torch.cholesky_solve(a.mH @ b, factor)
        if is_tall
        else a.mH @ torch.cholesky_solve(b, factor)
    )


@SOLVE_LS.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    if not op.attrs["fast"]:
        raise ValueError("Gradient not defined for fast=False")
    a, b, l2 = op.inputs
    x, a_h = op.outputs[0], adjoint(a)

    def solved(gram: Tensor, rhs: Tensor) -> Tensor:
        return cholesky_solve(cholesky(gram + ops.cast(l2, a.dtype) * eye_like(gram)), rhs)

    def tall() -> list[Tensor]:
        z = solved(a_h @ a, grad)
        return [(b - a @ x) @ adjoint(z) - a @ z @ adjoint(x), a @ z]

    def wide() -> list[Tensor]:
        z = solved(a @ a_h, a @ grad)
        return [solved(a @ a_h, b) @ adjoint(grad - a_h @ z) - z @ adjoint(x), z]

    rows, columns = a.shape[-2].value, a.shape[-1].value
    if None in (rows, columns):
        return [*ops.cond(ops.shape(a)[-2] >= ops.shape(a)[-1], tall, wide), None]
    return [*(tall() if rows >= columns else wide()), None]


def _tridiagonal(diagonals: Any, form: str) -> Tensor:
    """The whole matrices, from any of the three ways to give their diagonals."""
    if form == "matrix":
        return ops.matrix_band_part(diagonals, 1, 1)
    if form not in ("compact", "sequence"):
        raise ValueError(f"Unrecognized diagonals_format: {form}")
    parts = ops.unstack(diagonals, 3, -2) if form == "compact" else diagonals
    upper, main, lower = map(convert_to_tensor, parts)
    size = main.shape.with_rank_at_least(1)[-1].value
    for each in (upper, lower):
        if size and each.shape[-1].value not in (None, size, size - 1):
            raise ValueError(f"Expected {size} or {size - 1} values beside the diagonal: {each}")
    # Each is made a whole diagonal, and then moved over by one place.
    count = ops.maximum(ops.shape(main)[-1] - 1, 0)
    ends = ops.zeros_like(main[..., :1])
    upper = ops.concat([ends, upper[..., :count]], -1)
    lower = ops.concat([lower[..., ops.shape(lower)[-1] - count :], ends], -1)
    above, below = (ops.roll(ops.matrix_diag(x), by, -2) for x, by in ((upper, -1), (lower, 1)))
    return ops.matrix_diag(main) + above + below


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    return ops.matmul(_tridiagonal(diagonals, diagonals_format), rhs, name=name)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
) -> Tensor:
    """Always pivots, which only makes the solution more accurate."""
    matrix, rhs = operands(_tridiagonal(diagonals, diagonals_format), rhs)
    rhs = ops.conj(rhs) if conjugate_rhs else rhs
    if rhs.shape and matrix.shape and len(rhs.shape) < len(matrix.shape):
        return ops.squeeze(matrix_solve(matrix, ops.expand_dims(rhs, -1)), -1, name)
    if not transpose_rhs:
        return matrix_solve(matrix, rhs, name=name)
    return ops.matrix_transpose(matrix_solve(matrix, ops.matrix_transpose(rhs)), name)
