"""Finds the stretches of a program in which several GPUs can work at once, as towers do.

Launches are queued, so one thread keeps many GPUs busy until it has to wait for one, as it must
for a check or a loop's condition. Each GPU's steps therefore run on a thread of their own.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any

import torch

from evergraph.graph import Operation
from evergraph.runtime.context import RunContext
from evergraph.runtime.program import Kind, Step

Lanes = dict[torch.device, list[Step]]


class _Stretch:
    def __init__(self, redirected: dict[Step, list[int]], steps: Sequence[Step] = ()) -> None:
        self._redirected = redirected
        self.first: list[Step] = []  # Copies and the host's steps, if they depend on no lane.
        self.lanes: Lanes = defaultdict(list)
        self.in_order: list[Step] = []
        self._lane_of: dict[Step, torch.device] = {}
        # The lanes' steps that made a slot, did a step's work or wrote a variable; or read one.
        self._makers: dict[Any, Step] = {}
        self._readers: dict[Operation, list[Step]] = defaultdict(list)
        for step in steps:
            self.takes(step)

    def needed_by(self, step: Step) -> set[Step]:
        needs = [*self._redirected.get(step, step.inputs), *step.variables]
        needs += [other for each in _members(step) for other in each.after]
        found = {self._makers[each] for each in needs if each in self._makers}
        return found.union(*(self._readers[variable] for variable in step.written))

    def takes(self, step: Step) -> bool:
        lanes = {self._lane_of[each] for each in self.needed_by(step)}
        # A copy between GPUs is queued on both, so it must not come behind another tower's work.
        goes_ahead = not lanes and step.kind in (Kind.COPY, Kind.READ)
        if step.device is not None and step.device.type != "cpu" and not goes_ahead:
            lanes.add(step.device)
        if len(lanes) > 1 or _runs_alone(step):
            return False
        self.in_order.append(step)
        if not lanes:
            self.first.append(step)
        for lane in lanes:
            self.lanes[lane].append(step)
            self._lane_of[step] = lane
            work = (x for x in _members(step) if x.kind not in (Kind.CONSTANT, Kind.READ))
            self._makers |= dict.fromkeys([*filter(None, step.outputs), *step.written, *work], step)
            for variable in step.variables:
                self._readers[variable].append(step)
        return True

    @property
    def overlaps(self) -> bool:
        """Single ops are too short to be worth a thread."""
        return sum(any(step.programs for step in steps) for steps in self.lanes.values()) > 1

    def parts(self) -> Sequence[Step | Lanes]:
        return [*self.first, self.lanes] if self.overlaps else self.in_order


def _members(step: Step) -> list[Step]:
    return step.programs[0].steps if step.kind is Kind.REGION else [step]


def _runs_alone(step: Step) -> bool:
    spans_devices = bool(step.programs) and step.device is None
    return step.waits or step.kind is Kind.START or spans_devices


def side_by_side(steps: list[Step], redirected: dict[Step, list[int]]) -> Iterator[Step | Lanes]:
    stretch = _Stretch(redirected)
    for step in steps:
        if stretch.takes(step):
            continue
        if stretch.overlaps or _runs_alone(step):
            yield from stretch.parts()
            stretch = _Stretch(redirected)
        else:
            # What all towers start from goes ahead, and the first tower may yet have company.
            end = max(map(stretch.in_order.index, stretch.needed_by(step))) + 1
            yield from stretch.in_order[:end]
            stretch = _Stretch(redirected, stretch.in_order[end:])
        if not stretch.takes(step):
            yield step
    yield from stretch.parts()


@functools.cache
def _worker(device: torch.device) -> futures.Executor:
    """Always the same thread, since cuBLAS and cuDNN set themselves up for each."""
    return futures.ThreadPoolExecutor(1, f"evergraph {device}")


def run_together(
    context: RunContext, work: Mapping[torch.device, Callable[[Any], None]], slots: Any
) -> None:
    deadline = context.current.deadline

    def run(device: torch.device) -> None:
        context.current.deadline = deadline
        work[device](slots)

    own, *others = work
    started = [_worker(device).submit(run, device) for device in others]
    try:
        work[own](slots)
    finally:
        futures.wait(started)
    for each in started:
        each.result()
