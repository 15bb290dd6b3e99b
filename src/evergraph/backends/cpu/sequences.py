"""Routines that walk along an axis in order: running totals, and the largest few."""

from typing import NamedTuple

import numpy as np

from evergraph.backends.cpu.instructions import element_type
from evergraph.backends.cpu.kernels.calls import Call, View, thread_count
from evergraph.backends.cpu.kernels.writer import (
    DOUBLE,
    FLOAT,
    POINTER,
    KernelWriter,
    Value,
    generator,
)
from evergraph.ir.sizes import ceil_divide, hint

_ELEMENTS_PER_TASK = 8192


def _shares(lines: int, size: int) -> tuple[int, int]:
    """How many tasks, and the lines of each."""
    tasks = max(1, min(thread_count(), hint(size) // _ELEMENTS_PER_TASK))
    return tasks, ceil_divide(lines, tasks)


class _Scanning(NamedTuple):
    x: View
    out: View
    lines: int
    per_task: int
    length: int
    inner: int


@generator
def _scan_kernel(dtype: np.dtype, how: str, exclusive: bool, reverse: bool) -> KernelWriter:
    f = KernelWriter("scan")
    a, element = f.arguments(_Scanning), element_type(dtype)
    is_single = element == FLOAT  # Its totals are kept in doubles, as the op's own kernel does.

    def at(base: Value, place: Value) -> Value:
        return f.value(POINTER, f"getelementptr {element}, {base}, {place}")

    first = f.parameters[1] * a.per_task
    with f.loop(first, f.minimum(first + a.per_task, a.lines)) as line:
        start = line // a.inner * a.length * a.inner + line % a.inner
        total = f.variable(int(how == "multiply"), DOUBLE if is_single else element)
        with f.loop(0, a.length) as i:
            place = start + (a.length - 1 - i if reverse else i) * a.inner
            item, before = f.load(at(a.x, place), element), total.get()
            item = f.convert("fpext", item, DOUBLE) if is_single else item
            total.set(after := before * item if how == "multiply" else before + item)
            result = before if exclusive else after
            f.store(at(a.out, place), f.convert("fptrunc", result, FLOAT) if is_single else result)
    return f


def scan(x: View, out: View, how: str, exclusive: bool, reverse: bool) -> list[Call]:
    outer, length, inner = x.shape
    tasks, per_task = _shares(outer * inner, x.size)
    args = _Scanning(x, out, outer * inner, per_task, length, inner)
    kernel = _scan_kernel(x.dtype, how, exclusive, reverse)
    return [Call(kernel, args, tasks, [x.buffer], [out.buffer])]


class _Ranking(NamedTuple):
    x: View
    values: View
    places: View
    rows: int
    per_task: int
    length: int
    k: int


@generator
def _top_kernel() -> KernelWriter:
    f = KernelWriter("top k")
    a = f.arguments(_Ranking)
    first = f.parameters[1] * a.per_task
    with f.loop(first, f.minimum(first + a.per_task, a.rows)) as row:
        items, best, places = a.x + row * a.length, a.values + row * a.k, a.places + row * a.k
        least = f.variable(0.0, FLOAT)
        with f.loop(0, a.length) as i:
            item = f.load(items + i, FLOAT)
            with f.when((i < a.k) | (item > least.get())):
                at = f.variable(f.minimum(i, a.k - 1))

                def is_better() -> Value:
                    return (at.get() > 0) & (
                        f.load(best + f.maximum(at.get() - 1, 0), FLOAT) < item
                    )

                with f.repeat(is_better):
                    for each, type in ((best, FLOAT), (places, "i32")):
                        f.store(each + at.get(), f.load(each + (at.get() - 1), type))
                    at.add(-1)
                f.store(best + at.get(), item)
                f.store(places + at.get(), f.convert("trunc", i, "i32"))
                least.set(f.load(best + (a.k - 1), FLOAT))
    return f


def top_k(x: View, values: View, places: View) -> list[Call]:
    (rows, length), k = x.shape, values.shape[-1]
    tasks, per_task = _shares(rows, x.size)
    args = _Ranking(x, values, places, rows, per_task, length, k)
    return [Call(_top_kernel(), args, tasks, [x.buffer], [values.buffer, places.buffer])]
