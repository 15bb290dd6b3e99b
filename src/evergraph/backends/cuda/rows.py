"""The routines that go by index, and Philox.

None uses an atomic operation, so sums come out the same on every run. Where indices may repeat they
are sorted, and one thread does all the work for one element of the table. Each kernel's first
parameter is the run's status: after a failed check it touches no memory.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.backends.cpu.kernels.writer import Value
from evergraph.backends.cuda import fused_launches
from evergraph.backends.cuda.ptx import Launch, Memory, Writer, generator
from evergraph.backends.torch.routines import ROUTINES as TORCH_ROUTINES
from evergraph.ir import views
from evergraph.ir.nesting import loop_of
from evergraph.ir.tasks import Map, Routine
from evergraph.ir.views import View, constant, fresh
from evergraph.ops.random.streams import KEY_STEPS, MULTIPLIERS

_INT64, _WORD = np.dtype(np.int64), 2**32 - 1
# Each takes the status, and then the routine's inputs, outputs and options. Among its launches
# there may be routines that only PyTorch has.
ROUTINES: dict[str, Callable[..., Iterator[Any]]] = {}


def routine(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    ROUTINES[function.__name__] = function
    return function


def kernel(name: str) -> Writer:
    """One whose parameters start with the status and the number of threads that have work."""
    f = Writer(name)
    f.stop_if(f.array(np.int32).number(0).differs(0))
    f.stop_if(f.number >= f.parameter())
    return f


TORCH_ROUTINES["sort"] = lambda values, *outputs: values.sort(stable=True)
TORCH_ROUTINES["cumsum"] = lambda values, out: [values.cumsum(0)]


def _sorted(values: View) -> tuple[Routine, View, View]:
    ordered, order = fresh(values.shape, _INT64), fresh(values.shape, _INT64)
    return Routine("sort", [values], [ordered, order]), ordered, order


def _starts_run(f: Writer, ordered: Memory, place: Value) -> Value:
    return place.equals(0) | ordered.number(f.maximum(place - 1, 0)).differs(ordered.number(place))


def _over_run(f: Writer, ordered: Memory, first: Value, count: Value) -> Iterator[Value]:
    """`for place in _over_run(...)` writes a loop over the places that hold the first's value."""
    place, value = f.variable(first), ordered.number(first)

    def goes_on() -> Value:
        return (place.get() < count) & ordered.number(f.minimum(place.get(), count - 1)).equals(
            value
        )

    with f.repeat(goes_on):
        yield place.get()
        place.add(1)


@generator
def _check_kernel() -> Writer:
    f = Writer("check")
    before, flag, after = (f.array(np.int32) for _ in range(3))
    with f.when(f.number.equals(0)):
        after[0] = before.number(0) | flag.number(0)
    return f


def check(before: View, flag: View, after: View) -> Launch:
    return Launch(_check_kernel(), 1, [before, flag, after])


@generator
def _gather_kernel(dtype: np.dtype) -> Writer:
    f = kernel("gather")
    table, indices, out = f.array(dtype), f.array(_INT64), f.array(dtype)
    height, picked, width = f.parameter(), f.parameter(), f.parameter()
    row = f.number // width
    source = row // picked * height + indices.number(row % picked)
    out[f.number] = table[source * width + f.number % width]
    return f


@routine
def gather(status: View, table: View, indices: View, out: View) -> Iterator[Any]:
    _, height, width = table.shape
    arguments = [status, out.size, table, indices, out, height, indices.size, width]
    yield Launch(_gather_kernel(table.dtype), out.size, arguments)


@generator
def _set_kernel(dtype: np.dtype) -> Writer:
    f = kernel("set_rows")
    rows, table = f.array(dtype), f.array(dtype)
    ordered, order, used = (f.array(_INT64) for _ in range(3))
    count, width = f.parameter(), f.parameter()
    first, column, last = f.number // width, f.number % width, f.variable(-1)
    with f.when(_starts_run(f, ordered, first)):
        for place in _over_run(f, ordered, first, count):
            row = order.number(place)
            last.set(f.select(row < used.number(0), row, last.get()))
    with f.when(last.get() >= 0):
        table[ordered.number(first) * width + column] = rows[last.get() * width + column]
    return f


@routine
def set_rows(status: View, rows: View, indices: View, used: View, table: View) -> Iterator[Any]:
    sort, ordered, order = _sorted(indices)
    yield sort
    arguments = [status, rows.size, rows, table, ordered, order, used, *rows.shape]
    yield Launch(_set_kernel(rows.dtype), rows.size, arguments)


@generator
def _add_kernel(dtype: np.dtype, is_weighted: bool) -> Writer:
    f = kernel("add_rows")
    rows, table, ordered, order = f.array(dtype), f.array(dtype), f.array(_INT64), f.array(_INT64)
    count, width = f.parameter(), f.parameter()
    weighting = (f.array(_INT64), f.array(dtype)) if is_weighted else None
    first, column = f.number // width, f.number % width
    target = ordered.number(first)
    with f.when(_starts_run(f, ordered, first) & (target >= 0)):
        total = f.variable(table[target * width + column])
        for place in _over_run(f, ordered, first, count):
            row = order.number(place)
            term = rows[(weighting[0].number(row) if weighting else row) * width + column]
            if weighting:
                term = f.elements.apply("multiply", [term, weighting[1][row]], dtype, dtype)
            total.set(f.elements.apply("add", [total.get(), term], dtype, dtype))
        table[target * width + column] = total.get()
    return f


@routine
def add_rows(status: View, rows: View, targets: View, table: View, *more: View) -> Iterator[Any]:
    sort, ordered, order = _sorted(targets)
    yield sort
    threads = targets.size * (width := table.shape[1])
    arguments = [status, threads, rows, table, ordered, order, targets.size, width, *more]
    yield Launch(_add_kernel(rows.dtype, bool(more)), threads, arguments)


@routine
def sum_rows(status: View, rows: View, targets: View, out: View, **more: View) -> Iterator[Any]:
    zeros = views.broadcast(constant(np.zeros((), out.dtype)), out.shape)
    yield from fused_launches.launches(loop_of(Map("copy", [zeros], [out])), status)
    weighting = [more[name] for name in ("sources", "weights") if name in more]
    yield from add_rows(status, rows, targets, out, *weighting)


@generator
def _first_kernel() -> Writer:
    """Marks each value's first appearance. The sort is stable, so that starts the value's run."""
    f = kernel("mark_first")
    ordered, order, marks = (f.array(_INT64) for _ in range(3))
    marks[order.number(f.number)] = f.convert("zext", _starts_run(f, ordered, f.number), "i64")
    return f


@generator
def _number_kernel() -> Writer:
    f = kernel("number_distinct")
    ordered, order, ranks, distinct, places, found = (f.array(_INT64) for _ in range(6))
    count = f.parameter()
    total = ranks.number(count - 1)
    with f.when(f.number.equals(0)):
        found[0] = total
    with f.when(f.number >= total):
        distinct[f.number] = ordered[f.number]
    with f.when(_starts_run(f, ordered, f.number)):
        rank = ranks.number(order.number(f.number)) - 1
        distinct[rank] = ordered[f.number]
        for place in _over_run(f, ordered, f.number, count):
            places[order.number(place)] = rank
    return f


@routine
def unique(status: View, values: View, distinct: View, places: View, found: View) -> Iterator[Any]:
    if not (count := values.size):
        zero = constant(np.zeros((), _INT64))
        yield from fused_launches.launches(loop_of(Map("copy", [zero], [found])), status)
        return
    sort, ordered, order = _sorted(values)
    marks, ranks = fresh(values.shape, _INT64), fresh(values.shape, _INT64)
    yield sort
    yield Launch(_first_kernel(), count, [status, count, ordered, order, marks])
    yield Routine("cumsum", [marks], [ranks])
    arguments = [status, count, ordered, order, ranks, distinct, places, found, count]
    yield Launch(_number_kernel(), count, arguments)


@generator
def _philox_kernel() -> Writer:
    """`ops/random/streams.py`, bit for bit. A thread makes one block of four numbers."""
    f = kernel("philox")
    state, offset, out = f.array(_INT64), f.array(_INT64), f.array(np.int32)
    key, family, start = (state.number(index) for index in range(3))
    counter = start + offset.number(0) + f.number
    a, b, c, d = counter & _WORD, counter >> 32, family & _WORD, family >> 32
    low, high = key & _WORD, key >> 32

    def mixed(wide: Value, *others: Value) -> Value:
        result = wide >> 32
        for other in others:
            result = f.elements.binary("xor", result, other)
        return result

    for _ in range(10):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = mixed(q, b, low), q & _WORD, mixed(p, d, high), p & _WORD
        low, high = (low + KEY_STEPS[0]) & _WORD, (high + KEY_STEPS[1]) & _WORD
    for index, word in enumerate((a, b, c, d)):
        bits = f.convert("trunc", word & 0x7FFFFF | 0x3F800000, "i32")
        out[f.number * 4 + index] = f.convert("bitcast", bits, "float") - 1.0
    return f


@routine
def uniform(status: View, state: View, offset: View, out: View) -> Iterator[Any]:
    yield Launch(_philox_kernel(), out.size // 4, [status, out.size // 4, state, offset, out])
