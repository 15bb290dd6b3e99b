"""What the TensorList ops do while a turn is traced, when lengths and indices are not known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.compiler.arrays import Array
from evergraph.compiler.functions import where
from evergraph.compiler.lowering.indexing import index_vector, matrix
from evergraph.compiler.tracing import Tracer, known
from evergraph.graph import Operation
from evergraph.ir.refusals import Misfit, Unsupported
from evergraph.ir.tasks import Task
from evergraph.ir.views import View
from evergraph.ops.control.list_table import ABSENT, IN_TABLE, ODD
from evergraph.ops.values import torch_dtype

Shape = tuple[int, ...]


class Table:
    """Stands for the memory of a TableList. Its arrays claim one row; checks bound the index."""

    def __init__(self, tracer: Tracer, shape: Shape | None, value: Any) -> None:
        self._tracer, self.shape = tracer, shape
        self.value = value  # If the code is compiled for what every row holds.
        self.length = tracer.outside((), torch.int32)
        self.states = tracer.outside((1,), torch.uint8)
        self.rows: Array | None = None
        self.read_into: set[Any] = set()
        self.writes = 0  # The most in a turn, each of which may need a new row.

    def memory(self) -> list[View]:
        """In the order in which a run gives it."""
        rows = self._tracer.outside((), torch.uint8) if self.rows is None else self.rows
        return [self.length.view, self.states.view, rows.view]

    def _rows_for(self, shape: Shape, dtype: torch.dtype) -> Array:
        if self.rows is None:
            self.shape = shape if self.shape is None else self.shape
            self.rows = self._tracer.outside((1, *self.shape), dtype)
        if (shape, dtype) != (self.shape, self.rows.dtype):
            raise Misfit("a list whose elements differ in shape")
        return self.rows

    def _pick(self, table: Array, index: Array, checked: Task) -> Array:
        inputs = [table.reshape(1, 1, table.numel()).view, index_vector(index).view]
        result = table.shape[1:], table.view.dtype
        return table.viewing(table.flow.routine("gather", inputs, [result], after=checked)[0])

    def state(self, index: Array, checked: Task) -> Array:
        return self._pick(self.states, index, checked).to(torch.int32)

    def row(self, index: Array, shape: Shape, dtype: torch.dtype, checked: Task) -> Array:
        row = self._pick(self._rows_for(shape, dtype), index, checked)
        self.read_into.add(row.view.buffer)
        return row

    def write(self, index: Array, item: Array) -> None:
        tracer, place = self._tracer, index_vector(index).view
        one = tracer.flow.scalar(1, np.dtype(np.int64))
        for table, row in (
            (self._rows_for(item.shape, item.dtype), item),
            (self.states, self.states.full((), IN_TABLE)),
        ):
            tracer.in_memory[table.view], tracer.variables[table.view] = table.view, table
            tracer.update_rows(table.view, "set_rows", [matrix(row, 0), place, one], row.numel())


class _Write(NamedTuple):
    place: Array
    item: Array


@dataclass(frozen=True, eq=False)
class TracedList:
    """A table, or a blank list, and the writes that this turn has made to it."""

    table: Table | None
    length: Array
    writes: tuple[_Write, ...] = ()
    # A list may do only one of these, since its dropped elements stay in the table.
    grows: bool = False
    shrinks: bool = False

    def __post_init__(self) -> None:
        if self.grows and self.shrinks:
            raise Unsupported("a list that both grows and shrinks")
        if self.table is not None:
            self.table.writes = max(self.table.writes, len(self.writes))

    def with_write(self, index: Array, item: Array, length: Array | None = None) -> "TracedList":
        written = replace(self, writes=(*self.writes, _Write(index, item)))
        return written if length is None else replace(written, length=length, grows=True)

    def store(self) -> None:
        assert self.table is not None
        for write in self.writes:
            self.table.write(*write)


def _item_or_zeros(
    tracer: Tracer, items: TracedList, index: Array, shape: Shape, dtype: torch.dtype
) -> Array:
    checked = tracer.require((index >= 0) & (index < items.length))
    item = index.to(dtype).full(shape, 0)
    if items.table is not None:
        state = items.table.state(index, checked)
        tracer.require(state != ODD)
        item = where(state == IN_TABLE, items.table.row(index, shape, dtype, checked), item)
    for place, written in items.writes:
        if written.shape != shape:
            raise Misfit("a list whose elements differ in shape")
        item = written if place.view == index.view else where(place == index, written, item)
    return item


def _get(tracer: Tracer, op: Operation, items: TracedList, index: Array, sizes: Any) -> Any:
    table, dtype, wanted = items.table, torch_dtype(op.outputs[0].dtype), known(sizes)
    shapes = [table.shape] if table else []
    shapes += [write.item.shape for write in items.writes]
    blank = tuple(wanted) if isinstance(wanted, list) and -1 not in wanted else None
    shape = next((each for each in (*shapes, blank) if each is not None), None)
    if shape is None:
        raise Misfit("a list with no element to give the shape")
    if table is None or items.writes:
        if blank not in (None, shape):
            raise Unsupported("a blank element of another shape")
        return _item_or_zeros(tracer, items, index, shape, dtype)
    if table.value is None and blank is not None and blank == shape:
        return _item_or_zeros(tracer, items, index, shape, dtype)
    checked = tracer.require((index >= 0) & (index < items.length))
    tracer.require(table.state(index, checked) == IN_TABLE)
    if table.value is not None:
        return table.value
    return table.row(index, shape, dtype, checked)


def _set(tracer: Tracer, op: Operation, items: TracedList, index: Array, item: Array) -> TracedList:
    grows = op.attrs.get("_grows")
    checked = tracer.require((index >= 0) & (index < (items.length + 1 if grows else items.length)))
    if op.attrs.get("_array"):  # A list that grows has spare rows, so its end can be looked at.
        if items.table is not None:
            tracer.require(items.table.state(index, checked) == ABSENT)
        for write in items.writes:
            tracer.require(write.place != index)
    return items.with_write(index, item, items.length.maximum(index + 1) if grows else None)


def _reserve(tracer: Tracer, op: Operation, shape: Any, length: Array) -> TracedList:
    tracer.require(length >= 0)
    return TracedList(None, length)


def _shorten(tracer: Tracer, op: Operation, items: TracedList, length: Array) -> TracedList:
    tracer.require((length >= 0) & (length <= items.length))
    return replace(items, length=length, shrinks=True)


def _add(tracer: Tracer, op: Operation, *lists: TracedList) -> TracedList:
    total, *others = sorted(lists, key=lambda items: items.table is None)
    for other in others:
        if other.table is not None:
            raise Unsupported("a sum of two whole lists")
        tracer.require(other.length <= total.length)
        before = total
        for place, item in other.writes:
            first, second = (
                _item_or_zeros(tracer, each, place, item.shape, item.dtype)
                for each in (before, other)
            )
            total = total.with_write(place, first + second)
    return total


LIST_RULES: dict[str, Callable[..., Any]] = {
    "TensorListGetItem": _get,
    "TensorListSetItem": _set,
    "TensorListReserve": _reserve,
    "TensorListResize": _shorten,
    "TensorListLength": lambda tracer, op, items: items.length,
    "TensorListPushBack": lambda tracer, op, items, item: items.with_write(
        items.length, item, items.length + 1
    ),
    "ZerosLike": lambda tracer, op, items: TracedList(None, items.length),
    "AddN": _add,
}
