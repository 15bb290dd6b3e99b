"""Slices: tf.slice, tf.strided_slice and `tensor[...]`."""

import builtins
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    Dimension,
    OpDef,
    Operation,
    Operators,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
    unknown_shape,
)
from evergraph.ops.arrays.common import bracketed, flip, invalid
from evergraph.ops.static import static_ints, static_shape
from evergraph.ops.values import Value

__all__ = ["slice", "strided_slice"]

SLICE = OpDef(
    "Slice(input: T, #begin: Index, #size: Index) -> T",
    traceable=True,
    moves_data=True,
    Index=attr.INDEX,
)


def slice(input_: Any, begin: TensorLike, size: Any, name: str | None = None) -> Tensor:
    """The block that starts at `begin` and has the shape `size`. A size of -1 runs to the end."""
    if has_dtype(size) and not has_dtype(begin):
        return SLICE(input_, begin, size, Index=size.dtype, name=name)
    return SLICE(input_, begin, size, name=name)


def slice_sizes(shape: Sequence[Any], begin: Sequence[Any], size: Sequence[Any]) -> list[Any]:
    """The sizes of a Slice, checked. Any number may be None, for unknown."""
    if not len(shape) == len(begin) == len(size):
        raise ValueError(
            f"Expected begin and size arguments to be 1-D tensors of size {len(shape)}, but got "
            f"{bracketed(begin)} and {bracketed(size)}"
        )
    sizes = []
    for axis, (whole, start, count) in enumerate(zip(shape, begin, size)):
        room = None if whole is None or start is None else whole - start
        if room is not None and not 0 <= start <= whole:
            raise ValueError(f"Expected begin[{axis}] in [0, {whole}], but got {start}")
        if count is not None and (count < -1 or (room is not None and count > room)):
            raise ValueError(f"Expected size[{axis}] in [0, {room}], but got {count}")
        sizes.append(room if count == -1 else count)
    return sizes


@SLICE.shape
def _(x: Tensor, begin: Tensor, size: Tensor) -> Any:
    begin.shape.with_rank(1).merge_with(size.shape)
    known = [x.shape.sizes, static_ints(begin), static_ints(size)]
    rank = next((len(each) for each in known if each is not None), None)
    if rank is None:
        return None
    shape, starts, counts = ([None] * rank if each is None else each for each in known)
    try:
        return slice_sizes(shape, starts, counts)
    except ValueError:
        # A slice that does not fit is an error only if it is run.
        return slice_sizes([None] * len(shape), starts, counts)


@SLICE.kernel
def _(x: Value, begin: list[int], size: list[int]) -> Value:
    sizes = slice_sizes(x.shape, begin, size)
    return x[tuple(builtins.slice(start, start + n) for start, n in zip(begin, sizes))]


@SLICE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    x, begin, _ = op.inputs
    y, starts = op.outputs[0], static_ints(begin)
    paddings: Any
    if starts is not None and None not in starts and x.shape.is_fully_defined() and _is_static(y):
        ends = np.subtract(x.shape.as_list(), y.shape.as_list()) - starts
        paddings = np.stack([starts, ends], 1).astype(np.int32)
    else:
        after = ops.shape(x, out_type=begin.dtype) - ops.shape(y, out_type=begin.dtype) - begin
        paddings = ops.stack([begin, after], 1)
    result = ops.pad(grad, paddings)
    result.set_shape(x.shape)
    return [result, None, None]


def _is_static(x: Tensor) -> bool:
    return x.shape.is_fully_defined()


MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
MASK_ATTRS: dict[str, Any] = dict.fromkeys(MASKS, attr.INT(0))
_BOUNDS = "#begin: Index, #end: Index, #strides: Index"
STRIDED_SLICE = OpDef(
    f"StridedSlice(input: T, {_BOUNDS}) -> T",
    traceable=True,
    moves_data=True,
    Index=attr.INDEX,
    **MASK_ATTRS,
)
STRIDED_SLICE_GRAD = OpDef(
    f"StridedSliceGrad(#shape: Index, {_BOUNDS}, dy: T) -> T",
    moves_data=True,
    Index=attr.INDEX,
    **MASK_ATTRS,
)


def python_index(
    rank: int,
    begin: Sequence[Any],
    end: Sequence[Any],
    strides: Sequence[Any],
    masks: Mapping[str, Any],
) -> tuple[Any, ...]:
    """The NumPy index that a StridedSlice stands for; `masks` is the op's attributes.

    It has a slice (whose step may be negative) or an int for each of the `rank` axes, and None for
    each new one.
    """
    if not len(begin) == len(end) == len(strides):
        raise ValueError("Expected begin, end, and strides to be 1D equal size tensors")
    index: list[Any] = []
    ellipsis = None
    for place, (start, stop, step) in enumerate(zip(begin, end, strides)):
        bit = 1 << place
        if masks["ellipsis_mask"] & bit:
            if ellipsis is not None:
                raise ValueError("Multiple ellipses in slice spec not allowed")
            ellipsis = place
        elif masks["new_axis_mask"] & bit:
            index.append(None)
        elif step == 0:
            raise ValueError(f"strides[{place}] must be non-zero")
        elif masks["shrink_axis_mask"] & bit:
            index.append(start)
        else:
            start = None if masks["begin_mask"] & bit else start
            index.append(builtins.slice(start, None if masks["end_mask"] & bit else stop, step))
    spare = rank - sum(item is not None for item in index)
    if spare < 0:
        raise ValueError(f"Index out of range using input dim {rank}; input has only {rank} dims")
    place = len(index) if ellipsis is None else ellipsis
    index[place:place] = [builtins.slice(None, None, 1)] * spare
    return tuple(index)


def forward_index(shape: Sequence[int], index: Sequence[Any]) -> tuple[tuple[Any, ...], list[int]]:
    """The same elements with positive steps, as torch needs, and the result's axes to flip."""
    items, flips, axis, result_axis = list(index), [], 0, 0
    for place, item in enumerate(items):
        if isinstance(item, int):
            _check_position(item, shape[axis], axis)
            result_axis -= 1
        elif item is not None and item.step < 0:
            picked = range(*item.indices(shape[axis]))[::-1]
            bounds = (picked[0], picked[-1] + 1, picked.step) if picked else (0, 0, 1)
            items[place] = builtins.slice(*bounds)
            flips.append(result_axis)
        axis += item is not None
        result_axis += 1
    return tuple(items), flips


def _check_position(position: int, size: int, axis: int) -> None:
    if not -size <= position < size:
        raise ValueError(f"slice index {position} of dimension {axis} out of bounds")


def assign_slice(target: Value, index: Sequence[Any], value: Value) -> Value:
    """Writes `value` over `target[index]`, in place."""
    forward, flips = forward_index(target.shape, index)
    part = target[forward]
    if not part.numel():
        return target
    if part.shape != value.shape:
        raise invalid(
            f"The slice has shape {bracketed(part.shape)}, but its value {bracketed(value.shape)}"
        )
    part.copy_(flip(value, flips))
    return target


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    if strides is None:
        strides = ops.ones_like(begin)
    masks = dict(zip(MASKS, (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)))
    index_type = next((each.dtype for each in (begin, end, strides) if has_dtype(each)), None)
    result = STRIDED_SLICE(input_, begin, end, strides, Index=index_type, name=name, **masks)
    if var is not None:

        def assign(val: Any, name: str | None = None) -> Tensor:
            name = name or f"{result.op.name}/_assign/"
            return var._strided_slice_assign(*result.op.inputs[1:], val, name=name, **masks)

        result.assign = assign
    return result


_UNKNOWN: Any = object()


@STRIDED_SLICE.shape
def _(x: Tensor, *bounds: Tensor, op: Operation) -> Any:
    known = [static_ints(each) for each in bounds if each.shape.with_rank(1)]
    count = next((len(each) for each in known if each is not None), None)
    if count is None or not x.shape:
        return None
    begin, end, strides = (
        [_UNKNOWN if n is None else n for n in each or [None] * count] for each in known
    )
    sizes, axes = [], enumerate(x.shape.as_list())
    for item in python_index(len(x.shape), begin, end, strides, op.attrs):
        axis, size = (0, 1) if item is None else next(axes)
        if item is None:
            sizes.append(size)
        elif isinstance(item, builtins.slice):
            is_known = size is not None and _UNKNOWN not in (item.start, item.stop, item.step)
            sizes.append(len(range(*item.indices(size))) if is_known else None)
        elif item is not _UNKNOWN and size is not None:
            _check_position(item, size, axis)
    return sizes


@STRIDED_SLICE.kernel
def _(x: Value, begin: list[int], end: list[int], strides: list[int], *, op: Operation) -> Value:
    forward, flips = forward_index(x.shape, python_index(x.ndim, begin, end, strides, op.attrs))
    return flip(x[forward], flips)


def _masks_of(op: Operation) -> dict[str, Any]:
    return {name: op.attrs[name] for name in MASKS}


@STRIDED_SLICE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    x, *bounds = op.inputs
    shape = ops.shape(x, out_type=op.attrs["Index"])
    return [STRIDED_SLICE_GRAD(shape, *bounds, grad, **_masks_of(op)), None, None, None]


@STRIDED_SLICE_GRAD.shape
def _(shape: Tensor, *others: Tensor) -> Any:
    return static_shape(shape) if shape.shape else unknown_shape()


@STRIDED_SLICE_GRAD.kernel
def _(shape: list[int], begin: Any, end: Any, strides: Any, dy: Value, *, op: Operation) -> Value:
    index = python_index(len(shape), begin, end, strides, op.attrs)
    return assign_slice(dy.new_zeros(shape), index, dy)


@STRIDED_SLICE_GRAD.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    return [None] * 4 + [STRIDED_SLICE(grad, *op.inputs[1:4], **_masks_of(op))]


def _position(item: Any) -> Any:
    if isinstance(item, numbers.Integral | Dimension):
        return int(item)
    if has_dtype(item) or isinstance(item, np.ndarray):
        is_index = dtypes.as_dtype(item.dtype).base_dtype in (dtypes.int32, dtypes.int64)
        if is_index and not (item.shape and len(item.shape)):
            return item if has_dtype(item) else int(item)
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar "
        f"tf.int32/tf.int64 tensors are valid indices, got {item!r}. To pick by a list or tensor "
        "of indices use tf.gather, and to divide indices use //."
    )


def _bounds_and_masks(key: Sequence[Any]) -> tuple[list[tuple[Any, Any, Any]], dict[str, int]]:
    bounds, masks = [], dict.fromkeys(MASKS, 0)
    for place, item in enumerate(key):
        if isinstance(item, builtins.slice):
            parts = zip((item.start, item.stop, item.step), (0, 0, 1))
            start, stop, step = (usual if n is None else _position(n) for n, usual in parts)
            masks["begin_mask"] |= (item.start is None) << place
            masks["end_mask"] |= (item.stop is None) << place
        elif item is None or item is Ellipsis:
            start, stop, step = 0, 0, 1
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << place
        else:
            start = _position(item)
            stop, step = start + 1, 1
            masks["shrink_axis_mask"] |= 1 << place
        bounds.append((start, stop, step))
    return bounds, masks


def _index_vector(items: Sequence[Any], dtype: Any) -> Tensor:
    if any(map(has_dtype, items)):
        return ops.stack([ops.cast(item, dtype) if has_dtype(item) else item for item in items])
    clipped = [max(int(dtype.min), min(item, int(dtype.max))) for item in items]
    return ops.constant(np.array(clipped, dtype.as_numpy_dtype), name="stack")


def _is_mask(key: Any) -> bool:
    has_type = has_dtype(key) or isinstance(key, np.ndarray)
    return isinstance(key, bool) or (has_type and dtypes.as_dtype(key.dtype).is_bool)


def get_item(self: Any, key: Any) -> Tensor:
    if _is_mask(key):
        return ops.boolean_mask(self, key)
    with name_scope(None, "strided_slice", [self]) as scope:
        bounds, masks = _bounds_and_masks(key if isinstance(key, list | tuple) else [key])
        wide = any(has_dtype(n) and n.dtype.size == 8 for each in bounds for n in each)
        begin, end, strides = (
            _index_vector([each[part] for each in bounds], dtypes.int64 if wide else dtypes.int32)
            for part in range(3)
        )
        var = self if hasattr(self, "_strided_slice_assign") else None
        x = convert_to_tensor(self)
        return strided_slice(x, begin, end, strides, var=var, name=scope, **masks)


Operators.__getitem__ = get_item  # type: ignore[assignment]
