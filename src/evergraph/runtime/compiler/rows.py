"""Routines that pick or update rows by index. Indices are contiguous int64 vectors."""

from typing import NamedTuple

import numpy as np

from evergraph.runtime.compiler.dataflow import fresh
from evergraph.runtime.compiler.loops import fill_calls
from evergraph.runtime.native.calls import Call, View, thread_count
from evergraph.runtime.native.copies import vectors
from evergraph.runtime.native.ir import (
    BOOL,
    FLOAT,
    INT,
    POINTER,
    VECTOR,
    Function,
    Value,
    generator,
)

_BYTES_PER_TASK = 1 << 16
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


def _tasks(nbytes: int) -> int:
    return max(1, min(thread_count(), nbytes // _BYTES_PER_TASK))


def _bytes_on(f: Function, address: Value, count: Value) -> Value:
    return f.value(POINTER, f"getelementptr i8, {address}, {count}")


def _copy_bytes(f: Function, target: Value, source: Value, count: Value) -> None:
    f.intrinsic("memcpy.p0.p0.i64", "void", target, source, count, f.cast(0, BOOL))


@generator
def _report_kernel() -> Function:
    f = Function("report")
    flag, status = (f.word(f.parameters[0], index, POINTER) for index in range(2))
    with f.when(f.load(flag, "i32").differs(0)):
        f.store(status, f.cast(1, INT))
    return f


def report(flag: View, *, status: View) -> list[Call]:
    """Stops the run if the int32 flag is set."""
    return [Call(_report_kernel(), [flag, status], 1, [flag.buffer], [])]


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
def _gather_kernel(row_bytes: int | None) -> Function:
    f = Function("gather")
    a = f.arguments(_Picking)
    width = a.row_bytes if row_bytes is None else f.cast(row_bytes, INT)
    start = f.parameters[1] * a.per_task
    with f.loop(start, f.minimum(start + a.per_task, a.total)) as i:
        row = i // a.picked * a.table_rows + f.word(a.indices, i % a.picked)
        _copy_bytes(f, _bytes_on(f, a.out, i * width), _bytes_on(f, a.table, row * width), width)
    return f


def gather(table: View, indices: View, out: View, *, checked: View | None = None) -> list[Call]:
    """`out[i, j] = table[i, indices[j]]`. Reading `checked` puts it after the indices' check."""
    if not out.size:
        return []
    outer, table_rows, width = table.shape
    total, row_bytes, tasks = (
        outer * indices.size,
        width * table.dtype.itemsize,
        _tasks(out.buffer.nbytes),
    )
    args = _Picking(
        table, indices, out, table_rows, indices.size, row_bytes, total, -(-total // tasks)
    )
    kernel = _gather_kernel(row_bytes if row_bytes in (1, 4, 8) else None)
    return [Call(kernel, args, tasks, [table.buffer, indices.buffer], [out.buffer])]


class _Setting(NamedTuple):
    table: View
    indices: View
    rows: View
    used: View
    row_bytes: int


@generator
def _set_kernel() -> Function:
    f = Function("set rows")
    a = f.arguments(_Setting)
    with f.loop(0, f.load(a.used, INT)) as i:
        target = _bytes_on(f, a.table, f.word(a.indices, i) * a.row_bytes)
        _copy_bytes(f, target, _bytes_on(f, a.rows, i * a.row_bytes), a.row_bytes)
    return f


def set_rows(rows: View, indices: View, used: View, table: View) -> list[Call]:
    """`table[indices[i]] = rows[i]` for each i below the scalar `used`, in order."""
    args = _Setting(table, indices, rows, used, rows.shape[1] * rows.dtype.itemsize)
    return [
        Call(_set_kernel(), args, 1, [rows.buffer, indices.buffer, used.buffer], [table.buffer])
    ]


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
def _add_kernel(weighted: bool) -> Function:
    f = Function("add rows")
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
                f.store(into + column, f.load(into + column, mask=mask) + term, mask)
    return f


def add_rows(
    rows: View,
    targets: View,
    table: View,
    *,
    sources: View | None = None,
    weights: View | None = None,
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
            _add_kernel(weights is not None),
            args,
            tasks,
            [each.buffer for each in args[:5]],
            [table.buffer],
        )
    ]  # type: ignore[union-attr]


def sum_rows(
    rows: View, targets: View, out: View, *, checked: View | None = None, **weighting: View
) -> list[Call]:
    """`add_rows` on a table of zeros."""
    return [*fill_calls(out, 0), *add_rows(rows, targets, out, **weighting)] if out.size else []


class _Numbering(NamedTuple):
    values: View
    distinct: View
    places: View
    found: View
    slots: View
    total: int
    bits: int


@generator
def _unique_kernel() -> Function:
    f = Function("unique")
    a = f.arguments(_Numbering)
    found, last_slot = f.variable(0), (f.cast(1, INT) << a.bits) - 1
    with f.loop(0, a.total) as i:
        value = f.word(a.values, i)
        f.store(f.word_address(a.distinct, i), value)
        slot = f.variable((value * _GOLDEN_RATIO) >> (64 - a.bits))

        def holds_another() -> Value:
            place = f.word(a.slots, slot.get())
            return (place >= 0) & f.word(a.distinct, f.maximum(place, 0)).differs(value)

        with f.repeat(holds_another):
            slot.set((slot.get() + 1) & last_slot)
        with f.when(f.word(a.slots, slot.get()) < 0):
            f.store(f.word_address(a.slots, slot.get()), found.get())
            f.store(f.word_address(a.distinct, found.get()), value)
            found.add(1)
        f.store(f.word_address(a.places, i), f.word(a.slots, slot.get()))
    f.store(a.found, found.get())
    return f


def unique(values: View, distinct: View, places: View, found: View) -> list[Call]:
    """The first `found` of `distinct` are the values as they first appear; the rest repeat."""
    bits = (2 * values.size + 1).bit_length()
    slots = fresh((1 << bits,), np.dtype(np.int64))
    args = _Numbering(values, distinct, places, found, slots, values.size, bits)
    written = [each.buffer for each in (distinct, places, found, slots)]
    return [*fill_calls(slots, -1), Call(_unique_kernel(), args, 1, [values.buffer], written)]
