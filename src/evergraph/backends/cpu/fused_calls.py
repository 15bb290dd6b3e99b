"""Turns a group of fused maps and reductions into calls of a loop kernel."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from evergraph.backends.cpu.fused_kernels import (
    Access,
    Along,
    Extent,
    Instruction,
    Pattern,
    Store,
    Tail,
    loop_kernel,
)
from evergraph.backends.cpu.kernels.calls import Buffer, Call, View, thread_count
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.ir import views
from evergraph.ir.nesting import in_shape, loop_of
from evergraph.ir.sizes import ceil_divide, exact_quotient, hint, is_symbolic, round_up, same
from evergraph.ir.tasks import Loop, Map, Reduce, Task, neutral
from evergraph.ir.views import Shape, constant, fresh

# Work is counted in simple operations on one element.
_WORK_PER_TASK = 40_000
_TASKS_PER_THREAD = 4
_COSTLY = {"divide": 4, "sqrt": 4, "exp": 16, "expm1": 24, "log": 20, "tanh": 20}
# Summing fewer elements into one accumulator keeps the rounding error small.
_ELEMENTS_PER_SUM = 1 << 16
_MOST_PARTIAL_SUMS = 256
_SHORT_ROW = 8 * LANES


def single_calls(task: Task) -> list[Call]:
    return loop_calls(loop_of(task))


def fill_calls(view: View, value: float) -> list[Call]:
    filler = constant(np.array(value, view.dtype))
    return single_calls(Map("copy", [views.broadcast(filler, view.shape)], [view]))


def loop_calls(loop: Loop) -> list[Call]:
    return _Loop(*loop).calls()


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
                    loads.setdefault(in_shape(view, shape), len(loads))
            if task.outputs[0].buffer.writers == [task]:
                made.add(task.outputs[0].buffer)
        registers: dict[Buffer, int] = {}
        self.instructions: list[Instruction] = []
        self.results: list[tuple[View, int, str | None]] = []
        for task in tasks:
            operands = tuple(
                registers[v.buffer] if v.buffer in registers else loads[in_shape(v, shape)]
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
                        in_shape(output, shape),
                        source,
                        task.operation if isinstance(task, Reduce) else None,
                    )
                )
        self.loads = list(loads)

    def calls(self) -> list[Call]:
        self._lengthen_rows()
        *outer, columns = self.shape
        lanes = LANES if is_symbolic(columns) else min(LANES, 1 << (columns - 1).bit_length())
        extent, tasks = self._divide(math.prod(outer), columns)
        args: list[object] = [*extent, *outer[1:]]
        for view in self.loads:
            args += [view, *view.strides]
        stores = []
        for view, source, reduction in self.results:
            spacing, accumulates = 0, False
            if reduction:
                view, spacing, accumulates = self._accumulator(view, reduction, extent, tasks)
            along = _along(view, uniform=False) if reduction or lanes > 1 else Along.UNIT
            stores.append(Store(Access(view.dtype, along), source, reduction, accumulates))
            args += [view, spacing, *view.strides]
        reads = [view.buffer for view in self.loads]
        writes = [
            arg.buffer
            for arg in args[len(args) - len(stores) * (len(self.shape) + 2) :]
            if isinstance(arg, View)
        ]
        repeatable = (
            not is_symbolic(columns)
            and columns >= lanes
            and not any(each.reduction for each in stores)
            and set(reads).isdisjoint(writes)
        )
        is_even = exact_quotient(columns, lanes) is not None
        tail = Tail.OVERLAP if repeatable else Tail.NONE if is_even else Tail.MASK
        loads = tuple(Access(view.dtype, _along(view, uniform=True)) for view in self.loads)
        pattern = Pattern(len(outer), lanes, tail, loads, tuple(self.instructions), tuple(stores))
        return [*self.before, Call(loop_kernel(pattern), args, tasks, reads, writes), *self.after]

    def _lengthen_rows(self) -> None:
        """Joins short rows into longer ones, against repeated copies of any per-column values."""
        if len(self.shape) != 2 or is_symbolic(self.shape[1]):
            return
        rows, columns = self.shape
        if columns >= _SHORT_ROW or hint(rows) < _SHORT_ROW:
            return
        every = [*self.loads, *(view for view, _, _ in self.results)]
        if any(
            not (same(down, 0) or same(down, across * columns))
            for down, across in (v.strides for v in every)
        ):
            return
        choices = [
            n
            for n in range(2, 4 * LANES + 1)
            if n * columns <= 4 * _SHORT_ROW and exact_quotient(rows, n) is not None
        ]
        group = max(choices, key=lambda n: (n * columns % LANES == 0, n), default=1)
        if group == 1:
            return
        self.shape = shape = rows // group, group * columns

        def lengthened(view: View, reduction: str | None = None) -> View:
            if view.strides[0] or not view.strides[1]:
                return in_shape(view, shape)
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
        """The count of tasks suits the sizes' hints. With other sizes, some may have no work."""
        size, threads = hint(rows * columns), thread_count()
        weight = sum(_COSTLY.get(each.operation, 1) for each in self.instructions)
        tasks = size * (weight + len(self.loads) + 2 * len(self.results)) // _WORK_PER_TASK
        tasks = min(tasks, threads * _TASKS_PER_THREAD)
        tasks = max(1, tasks - tasks % threads if tasks > threads else tasks)
        sums = [view for view, _, reduction in self.results if reduction and _shares_rows(view)]
        row_tasks = min(hint(rows), tasks)
        if any(hint(view.buffer.nbytes) * tasks * 4 > size * view.dtype.itemsize for view in sums):
            row_tasks = 1  # A copy of such a large result for each task would cost too much.
        elif any(reduction and not any(view.strides) for view, _, reduction in self.results):
            tasks = max(tasks, min(size // _ELEMENTS_PER_SUM, _MOST_PARTIAL_SUMS))
            row_tasks = min(hint(rows), tasks)
        rows_per_task, column_tasks = ceil_divide(rows, row_tasks), tasks // row_tasks
        columns_per_task = round_up(ceil_divide(columns, column_tasks), _SHORT_ROW)
        if not is_symbolic(rows):
            row_tasks = ceil_divide(rows, rows_per_task)
        if not is_symbolic(columns):
            column_tasks = ceil_divide(columns, columns_per_task)
        extent = Extent(rows, columns, rows_per_task, columns_per_task, column_tasks)
        return extent, row_tasks * column_tasks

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
        return Along.UNIT if same(view.strides[-1], 1) else Along.STRIDED
    return Along.UNIFORM if uniform and not any(view.strides) else Along.FIXED
