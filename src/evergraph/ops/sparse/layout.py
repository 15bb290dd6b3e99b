"""Rearranging a sparse tensor's elements."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    ShapeLike,
    SparseTensor,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import invalid, positive_axis
from evergraph.ops.core.shaping import reshaped_sizes
from evergraph.ops.sparse.common import (
    as_sparse,
    check_bounds,
    part_shapes,
    parts,
    row_major_order,
    values_at,
)
from evergraph.ops.static import static_ints

__all__ = [
    "sparse_concat", "sparse_expand_dims", "sparse_fill_empty_rows", "sparse_reorder",
    "sparse_reset_shape", "sparse_reshape", "sparse_retain", "sparse_slice", "sparse_split",
    "sparse_transpose",
]  # fmt: skip

_RESULT = "output_indices: int64, output_values: T, output_shape: int64"
Arrays = tuple[np.ndarray, ...]

SPARSE_REORDER = OpDef(
    "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) -> "
    "output_indices: int64, output_values: T",
    on_host=True,
)
SPARSE_REORDER.shape(lambda indices, values, shape: [indices.shape, values.shape])


def sparse_reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    indices, values = SPARSE_REORDER(indices, values, shape, name=name)
    return SparseTensor(indices, values, shape)


@SPARSE_REORDER.kernel
def _reordered(indices: np.ndarray, values: np.ndarray, shape: Any = None) -> Arrays:
    order = row_major_order(indices)
    return indices[order], values[order]


@SPARSE_REORDER.gradient
def _(op: Operation, _indices: Any, grad: Tensor) -> list[Any]:
    indices, values, shape = op.inputs
    _, order = SPARSE_REORDER(indices, ops.range(ops.size(values)), shape)
    return [None, ops.gather(grad, ops.invert_permutation(order)), None]


def sparse_transpose(
    sp_input: Any, perm: TensorLike | None = None, name: str | None = None
) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    with name_scope(name, "SparseTranspose", [indices]):
        perm = ops.range(ops.size(shape) - 1, -1, -1) if perm is None else perm
        return sparse_reorder(
            SparseTensor(ops.gather(indices, perm, axis=1), values, ops.gather(shape, perm))
        )


def sparse_expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    with name_scope(name, "expand_dims", [indices]):
        axis = convert_to_tensor(-1 if axis is None else axis) % (ops.size(shape) + 1)
        column = ops.zeros([ops.size(values), 1], dtypes.int64)
        indices = ops.concat([indices[:, :axis], column, indices[:, axis:]], 1)
        return SparseTensor(indices, values, ops.concat([shape[:axis], [1], shape[axis:]], 0))


SPARSE_RESHAPE = OpDef(
    "SparseReshape(input_indices: int64, #input_shape: int64, #new_shape: int64) -> "
    "output_indices: int64, output_shape: int64",
    on_host=True,
)
SPARSE_RESHAPE.shape(
    lambda indices, old, new: part_shapes(new.shape.with_rank(1)[0], indices.shape[0])[::2]
)


def sparse_reshape(sp_input: Any, shape: ShapeLike, name: str | None = None) -> SparseTensor:
    indices, values, old = parts(sp_input)
    with name_scope(name, "SparseReshape", [indices]) as scope:
        shape = ops.cast(shape, dtypes.int64)
        indices, new = SPARSE_RESHAPE(indices, old, shape, name=scope)
        wanted = static_ints(shape)
        if wanted is not None and None not in (sizes := reshaped_sizes(static_ints(old), wanted)):
            new = sizes
        return SparseTensor(indices, values, new)


@SPARSE_RESHAPE.kernel
def _(indices: np.ndarray, old: list[int], new: list[int]) -> tuple[Any, Any]:
    new = reshaped_sizes(old, new)
    if None in new:
        raise invalid("reshape cannot infer the missing input size for an empty tensor")
    strides = [
        np.array([math.prod(s[axis + 1 :]) for axis in range(len(s))], np.int64) for s in (old, new)
    ]
    places = (indices @ strides[0])[:, None] // strides[1]
    places[:, 1:] %= np.array(new[1:], np.int64)
    return places, new


def sparse_reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    if new_shape is None:
        return SparseTensor(indices, values, ops.maximum(ops.reduce_max(indices, 0), -1) + 1)
    new = ops.cast(new_shape, dtypes.int64)
    new.shape.with_rank(1).assert_is_compatible_with(shape.shape)
    message = "Requested new_shape should have dimension sizes >= sp_input.shape."
    fits = ops.reduce_all(shape <= new)
    known = ops.constant_value(fits)
    if known is None:
        new = ops.with_dependencies([ops.Assert(fits, [message, shape, new])], new)
    elif not known:
        raise ValueError(message)
    return SparseTensor(indices, values, new)


def sparse_retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    indices, values, shape = parts(sp_input)
    to_retain = convert_to_tensor(to_retain)
    to_retain.shape.with_rank(1).merge_with(values.shape)
    kept = ops.reshape(ops.where(to_retain), [-1])
    return SparseTensor(ops.gather(indices, kept), ops.gather(values, kept), shape)


SPARSE_CONCAT = OpDef(
    f"SparseConcat(indices: N*int64, values: N*T, shapes: N*int64) -> {_RESULT}",
    on_host=True,
    concat_dim=attr.INT,
)
SPARSE_CONCAT.no_gradient()


def sparse_concat(
    axis: int | None = None,
    sp_inputs: Any = None,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: int | None = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    along = renamed("axis", axis, "concat_dim", concat_dim)
    if not isinstance(sp_inputs, list | tuple):
        raise TypeError("Inputs must be a list or tuple.")
    if len(sp_inputs) == 1:
        return as_sparse(sp_inputs[0])
    indices, values, shapes = map(list, zip(*map(parts, sp_inputs)))
    if expand_nonconcat_dim or expand_nonconcat_dims:
        largest, rank = ops.reduce_max(shapes, 0), ops.size(shapes[0])
        is_along = ops.equal(ops.range(rank), along % rank)
        shapes = [ops.where(is_along, shape, largest) for shape in shapes]
    new_indices, new_values, shape = SPARSE_CONCAT(
        indices, values, shapes, concat_dim=along, name=name
    )
    known = [ops.constant_value(each) for each in shapes]
    if all(each is not None for each in known):
        shape = ops.concat(
            [known[0][:along], [sum(each[along] for each in known)], known[0][along:][1:]], 0
        )
    return SparseTensor(new_indices, new_values, ops.cast(shape, dtypes.int64))


@SPARSE_CONCAT.shape
def _(indices: list[Tensor], values: list[Tensor], shapes: list[Tensor]) -> Any:
    counts: list[Any] = [each.shape[0].value for each in values]
    ranks = [each.shape.with_rank(1) for each in shapes] + [each.shape[1:] for each in indices]
    rank = functools.reduce(TensorShape.merge_with, ranks)[0]
    return part_shapes(rank, None if None in counts else sum(counts))


@SPARSE_CONCAT.kernel
def _(
    indices: list[np.ndarray],
    values: list[np.ndarray],
    shapes: list[np.ndarray],
    *,
    concat_dim: int,
) -> Arrays:
    step = np.arange(len(shapes[0])) == positive_axis(concat_dim, len(shapes[0]))
    if any(shape.shape != step.shape or (shape != shapes[0])[~step].any() for shape in shapes):
        raise invalid(
            f"Input shapes must match but for dimension {concat_dim}: "
            f"{[shape.tolist() for shape in shapes]}"
        )
    starts = np.cumsum([0] + [shape[concat_dim] for shape in shapes])
    moved = np.concatenate([each + step * start for each, start in zip(indices, starts)])
    return *_reordered(moved, np.concatenate(values)), np.where(step, starts[-1], shapes[0])


SPARSE_SLICE = OpDef(
    f"SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) -> {_RESULT}",
    on_host=True,
)
SPARSE_SLICE.shape(lambda indices, values, shape, start, size: part_shapes(shape.shape[0]))
SPARSE_SLICE_GRAD = OpDef(
    "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64, "
    "output_indices: int64) -> T",
    on_host=True,
)
SPARSE_SLICE_GRAD.shape(lambda grad, indices, start, kept: indices.shape[:1])
SPARSE_SLICE_GRAD.kernel(lambda grad, indices, start, kept: values_at(indices, kept + start, grad))


def sparse_slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    return SparseTensor(*SPARSE_SLICE(*parts(sp_input), start, size, name=name))


@SPARSE_SLICE.kernel
def _sliced(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, start: Any, size: Any
) -> Arrays:
    kept = np.ones(len(indices), bool)
    for column, first, count in zip(indices.T, start, size, strict=True):
        kept &= (column >= first) & (column - first < count)
    return indices.compress(kept, 0) - start, values[kept], np.minimum(size, shape - start).clip(0)


@SPARSE_SLICE.gradient
def _(op: Operation, _indices: Any, grad: Tensor, _shape: Any) -> list[Any]:
    return [
        None,
        SPARSE_SLICE_GRAD(grad, op.inputs[0], op.inputs[3], op.outputs[0]),
        None,
        None,
        None,
    ]


SPARSE_SPLIT = OpDef(
    "SparseSplit(#split_dim: int64, indices: int64, values: T, shape: int64) -> output_indices: "
    "num_split*int64, output_values: num_split*T, output_shape: num_split*int64",
    on_host=True,
)


def sparse_split(
    *old: Any,
    sp_input: Any = None,
    num_split: Any = None,
    axis: Any = None,
    name: str | None = None,
    split_dim: Any = None,
) -> list[SparseTensor]:
    """By position the arguments are 0.12's: the axis, the number of parts, the tensor."""
    given = [renamed("axis", axis, "split_dim", split_dim), num_split, sp_input, name]
    given[: len(old)] = old
    axis, num_split, sp_input, name = given
    if axis is None or num_split is None or sp_input is None:
        raise ValueError("sp_input, num_split and axis are required")
    found = SPARSE_SPLIT(axis, *parts(sp_input), num_split=num_split, name=name)
    return [SparseTensor(*each) for each in zip(*found)]


@SPARSE_SPLIT.shape
def _(axis: Tensor, indices: Tensor, values: Tensor, shape: Tensor, *, num_split: int) -> Any:
    return [each for each in part_shapes(shape.shape[0]) for _ in range(num_split)]


@SPARSE_SPLIT.kernel
def _(
    axis: int, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, num_split: int
) -> Sequence[Any]:
    step = np.arange(len(shape)) == positive_axis(axis, len(shape))
    if not 1 <= num_split <= shape[axis]:
        raise invalid(f"num_split should be between 1 and {shape[axis]}, got {num_split}")
    sizes = shape[axis] // num_split + (np.arange(num_split) < shape[axis] % num_split)
    pieces = [
        _sliced(indices, values, shape, step * (end - size), np.where(step, size, shape))
        for size, end in zip(sizes, sizes.cumsum())
    ]
    return list(zip(*pieces))


FILL_EMPTY_ROWS = OpDef(
    "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) -> "
    "output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
    on_host=True,
)
FILL_EMPTY_ROWS_GRAD = OpDef(
    "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> d_values: T, "
    "d_default_value: T",
    on_host=True,
)
FILL_EMPTY_ROWS_GRAD.shape(lambda places, grad: [places.shape, []])
FILL_EMPTY_ROWS_GRAD.kernel(lambda places, grad: (grad[places], np.delete(grad, places).sum()))


def sparse_fill_empty_rows(
    sp_input: Any, default_value: Any, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    indices, values, shape = parts(sp_input)
    indices, values, is_empty, _ = FILL_EMPTY_ROWS(indices, values, shape, default_value, name=name)
    return SparseTensor(indices, values, shape), is_empty


@FILL_EMPTY_ROWS.shape
def _(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> Any:
    return [*part_shapes(shape.shape[0])[:2], (static_ints(shape) or [None])[:1], values.shape]


@FILL_EMPTY_ROWS.kernel
def _(indices: np.ndarray, values: np.ndarray, shape: np.ndarray, default: np.ndarray) -> Arrays:
    check_bounds(indices[:, :1], shape[:1])
    is_empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.flatnonzero(is_empty)[:, None] * (np.arange(len(shape)) == 0)
    filled = np.concatenate([indices, added])
    order = np.argsort(filled[:, 0], kind="stable")
    values = np.concatenate([values, np.full(len(added), default)])
    return filled[order], values[order], is_empty, np.argsort(order)[: len(indices)]


@FILL_EMPTY_ROWS.gradient
def _(op: Operation, _indices: Any, grad: Tensor, *others: Any) -> list[Any]:
    to_values, to_default = FILL_EMPTY_ROWS_GRAD(op.outputs[3], grad)
    return [None, to_values, None, to_default]
