"""Writes the kernel for a fused loop: rows outside, vectors along each row inside.

Sizes, strides and addresses are arguments, so one kernel serves every shape of the same pattern.
"""

import enum
import itertools
from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.instructions import Vectors, element_type
from evergraph.backends.cpu.kernels.writer import INT, POINTER, KernelWriter, Value, generator
from evergraph.ir.tasks import neutral


class Along(enum.Enum):
    """How an access's address moves along a row."""

    UNIFORM = enum.auto()  # Not at all, nor from row to row.
    FIXED = enum.auto()
    UNIT = enum.auto()
    STRIDED = enum.auto()


class Tail(enum.Enum):
    """What is done with the elements of a row that do not fill a vector."""

    NONE = enum.auto()
    OVERLAP = enum.auto()  # The last vector starts early and redoes some work.
    MASK = enum.auto()


class Access(NamedTuple):
    """Memory that the loop reads or writes."""

    dtype: np.dtype
    along: Along


class Instruction(NamedTuple):
    """Operands number the loads first, then the instructions."""

    operation: str
    operands: tuple[int, ...]
    dtype: np.dtype


class Store(NamedTuple):
    access: Access
    source: int
    reduction: str | None = None
    accumulates: bool = False  # Whether a reduction combines with what memory holds.


class Pattern(NamedTuple):
    outer_rank: int
    lanes: int
    tail: Tail
    loads: tuple[Access, ...]
    instructions: tuple[Instruction, ...]
    stores: tuple[Store, ...]


class Extent(NamedTuple):
    """The first arguments. Then come the outer sizes but the first, and each access's address,
    offset from task to task (for stores), outer strides and stride along the row."""

    rows: int
    columns: int
    rows_per_task: int
    columns_per_task: int
    column_tasks: int


@generator
def loop_kernel(pattern: Pattern) -> KernelWriter:
    return _LoopWriter(pattern).write()


class _Memory:
    """One access's addresses, and its loads and stores."""

    def __init__(self, writer: "_LoopWriter", access: Access, is_store: bool) -> None:
        self.f, self.v = writer.f, writer.v
        self.dtype, self.along = access
        self.element = "i8" if self.dtype.kind == "b" else element_type(self.dtype)
        self.base = writer.argument(POINTER)
        if is_store:
            self.base = self._moved(self.base, writer.argument() * self.f.parameters[1])
        self.strides = [writer.argument() for _ in range(writer.pattern.outer_rank)]
        self.step = writer.argument()
        self.row = self.base
        if self.along is Along.STRIDED:
            self.spread = self.v.binary("mul", self.v.repeated(self.step), writer.lane_numbers(INT))

    def _moved(self, address: Value, elements: Value) -> Value:
        return self.f.value(POINTER, f"getelementptr {self.element}, {address}, {elements}")

    def enter_row(self, coordinates: list[Value]) -> None:
        self.row = self.base
        for coordinate, stride in zip(coordinates, self.strides):
            self.row = self._moved(self.row, coordinate * stride)

    def _at(self, column: Value) -> Value:
        if self.along is Along.UNIT:
            return self._moved(self.row, column)
        first = self._moved(self.row, column * self.step)
        return self.f.value(
            self.v.type(POINTER), f"getelementptr {self.element}, {first}, {self.spread}"
        )

    def _masked(
        self, action: str, result: str, operands: list[Value], mask: Value | None, rest: list[Value]
    ) -> Value:
        unit = self.along is Along.UNIT
        name = action if unit else {"load": "gather", "store": "scatter"}[action]
        name = (
            f"masked.{name}.{self.v.suffix(self.element)}.{'p0' if unit else self.v.suffix('p0')}"
        )
        mask = self.v.literal(1, np.dtype(bool)) if mask is None else mask
        return self.f.intrinsic(name, result, *operands, self.f.cast(1, "i32"), mask, *rest)

    def _from_memory(self, value: Value) -> Value:
        if self.dtype.kind != "b":
            return value
        return self.v.binary("icmp ne", value, self.v.literal(0, np.dtype(np.uint8)))

    def load_fixed(self) -> Value:
        scalar = self.f.value(self.element, f"load {self.element}, {self.row}, align 1")
        return self._from_memory(self.v.repeated(scalar))

    def load(self, column: Value, mask: Value | None) -> Value:
        vector, address = self.v.type(self.element), self._at(column)
        if self.along is Along.UNIT and mask is None:
            return self._from_memory(self.f.value(vector, f"load {vector}, {address}, align 1"))
        zeros = Value(self.f, vector, "zeroinitializer")
        return self._from_memory(self._masked("load", vector, [address], mask, [zeros]))

    def store(self, column: Value, mask: Value | None, value: Value) -> None:
        if self.dtype.kind == "b":
            value = self.f.convert("zext", value, self.v.type("i8"))
        if self.along is Along.UNIT and mask is None:
            self.f.emit(f"store {value}, {self._at(column)}, align 1")
        else:
            self._masked("store", "void", [value, self._at(column)], mask, [])


class _LoopWriter:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        operations = dict.fromkeys(each.operation for each in pattern.instructions)
        self.f = KernelWriter("loop " + " ".join(operations))
        self.v = Vectors(self.f, pattern.lanes)
        self._words = itertools.count()
        self.dtypes = [load.dtype for load in pattern.loads]
        self.dtypes += [instruction.dtype for instruction in pattern.instructions]

    def argument(self, type: str = INT) -> Value:
        return self.f.word(self.f.parameters[0], next(self._words), type)

    def lane_numbers(self, element: str) -> Value:
        numbers = ", ".join(f"{element} {lane}" for lane in range(self.v.lanes))
        return Value(self.f, self.v.type(element), f"<{numbers}>")

    def write(self) -> KernelWriter:
        f, pattern = self.f, self.pattern
        extent: Any = Extent(*(self.argument() for _ in Extent._fields))  # type: ignore[arg-type]
        sizes = [self.argument() for _ in range(pattern.outer_rank - 1)]
        self.loads = [_Memory(self, access, False) for access in pattern.loads]
        self.stores = [_Memory(self, store.access, True) for store in pattern.stores]
        task = f.parameters[1]
        first_row = task // extent.column_tasks * extent.rows_per_task
        start = task % extent.column_tasks * extent.columns_per_task
        stop = f.maximum(f.minimum(start + extent.columns_per_task, extent.columns), start)
        self.values: dict[int, Value] = self._fixed_loads(Along.UNIFORM)
        with f.loop(first_row, f.minimum(first_row + extent.rows_per_task, extent.rows)) as row:
            coordinates: list[Value] = []
            for size in reversed(sizes):
                coordinates.insert(0, row % size)
                row = row // size
            for memory in (*self.loads, *self.stores):
                memory.enter_row([row, *coordinates])
            self.values |= self._fixed_loads(Along.FIXED)
            self._row(start, stop, extent.columns)
        return f

    def _fixed_loads(self, along: Along) -> dict[int, Value]:
        return {
            i: memory.load_fixed() for i, memory in enumerate(self.loads) if memory.along is along
        }

    def _row(self, start: Value, stop: Value, columns: Value) -> None:
        f, lanes, tail = self.f, self.v.lanes, self.pattern.tail
        self.totals = {
            index: f.variable(self._neutral(store))
            for index, store in enumerate(self.pattern.stores)
            if store.reduction and store.access.along is Along.FIXED
        }
        whole = stop - (stop - start) % lanes if tail is Tail.MASK else stop
        with f.loop(start, whole, lanes) as column:
            self._body(f.minimum(column, columns - lanes) if tail is Tail.OVERLAP else column, None)
        if tail is Tail.MASK:
            with f.when(whole < stop):
                left = self.v.repeated(f.convert("trunc", stop - whole, "i32"))
                self._body(whole, self.v.binary("icmp slt", self.lane_numbers("i32"), left))
        for index, total in self.totals.items():
            self._finish_total(self.pattern.stores[index], self.stores[index], total.get())

    def _neutral(self, store: Store) -> Value:
        return self.v.literal(neutral(str(store.reduction), store.access.dtype), store.access.dtype)

    def _combine(self, store: Store, first: Value, second: Value) -> Value:
        return self.v.apply(
            str(store.reduction), [first, second], store.access.dtype, store.access.dtype
        )

    def _body(self, column: Value, mask: Value | None) -> None:
        values = [
            self.values.get(i) or memory.load(column, mask) for i, memory in enumerate(self.loads)
        ]
        for operation, operands, dtype in self.pattern.instructions:
            values.append(
                self.v.apply(
                    operation, [values[i] for i in operands], self.dtypes[operands[-1]], dtype
                )
            )
        for index, (store, memory) in enumerate(zip(self.pattern.stores, self.stores)):
            value = values[store.source]
            if index in self.totals:
                if mask is not None:
                    value = self.v.select(mask, value, self._neutral(store))
                self.totals[index].set(self._combine(store, self.totals[index].get(), value))
                continue
            if store.accumulates:
                value = self._combine(store, memory.load(column, mask), value)
            memory.store(column, mask, value)

    def _finish_total(self, store: Store, memory: _Memory, total: Value) -> None:
        lanes, half = self.v.lanes, self.v.lanes // 2
        while half:
            total = self._combine(
                store, total, self.f.shuffle(total, total, [i ^ half for i in range(lanes)])
            )
            half //= 2
        if store.accumulates:
            total = self._combine(store, memory.load_fixed(), total)
        scalar = self.f.value(memory.element, f"extractelement {total}, i32 0")
        self.f.emit(f"store {scalar}, {memory.row}, align 1")
