"""Sums, products and reductions of sparse tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    SparseTensor,
    SparseTensorValue,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.arrays.common import bracketed, invalid, positive_axis
from evergraph.ops.sparse.common import (
    as_sparse,
    check_bounds,
    distinct_rows,
    part_shapes,
    parts,
    values_at,
)
from evergraph.ops.static import static_ints, static_shape
from evergraph.ops.values import Value

__all__ = [
    "sparse_add", "sparse_dense_cwise_add", "sparse_dense_cwise_div", "sparse_dense_cwise_mul",
    "sparse_maximum", "sparse_minimum", "sparse_reduce_max", "sparse_reduce_max_sparse",
    "sparse_reduce_sum", "sparse_reduce_sum_sparse", "sparse_softmax", "sparse_tensor_dense_matmul",
]  # fmt: skip

Arrays = tuple[np.ndarray, ...]

MATMUL = OpDef(
    "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, #a_shape: int64, b: T) -> T",
    Tindices=attr.INDEX(dtypes.int64),
    adjoint_a=attr.BOOL(False),
    adjoint_b=attr.BOOL(False),
)


def sparse_tensor_dense_matmul(
    sp_a: Any,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "SparseTensorDenseMatMul", [*parts(sp_a), b]):
        return MATMUL(*parts(sp_a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


@MATMUL.shape
def _(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Any:
    left, right = static_shape(shape).with_rank(2).as_list(), b.shape.with_rank(2).as_list()
    merge_sizes(left[not adjoint_a], right[adjoint_b])
    return [left[adjoint_a], right[not adjoint_b]]


@MATMUL.kernel
def _(
    indices: Value, values: Value, shape: list[int], b: Value, *, adjoint_a: bool, adjoint_b: bool
) -> Value:
    b, count = b.mH if adjoint_b else b, shape[adjoint_a]
    if len(shape) != 2 or b.ndim != 2 or shape[not adjoint_a] != len(b):
        raise invalid(
            f"Cannot multiply A and B because inner dimension does not match: the shapes are "
            f"{bracketed(shape)} and {bracketed(b.shape)}. Did you forget a transpose?"
        )
    pairs = indices.numpy(force=True)
    rows, columns = (
        pairs[:, axis].astype(np.int64) for axis in (int(adjoint_a), int(not adjoint_a))
    )
    if len(pairs) and (pairs.min() < 0 or rows.max() >= count or columns.max() >= len(b)):
        check_bounds(pairs, shape)
    if values.shape != rows.shape:
        raise invalid("Number of rows of a_indices does not match number of entries in a_values")

    def moved(array: np.ndarray) -> Value:
        return torch.from_numpy(array).to(b.device)

    if not (b.is_floating_point() and b.numel() and count):
        products = b[moved(columns)] * (values.conj() if adjoint_a else values)[:, None]
        return b.new_zeros(count, b.shape[1]).index_add_(0, moved(rows), products)
    if (rows[1:] < rows[:-1]).any():
        # NumPy sorts 16-bit numbers by radix, in linear time.
        order = np.argsort(rows.astype(np.uint16) if count <= 2**16 else rows, kind="stable")
        columns, values = columns[order], values.index_select(0, moved(order))
    sizes = np.bincount(rows, minlength=count)
    return torch.nn.functional.embedding_bag(
        moved(columns),
        b.contiguous(),
        moved(sizes.cumsum() - sizes),
        mode="sum",
        per_sample_weights=values.contiguous(),
    )


@MATMUL.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    indices, values, shape, b = op.inputs
    adjoint_a, adjoint_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    if values.dtype.is_complex:
        raise NotImplementedError("SparseTensorDenseMatMul has no gradient for complex numbers.")
    to_b = MATMUL(indices, values, shape, grad, adjoint_a=not adjoint_a)
    rows, columns = ops.unstack(indices, 2, 1)[:: -1 if adjoint_a else 1]
    pairs = ops.gather(grad, rows) * ops.gather(ops.transpose(b) if adjoint_b else b, columns)
    return [None, ops.reduce_sum(pairs, 1), None, ops.transpose(to_b) if adjoint_b else to_b]


_A, _B = (f"{x}_indices: int64, {x}_values: T, {x}_shape: int64" for x in "ab")
ADD = OpDef(
    f"SparseAdd({_A}, {_B}, thresh: Treal) -> sum_indices: int64, sum_values: T, sum_shape: int64",
    on_host=True,
)
ADD_GRAD = OpDef(
    "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64) "
    "-> a_val_grad: T, b_val_grad: T",
    on_host=True,
)
DENSE_ADD = OpDef(
    "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, #a_shape: Tindices, b: T) -> T",
    on_host=True,
    Tindices=attr.INDEX,
)
MAXIMUM, MINIMUM = (
    OpDef(
        f"SparseSparse{kind}({_A}, {_B}) -> output_indices: int64, output_values: T", on_host=True
    )
    for kind in ("Maximum", "Minimum")
)


def sparse_add(a: TensorLike, b: TensorLike, threshold: Any = None, thresh: Any = None) -> Any:
    least = renamed("threshold", threshold, "thresh", thresh)
    sparse = [each for each in (a, b) if isinstance(each, SparseTensor | SparseTensorValue)]
    if not sparse:
        raise TypeError("At least one input should be SparseTensor; do you mean to use tf.add()?")
    if len(sparse) == 1:
        return DENSE_ADD(*parts(sparse[0]), b if sparse[0] is a else a)
    a, b = as_sparse(a), as_sparse(b)
    a.get_shape().assert_is_compatible_with(b.get_shape())
    least = convert_to_tensor(0 if least is None else least, a.dtype.real_dtype, "threshold")
    indices, values, shape = ADD(*parts(a), *parts(b), least)
    return SparseTensor(
        indices, values, a.dense_shape if a.get_shape().is_fully_defined() else shape
    )


def _aligned(*both: np.ndarray) -> Arrays:
    """The indices that either tensor has, each one's values there, and which both have."""
    if both[2].tolist() != both[5].tolist():
        raise invalid(
            f"Operands' shapes do not match: {bracketed(both[2])} and {bracketed(both[5])}"
        )
    indices, places = distinct_rows(np.concatenate([both[0], both[3]]))
    first, second = np.zeros((2, len(indices)), both[1].dtype)
    np.add.at(first, places[: len(both[0])], both[1])
    np.add.at(second, places[len(both[0]) :], both[4])
    return indices, first, second, np.bincount(places) > 1


@ADD.kernel
def _(*inputs: np.ndarray) -> Arrays:
    indices, first, second, shared = _aligned(*inputs[:6])
    kept = ~shared | ~(np.abs(first + second) < inputs[6])
    return indices.compress(kept, 0), (first + second)[kept], inputs[2]


@ADD.gradient
def _(op: Operation, _indices: Any, grad: Tensor, _shape: Any) -> list[Any]:
    to_a, to_b = ADD_GRAD(grad, op.inputs[0], op.inputs[3], op.outputs[0])
    return [None, to_a, None, None, to_b, None, None]


ADD.shape(lambda *inputs: part_shapes(inputs[2].shape[0]))
ADD_GRAD.shape(lambda grad, a, b, total: [a.shape[:1], b.shape[:1]])
ADD_GRAD.kernel(lambda grad, a, b, total: [values_at(each, total, grad) for each in (a, b)])
DENSE_ADD.shape(lambda indices, values, shape, b: b.shape.merge_with(static_shape(shape)))
DENSE_ADD.gradient(lambda op, grad: [None, ops.gather_nd(grad, op.inputs[0]), None, grad])


@DENSE_ADD.kernel
def _(indices: np.ndarray, values: np.ndarray, shape: list[int], b: np.ndarray) -> np.ndarray:
    if list(b.shape) != shape:
        raise invalid(f"Dimensions must be equal (no broadcasting): {shape} vs {list(b.shape)}")
    check_bounds(indices, shape)
    total = b.copy()
    np.add.at(total, tuple(indices.T), values)
    return total


def _extreme(definition: OpDef, choose: Callable[..., Any]) -> Any:
    @definition.kernel
    def _(*inputs: np.ndarray) -> Arrays:
        indices, first, second, _ = _aligned(*inputs)
        return indices, choose(first, second)

    def build(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
        indices, values = definition(*parts(sp_a), *parts(sp_b), name=name)
        return SparseTensor(indices, values, sp_a.dense_shape)

    definition.shape(lambda *inputs: part_shapes(inputs[2].shape[0])[:2])
    return build


sparse_maximum = _extreme(MAXIMUM, np.maximum)
sparse_minimum = _extreme(MINIMUM, np.minimum)

_SPARSE = "sp_indices: int64, sp_values: T, #sp_shape: int64"
CWISE_MUL, CWISE_DIV, CWISE_ADD = (
    OpDef(f"SparseDenseCwise{kind}({_SPARSE}, dense: T) -> T", on_host=True)
    for kind in ("Mul", "Div", "Add")
)


def _cwise_kernel(
    indices: np.ndarray, values: np.ndarray, shape: list[int], dense: np.ndarray, *, op: Operation
) -> Any:
    check_bounds(indices, shape)
    others = np.broadcast_to(dense, shape)[tuple(indices.T)]
    if op.definition is CWISE_DIV:
        with np.errstate(all="ignore"):
            return values / others
    return values * others if op.definition is CWISE_MUL else values + others


def _cwise_gradient(op: Operation, grad: Tensor) -> list[Any]:
    indices, values, shape, dense = op.inputs
    sizes = ops.shape(dense, out_type=dtypes.int64)
    full = ops.pad(sizes, [[ops.size(shape) - ops.rank(dense), 0]], constant_values=1)
    places = ops.minimum(indices, full - 1)
    others = ops.gather_nd(ops.reshape(dense, full), places)
    if op.definition is CWISE_MUL:
        to_values, to_others = grad * others, grad * values
    elif op.definition is CWISE_DIV:
        to_values, to_others = grad / others, -grad * values / ops.square(others)
    else:
        to_values = to_others = grad
    return [None, to_values, None, ops.reshape(ops.scatter_nd(places, to_others, full), sizes)]


for _definition in (CWISE_MUL, CWISE_DIV, CWISE_ADD):
    _definition.shape(lambda indices, values, shape, dense: values.shape)
    _definition.kernel(_cwise_kernel)
    _definition.gradient(_cwise_gradient)


def sparse_dense_cwise_mul(
    sp_indices: Any, sp_values: Any, sp_shape: Any, dense: Any, name: str | None = None
) -> Tensor:
    return CWISE_MUL(sp_indices, sp_values, sp_shape, dense, name=name)


def sparse_dense_cwise_div(
    sp_indices: Any, sp_values: Any, sp_shape: Any, dense: Any, name: str | None = None
) -> Tensor:
    return CWISE_DIV(sp_indices, sp_values, sp_shape, dense, name=name)


def sparse_dense_cwise_add(sp_t: Any, dense_t: Any) -> SparseTensor:
    return SparseTensor(sp_t.indices, CWISE_ADD(*parts(sp_t), dense_t), sp_t.dense_shape)


def _times(self: SparseTensor, dense: Any) -> SparseTensor:
    return SparseTensor(self.indices, CWISE_MUL(*parts(self), dense, name="mul"), self.dense_shape)


def _over(self: SparseTensor, dense: Any) -> SparseTensor:
    values, dense = self.values, convert_to_tensor(dense, self.dtype)
    if self.dtype.is_integer:
        real = dtypes.float64 if self.dtype.size > 2 else dtypes.float32
        values, dense = ops.cast(values, real), ops.cast(dense, real)
    quotients = CWISE_DIV(self.indices, values, self.dense_shape, dense, name="truediv")
    return SparseTensor(self.indices, quotients, self.dense_shape)


SparseTensor.__mul__ = _times  # type: ignore[operator]
SparseTensor.__truediv__ = _over  # type: ignore[operator]

SOFTMAX = OpDef(f"SparseSoftmax({_SPARSE}) -> T", on_host=True, T=attr.FLOATING)
SOFTMAX.shape(lambda indices, values, shape: values.shape)


def sparse_softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    return SparseTensor(indices, SOFTMAX(indices, values, shape, name=name), shape)


def _per_group(combine: np.ufunc, values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count, values.dtype)
    if combine is np.maximum:
        totals[places] = values
    combine.at(totals, places, values)
    return totals


@SOFTMAX.kernel
def _(indices: np.ndarray, values: np.ndarray, shape: list[int]) -> np.ndarray:
    if len(shape) < 2:
        raise invalid(f"Input should have rank >= 2, but received shape: {shape}")
    rows, places = distinct_rows(indices[:, :-1])
    weights = np.exp(values - _per_group(np.maximum, values, places, len(rows))[places])
    return weights / _per_group(np.add, weights, places, len(rows))[places]


@SOFTMAX.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    (indices, _, shape), y = op.inputs, op.outputs[0]
    rows, _ = ops.unique(
        ops.reduce_sum(indices[:, :-1] * ops.cumprod(shape[:-1], 0, True, True), 1)
    )[::-1]
    return [
        None,
        y * (grad - ops.gather(ops.unsorted_segment_sum(grad * y, rows, ops.size(y)), rows)),
        None,
    ]


_REDUCED = "input_indices: int64, input_values: T, #input_shape: int64, reduction_axes: int32"
_KEPT = "output_indices: int64, output_values: T, output_shape: int64"
REDUCE_SUM, REDUCE_MAX, REDUCE_SUM_SPARSE, REDUCE_MAX_SPARSE = (
    OpDef(
        f"SparseReduce{kind}{form}({_REDUCED}) -> {result}",
        on_host=True,
        keep_dims=attr.BOOL(False),
    )
    for form, result in (("", "T"), ("Sparse", _KEPT))
    for kind in ("Sum", "Max")
)


def _reduce_kernel(
    indices: np.ndarray, values: np.ndarray, shape: list[int], axes: np.ndarray, *, op: Operation
) -> Any:
    check_bounds(indices, shape)
    kept = np.ones(len(shape), bool)
    kept[[positive_axis(axis, len(shape)) for axis in axes.reshape(-1)]] = False
    if op.attrs["keep_dims"]:
        indices, sizes = indices * kept, np.where(kept, shape, 1)
    else:
        indices, sizes = indices[:, kept], np.array(shape, np.int64)[kept]
    rows, places = distinct_rows(indices)
    totals = _per_group(np.add if "Sum" in op.type else np.maximum, values, places, len(rows))
    if len(op.outputs) > 1:
        return rows, totals, sizes
    dense = np.zeros((1, *sizes), values.dtype)
    dense[(np.zeros(len(rows), int), *rows.T)] = totals
    return dense[0]


def _reduction(definition: OpDef) -> Any:
    def build(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
    ) -> Any:
        indices, values, shape = parts(sp_input)
        axis = renamed("axis", axis, "reduction_axes", reduction_axes)
        axis = ops.range(ops.size(shape)) if axis is None else axis
        found = definition(
            indices,
            values,
            shape,
            axis,
            keep_dims=renamed("keepdims", keepdims, "keep_dims", keep_dims),
        )
        return found if definition.has_one_output else SparseTensor(*found)

    definition.kernel(_reduce_kernel)
    return build


sparse_reduce_sum = _reduction(REDUCE_SUM)
sparse_reduce_max = _reduction(REDUCE_MAX)
sparse_reduce_sum_sparse = _reduction(REDUCE_SUM_SPARSE)
sparse_reduce_max_sparse = _reduction(REDUCE_MAX_SPARSE)


@REDUCE_SUM.shape
@REDUCE_MAX.shape
def _(indices: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool) -> Any:
    sizes, known = static_ints(shape), static_ints(axes)
    if sizes is None or known is None or None in known:
        return None
    gone = {positive_axis(axis, len(sizes)) for axis in known}
    return [
        1 if axis in gone else n for axis, n in enumerate(sizes) if keep_dims or axis not in gone
    ]


@REDUCE_SUM.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    indices, _, shape, axes = op.inputs
    rank = ops.size(shape)
    is_reduced = ops.reduce_any(ops.equal(ops.reshape(axes % rank, [-1, 1]), ops.range(rank)), 0)
    sizes = ops.where(is_reduced, ops.ones_like(shape), shape)
    return [
        None,
        ops.gather_nd(ops.reshape(grad, sizes), ops.minimum(indices, sizes - 1)),
        None,
        None,
    ]
