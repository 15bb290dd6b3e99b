"""When compiling a region pays.

It goes by counts and static sizes and never by the clock, because compiled sums round differently,
and a seeded program must give the same numbers every time.
"""

import math
from collections import Counter
from collections.abc import Hashable

from evergraph.runtime.program import Kind, Program

MOST_SPECIALIZATIONS = 128
_MOST_COUNTED = 4096
_LONGEST_WAIT = 20

# Rough costs in microseconds, and guesses at what only a run can tell.
_PLAIN_STEP, _PLAIN_ELEMENT, _TRACED_STEP = 5, 0.001, 80
_HEAVY_RUN = 2000
_UNKNOWN_SIZE, _UNKNOWN_TRIPS = 32, 30


def _extent(program: Program) -> tuple[int, int]:
    """The steps that a run takes, and the elements that they make."""
    steps = elements = 0
    for step in program.steps:
        for block in step.programs:
            trips = _UNKNOWN_TRIPS if step.kind is Kind.WHILE else 1
            inner = _extent(block)
            steps, elements = steps + trips * inner[0], elements + trips * inner[1]
        if step.kind in (Kind.KERNEL, Kind.WRITE, Kind.INSPECT):
            steps += 1
            for output in step.op.outputs:
                elements += math.prod(
                    _UNKNOWN_SIZE if n is None else n for n in output.shape.sizes or ()
                )
    return steps, elements


class Policy:
    def __init__(self, program: Program, always: bool) -> None:
        steps, elements = _extent(program)
        run = steps * _PLAIN_STEP + elements * _PLAIN_ELEMENT
        self._first = self._later = _LONGEST_WAIT
        if always:
            self._first = self._later = 1
        elif run >= _HEAVY_RUN:
            # A training step is sure to be run again. An initializer is not.
            self._first = 1 if any("Apply" in step.op.type for step in program.steps) else 2
            self._later = max(2, min(_LONGEST_WAIT, round(steps * _TRACED_STEP / run)))
        self._runs: Counter[Hashable] = Counter()

    def is_due(self, shapes: Hashable, compiled: int) -> bool:
        """Counts a run with those shapes, given how many others have been compiled for."""
        if len(self._runs) >= _MOST_COUNTED:
            self._runs.clear()
        self._runs[shapes] += 1
        wait = self._later if compiled else self._first
        if self._runs[shapes] < (wait if compiled < MOST_SPECIALIZATIONS else 8 * _LONGEST_WAIT):
            return False
        del self._runs[shapes]
        return True

    def refuse(self, shapes: Hashable) -> None:
        self._runs[shapes] = -(2**62)
