"""Matrix products."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    broadcast_shape,
    merge_sizes,
    name_scope,
)
from evergraph.ops.math.arithmetic import operands
from evergraph.ops.math.formulas import is_wanted, unbroadcast, widened
from evergraph.ops.values import Value

__all__ = ["batch_matmul", "matmul", "matvec", "sparse_matmul"]

_NO = attr.BOOL(False)
MAT_MUL = OpDef("MatMul(a: T, b: T) -> T", transpose_a=_NO, transpose_b=_NO, T=attr.NUMERIC)
BATCH_MAT_MUL = OpDef("BatchMatMul(x: T, y: T) -> T", adj_x=_NO, adj_y=_NO, T=attr.NUMERIC)
BATCH_MAT_MUL_V2 = OpDef("BatchMatMulV2(x: T, y: T) -> T", adj_x=_NO, adj_y=_NO, T=attr.NUMERIC)
SPARSE_MAT_MUL = OpDef(
    "SparseMatMul(a: Ta, b: Tb) -> float32",
    transpose_a=_NO,
    transpose_b=_NO,
    a_is_sparse=_NO,
    b_is_sparse=_NO,
    Ta=attr.FLOATING(dtypes.float32),
    Tb=attr.FLOATING(dtypes.float32),
)

_product = widened(lambda a, b: a @ b)


def _product_sizes(a: TensorShape, b: TensorShape, flip_a: bool, flip_b: bool) -> list[Any]:
    rows, inner_a = (a.sizes or (None, None))[-2:][:: -1 if flip_a else 1]
    inner_b, columns = (b.sizes or (None, None))[-2:][:: -1 if flip_b else 1]
    merge_sizes(inner_a, inner_b)
    return [rows, columns]


def _matrix_shape(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Any:
    for each in (a, b):
        if each.shape.rank not in (None, 2):
            raise ValueError(f"Shape must be rank 2 but is rank {each.shape.rank}")
    return _product_sizes(a.shape, b.shape, transpose_a, transpose_b)


def _batch_shape(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Any:
    for each in (x, y):
        if each.shape.rank in (0, 1):
            raise ValueError(f"Shape must be at least rank 2 but is rank {each.shape.rank}")
    batch = broadcast_shape(x.shape[:-2], y.shape[:-2])
    return batch.concatenate(_product_sizes(x.shape, y.shape, adj_x, adj_y))


@MAT_MUL.kernel
def _matrix_kernel(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    if a.ndim != 2 or b.ndim != 2:
        index, odd = (0, a) if a.ndim != 2 else (1, b)
        raise errors.InvalidArgumentError.of(
            f"In[{index}] is not a matrix. Instead it has shape {list(odd.shape)}"
        )
    if a.shape[not transpose_a] != b.shape[transpose_b]:
        raise errors.InvalidArgumentError.of(
            f"Matrix size-incompatible: In[0]: {list(a.shape)}, In[1]: {list(b.shape)}"
        )
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@SPARSE_MAT_MUL.kernel
def _(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return _matrix_kernel(a.float(), b.float(), transpose_a=transpose_a, transpose_b=transpose_b)


def _batch_kernel(x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Value:
    if min(x.ndim, y.ndim) < 2:
        raise errors.InvalidArgumentError.of(
            f"In[0] and In[1] ndims must be >= 2, but their shapes are {list(x.shape)} and "
            f"{list(y.shape)}"
        )
    return _product(x.mH if adj_x else x, y.mH if adj_y else y)


def _matrix_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    a, b = (ops.cast(ops.conj(each), grad.dtype) for each in op.inputs)
    flip_a, flip_b = op.attrs["transpose_a"], op.attrs["transpose_b"]
    sides = (
        (b, grad, flip_b, True) if flip_a else (grad, b, False, not flip_b),
        (grad, a, True, flip_a) if flip_b else (a, grad, not flip_a, False),
    )
    return [
        ops.cast(MAT_MUL(x, y, transpose_a=flip_x, transpose_b=flip_y), op.inputs[index].dtype)
        if is_wanted(op, index)
        else None
        for index, (x, y, flip_x, flip_y) in enumerate(sides)
    ]


def _batch_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    a, b = op.inputs
    flip_a, flip_b = op.attrs["adj_x"], op.attrs["adj_y"]
    sides = (
        (b, grad, flip_b, True) if flip_a else (grad, b, False, not flip_b),
        (grad, a, True, flip_a) if flip_b else (a, grad, not flip_a, False),
    )
    return [
        unbroadcast(BATCH_MAT_MUL_V2(x, y, adj_x=flip_x, adj_y=flip_y), op.inputs[index])
        if is_wanted(op, index)
        else None
        for index, (x, y, flip_x, flip_y) in enumerate(sides)
    ]


for _definition in (MAT_MUL, SPARSE_MAT_MUL):
    _definition.shape(_matrix_shape)
    _definition.gradient(_matrix_gradient)
for _definition in (BATCH_MAT_MUL, BATCH_MAT_MUL_V2):
    _definition.shape(_batch_shape)
    _definition.kernel(_batch_kernel)
    _definition.gradient(_batch_gradient)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of two matrices, or of two batches of them.

    `a_is_sparse` and `b_is_sparse` are hints about speed, and do not change the result.
    """
    for side, both in (("a", transpose_a and adjoint_a), ("b", transpose_b and adjoint_b)):
        if both:
            raise ValueError(f"Only one of transpose_{side} and adjoint_{side} can be True.")
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = operands(a, b)
        flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
        if {a.dtype.base_dtype, b.dtype.base_dtype} == {dtypes.bfloat16, dtypes.float32}:
            return sparse_matmul(a, b, flip_a, flip_b, a_is_sparse, b_is_sparse, scope)
        if any(x.shape.rank is None or x.shape.rank > 2 for x in (a, b)):
            a, b = ops.conj(a) if transpose_a else a, ops.conj(b) if transpose_b else b
            return BATCH_MAT_MUL_V2(a, b, adj_x=flip_a, adj_y=flip_b, name=scope)
        a, b = ops.conj(a) if adjoint_a else a, ops.conj(b) if adjoint_b else b
        return MAT_MUL(a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)


def batch_matmul(
    x: TensorLike, y: TensorLike, adj_x: bool = False, adj_y: bool = False, name: str | None = None
) -> Tensor:
    return BATCH_MAT_MUL(x, y, adj_x=adj_x, adj_y=adj_y, name=name)


def sparse_matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    flips = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    hints = {"a_is_sparse": a_is_sparse, "b_is_sparse": b_is_sparse}
    return SPARSE_MAT_MUL(a, b, name=name, **flips, **hints)


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "MatVec", [a, b]):
        return ops.squeeze(matmul(a, ops.expand_dims(b, -1), transpose_a, False, adjoint_a), -1)
