"""Turns a fused loop into launches."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from evergraph.backends.cuda.fused_kernels import Access, Instruction, Pattern, loop_kernel
from evergraph.backends.cuda.ptx import LARGE, THREADS, Divisor, Launch
from evergraph.ir import primitives, views
from evergraph.ir.nesting import in_shape
from evergraph.ir.sizes import ceil_divide, hint
from evergraph.ir.tasks import Loop, Map, Reduce, Task
from evergraph.ir.views import Buffer, Shape, View, fresh

_WARP = 32
_LEAST_PER_THREAD, _MOST_PER_THREAD = 4, 128
_ENOUGH_BLOCKS = 512  # To keep any GPU busy.
_HAVE_INSTRUCTIONS = {"sqrt", "floor", "ceil", "round", "trunc"}
_WRITTEN_OUT = {"exp", "expm1", "log", "tanh"}  # For float32.


def _needs_library(task: Task) -> bool:
    if task.operation not in primitives.FUNCTIONS or task.operation in _HAVE_INSTRUCTIONS:
        return False
    return task.operation not in _WRITTEN_OUT or task.outputs[0].dtype != np.float32


def launches(loop: Loop, status: View) -> Iterator[Launch | Map]:
    """Kernels that do nothing if `status` is set; and between them the maps that only PyTorch
    has, such as a sine, whose operands are whole buffers."""
    stretches: list[list[Task]] = [[]]
    between: list[Map] = []
    for task in loop.tasks:
        if _needs_library(task):
            copies = [Map("copy", [x], [fresh(x.shape, x.dtype)]) for x in task.inputs]
            stretches[-1] += copies
            stretches.append([])
            between.append(Map(task.operation, [each.outputs[0] for each in copies], task.outputs))
        else:
            stretches[-1].append(task)
    for index, tasks in enumerate(stretches):
        later = [*between[index:], *(task for each in stretches[index + 1 :] for task in each)]
        wanted = {view.buffer for task in later for view in task.inputs}
        stored = {t for t in tasks if t in loop.stored or t.outputs[0].buffer in wanted}
        yield from _by_reduced_axes(tasks, stored, loop.shape, status)
        yield from between[index : index + 1]


def _by_reduced_axes(
    tasks: Sequence[Task], stored: Collection[Task], shape: Shape, status: View
) -> Iterator[Launch]:
    """A kernel for each set of axes, which works out again the maps that it needs. Only the last
    stores any, since it may overwrite what the others read."""
    groups: dict[tuple[bool, ...], list[Task]] = defaultdict(list)
    for task in tasks:
        if isinstance(task, Reduce):
            groups[tuple(not n for n in in_shape(task.outputs[0], shape).strides)].append(task)
    maps = [task for task in tasks if isinstance(task, Map) and task in stored]
    if maps:
        groups[next(reversed(groups), (False,) * len(shape))] += maps
    for reduced, results in groups.items():
        yield from _Kernel(tasks, results, shape, reduced).launches(status)


class _Kernel:
    def __init__(
        self, tasks: Sequence[Task], results: list[Task], shape: Shape, reduced: tuple[bool, ...]
    ) -> None:
        self.shape, self.reduced = shape, reduced
        self.length = math.prod(size for size, gone in zip(shape, reduced) if gone)
        self.outputs = math.prod(size for size, gone in zip(shape, reduced) if not gone)
        makers = {t.outputs[0].buffer: t for t in tasks if t.outputs[0].buffer.writers == [t]}
        needed = set(results)
        for task in reversed(tasks):
            if task in needed:
                needed.update(makers[x.buffer] for x in task.inputs if x.buffer in makers)
        tasks = [task for task in tasks if task in needed]
        read = (in_shape(x, shape) for task in tasks for x in task.inputs if x.buffer not in makers)
        self.loads = {view: number for number, view in enumerate(dict.fromkeys(read))}
        self.instructions: list[Instruction] = []
        self.stores: list[tuple[View, int]] = []
        self.reductions: list[tuple[Task, int]] = []
        registers: dict[Buffer, int] = {}
        for task in tasks:
            operands = tuple(
                registers[x.buffer] if x.buffer in makers else self.loads[in_shape(x, shape)]
                for x in task.inputs
            )
            output, source = task.outputs[0], operands[0]
            if isinstance(task, Reduce):
                self.reductions.append((task, source))
                continue
            if task.operation != "copy":
                source = len(self.loads) + len(self.instructions)
                self.instructions.append(Instruction(task.operation, operands, output.dtype))
            registers[output.buffer] = source
            if task in results:
                self.stores.append((in_shape(output, shape), source))

    def _parts(self) -> int:
        """How many of a block's threads share one result."""
        length, outputs = hint(self.length), hint(self.outputs)
        parts = _power_of_two(ceil_divide(length, _LEAST_PER_THREAD))
        if self.reduced[-1]:
            return min(THREADS, max(parts, min(_WARP, _power_of_two(length))))
        return min(parts, THREADS // min(_WARP, _power_of_two(outputs)))

    def launches(self, status: View) -> Iterator[Launch]:
        accessed = [*self.loads, *(view for view, _ in self.stores)]
        layouts: dict[Shape, int] = {}
        accesses = [Access(x.dtype, layouts.setdefault(x.strides, len(layouts))) for x in accessed]
        parts = self._parts() if self.reductions else 1
        kernel = loop_kernel(
            Pattern(
                self.reduced,
                parts,
                math.prod(self.shape) >= LARGE,
                tuple(tuple(map(bool, strides)) for strides in layouts),
                tuple(accesses[: len(self.loads)]),
                tuple(self.instructions),
                tuple(zip(accesses[len(self.loads) :], (source for _, source in self.stores))),
                tuple((task.operation, source) for task, source in self.reductions),
            )
        )
        arguments: list[Any] = [status, self.outputs]
        arguments += map(Divisor, self.shape)
        arguments += [stride for strides in layouts for stride in strides if stride] + accessed
        if not self.reductions:
            yield Launch(kernel, self.outputs, arguments)
            return
        blocks, per_thread = ceil_divide(self.outputs * parts, THREADS), hint(self.length) // parts
        splits = 1
        if per_thread > _MOST_PER_THREAD:
            splits = min(
                ceil_divide(_ENOUGH_BLOCKS, hint(blocks)), per_thread // (4 * _LEAST_PER_THREAD)
            )
        shape = splits, self.outputs
        results = [task.outputs[0].reshaped(self.outputs) for task, _ in self.reductions]
        rows = [fresh(shape, each.dtype) if splits > 1 else each for each in results]
        arguments += [self.length, splits, Divisor(blocks), *rows]
        yield Launch(kernel, blocks * splits * THREADS, arguments)
        if splits > 1:
            totals = [
                Reduce(task.operation, [partial], [views.broadcast(result, shape)])
                for (task, _), partial, result in zip(self.reductions, rows, results)
            ]
            yield from _by_reduced_axes(totals, totals, shape[: 1 + (self.outputs > 1)], status)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
