"""The TensorList ops, which carry TensorArrays and the values that a loop saves for its gradient.

An op that serves a TensorArray has the attribute `_array`: it writes each place only once.
With `_grows`, it may write past the end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import OpDef, Operation, Tensor, TensorShape, attr, convert_to_tensor
from evergraph.ops.control.list_table import TableList
from evergraph.ops.control.list_value import TensorList
from evergraph.ops.static import static_shape
from evergraph.ops.values import split_rows, together, torch_dtype

_ANY_SHAPE = -1
_invalid = errors.InvalidArgumentError.of


def _list_op(signature: str, **attrs: Any) -> OpDef:
    """An op that gives a list, which to the graph is a scalar."""
    definition = OpDef(signature, traceable=True, element_dtype=attr.TYPE, **attrs)
    definition.shape(lambda *inputs: [])
    return definition


def shape_input(shape: TensorShape) -> Tensor:
    """A static shape as these ops take it, with -1 for what is unknown."""
    sizes = _ANY_SHAPE if shape.sizes is None else [-1 if n is None else n for n in shape.sizes]
    return ops.constant(sizes, dtypes.int32, name="element_shape")


def _described(element_shape: Tensor) -> TensorShape:
    return static_shape(element_shape) if element_shape.shape.rank == 1 else TensorShape(None)


def _is_known(sizes: Any) -> bool:
    return isinstance(sizes, list) and -1 not in sizes


def zeros(sizes: Sequence[int], dtype: DType) -> Any:
    if dtype is dtypes.variant:
        return TensorList()
    if dtype is dtypes.string:
        return np.full(sizes, b"", object)
    return torch.zeros(sizes, dtype=torch_dtype(dtype))


def _unwritten(items: TensorList, index: int, sizes: Any, dtype: DType) -> Any:
    """The zeros that an unwritten element reads as."""
    if not _is_known(sizes):
        if not (others := items.written()):
            raise _invalid(
                f"Could not read from TensorArray index {index} because it has not yet been "
                "written to. It reads as zeros only if element_shape is fully defined."
            )
        sizes = list(getattr(next(iter(others.values())), "shape", ()))
    return zeros(sizes, dtype)


def check_read(items: TensorList, index: int) -> None:
    if not 0 <= index < len(items):
        raise _invalid(f"Tried to read from index {index} but array size is: {len(items)}")


def _check_write(items: TensorList, index: int, op: Operation) -> None:
    if index < 0 or (index >= len(items) and not op.attrs.get("_grows")):
        raise _invalid(
            f"Tried to write to index {index} but array is not resizeable and size is: {len(items)}"
        )
    if op.attrs.get("_array") and items.get(index) is not None:
        raise _invalid(
            f"Could not write to TensorArray index {index} because it has already been written to."
        )


def rows_of(value: Any) -> Sequence[Any]:
    if not value.shape:
        raise _invalid("Input value for unpack must be at least a vector but received a scalar")
    return split_rows(value)


def _is_every_index(items: TensorList, indices: Sequence[int]) -> bool:
    return list(indices) == list(range(len(items)))


def _list_of_rows(value: Any) -> TensorList:
    """A tensor stays whole, which is how a compiled loop wants it."""
    is_table = isinstance(value, torch.Tensor) and value.ndim and len(value)
    return TableList.of_rows(value) if is_table else TensorList.of(rows_of(value))


def stacked(items: TensorList, indices: Sequence[int], sizes: Any, dtype: DType) -> Any:
    if not indices:
        if not _is_known(sizes):
            raise errors.UnimplementedError.of(
                "Tensor array has size zero, but its element shape is not fully defined. Give the "
                "TensorArray an element_shape."
            )
        return zeros([0, *sizes], dtype)
    is_whole = type(items) is TableList and _is_every_index(items, indices)
    if is_whole and (table := items.all_rows(sizes)) is not None:  # type: ignore[attr-defined]
        return table
    rows = [items.get(index) for index in indices]
    if missing := [index for index, row in zip(indices, rows) if row is None]:
        blank = _unwritten(items, missing[0], sizes, dtype)
        rows = [blank if row is None else row for row in rows]
    for index, row in zip(indices, rows):
        if row.shape != rows[0].shape:
            raise _invalid(
                f"TensorArray has inconsistent shapes. Index {indices[0]} has shape: "
                f"{list(rows[0].shape)} but index {index} has shape: {list(row.shape)}"
            )
    return np.stack(rows) if dtype is dtypes.string else torch.stack(list(together(rows)))


EMPTY = _list_op("EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> variant")
EMPTY.kernel(lambda element_shape, most: TensorList())
EMPTY.no_gradient()


def empty_list(dtype: DType) -> Tensor:
    return EMPTY(_ANY_SHAPE, -1, element_dtype=dtype)


RESERVE = _list_op("TensorListReserve(element_shape: shape_type, #num_elements: int32) -> variant")
RESERVE.no_gradient()


@RESERVE.kernel
def _(element_shape: Any, length: int) -> TensorList:
    if not isinstance(length, int) or length < 0:
        raise _invalid(f"Size should be a scalar >= 0, but is {length}.")
    return TensorList(length)


LENGTH = OpDef("TensorListLength(input_handle: variant) -> int32", traceable=True)
LENGTH.shape(lambda items: [])
LENGTH.kernel(lambda items: torch.tensor(len(items), dtype=torch.int32, device="cpu"))
LENGTH.no_gradient()


def _blank_like(items: Tensor, dtype: DType) -> Tensor:
    return RESERVE(_ANY_SHAPE, LENGTH(items), element_dtype=dtype)


RESIZE = OpDef("TensorListResize(input_handle: variant, #size: int32) -> variant", traceable=True)
RESIZE.shape(lambda items, size: [])
RESIZE.gradient(lambda op, grad: [RESIZE(grad, LENGTH(op.inputs[0])), None])


@RESIZE.kernel
def _(items: TensorList, size: int) -> TensorList:
    if size < 0:
        raise _invalid(f"TensorListSlice expects size to be non-negative. Got: {size}")
    return items.resized(size)


GET_ITEM = OpDef(
    "TensorListGetItem(input_handle: variant, #index: int32, #element_shape: int32)"
    " -> element_dtype",
    traceable=True,
)
GET_ITEM.shape(lambda items, index, element_shape: _described(element_shape))


def item_at(items: TensorList, index: int, sizes: Any, dtype: DType) -> Any:
    check_read(items, index)
    item = items.get(index)
    return _unwritten(items, index, sizes, dtype) if item is None else item


@GET_ITEM.kernel
def _(items: TensorList, index: int, sizes: Any, *, element_dtype: DType) -> Any:
    return item_at(items, index, sizes, element_dtype)


@GET_ITEM.gradient
def _(op: Operation, grad: Any) -> list[Tensor | None]:
    items, index, _ = op.inputs
    blank = _blank_like(items, op.attrs["element_dtype"])
    return [SET_ITEM(blank, index, grad, _array=True), None, None]


SET_ITEM = _list_op(
    "TensorListSetItem(input_handle: variant, #index: int32, item: element_dtype) -> variant"
)


@SET_ITEM.kernel
def _(items: TensorList, index: int, item: Any, *, op: Operation) -> TensorList:
    _check_write(items, index, op)
    return items.with_item(index, item)


def _before_write(op: Operation, grad: Tensor) -> Tensor:
    """The gradient of the list that a write was given."""
    # What a write-once op filled was blank before, so no earlier op will look at that place.
    if not op.attrs.get("_array"):
        _, first, second = op.inputs
        if op.definition is SET_ITEM:
            grad = SET_ITEM(grad, first, ops.zeros_like(second))
        else:
            grad = SCATTER(grad, ops.zeros_like(first), second)
    return RESIZE(grad, LENGTH(op.inputs[0])) if op.attrs.get("_grows") else grad


@SET_ITEM.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, index, item = op.inputs
    picked = GET_ITEM(grad, index, ops.shape(item), element_dtype=item.dtype)
    return [_before_write(op, grad), None, picked]


PUSH_BACK = _list_op("TensorListPushBack(input_handle: variant, tensor: element_dtype) -> variant")
PUSH_BACK.kernel(lambda items, item: items.with_item(len(items), item))


@PUSH_BACK.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    item = op.inputs[1]
    if item.dtype is not dtypes.variant:
        return list(POP_BACK(grad, ops.shape(item), element_dtype=item.dtype))
    rest, last = POP_BACK(grad, shape_input(item.shape), element_dtype=item.dtype)
    # An unwritten list has no length of its own.
    return [rest, RESIZE(last, LENGTH(item))]


POP_BACK = OpDef(
    "TensorListPopBack(input_handle: variant, #element_shape: int32)"
    " -> output_handle: variant, tensor: element_dtype",
    traceable=True,
)
POP_BACK.shape(lambda items, element_shape: [[], _described(element_shape)])


@POP_BACK.kernel
def _(items: TensorList, sizes: Any, *, element_dtype: DType) -> tuple[TensorList, Any]:
    if not len(items):
        raise _invalid("Trying to pop from an empty list.")
    last = len(items) - 1
    return items.resized(last), item_at(items, last, sizes, element_dtype)


@POP_BACK.gradient
def _(op: Operation, rest: Tensor | None, item: Any) -> list[Tensor | None]:
    rest = _blank_like(op.outputs[0], op.attrs["element_dtype"]) if rest is None else rest
    if item is None:
        return [RESIZE(rest, LENGTH(op.inputs[0])), None]
    return [PUSH_BACK(rest, item), None]


FROM_TENSOR = _list_op(
    "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> variant"
)
FROM_TENSOR.kernel(lambda value, element_shape: _list_of_rows(value))


def _row_shape(value: Tensor) -> Tensor:
    rows = value.shape[1:]
    return shape_input(rows) if rows.is_fully_defined() else ops.shape(value)[1:]


@FROM_TENSOR.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    value = op.inputs[0]
    return [STACK(grad, _row_shape(value), element_dtype=value.dtype), None]


STACK = OpDef(
    "TensorListStack(input_handle: variant, #element_shape: int32) -> element_dtype",
    traceable=True,
    num_elements=attr.INT(-1),
)


@STACK.shape
def _(items: Tensor, element_shape: Tensor, *, num_elements: int) -> TensorShape:
    return TensorShape([None if num_elements < 0 else num_elements]) + _described(element_shape)


@STACK.kernel
def _(items: TensorList, sizes: Any, *, element_dtype: DType) -> Any:
    return stacked(items, range(len(items)), sizes, element_dtype)


STACK.gradient(lambda op, grad: [FROM_TENSOR(grad, _ANY_SHAPE), None])

GATHER = OpDef(
    "TensorListGather(input_handle: variant, #indices: int32, #element_shape: int32)"
    " -> element_dtype",
    traceable=True,
)
GATHER.shape(lambda items, indices, shape: indices.shape.with_rank(1) + _described(shape))


@GATHER.kernel
def _(items: TensorList, indices: list[int], sizes: Any, *, element_dtype: DType) -> Any:
    for index in (min(indices), max(indices)) if indices else ():
        check_read(items, index)
    return stacked(items, indices, sizes, element_dtype)


@GATHER.gradient
def _(op: Operation, grad: Any) -> list[Tensor | None]:
    items, indices, _ = op.inputs
    distinct, places = ops.unique(indices)
    sums = ops.unsorted_segment_sum(convert_to_tensor(grad), places, ops.size(distinct))
    return [SCATTER(_blank_like(items, sums.dtype), sums, distinct, _array=True), None, None]


SCATTER = _list_op(
    "TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype,"
    " #indices: int32) -> variant"
)


@SCATTER.kernel
def _(items: TensorList, value: Any, indices: list[int], *, op: Operation) -> TensorList:
    if items.is_blank and value.shape[:1] == (len(items),) and _is_every_index(items, indices):
        return _list_of_rows(value)
    rows = rows_of(value)
    if len(rows) != len(indices):
        raise _invalid(
            f"Expected len(indices) == values.shape[0], but saw: {len(indices)} vs. {len(rows)}"
        )
    for index in indices:
        _check_write(items, index, op)
    if op.attrs.get("_array") and len(set(indices)) < len(indices):
        raise _invalid("Could not write to a TensorArray index that has already been written to.")
    return items.with_items(dict(zip(indices, rows)))


@SCATTER.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, value, indices = op.inputs
    rows = GATHER(grad, indices, _row_shape(value), element_dtype=value.dtype)
    return [_before_write(op, grad), rows, None]


CONCAT = OpDef(
    "TensorListConcatV2(input_handle: variant, #element_shape: shape_type, #leading_dims: int64)"
    " -> tensor: element_dtype, lengths: int64",
    traceable=True,
)
CONCAT.shape(lambda items, shape, leading: [[None] + _described(shape)[1:], [None]])


def joined(items: TensorList, sizes: Any, lengths: list[int], dtype: DType) -> tuple[Any, Any]:
    """The elements end to end and their lengths. `lengths` gives those of unwritten ones."""
    rest = sizes[1:] if isinstance(sizes, list) else sizes
    parts = [items.get(index) for index in range(len(items))]
    for index, part in enumerate(parts):
        if part is None:
            wanted = [lengths[index], *rest] if lengths and _is_known(rest) else sizes
            parts[index] = _unwritten(items, index, wanted, dtype)
        elif not part.shape:
            raise _invalid(
                f"Concat saw a scalar shape at index {index} but requires at least vectors."
            )
    counts = torch.tensor([part.shape[0] for part in parts], dtype=torch.int64, device="cpu")
    if not parts:
        return stacked(items, [], rest, dtype), counts
    if dtype is dtypes.string:
        return np.concatenate(parts), counts
    return torch.cat(list(together(parts))), counts


@CONCAT.kernel
def _(items: TensorList, sizes: Any, lengths: list[int], *, element_dtype: DType) -> Any:
    return joined(items, sizes, lengths, element_dtype)


CONCAT.gradient(lambda op, grad, _: [SPLIT(grad, _ANY_SHAPE, op.outputs[1]), None, None])

SPLIT: OpDef = _list_op(
    "TensorListSplit(tensor: element_dtype, element_shape: shape_type, #lengths: int64) -> variant"
)


def pieces_of(value: Any, lengths: list[int]) -> list[Any]:
    if not value.shape or sum(lengths) != value.shape[0] or min(lengths, default=0) < 0:
        raise _invalid(
            "Expected sum of lengths to be equal to values.shape[0], but lengths are "
            f"{lengths} and value's shape is: {list(value.shape)}"
        )
    ends = np.cumsum(lengths, dtype=int).tolist()
    return [value[end - length : end] for length, end in zip(lengths, ends)]


SPLIT.kernel(lambda value, element_shape, lengths: TensorList.of(pieces_of(value, lengths)))


@SPLIT.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    value, _, lengths = op.inputs
    shape = ops.concat([[-1], _row_shape(value)], 0)
    return [CONCAT(grad, shape, lengths, element_dtype=value.dtype)[0], None, None]
