"""When compiling a region pays.

It goes by counts and static sizes and never by the clock, because compiled sums round differently,
and a seeded program must give the same numbers every time.
"""

import functools
import math
from collections import Counter
from collections.abc import Hashable

from evergraph.runtime.compiler.lowering import LIBRARY_OPS
from evergraph.runtime.program import Kind, Program, Step

_FEW_SHAPES = 8
_MOST_COUNTED = 4096
_SHORTEST_WAIT, _USUAL_WAIT, _COSTLY_WAIT = 4, 20, 100
# Compiled code is kept for this many traced steps of a region, at some 300 bytes each.
_STEPS_KEPT, _FEWEST_KEPT, _MOST_KEPT = 200_000, 16, 512

# Rough costs in microseconds, and guesses at what only a run can tell.
_PLAIN_STEP, _PLAIN_ELEMENT, _TRACED_STEP = 5, 0.001, 200
_LIBRARY_WEIGHT = 10
_HEAVY_RUN = 2000
_UNKNOWN_SIZE, _UNKNOWN_TRIPS = 32, 30


def _extent(program: Program, skip_fixed: bool = False) -> tuple[int, int]:
    """The steps that a run takes, and the elements that they make."""
    steps = elements = 0
    for step in program.steps:
        if skip_fixed and program.has_fixed_shapes(step):
            continue
        for block in step.programs:
            trips = _UNKNOWN_TRIPS if step.kind is Kind.WHILE else 1
            inner = _extent(block)
            steps, elements = steps + trips * inner[0], elements + trips * inner[1]
        if step.kind in (Kind.KERNEL, Kind.WRITE, Kind.INSPECT):
            steps += 1
            weight = _LIBRARY_WEIGHT if step.op.type in LIBRARY_OPS else 1
            for output in step.op.outputs:
                sizes = output.shape.sizes or ()
                elements += weight * math.prod(_UNKNOWN_SIZE if n is None else n for n in sizes)
    return steps, elements


def _holds_loop(step: Step) -> bool:
    return any(each.kind is Kind.WHILE for each in step.with_inner_steps())


class Policy:
    def __init__(self, program: Program, always: bool) -> None:
        steps, elements = _extent(program)
        run = 1 + steps * _PLAIN_STEP + elements * _PLAIN_ELEMENT
        self.capacity = max(_FEWEST_KEPT, min(_MOST_KEPT, _STEPS_KEPT // (steps + 1)))
        self._program, self._steps, self._always = program, steps, always
        self._first, self._among_few = _USUAL_WAIT, 2
        self.loops = {step for step in program.steps if _holds_loop(step)}
        if self.loops:  # Unrolling is slow, and gains little on loops compiled turn by turn.
            self._among_few = _COSTLY_WAIT
        if always:
            self._first = self._among_few = 1
        elif run >= _HEAVY_RUN:
            # A training step is sure to be run again. An initializer is not.
            self._first = 1 if any("Apply" in step.op.type for step in program.steps) else 2
        self._runs: Counter[Hashable] = Counter()
        self._total = 0

    @functools.cached_property
    def _among_many(self) -> int:
        """A shape waits until compiling it would have paid. Steps of fixed shapes gain nothing,
        since they are by now compiled on their own, and the work on elements about halves."""
        steps, elements = _extent(self._program, skip_fixed=True)
        saving = 1 + steps * _PLAIN_STEP + elements * _PLAIN_ELEMENT / 2
        wait = round(self._steps * _TRACED_STEP / saving)
        return 1 if self._always else max(_SHORTEST_WAIT, min(_COSTLY_WAIT, wait))

    @property
    def shapes_vary(self) -> bool:
        return len(self._runs) > _FEW_SHAPES

    def is_due(self, shapes: Hashable, compiled: int) -> bool:
        """Counts a run with those shapes, given how many others have been compiled for."""
        if len(self._runs) >= _MOST_COUNTED:
            self._runs = Counter(dict(self._runs.most_common(2 * _FEW_SHAPES)))
        self._runs[shapes] += 1
        self._total += 1
        if compiled >= self.capacity:
            wait = 8 * _USUAL_WAIT
        elif self.shapes_vary:
            wait = self._among_many
        else:
            wait = self._among_few if compiled else 1
        if self._total < self._first or self._runs[shapes] < wait:
            return False
        self._runs[shapes] = 0
        return True

    def refuse(self, shapes: Hashable) -> None:
        self._runs[shapes] = -(2**62)
