"""Which steps may share a region: those of one device, and of one part in the work of several."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch

from evergraph.compiler.eligibility import Eligibility
from evergraph.runtime.program import Kind, Step
from evergraph.runtime.transfers import HOST

# On several GPUs, regions are made in this order, so that towers stand side by side: first what
# they start from, such as a split of the batch, and last what needs the work of another tower.
_BEFORE_TOWERS, _TOWER, _AFTER_TOWERS = range(3)


class Home(NamedTuple):
    stage: int
    device: str


ON_HOST = Home(_BEFORE_TOWERS, str(HOST))


def homes_of(
    steps: list[Step],
    before: Mapping[Step, Collection[Step]],
    eligibility: Eligibility,
    variables_of: Callable[[Step], Collection[Any]],
) -> dict[Step, Home]:
    """For the steps that are to be compiled. `before` gives those that each must follow."""
    if not any(step.device for step in steps):
        return {step: ON_HOST for step in steps if step in eligibility.native}
    devices = _devices(steps, before, eligibility)
    gpus = {step: {devices.get(step, step.device)} - {None, HOST} for step in steps}
    uses_variables: set[Step] = set()
    for step in steps:
        if variables_of(step) or not uses_variables.isdisjoint(before[step]):
            uses_variables.add(step)
    first: set[Step] = set()
    for step in reversed(steps):
        for each in set(before[step]) - uses_variables:
            if step in first or len(gpus[step] | gpus[each]) > 1:
                first.add(each)
    behind: dict[Step, set[Any]] = {}
    for step in steps:
        earlier = (behind.get(each, ()) for each in before[step])
        behind[step] = set() if step in first else gpus[step].union(*earlier)

    def stage(step: Step) -> int:
        return (
            _BEFORE_TOWERS if step in first else _AFTER_TOWERS if len(behind[step]) > 1 else _TOWER
        )

    return {
        step: ON_HOST if device == HOST else Home(stage(step), str(device))
        for step, device in devices.items()
    }


def _devices(
    steps: list[Step], before: Mapping[Step, Collection[Step]], eligibility: Eligibility
) -> dict[Step, torch.device]:
    """What is worked out while tracing costs nothing, and goes with the steps that use it."""
    devices: dict[Step, torch.device] = {}
    users: dict[Step, torch.device] = {}
    for step in reversed(steps):
        if step not in eligibility.native or step.kind is Kind.NOTHING:
            continue
        device = step.device
        if device is None and eligibility.static.issuperset(filter(None, step.outputs)):
            device = users.get(step)
            if step.op.definition.reads_shapes and device in (None, HOST):
                continue  # Its input may be on a GPU, and the CPU's code would have it fetched.
        devices[step] = device or HOST
        users.update((each, devices[step]) for each in before[step])
    return devices
