"""Writes to part of a variable: rows, elements and slices."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import errors
from evergraph.base.docstrings import documented
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.scattering import check_updates, flat_positions
from evergraph.ops.arrays.slicing import MASK_ATTRS, assign_slice, python_index
from evergraph.ops.state.cell import Cell
from evergraph.ops.values import Value, to_numpy

__all__ = [
    "batch_scatter_update", "count_up_to", "scatter_add", "scatter_div", "scatter_max",
    "scatter_min", "scatter_mul", "scatter_nd_add", "scatter_nd_sub", "scatter_nd_update",
    "scatter_sub", "scatter_update",
]  # fmt: skip

_invalid = errors.InvalidArgumentError.of
# Takes the table, a vector of rows, and one update a row.
Write = Callable[[Any, Value, Any], Any]


def checked_rows(indices: Value, cell: Cell) -> Value:
    """The indices as an int64 vector, all of them rows of the variable."""
    table = cell.current()
    if table.ndim == 0:
        raise _invalid(f"params must be at least 1-D, but {cell.name} is a scalar")
    rows, count = indices.reshape(-1).long(), table.shape[0]
    if len(rows):
        lowest, highest = torch.aminmax(rows)
        if lowest.item() < 0 or highest.item() >= count:
            place = int(((rows < 0) | (rows >= count)).nonzero()[0])
            raise _invalid(f"indices[{place}] = {int(rows[place])} is not in [0, {count})")
    return rows


def rounds_without_repeats(rows: Value) -> Iterator[Value]:
    """Places in `rows`: each row's first mention, then each second mention, and so on."""
    ordered, places = torch.sort(rows, stable=True)
    mention = torch.arange(len(rows), device=rows.device) - torch.searchsorted(ordered, ordered)
    by_mention = places[torch.argsort(mention, stable=True)]
    return iter(by_mention.split(torch.bincount(mention, minlength=1).tolist()))


def _replace(table: Any, rows: Value, updates: Any) -> None:
    """Of the updates to one row, the last stays."""
    distinct, from_end = np.unique(to_numpy(rows)[::-1], return_index=True)
    last = len(rows) - 1 - from_end
    table[distinct] = updates[last]


def _in_turn(combine: Callable[[Value, Value], Value]) -> Write:
    def write(table: Value, rows: Value, updates: Value) -> None:
        for picked in rounds_without_repeats(rows):
            table[rows[picked]] = combine(table[rows[picked]], updates[picked])

    return write


def _divide(x: Value, y: Value) -> Value:
    if x.is_floating_point() or x.is_complex():
        return x / y
    if not y.all():
        raise _invalid("Integer division by zero")
    return torch.div(x, y, rounding_mode="trunc")


def _add(table: Value, rows: Value, updates: Value) -> None:
    table.index_add_(0, rows, updates)


def _subtract(table: Value, rows: Value, updates: Value) -> None:
    table.index_add_(0, rows, updates, alpha=-1)


def _define(op_type: str, types: attr.Attr, locks: bool) -> tuple[OpDef, Callable[..., Tensor]]:
    definition = OpDef(
        f"{op_type}(ref: &T, indices: Tindices, updates: T) -> output_ref: &T",
        T=types,
        Tindices=attr.INDEX,
        use_locking=attr.BOOL(locks),
    )
    definition.no_gradient()

    def build(
        ref: Any,
        indices: TensorLike,
        updates: TensorLike,
        use_locking: Any = locks,
        name: str | None = None,
    ) -> Tensor:
        return definition(ref, indices, updates, use_locking=use_locking, name=name)

    return definition, build


def _rows_shape(ref: Tensor, indices: Tensor, updates: Tensor) -> TensorShape:
    if updates.shape.rank != 0:
        wanted = indices.shape.concatenate(ref.shape.with_rank_at_least(1)[1:])
        wanted.assert_is_compatible_with(updates.shape)
    return ref.shape


def _row_scatter(op_type: str, write: Write, types: attr.Attr) -> Callable[..., Tensor]:
    definition, build = _define(op_type, types, write is _replace)
    definition.shape(_rows_shape)

    @definition.kernel
    def _(cell: Cell, indices: Value, updates: Any) -> None:
        rows, sizes = checked_rows(indices, cell), tuple(cell.current().shape)
        if updates.ndim == 0:
            spread = np.broadcast_to if isinstance(updates, np.ndarray) else torch.broadcast_to
            updates = spread(updates, (len(rows), *sizes[1:]))
        elif tuple(updates.shape) != (*indices.shape, *sizes[1:]):
            raise _invalid(
                "Must have updates.shape = indices.shape + params.shape[1:] or updates.shape = [], "
                f"got updates.shape {list(updates.shape)}, indices.shape {list(indices.shape)}, "
                f"params.shape {list(sizes)}"
            )
        write(cell.writable(), rows, updates.reshape(len(rows), *sizes[1:]))

    return build


scatter_update = documented(
    _row_scatter("ScatterUpdate", _replace, attr.TYPE),
    "An op that sets the variable's rows at `indices` when it is run.",
)
scatter_add = _row_scatter("ScatterAdd", _add, attr.NUMERIC)
scatter_sub = _row_scatter("ScatterSub", _subtract, attr.NUMERIC)
scatter_mul = _row_scatter("ScatterMul", _in_turn(torch.mul), attr.NUMERIC)
scatter_div = _row_scatter("ScatterDiv", _in_turn(_divide), attr.NUMERIC)
scatter_min = _row_scatter("ScatterMin", _in_turn(torch.minimum), attr.REAL)
scatter_max = _row_scatter("ScatterMax", _in_turn(torch.maximum), attr.REAL)


def _elements_shape(ref: Tensor, indices: Tensor, updates: Tensor) -> TensorShape:
    depth = indices.shape.with_rank_at_least(1)[-1].value
    if depth is not None:
        wanted = indices.shape[:-1].concatenate(ref.shape.with_rank_at_least(depth)[depth:])
        check_updates(wanted, indices, updates, ref.shape)
    return ref.shape


def _element_scatter(op_type: str, write: Write, types: attr.Attr) -> Callable[..., Tensor]:
    definition, build = _define(op_type, types, write is _replace)
    definition.shape(_elements_shape)

    @definition.kernel
    def _(cell: Cell, indices: Value, updates: Any) -> None:
        sizes = tuple(cell.current().shape)
        depth = indices.shape[-1] if indices.ndim else len(sizes) + 1
        if depth > len(sizes) or tuple(updates.shape) != (*indices.shape[:-1], *sizes[depth:]):
            raise _invalid(
                "Must have updates.shape = indices.shape[:-1] + params.shape[indices.shape[-1]:], "
                f"got updates.shape {list(updates.shape)}, indices.shape {list(indices.shape)}, "
                f"params.shape {list(sizes)}"
            )
        places = flat_positions(indices, sizes, "shape")
        table = cell.writable().reshape(math.prod(sizes[:depth]), *sizes[depth:])
        write(table, places, updates.reshape(len(places), *sizes[depth:]))

    return build


scatter_nd_update = _element_scatter("ScatterNdUpdate", _replace, attr.TYPE)
scatter_nd_add = _element_scatter("ScatterNdAdd", _add, attr.NUMERIC)
scatter_nd_sub = _element_scatter("ScatterNdSub", _subtract, attr.NUMERIC)


def batch_scatter_update(
    ref: Any,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = True,
    name: str | None = None,
) -> Tensor:
    """Sets `ref[i, ..., indices[i, ..., j]]` to `updates[i, ..., j]`."""
    with name_scope(name, "batch_scatter_update", [ref, indices, updates]):
        indices = convert_to_tensor(indices, name="indices")
        if not indices.shape.rank:
            raise ValueError("batch_scatter_update needs indices of a known rank, of 1 or more.")
        rank, sizes = indices.shape.rank, ops.shape(indices, out_type=indices.dtype)
        places = [
            ops.reshape(ops.range(sizes[axis]), [1] * axis + [-1] + [1] * (rank - axis - 1))
            + ops.zeros_like(indices)
            for axis in range(rank - 1)
        ]
        return scatter_nd_update(ref, ops.stack([*places, indices], -1), updates, use_locking)


STRIDED_SLICE_ASSIGN = OpDef(
    "StridedSliceAssign(ref: &T, #begin: Index, #end: Index, #strides: Index, value: T) -> &T",
    Index=attr.INDEX,
    **MASK_ATTRS,
)
STRIDED_SLICE_ASSIGN.shape(lambda ref, *others: ref.shape)
STRIDED_SLICE_ASSIGN.no_gradient()


@STRIDED_SLICE_ASSIGN.kernel
def _(cell: Cell, begin: Any, end: Any, strides: Any, value: Any, *, op: Operation) -> None:
    table = cell.writable()
    index = python_index(table.ndim, begin, end, strides, op.attrs)
    if isinstance(table, np.ndarray):
        table[(*index, ...)] = value
    else:
        assign_slice(table, index, value)


COUNT_UP_TO = OpDef("CountUpTo(ref: &T) -> T", limit=attr.INT, T=attr.INDEX)
COUNT_UP_TO.shape(lambda ref: ref.shape.with_rank(0))
COUNT_UP_TO.no_gradient()


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Adds one and gives the count before, or raises OutOfRangeError once it is at `limit`."""
    return COUNT_UP_TO(ref, limit=limit, name=name)


@COUNT_UP_TO.kernel
def _(cell: Cell, *, limit: int) -> Value:
    before = cell.current().clone()
    if before >= limit:
        raise errors.OutOfRangeError.of(f"Reached limit of {limit}")
    cell.writable().add_(1)
    return before
