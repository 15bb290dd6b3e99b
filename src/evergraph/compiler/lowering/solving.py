"""Rules for diagonals, factors, inverses and linear systems."""

from typing import Any

import numpy as np
import torch

from evergraph.compiler.arrays import Array
from evergraph.compiler.functions import where
from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.neural import product
from evergraph.compiler.lowering.registry import Tracer, lowers
from evergraph.graph import Operation
from evergraph.ir.refusals import Unsupported, expect
from evergraph.ir.sizes import hint, is_symbolic
from evergraph.runtime.program import Step

_INT32 = np.dtype(np.int32)
_LARGEST = 512  # Rows. A matrix has one thread here, and all of them in the op's own kernel.
_BLOCK = 64


def _below_diagonal(x: Array) -> Array:
    """How far each place of a matrix is."""
    like = x.to(torch.int32)
    return positions(like, x.shape[-2], 1) - positions(like, x.shape[-1])


def _diagonal(x: Array) -> Array:
    *batch, rows, columns = x.shape
    *outer, down, across = x.view.strides
    shape = (*batch, rows if rows <= columns else columns)
    return x.viewing(x.view._replace(shape=shape, strides=(*outer, down + across)))


def _lower_triangle(x: Array) -> Array:
    return where(_below_diagonal(x) >= 0, x, x.full((), 0))


def _identity(like: Array) -> Array:
    return (_below_diagonal(like) == 0).to(like.dtype).expand(like.shape)


@lowers("MatrixDiagPart")
@lowers("DiagPart", when=lambda op: op.inputs[0].shape.rank == 2)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    expect(x.ndim >= 2 and (step.op.type != "DiagPart" or x.shape[0] == x.shape[1]))
    return _diagonal(x)


@lowers("MatrixDiag")
@lowers("Diag", when=lambda op: op.inputs[0].shape.rank == 1)
def _(tracer: Tracer, step: Step, diagonal: Array) -> Array:
    expect(diagonal.ndim >= 1)
    rows = diagonal.unsqueeze(-2).expand([*diagonal.shape, diagonal.shape[-1]])
    return where(_below_diagonal(rows) == 0, rows, rows.full((), 0))


@lowers("MatrixSetDiag")
def _(tracer: Tracer, step: Step, x: Array, diagonal: Array) -> Array:
    expect(x.ndim >= 2 and diagonal.shape == _diagonal(x).shape)
    is_wide = x.shape[-2] < x.shape[-1]
    return where(_below_diagonal(x) == 0, diagonal.unsqueeze(-1 if is_wide else -2), x)


def _is_real(op: Operation) -> bool:
    matrix = op.inputs[0]
    return matrix.dtype.is_floating and (
        not matrix.shape or (matrix.shape[-1].value or 0) <= _LARGEST
    )


def _admit(matrix: Array, rhs: Array | None = None) -> None:
    expect(matrix.ndim >= 2 and matrix.shape[-1] == matrix.shape[-2] and matrix.numel() > 0)
    if rhs is not None:
        expect(rhs.shape[:-1] == matrix.shape[:-1] and rhs.numel() > 0)
    if max(hint(each.shape[-1]) for each in (matrix, matrix if rhs is None else rhs)) > _LARGEST:
        raise Unsupported("a matrix that is worth all the threads")


def _routine(
    tracer: Tracer, name: str, x: Array, given: list[Array], *ints: Any, **options: Any
) -> list[Array]:
    """Gives an array like `x`, and one of int32 for each of those shapes."""
    results = [(x.shape, x.view.dtype), *((shape, _INT32) for shape in ints)]
    inputs = [x.view, *(each.contiguous().view for each in given)]
    return list(map(x.viewing, tracer.extra(name, inputs, results, **options)))


@lowers("Cholesky", when=_is_real)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    _admit(x)
    factor, failures = _routine(tracer, "cholesky", x, [], x.shape[:-2])
    tracer.require(failures == 0)
    tracer.require(_diagonal(factor) > 0)  # Some releases of LAPACK let a NaN pass.
    return _lower_triangle(factor)


def _triangular_solve(
    tracer: Tracer, matrix: Array, rhs: Array, lower: bool = True, adjoint: bool = False
) -> Array:
    return _routine(tracer, "triangular_solve", rhs, [matrix], lower=lower, adjoint=adjoint)[0]


@lowers("MatrixTriangularSolve", when=_is_real)
def _(tracer: Tracer, step: Step, matrix: Array, rhs: Array) -> Array:
    _admit(matrix, rhs)
    tracer.require(_diagonal(matrix) != 0)
    return _triangular_solve(tracer, matrix, rhs, step.op.attrs["lower"], step.op.attrs["adjoint"])


def _flipped(x: Array) -> Array:
    return x.transpose(-1, -2)


@lowers("CholeskyGrad", when=_is_real)
def _(tracer: Tracer, step: Step, factor: Array, grad: Array) -> Array:
    """As the op's own kernel does it: block by block, last columns first."""
    _admit(factor, grad)
    expect(factor.shape == grad.shape)
    count, batch = factor.shape[-1], (slice(None),) * (factor.ndim - 2)
    done: Array | None = None
    for start in [0] if is_symbolic(count) else reversed(range(0, count, _BLOCK)):
        own = slice(start, None if done is None else start + _BLOCK)
        corner, given = _lower_triangle(factor[(*batch, own, own)]), grad[(*batch, own, own)] / 2
        inverse = _triangular_solve(tracer, corner, _identity(corner))
        if done is not None:
            rest = (*batch, slice(start + _BLOCK, None), own)
            side = product(tracer, grad[rest] / 2 - product(tracer, done, factor[rest]), inverse)
            given = given - product(tracer, _flipped(side), factor[rest])
        inner = _lower_triangle(product(tracer, _flipped(corner), _lower_triangle(given)))
        half = product(tracer, _flipped(inverse), inner * (1 - _identity(corner) / 2))
        half = product(tracer, half, inverse)
        if done is None:
            done = half + _flipped(half)
            continue
        near, far = slice(0, _BLOCK), slice(_BLOCK, None)
        places = [(*batch, rows, columns) for rows in (near, far) for columns in (near, far)]
        blocks = [each.view for each in (half + _flipped(half), _flipped(side), side, done)]
        shape = (*factor.shape[:-2], count - start, count - start)
        done = factor.viewing(tracer.flow.assemble(shape, list(zip(places, blocks))))
    assert done is not None
    return done


def _lu(tracer: Tracer, x: Array) -> list[Array]:
    return _routine(tracer, "lu", x, [], x.shape[:-1], x.shape[:-2])


@lowers("MatrixSolve", "MatrixInverse", when=_is_real)
def _(tracer: Tracer, step: Step, matrix: Array, rhs: Array | None = None) -> Array:
    _admit(matrix, rhs)
    factors, pivots, failures = _lu(tracer, matrix)
    tracer.require(failures == 0)
    columns = _identity(matrix) if rhs is None else _flipped(rhs)
    adjoint = step.op.attrs["adjoint"]
    return _flipped(
        _routine(tracer, "lu_solve", columns, [factors, pivots], failures.shape, adjoint=adjoint)[0]
    )


@lowers("MatrixDeterminant", "LogMatrixDeterminant", when=_is_real)
def _(tracer: Tracer, step: Step, x: Array) -> Any:
    _admit(x)
    factors, pivots, _ = _lu(tracer, x)
    is_swapped = pivots != positions(pivots, x.shape[-1]) + 1
    terms = where(is_swapped, -_diagonal(factors), _diagonal(factors))
    if step.op.type == "MatrixDeterminant":
        return terms.reduce("multiply", -1)
    return [terms.sign().reduce("multiply", -1), abs(terms).log().reduce("add", -1)]
