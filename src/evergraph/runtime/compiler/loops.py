"""Turns a group of fused maps and reductions into calls of a loop kernel."""

import functools
import math
from collections.abc import Collection, Sequence

import numpy as np

from evergraph.runtime.compiler import views
from evergraph.runtime.compiler.dataflow import (
    Map,
    Reduce,
    Task,
    constant,
    fresh,
    neutral,
    storage_of,
)
from evergraph.runtime.compiler.loop_code import (
    Along,
    Extent,
    Instruction,
    Pattern,
    Store,
    Stream,
    Tail,
    loop_kernel,
)
from evergraph.runtime.compiler.views import Shape
from evergraph.runtime.native.calls import Buffer, Call, View, thread_count
from evergraph.runtime.native.jit import LANES

# Work is counted in simple operations on one element.
_WORK_PER_TASK = 40_000
_TASKS_PER_THREAD = 4
_COSTLY = {"divide": 4, "sqrt": 4, "exp": 16, "expm1": 24, "log": 20, "tanh": 20}
# Summing fewer elements into one accumulator keeps the rounding error small.
_ELEMENTS_PER_SUM = 1 << 16
_MOST_PARTIAL_SUMS = 256
_SHORT_ROW = 8 * LANES


@functools.lru_cache(8192)
def _cuts(shape: Shape, strides: Shape) -> frozenset[int]:
    sizes = [size for size, _ in views.runs(shape, strides)]
    return frozenset(math.prod(sizes[: count + 1]) for count in range(len(sizes)))


def cuts_of(task: Task) -> frozenset[int]:
    """The counts of elements after which one of the task's views takes a different step."""
    return frozenset().union(*(_cuts(*view[2:4]) for view in (*task.inputs, *task.outputs)))


def loop_shape(cuts: Collection[int]) -> Shape | None:
    """The nest of loops that steps through views with these cuts, if there is one."""
    ordered = sorted(cuts)
    pairs = list(zip([1, *ordered], ordered))
    if any(larger % smaller for smaller, larger in pairs):
        return None
    return tuple(larger // smaller for smaller, larger in pairs[::-1]) or (1,)


def _in_shape(view: View, shape: Shape) -> View:
    strides = views.strides_for(view.shape, view.strides, shape)
    assert strides is not None
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def single_calls(task: Task) -> list[Call]:
    return loop_calls([task], {task}, cuts_of(task))


def fill_calls(view: View, value: float) -> list[Call]:
    filler = constant(np.array(value, view.dtype))
    return single_calls(Map("copy", [views.broadcast(filler, view.shape)], [view]))


def loop_calls(
    tasks: Sequence[Task], stored: Collection[Task], cuts: Collection[int]
) -> list[Call]:
    """The results of the `stored` tasks go to memory, and the others stay in registers."""
    shape = loop_shape(cuts)
    assert shape is not None
    return _Loop(tasks, stored, shape).calls()


class _Loop:
    def __init__(self, tasks: Sequence[Task], stored: Collection[Task], shape: Shape) -> None:
        self.shape = shape
        self.before: list[Call] = []
        self.after: list[Call] = []
        made: set[Buffer] = set()
        loads: dict[View, int] = {}
        for task in tasks:
            for view in task.inputs:
                if view.buffer not in made:
                    loads.setdefault(_in_shape(view, shape), len(loads))
            if storage_of(task.outputs[0]).writers == [task]:
                made.add(task.outputs[0].buffer)
        registers: dict[Buffer, int] = {}
        self.instructions: list[Instruction] = []
        self.results: list[tuple[View, int, str | None]] = []
        for task in tasks:
            operands = tuple(
                registers[v.buffer] if v.buffer in registers else loads[_in_shape(v, shape)]
                for v in task.inputs
            )
            output, source = task.outputs[0], operands[0]
            if isinstance(task, Map) and task.operation != "copy":
                source = len(loads) + len(self.instructions)
                self.instructions.append(Instruction(task.operation, operands, output.dtype))
            if output.buffer in made:
                registers[output.buffer] = source
            if task in stored:
                self.results.append(
                    (
                        _in_shape(output, shape),
                        source,
                        task.operation if isinstance(task, Reduce) else None,
                    )
                )
        self.loads = list(loads)

    def calls(self) -> list[Call]:
        self._lengthen_rows()
        *outer, columns = self.shape
        lanes = LANES if columns > 1 else 1
        extent, tasks = self._divide(math.prod(outer), columns)
        args: list[object] = [*extent, *outer[1:]]
        for view in self.loads:
            args += [view, *view.strides]
        stores = []
        for view, source, reduction in self.results:
            spacing, accumulates = 0, False
            if reduction:
                view, spacing, accumulates = self._accumulator(view, reduction, extent, tasks)
            along = _along(view, uniform=False) if reduction or columns > 1 else Along.UNIT
            stores.append(Store(Stream(view.dtype, along), source, reduction, accumulates))
            args += [view, spacing, *view.strides]
        reads = [view.buffer for view in self.loads]
        writes = [
            arg.buffer
            for arg in args[len(args) - len(stores) * (len(self.shape) + 2) :]
            if isinstance(arg, View)
        ]
        repeatable = (
            columns >= lanes
            and not any(each.reduction for each in stores)
            and set(reads).isdisjoint(writes)
        )
        tail = Tail.OVERLAP if repeatable else Tail.MASK if columns % lanes else Tail.NONE
        loads = tuple(Stream(view.dtype, _along(view, uniform=True)) for view in self.loads)
        pattern = Pattern(len(outer), lanes, tail, loads, tuple(self.instructions), tuple(stores))
        return [*self.before, Call(loop_kernel(pattern), args, tasks, reads, writes), *self.after]

    def _lengthen_rows(self) -> None:
        """Joins short rows into longer ones, against repeated copies of any per-column values."""
        if len(self.shape) != 2 or self.shape[1] >= _SHORT_ROW or self.shape[0] < _SHORT_ROW:
            return
        rows, columns = self.shape
        every = [*self.loads, *(view for view, _, _ in self.results)]
        if any(down not in (0, across * columns) for down, across in (v.strides for v in every)):
            return
        choices = [
            n for n in range(2, 4 * LANES + 1) if rows % n == 0 and n * columns <= 4 * _SHORT_ROW
        ]
        group = max(choices, key=lambda n: (n * columns % LANES == 0, n), default=1)
        if group == 1:
            return
        self.shape = shape = rows // group, group * columns

        def lengthened(view: View, reduction: str | None = None) -> View:
            if view.strides[0] or not view.strides[1]:
                return _in_shape(view, shape)
            short, repeated = (
                view._replace(shape=(group, columns)),
                fresh((group, columns), view.dtype),
            )
            if reduction:
                self.after += single_calls(Reduce(reduction, [repeated], [short]))
            else:
                self.before += single_calls(Map("copy", [short], [repeated]))
            return repeated._replace(shape=shape, strides=(0, 1))

        self.loads = [lengthened(view) for view in self.loads]
        self.results = [
            (lengthened(view, reduction), source, reduction)
            for view, source, reduction in self.results
        ]

    def _divide(self, rows: int, columns: int) -> tuple[Extent, int]:
        size, threads = rows * columns, thread_count()
        weight = sum(_COSTLY.get(each.operation, 1) for each in self.instructions)
        tasks = size * (weight + len(self.loads) + 2 * len(self.results)) // _WORK_PER_TASK
        tasks = min(tasks, threads * _TASKS_PER_THREAD)
        tasks = max(1, tasks - tasks % threads if tasks > threads else tasks)
        sums = [view for view, _, reduction in self.results if reduction and _shares_rows(view)]
        row_tasks = min(rows, tasks)
        if any(view.buffer.nbytes * tasks * 4 > size * view.dtype.itemsize for view in sums):
            row_tasks = 1  # A copy of such a large result for each task would cost too much.
        elif any(reduction and not any(view.strides) for view, _, reduction in self.results):
            tasks = max(tasks, min(size // _ELEMENTS_PER_SUM, _MOST_PARTIAL_SUMS))
            row_tasks = min(rows, tasks)
        rows_per_task = -(-rows // row_tasks)
        columns_per_task = -(-columns // (tasks // row_tasks * _SHORT_ROW)) * _SHORT_ROW
        column_tasks = -(-columns // columns_per_task)
        extent = Extent(rows, columns, rows_per_task, columns_per_task, column_tasks)
        return extent, -(-rows // rows_per_task) * column_tasks

    def _accumulator(
        self, view: View, reduction: str, extent: Extent, tasks: int
    ) -> tuple[View, int, bool]:
        """Where a reduction gathers, its offset from task to task, and whether it adds up there."""
        count = view.buffer.nbytes // view.dtype.itemsize
        whole = View(view.buffer, 0, (count,), (1,), view.dtype)
        shared = extent.column_tasks > 1 and not view.strides[-1]
        shared |= tasks > extent.column_tasks and _shares_rows(view)
        if shared:
            # Each task gathers its own copy, a cache line or more from the next.
            parts = fresh((tasks, count + 16), view.dtype)
            total = Reduce(
                reduction,
                [parts._replace(shape=(tasks, count))],
                [views.broadcast(whole, (tasks, count))],
            )
            self.after[:0] = single_calls(total)
            view, whole = view._replace(buffer=parts.buffer), parts
        accumulates = shared or _shares_rows(view)
        if accumulates:
            self.before += fill_calls(whole, neutral(reduction, view.dtype))
        return view, (count + 16) * shared, accumulates


def _shares_rows(view: View) -> bool:
    return 0 in view.strides[:-1]


def _along(view: View, uniform: bool) -> Along:
    if view.strides[-1]:
        return Along.UNIT if view.strides[-1] == 1 else Along.STRIDED
    return Along.UNIFORM if uniform and not any(view.strides) else Along.FIXED
