"""Eigenvalues, singular values, QR and LU, and functions of whole matrices."""

import collections
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import INDEX32, invalid
from evergraph.ops.math.solving import adjoint, by_lu, eye_like, square_shape
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "expm", "logm", "lu", "matrix_rank", "matrix_square_root", "pinv", "qr", "self_adjoint_eig",
    "self_adjoint_eigvals", "svd",
]  # fmt: skip

Qr = collections.namedtuple("Qr", "q r")
Lu = collections.namedtuple("Lu", "lu p")


def _row(values: Tensor) -> Tensor:
    return ops.expand_dims(values, -2)


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]), and zero on the diagonal."""
    gaps = _row(values) - ops.expand_dims(values, -1)
    ones = eye_like(gaps)
    return (1 - ones) / (gaps + ones)


def _where_finite(decompose: Callable[[Value], Any], x: Value) -> list[Value]:
    """LAPACK refuses NaN and infinity; such a matrix gives NaN."""
    usable = x.isfinite().all(-1).all(-1)
    parts = decompose(torch.where(usable[..., None, None], x, 0))
    return [
        torch.where(
            usable.reshape(usable.shape + (1,) * (p.ndim - usable.ndim)), p.to(x.dtype), torch.nan
        )
        for p in parts
    ]


EIG = OpDef("SelfAdjointEigV2(input: T) -> e: T, v: T", compute_v=attr.BOOL(True), T=attr.INEXACT)
EIG.shape(lambda x, *, compute_v: [square_shape(x)[:-1], square_shape(x) if compute_v else [0]])


def self_adjoint_eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    return EIG(tensor, name=name)


def self_adjoint_eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    return EIG(tensor, compute_v=False, name=name)[0]


@EIG.kernel
def _(x: Value, *, compute_v: bool) -> list[Value]:
    if compute_v:
        return _where_finite(torch.linalg.eigh, x)
    return [*_where_finite(lambda m: [torch.linalg.eigvalsh(m)], x), x.new_empty(0)]


@EIG.gradient
def _(op: Operation, e_grad: Tensor, v_grad: Tensor) -> Tensor:
    middle = ops.matrix_diag(e_grad)
    e, v = op.outputs if op.attrs["compute_v"] else self_adjoint_eig(op.inputs[0])
    if op.attrs["compute_v"]:
        middle += _inverse_gaps(e) * (adjoint(v) @ v_grad)
    whole = v @ middle @ adjoint(v)
    # Only the lower triangle is read.
    return ops.matrix_band_part(whole + adjoint(whole), -1, 0) * (1 - eye_like(whole) / 2)


def _sizes(x: Tensor) -> tuple[Any, ...]:
    shape = x.shape.with_rank_at_least(2)
    rows, columns = shape[-2].value, shape[-1].value
    return shape[:-2], rows, columns, None if None in (rows, columns) else min(rows, columns)


SVD = OpDef(
    "Svd(input: T) -> s: T, u: T, v: T",
    compute_uv=attr.BOOL(True),
    full_matrices=attr.BOOL(False),
    T=attr.INEXACT,
)


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    s, u, v = SVD(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (ops.real(s), u, v) if compute_uv else ops.real(s)


@SVD.shape
def _(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> Any:
    batch, rows, columns, least = _sizes(x)
    sides = [batch + [n, n if full_matrices else least] for n in (rows, columns)]
    return [batch + [least], *(sides if compute_uv else [[0], [0]])]


@SVD.kernel
def _(x: Value, *, compute_uv: bool, full_matrices: bool) -> list[Value]:
    if not compute_uv:
        return [*_where_finite(lambda m: [torch.linalg.svdvals(m)], x), *[x.new_empty(0)] * 2]
    u, s, v = _where_finite(lambda m: torch.linalg.svd(m, full_matrices), x)
    return [s, u, v.mH.resolve_conj()]


@SVD.gradient
def _(op: Operation, s_grad: Tensor, u_grad: Tensor, v_grad: Tensor) -> Tensor:
    x = op.inputs[0]
    if not op.attrs["compute_uv"]:
        _, u, v = svd(x)
        return (u * _row(s_grad)) @ adjoint(v)
    if x.dtype.is_complex or (op.attrs["full_matrices"] and x.shape[-1] != x.shape[-2]):
        raise NotImplementedError(
            "The gradient of singular vectors needs real matrices, square ones if full_matrices."
        )
    s, u, v = op.outputs
    u_turn, v_turn = adjoint(u) @ u_grad, adjoint(v) @ v_grad
    turns = (u_turn - adjoint(u_turn)) * _row(s) + ops.expand_dims(s, -1) * (
        v_turn - adjoint(v_turn)
    )
    result = u @ (ops.matrix_diag(s_grad) + _inverse_gaps(s * s) * turns) @ adjoint(v)
    if x.shape[-1] == x.shape[-2]:
        return result
    outside_u, outside_v = (u_grad - u @ u_turn) / _row(s), (v_grad - v @ v_turn) / _row(s)
    return result + outside_u @ adjoint(v) + u @ adjoint(outside_v)


QR = OpDef("Qr(input: T) -> q: T, r: T", full_matrices=attr.BOOL(False), T=attr.INEXACT)
QR.kernel(
    lambda x, *, full_matrices: torch.linalg.qr(x, "complete" if full_matrices else "reduced")
)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    return Qr(*QR(input, full_matrices=full_matrices, name=name))


@QR.shape
def _(x: Tensor, *, full_matrices: bool) -> Any:
    batch, rows, columns, least = _sizes(x)
    inner = rows if full_matrices else least
    return [batch + [rows, inner], batch + [inner, columns]]


@QR.gradient
def _(op: Operation, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    q, r = op.outputs
    if q.dtype.is_complex or r.shape[-1] != r.shape[-2]:
        raise NotImplementedError("The gradient of QR needs real matrices, and r to be square.")
    skew = r @ adjoint(r_grad) - adjoint(q_grad) @ q
    lower = ops.matrix_band_part(skew, -1, 0)
    total = q_grad + q @ (lower + adjoint(lower) - skew * eye_like(skew))
    return adjoint(ops.matrix_triangular_solve(r, adjoint(total), lower=False))


LU = OpDef("Lu(input: T) -> lu: T, p: output_idx_type", T=attr.INEXACT, output_idx_type=INDEX32)
LU.shape(lambda x: [square_shape(x), square_shape(x)[:-1]])


def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    return Lu(*LU(input, output_idx_type=output_idx_type, name=name))


@LU.kernel
def _(x: Value, *, output_idx_type: dtypes.DType) -> list[Value]:
    if not x.numel():
        return [x, x.new_zeros(x.shape[:-1], dtype=torch_dtype(output_idx_type))]
    factors, pivots, failures = by_lu(torch.linalg.lu_factor_ex, x)
    if failures.any():
        raise invalid("Input is not invertible.")
    order = torch.lu_unpack(factors, pivots, unpack_data=False)[0].real.argmax(-2)
    return [factors, order.to(torch_dtype(output_idx_type))]


def _matrix_function(
    op_type: str, public_name: str, kernel: Callable[[Value], Value]
) -> Callable[..., Tensor]:
    definition = OpDef(f"{op_type}(input: T) -> T", T=attr.INEXACT)
    definition.shape(square_shape)
    definition.kernel(kernel)

    @definition.gradient
    def _(op: Operation, grad: Tensor) -> Tensor:
        # f([[A, G], [0, A]]) holds the derivative of f at A along G in its corner.
        a, size = adjoint(op.inputs[0]), ops.shape(grad)[-1]
        rows = [ops.concat([a, grad], -1), ops.concat([ops.zeros_like(a), a], -1)]
        return definition(ops.concat(rows, -2))[..., :size, size:]

    def build(input: TensorLike, name: str | None = None) -> Tensor:
        return definition(input, name=name)

    build.__name__ = build.__qualname__ = public_name
    return build


def _from_scipy(function: str) -> Callable[[Value], Value]:
    def kernel(x: Value) -> Value:
        compute = getattr(importlib.import_module("scipy.linalg"), function)
        matrices = x.numpy(force=True)
        result = np.full_like(matrices, np.nan)
        for place in np.ndindex(matrices.shape[:-2]):
            if matrices[place].size and np.isfinite(matrices[place]).all():
                found = compute(matrices[place])
                if x.is_complex() or np.allclose(found.imag, 0):
                    result[place] = found if x.is_complex() else found.real
        return torch.as_tensor(result, device=x.device)

    return kernel


expm = _matrix_function(
    "MatrixExponential", "expm", lambda x: torch.linalg.matrix_exp(x.contiguous())
)
logm = _matrix_function("MatrixLogarithm", "logm", _from_scipy("logm"))
matrix_square_root = _matrix_function(
    "MatrixSquareRoot", "matrix_square_root", _from_scipy("sqrtm")
)


def _rounding_error(a: Tensor) -> Tensor:
    longer = ops.cast(ops.reduce_max(ops.shape(a)[-2:]), a.dtype)
    return longer * np.finfo(a.dtype.as_numpy_dtype).eps


def matrix_rank(
    a: TensorLike, tol: Any = None, validate_args: bool = False, name: Any = None
) -> Tensor:
    with name_scope(name, "matrix_rank", [a]):
        a = convert_to_tensor(a, preferred_dtype=dtypes.float32)
        s = svd(a, compute_uv=False)
        tol = _rounding_error(a) * ops.reduce_max(s, -1, True) if tol is None else tol
        return ops.reduce_sum(ops.to_int32(s > tol), -1)


def pinv(a: TensorLike, rcond: Any = None, validate_args: bool = False, name: Any = None) -> Tensor:
    with name_scope(name, "pinv", [a]):
        a = convert_to_tensor(a)
        s, u, v = svd(a)
        cutoff = ops.reduce_max(s, -1) * (10 * _rounding_error(a) if rcond is None else rcond)
        return (v / _row(ops.where_v2(s > ops.expand_dims(cutoff, -1), s, np.inf))) @ adjoint(u)
