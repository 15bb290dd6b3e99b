"""The kernel for a fused loop. Sizes and strides are parameters, so one serves many shapes.

A loop of maps gives each thread one element. With reductions, each result is gathered by `parts`
threads of a block and then by a tree in shared memory, so its order never varies.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.kernels.writer import Value
from evergraph.backends.cuda.ptx import THREADS, Memory, Writer, generator
from evergraph.ir.tasks import neutral


class Access(NamedTuple):
    dtype: np.dtype
    layout: int


class Instruction(NamedTuple):
    """Values are numbered: the loads, and then the instructions."""

    operation: str
    operands: tuple[int, ...]
    dtype: np.dtype


class Pattern(NamedTuple):
    reduced: tuple[bool, ...]  # For each axis.
    parts: int
    is_large: bool
    layouts: tuple[tuple[bool, ...], ...]  # For each set of strides, those that are not zero.
    loads: tuple[Access, ...]
    instructions: tuple[Instruction, ...]
    stores: tuple[tuple[Access, int], ...]
    reductions: tuple[tuple[str, int], ...]


@generator
def loop_kernel(pattern: Pattern) -> Writer:
    return _LoopWriter(pattern).f


class _LoopWriter:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern, self.f = pattern, Writer("reduction" if pattern.reductions else "map")
        f = self.f
        self.types = [x.dtype for x in pattern.loads] + [x.dtype for x in pattern.instructions]
        f.stop_if(f.array(np.int32).number(0).differs(0))
        self.outputs = f.parameter()
        self.divisors = [f.divisor(pattern.is_large) for _ in pattern.reduced]
        self.strides = [[f.parameter() if moves else None for moves in x] for x in pattern.layouts]
        self.loads = [f.array(each.dtype) for each in pattern.loads]
        self.stores = [f.array(each.dtype) for each, _ in pattern.stores]
        if pattern.reductions:
            self._reduce()
        else:
            with f.when(f.number < self.outputs):
                self._element(self._offsets(f.number, False, [0] * len(self.strides)))

    def _offsets(self, number: Value, reduced: bool, starts: Sequence[Any]) -> list[Any]:
        """Moves each layout's start to the element of that number, among the axes of one kind."""
        offsets = list(starts)
        axes = [axis for axis, kind in enumerate(self.pattern.reduced) if kind == reduced]
        for axis in reversed(axes):
            number, index = (number, number) if axis == axes[0] else self.divisors[axis](number)
            for layout, strides in enumerate(self.strides):
                if (stride := strides[axis]) is not None:
                    offsets[layout] = index * stride + offsets[layout]
        return offsets

    def _element(self, offsets: Sequence[Any]) -> list[Value]:
        pattern = self.pattern
        values = [array[offsets[each.layout]] for array, each in zip(self.loads, pattern.loads)]
        for operation, operands, dtype in pattern.instructions:
            given = [values[each] for each in operands]
            values.append(self.f.elements.apply(operation, given, self.types[operands[-1]], dtype))
        for array, (each, source) in zip(self.stores, pattern.stores):
            array[offsets[each.layout]] = values[source]
        return values

    def _combined(self, which: int, first: Value, second: Value) -> Value:
        operation, source = self.pattern.reductions[which]
        dtype = self.types[source]
        return self.f.elements.apply(operation, [first, second], dtype, dtype)

    def _reduce(self) -> None:
        """Several blocks may split a long reduction. Each then writes its own row of results."""
        f, pattern, parts = self.f, self.pattern, self.pattern.parts
        length, splits = f.parameter(), f.parameter()
        split, block = f.divisor(pattern.is_large)(f.block)
        results = [f.array(self.types[source]) for _, source in pattern.reductions]
        # Neighbouring threads take neighbouring elements.
        per_block = THREADS // parts
        if pattern.reduced[-1]:
            part, place, spacing = f.thread % parts, f.thread // parts, 1
        else:
            part, place, spacing = f.thread // per_block, f.thread % per_block, per_block
        output = block * per_block + place
        totals = [
            f.variable(f.elements.literal(neutral(operation, array.dtype), array.dtype))
            for (operation, _), array in zip(pattern.reductions, results)
        ]
        with f.when(output < self.outputs):
            starts = self._offsets(output, False, [0] * len(self.strides))
            with f.loop(split * parts + part, length, splits * parts) as number:
                values = self._element(self._offsets(number, True, starts))
                for which, (_, source) in enumerate(pattern.reductions):
                    totals[which].set(self._combined(which, totals[which].get(), values[source]))
        shared = [f.shared(array.dtype) for array in results]
        for memory, total in zip(shared, totals):
            memory[f.thread] = total.get()
        self._gather(shared, part, spacing)
        with f.when(part.equals(0) & (output < self.outputs)):
            for array, memory in zip(results, shared):
                array[split * self.outputs + output] = memory[f.thread]

    def _gather(self, shared: Sequence[Memory], part: Value, spacing: int) -> None:
        f, half = self.f, self.pattern.parts // 2
        while half:
            f.barrier()
            with f.when(part < half):
                for which, memory in enumerate(shared):
                    other = memory[f.thread + half * spacing]
                    memory[f.thread] = self._combined(which, memory[f.thread], other)
            half //= 2
