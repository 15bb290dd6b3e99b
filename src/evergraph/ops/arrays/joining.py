"""Joining tensors and taking them apart: stack, unstack, concat and split."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    merge_sizes,
    name_scope,
    unknown_shape,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.arrays.common import (
    INDEX32,
    also_spelled,
    bracketed,
    invalid,
    only,
    positive_axis,
    size_along,
)
from evergraph.ops.static import static_int, static_ints
from evergraph.ops.values import Value

__all__ = ["concat", "pack", "parallel_stack", "split", "split_v", "stack", "unpack", "unstack"]

PACK = OpDef("Pack(values: N*T) -> T", traceable=True, moves_data=True, axis=attr.INT(0))


def _holds_tensors(value: Any) -> bool:
    return any(map(_holds_tensors, value)) if isinstance(value, list | tuple) else has_dtype(value)


def _stacked(values: Any, axis: int, name: str | None) -> Tensor:
    """Nested lists are stacked first, so that literals beside them take their type."""
    with name_scope(name, "stack", values) as scope:
        items = [
            _stacked(item, 0, f"values_{index}")
            if isinstance(item, list | tuple) and _holds_tensors(item)
            else item
            for index, item in enumerate(values)
        ]
        return PACK(items, axis=axis, name=scope)


@overloadable
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """The tensors, all of one shape, side by side along a new axis."""
    if axis == 0 and not (isinstance(values, list | tuple) and _holds_tensors(values)):
        return convert_to_tensor(values, name=name)
    return _stacked(list(values), axis, name)


def pack(values: Any, axis: int = 0, name: str | None = "pack") -> Tensor:
    return stack(values, axis, name)


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    return stack(values, name=name)


@PACK.shape
def _(values: list[Tensor], *, axis: int) -> Any:
    if not values:
        raise ValueError("There must be at least one tensor to stack")
    common = unknown_shape()
    for value in values:
        if not common.is_compatible_with(value.shape):
            same_rank = common.rank == value.shape.rank
            problem = "Dimensions must be equal" if same_rank else "Shapes must be equal rank"
            raise ValueError(f"{problem}, but {common} and {value.shape} are not compatible")
        common = common.merge_with(value.shape)
    if not common:
        return None
    sizes = common.as_list()
    sizes.insert(positive_axis(axis, len(sizes) + 1), len(values))
    return sizes


def _boxed(variant: Any) -> np.ndarray:
    if isinstance(variant, np.ndarray):
        return variant
    box = np.empty((), object)
    box[()] = variant
    return box


@PACK.kernel
def _(values: list[Value], *, axis: int, T: dtypes.DType) -> Any:
    if T is dtypes.variant:
        return np.stack([_boxed(each) for each in values], axis)
    try:
        return values[0].unsqueeze(axis) if len(values) == 1 else torch.stack(values, axis)
    except RuntimeError:
        for index, value in enumerate(values):
            if value.shape != values[0].shape:
                raise invalid(
                    f"Shapes of all inputs must match: values[0].shape = "
                    f"{bracketed(values[0].shape)} != values[{index}].shape = "
                    f"{bracketed(value.shape)}"
                ) from None
        raise


PACK.gradient(lambda op, grad: unstack(grad, op.attrs["N"], op.attrs["axis"]))

UNPACK = OpDef("Unpack(value: T) -> num*T", traceable=True, moves_data=True, axis=attr.INT(0))


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """A list of the tensor's slices along an axis, each without that axis."""
    if num is None:
        value = convert_to_tensor(value)
        if value.shape:
            num = value.shape.as_list()[positive_axis(axis, len(value.shape))]
    if num is None:
        raise ValueError(
            f"Cannot infer num from shape {value.shape}. Pass num=, or give the size with "
            "set_shape."
        )
    return UNPACK(value, num=num, axis=axis, name=name)


def unpack(
    value: Any, num: int | None = None, axis: int = 0, name: str | None = "unpack"
) -> list[Tensor]:
    return unstack(value, num, axis, name)


@UNPACK.shape
def _(value: Tensor, *, num: int, axis: int) -> Any:
    if not value.shape:
        return None
    sizes = value.shape.as_list()
    merge_sizes(sizes.pop(positive_axis(axis, len(sizes))), num)
    return TensorShape(sizes)


@UNPACK.kernel
def _(value: Value, *, num: int, axis: int) -> Sequence[Value]:
    if value.shape[positive_axis(axis, value.ndim)] != num:
        raise invalid(
            f"Input shape axis {axis} must equal {num}, got shape {bracketed(value.shape)}"
        )
    return value.unbind(axis)


def _dense_grads(op: Operation, grads: Sequence[Any]) -> list[Any]:
    return [ops.zeros_like(y) if grad is None else grad for y, grad in zip(op.outputs, grads)]


UNPACK.gradient(lambda op, *grads: stack(_dense_grads(op, grads), op.attrs["axis"]))

CONCAT_V2 = OpDef(
    "ConcatV2(values: N*T, #axis: Tidx) -> T", traceable=True, moves_data=True, Tidx=INDEX32
)
CONCAT = OpDef("Concat(#concat_dim: int32, values: N*T) -> T", traceable=True, moves_data=True)


def _concat(values: Any, axis: Any, name: str | None) -> Tensor:
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        return ops.identity(values[0], name)
    return CONCAT_V2(values, axis, name=name)


def _old_concat(concat_dim: Any, values: Any, name: str | None = "concat") -> Tensor:
    return _concat(values, concat_dim, name)


def _is_old_concat(*args: Any, **keywords: Any) -> bool:
    if "concat_dim" in keywords or not args:
        return "concat_dim" in keywords
    if isinstance(args[0], list | tuple):
        return False
    list_second = len(args) > 1 and isinstance(args[1], list | tuple)
    return isinstance(args[0], numbers.Integral) or list_second or "values" in keywords


@also_spelled(
    _old_concat,
    _is_old_concat,
    "Expected int32, got list containing Tensors. Since TensorFlow 1.0 the axis comes last: "
    "write tf.concat(values, axis), or run without --release.",
)
@overloadable
def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """The tensors end to end along an axis that they have."""
    return _concat(values, axis, name)


@CONCAT_V2.shape
def _concat_shape(values: list[Tensor], axis: Tensor) -> Any:
    if not values:
        raise ValueError("List argument 'values' is shorter than the minimum length 2")
    axis.shape.with_rank_at_most(1)
    known = [value.shape.as_list() for value in values if value.shape]
    if not known:
        return None
    rank, along = len(known[0]), static_int(axis)
    if rank == 0:
        raise ValueError("Can't concatenate scalars (use tf.stack instead)")
    for sizes in known:
        if len(sizes) != rank:
            raise ValueError(f"Shape must be rank {rank} but is rank {len(sizes)}")
    if along is None:
        return unknown_shape(rank)
    along = positive_axis(along, rank, "the concatenating axis")
    lengths = [sizes.pop(along) for sizes in known]
    merged = known[0]
    for sizes in known[1:]:
        merged = list(map(merge_sizes, merged, sizes))
    merged.insert(along, None if None in lengths or len(known) < len(values) else sum(lengths))
    return merged


@CONCAT_V2.kernel
def _concat_kernel(values: list[Value], axis: Any) -> Value:
    try:
        return torch.cat(values, only(axis))
    except RuntimeError:
        if all(value.ndim == 0 for value in values):
            return torch.stack(values)
        same_rank = len({value.ndim for value in values}) == 1
        shapes = " vs. ".join(bracketed(value.shape) for value in values)
        raise invalid(
            f"ConcatOp : {'Dimensions' if same_rank else 'Ranks'} of inputs should match: {shapes}"
        ) from None


def _rows_of_parts(grad: IndexedSlices, values: Sequence[Tensor]) -> list[IndexedSlices]:
    """Gives each sliced row to the tensor that it came from."""
    indices, start = grad.indices, 0
    parts = []
    for value in values:
        end = start + size_along(value, 0, indices.dtype)
        inside = ops.logical_and(indices >= start, indices < end)
        kept = ops.reshape(ops.where(inside), [-1])
        rows, places = ops.gather(grad.values, kept), ops.gather(indices, kept) - start
        parts.append(IndexedSlices(rows, places, ops.shape(value)))
        start = end
    return parts


def _concat_gradient(values: Sequence[Tensor], axis: Tensor, grad: Any) -> list[Any]:
    along = static_int(axis)
    rank = next((len(value.shape) for value in values if value.shape), None)
    if along is not None and rank is not None:
        along %= rank
    if isinstance(grad, IndexedSlices) and along is not None and along >= 0:
        if along == 0:
            return _rows_of_parts(grad, values)
        parts = _concat_gradient(values, axis, grad.values)
        return [IndexedSlices(p, grad.indices, ops.shape(x)) for p, x in zip(parts, values)]
    sizes: list[Any] = [None if along is None else x.shape[along].value for x in values]
    if sizes.count(None) > 1:
        sizes = [size_along(x, axis if along is None else along) for x in values]
    sizes = [-1 if size is None else size for size in sizes]
    return SPLIT_V(grad, sizes, ops.cast(axis, dtypes.int32), num_split=len(values))


CONCAT_V2.gradient(lambda op, grad: [*_concat_gradient(op.inputs[:-1], op.inputs[-1], grad), None])
CONCAT.shape(lambda axis, values: _concat_shape(values, axis))
CONCAT.kernel(lambda axis, values: _concat_kernel(values, axis))
CONCAT.gradient(lambda op, grad: [None, *_concat_gradient(op.inputs[1:], op.inputs[0], grad)])

CONCAT_OFFSET = OpDef("ConcatOffset(#concat_dim: int32, shape: N*int32) -> N*int32")
CONCAT_OFFSET.shape(lambda axis, shapes: [each.shape for each in shapes])
CONCAT_OFFSET.no_gradient()


@CONCAT_OFFSET.kernel
def _(axis: int, shapes: list[Value]) -> Sequence[Value]:
    offsets = shapes[0].new_zeros(len(shapes), len(shapes[0]))
    starts = itertools.accumulate((int(shape[axis]) for shape in shapes[:-1]), initial=0)
    offsets[:, axis] = offsets.new_tensor(list(starts))
    return offsets.unbind()


SPLIT = OpDef("Split(#split_dim: int32, value: T) -> num_split*T", traceable=True, moves_data=True)
SPLIT_V = OpDef(
    "SplitV(value: T, #size_splits: Tlen, #split_dim: int32) -> num_split*T",
    traceable=True,
    moves_data=True,
    Tlen=attr.INDEX(dtypes.int64),
)


def _old_split(split_dim: Any, num_split: int, value: Any, name: str | None = "split") -> Any:
    return SPLIT(split_dim, value, num_split=num_split, name=name)


def _is_old_split(*args: Any, **keywords: Any) -> bool:
    if "split_dim" in keywords or "num_split" in keywords or not args:
        return "split_dim" in keywords or "num_split" in keywords
    if isinstance(args[0], numbers.Integral) or "value" in keywords:
        return True
    return len(args) > 2 and isinstance(args[0], Tensor) and args[0].shape.rank == 0


@also_spelled(
    _old_split,
    _is_old_split,
    "Input 'split_dim' of 'Split' Op does not match expected type of int32. Since TensorFlow 1.0 "
    "the axis comes last: write tf.split(value, num_or_size_splits, axis), or run without "
    "--release.",
)
def split(
    value: Any,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """A list of pieces along an axis: so many equal ones, or ones of the sizes listed."""
    parts = num_or_size_splits
    if not has_dtype(parts) and hasattr(parts, "__index__") and not getattr(parts, "ndim", 0):
        return SPLIT(axis, value, num_split=parts, name=name)
    return split_v(value, parts, axis, num, name)


def split_v(
    value: Any,
    size_splits: Any,
    split_dim: Any = 0,
    num: int | None = None,
    name: str | None = "split_v",
) -> list[Tensor]:
    sizes = convert_to_tensor(size_splits)
    if sizes.shape.rank == 0:
        raise ValueError(
            "Rank-0 tensors are not supported as the num_or_size_splits argument to split, and nor "
            f"are floats: give a Python int (divide with //), not {size_splits!r}."
        )
    num = sizes.shape[0].value if num is None else num
    if num is None:
        raise ValueError(f"Cannot infer num from shape {sizes.shape}. Pass num=.")
    return SPLIT_V(value, sizes, split_dim, num_split=num, name=name)


def _even_part(size: int, count: int) -> int:
    if count < 1 or size % count:
        raise ValueError(
            f"Dimension size must be evenly divisible by {count} but is {size}. Number of ways to "
            "split should evenly divide the split dimension"
        )
    return size // count


def part_sizes(total: int | None, sizes: list[Any]) -> list[Any]:
    """The sizes of a SplitV's parts, with a -1 worked out if it can be."""
    if sizes.count(-1) > 1 or any(size is not None and size < -1 for size in sizes):
        raise ValueError(f"size_splits can only have one -1, and nothing less, but is {sizes}")
    if total is None or None in sizes:
        return [None if size == -1 else size for size in sizes]
    rest = total - sum(size for size in sizes if size != -1)
    if rest < 0 or (rest and -1 not in sizes):
        raise ValueError(f"Sum of output sizes must match the size {total} of the split dimension")
    return [rest if size == -1 else size for size in sizes]


@SPLIT.shape
def _(axis: Tensor, value: Tensor, *, num_split: int) -> TensorShape:
    axis.shape.with_rank(0)
    along = static_int(axis)
    if along is None or not value.shape:
        return unknown_shape(value.shape.rank)
    sizes = value.shape.as_list()
    if sizes[positive_axis(along, len(sizes))] is not None:
        sizes[along] = _even_part(sizes[along], num_split)
    return TensorShape(sizes)


@SPLIT.kernel
def _(axis: int, value: Value, *, num_split: int) -> Sequence[Value]:
    size = _even_part(value.shape[positive_axis(axis, value.ndim)], num_split)
    return value.split_with_sizes([size] * num_split, axis)


@SPLIT_V.shape
def _(value: Tensor, size_splits: Tensor, axis: Tensor, *, num_split: int) -> Any:
    along = static_int(axis)
    if along is None or not value.shape:
        return unknown_shape(value.shape.rank)
    sizes = value.shape.as_list()
    along = positive_axis(along, len(sizes))
    parts = part_sizes(sizes[along], static_ints(size_splits) or [None] * num_split)
    return [[*sizes[:along], part, *sizes[along + 1 :]] for part in parts]


@SPLIT_V.kernel
def _(value: Value, sizes: list[int], axis: int, *, num_split: int) -> Sequence[Value]:
    if len(sizes) != num_split:
        raise invalid(f"size_splits must have {num_split} elements, but is {sizes}")
    total = value.shape[positive_axis(axis, value.ndim)]
    return value.split_with_sizes(part_sizes(total, sizes), axis)


SPLIT.gradient(lambda op, *grads: [None, concat(_dense_grads(op, grads), op.inputs[0])])
SPLIT_V.gradient(lambda op, *grads: [concat(_dense_grads(op, grads), op.inputs[2]), None, None])
