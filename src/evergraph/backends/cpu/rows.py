"""Routines that pick or update rows by index. Indices are contiguous int64 vectors."""

from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.fused_calls import fill_calls
from evergraph.backends.cpu.kernels.calls import Call, View, thread_count
from evergraph.backends.cpu.kernels.copies import vectors
from evergraph.backends.cpu.kernels.writer import (
    BOOL,
    FLOAT,
    INT,
    POINTER,
    VECTOR,
    KernelWriter,
    Value,
    generator,
)
from evergraph.ir.sizes import (
    ceil_divide,
    hint,
    is_symbolic,
    same,
)
from evergraph.ir.views import constant, fresh

_BYTES_PER_TASK = 1 << 16
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


def _tasks(nbytes: int) -> int:
    return max(1, min(thread_count(), hint(nbytes) // _BYTES_PER_TASK))


def _bytes_on(f: KernelWriter, address: Value, count: Value) -> Value:
    return f.value(POINTER, f"getelementptr i8, {address}, {count}")


def _copy_bytes(f: KernelWriter, target: Value, source: Value, count: Value) -> None:
    f.intrinsic("memcpy.p0.p0.i64", "void", target, source, count, f.cast(0, BOOL))


@generator
def _count_kernel() -> KernelWriter:
    f = KernelWriter("count")
    out = f.word(f.parameters[0], 0, POINTER)
    with f.loop(0, f.word(f.parameters[0], 1)) as i:
        f.store(f.word_address(out, i), i)
    return f


def count(out: View) -> list[Call]:
    return [Call(_count_kernel(), [out, out.size], 1, [], [out.buffer])]


class _Picking(NamedTuple):
    table: View
    indices: View
    out: View
    table_rows: int
    picked: int
    row_bytes: int
    total: int
    per_task: int


@generator
def _gather_kernel(row_bytes: int | None) -> KernelWriter:
    f = KernelWriter("gather")
    a = f.arguments(_Picking)
    width = a.row_bytes if row_bytes is None else f.cast(row_bytes, INT)
    start = f.parameters[1] * a.per_task
    with f.loop(start, f.minimum(start + a.per_task, a.total)) as i:
        row = i // a.picked * a.table_rows + f.word(a.indices, i % a.picked)
        _copy_bytes(f, _bytes_on(f, a.out, i * width), _bytes_on(f, a.table, row * width), width)
    return f


def gather(table: View, indices: View, out: View) -> list[Call]:
    """`out[i, j] = table[i, indices[j]]`."""
    if not out.size:
        return []
    outer, table_rows, width = table.shape
    if same(outer * indices.size, 1) and _tasks(out.buffer.nbytes) > 1:
        return _wide_rows(table, indices, out, constant(np.ones((), np.int64)), False)
    total, row_bytes, tasks = (
        outer * indices.size,
        width * table.dtype.itemsize,
        _tasks(out.buffer.nbytes),
    )
    args = _Picking(
        table, indices, out, table_rows, indices.size, row_bytes, total, -(-total // tasks)
    )
    kernel = _gather_kernel(
        row_bytes if not is_symbolic(row_bytes) and row_bytes in (1, 4, 8) else None
    )
    return [Call(kernel, args, tasks, [table.buffer, indices.buffer], [out.buffer])]


class _WideRows(NamedTuple):
    table: View
    indices: View
    rows: View
    used: View
    row_bytes: int
    piece_bytes: int  # Each task takes that much of every row.


@generator
def _wide_rows_kernel(sets: bool) -> KernelWriter:
    f = KernelWriter("set rows" if sets else "get rows")
    a = f.arguments(_WideRows)
    start = f.minimum(f.parameters[1] * a.piece_bytes, a.row_bytes)
    length = f.minimum(a.piece_bytes, a.row_bytes - start)
    with f.loop(0, f.load(a.used, INT)) as i:
        in_table = _bytes_on(f, a.table, f.word(a.indices, i) * a.row_bytes + start)
        in_rows = _bytes_on(f, a.rows, i * a.row_bytes + start)
        _copy_bytes(f, *((in_table, in_rows) if sets else (in_rows, in_table)), length)
    return f


def _wide_rows(table: View, indices: View, rows: View, used: View, sets: bool) -> list[Call]:
    row_bytes = table.shape[-1] * table.dtype.itemsize
    tasks = _tasks(row_bytes)
    args = _WideRows(table, indices, rows, used, row_bytes, ceil_divide(row_bytes, tasks))
    source, target = (rows, table) if sets else (table, rows)
    reads = [source.buffer, indices.buffer, used.buffer]
    return [Call(_wide_rows_kernel(sets), args, tasks, reads, [target.buffer])]


def set_rows(rows: View, indices: View, used: View, table: View) -> list[Call]:
    """`table[indices[i]] = rows[i]` for each i below the scalar `used`, in order."""
    return _wide_rows(table, indices, rows, used, True)


class _Adding(NamedTuple):
    table: View
    targets: View
    rows: View
    sources: View
    weights: View
    total: int
    width: int
    rows_per_task: int


@generator
def _add_kernel(weighted: bool, how: str) -> KernelWriter:
    f = KernelWriter("add rows")
    a = f.arguments(_Adding)
    # Each task owns some of the table's rows, so the order of every sum is fixed.
    first = f.parameters[1] * a.rows_per_task
    with f.loop(0, a.total) as i:
        target = f.word(a.targets, i)
        with f.when((target >= first) & (target < first + a.rows_per_task)):
            into = a.table + target * a.width
            source = a.rows + (f.word(a.sources, i) if weighted else i) * a.width
            weight = f.cast(f.load(a.weights + i, FLOAT), VECTOR) if weighted else None
            for column, mask in vectors(f, 0, a.width):
                term = f.load(source + column, mask=mask)
                term = term if weight is None else term * weight
                old = f.load(into + column, mask=mask)
                new = old + term if how == "add" else getattr(f, how)(old, term)
                f.store(into + column, new, mask)
    return f


def add_rows(
    rows: View,
    targets: View,
    table: View,
    *,
    sources: View | None = None,
    weights: View | None = None,
    how: str = "add",
) -> list[Call]:
    """`table[targets[i]] += rows[i]`, or `+= weights[i] * rows[sources[i]]`, in float32.

    A negative target is skipped.
    """
    tasks = _tasks(targets.size * table.shape[1] * 4)
    args = _Adding(
        table,
        targets,
        rows,
        sources or targets,
        weights or rows,
        targets.size,
        table.shape[1],
        -(-table.shape[0] // tasks),
    )
    return [
        Call(
            _add_kernel(weights is not None, how),
            args,
            tasks,
            [each.buffer for each in args[:5]],
            [table.buffer],
        )
    ]  # type: ignore[union-attr]


def sum_rows(rows: View, targets: View, out: View, **weighting: Any) -> list[Call]:
    """`add_rows` on a table of zeros."""
    return [*fill_calls(out, 0), *add_rows(rows, targets, out, **weighting)] if out.size else []


def extreme_rows(rows: View, targets: View, out: View, how: str) -> list[Call]:
    start = float(np.finfo(np.float32).max) * (-1 if how == "maximum" else 1)
    calls = [*fill_calls(out, start), *add_rows(rows, targets, out, how=how)]
    return calls if out.size else []


class _Numbering(NamedTuple):
    values: View
    distinct: View
    places: View
    found: View
    slots: View
    total: int
    capacity: int


@generator
def _unique_kernel() -> KernelWriter:
    f = KernelWriter("unique")
    a = f.arguments(_Numbering)
    found = f.variable(0)
    with f.loop(0, a.total) as i:
        value = f.word(a.values, i)
        f.store(f.word_address(a.distinct, i), value)
        slot = f.variable(((value * _GOLDEN_RATIO) >> 32) * a.capacity >> 32)

        def holds_another() -> Value:
            place = f.word(a.slots, slot.get())
            return (place >= 0) & f.word(a.distinct, f.maximum(place, 0)).differs(value)

        with f.repeat(holds_another):
            slot.set(f.select(slot.get() + 1 < a.capacity, slot.get() + 1, 0))
        with f.when(f.word(a.slots, slot.get()) < 0):
            f.store(f.word_address(a.slots, slot.get()), found.get())
            f.store(f.word_address(a.distinct, found.get()), value)
            found.add(1)
        f.store(f.word_address(a.places, i), f.word(a.slots, slot.get()))
    f.store(a.found, found.get())
    return f


def unique(values: View, distinct: View, places: View, found: View) -> list[Call]:
    """The first `found` of `distinct` are the values as they first appear; the rest repeat."""
    slots = fresh((3 * values.size + 1,), np.dtype(np.int64))
    args = _Numbering(values, distinct, places, found, slots, values.size, slots.size)
    written = [each.buffer for each in (distinct, places, found, slots)]
    return [*fill_calls(slots, -1), Call(_unique_kernel(), args, 1, [values.buffer], written)]
