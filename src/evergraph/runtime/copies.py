"""Adds the steps that take each value to the devices that need it, once each."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from evergraph.base import dtypes
from evergraph.runtime.placement import holds_values, is_bookkeeping
from evergraph.runtime.program import UNUSED, Kind, Program, Step
from evergraph.runtime.transfers import HOST, moved

Device = torch.device | None  # None is "any" of what a step wants, and "unknown" of what it gives.


def with_copies(program: Program) -> tuple[Program, dict[Step, list[int]]]:
    """Also the slots from which steps take their inputs in place of their own."""
    needed = _needed(program)
    tensors, count = dict(program.tensors), program.slot_count
    steps: list[Step] = []
    where: dict[int, Device] = {}
    redirected: dict[Step, list[int]] = {}
    elements: dict[int, Step] = {}
    copies: dict[tuple[int, Device], int] = {}

    def add(step: Step, slot: int, device: Device) -> None:
        nonlocal count
        copies[slot, device], tensors[count] = count, tensors[slot]
        steps.append(replace(step, outputs=[count], device=device))
        count += 1

    for step in program.steps:
        inputs = redirected[step] = []
        for slot, device in zip(step.inputs, _wanted(step, program)):
            if device not in (None, where.get(slot)) and (slot, device) not in copies:
                add(_copy(step, slot, elements.get(slot)), slot, device)
            inputs.append(copies.get((slot, device), slot))
        steps.append(step)
        where.update(dict.fromkeys(step.outputs, home := _given(step)))
        if step.kind is Kind.KERNEL and step.op.definition.type == "IteratorGetNext":
            elements.update(dict.fromkeys(step.outputs, step))
        # A constant is sent when it is linked, and a variable when it has changed.
        if step.kind in (Kind.CONSTANT, Kind.READ):
            for device in needed[step.outputs[0]] - {home}:
                add(step, step.outputs[0], device)
    return replace(program, steps=steps, tensors=tensors, slot_count=count), redirected


def _copy(user: Step, slot: int, get_next: Step | None) -> Step:
    """The copy of an element's component also takes its iterator, which may have sent it ahead."""
    if get_next is None:
        return Step(Kind.COPY, user.op, [slot])
    return Step(Kind.COPY, user.op, [slot, *get_next.inputs], value=get_next.outputs.index(slot))


def copier(step: Step) -> Callable[..., Any]:
    device = step.kernel_device
    if step.value is None:
        return functools.partial(moved, device=device)
    return lambda value, at: at.current().sender.received(step.value, value, device, moved)


def _needed(program: Program) -> dict[int, set[torch.device]]:
    needed: dict[int, set[torch.device]] = defaultdict(set)
    for step in program.steps:
        for slot, device in zip(step.inputs, _wanted(step, program)):
            if device is not None:
                needed[slot].add(device)
    return needed


def _given(step: Step) -> Device:
    if step.kind is Kind.REGION:
        return HOST if step.device == HOST else None
    gives_list = any(tensor.dtype is dtypes.variant for tensor in step.op.outputs)
    return None if step.programs or gives_list or holds_values(step.op) else step.kernel_device


def _wanted(step: Step, program: Program) -> list[Device]:
    """Where the step needs each of its inputs."""
    wanted: list[Device]
    if step.programs and step.device == HOST:  # Compiled code reads even what lists hold.
        return [HOST if slot in program.tensors else None for slot in step.inputs]
    if step.kind is Kind.REGION:
        wanted = [HOST if slot in step.value else step.device for slot in step.inputs]
    elif step.programs:
        wanted = [HOST] * (step.kind is Kind.IF) + _wanted_by_blocks(step)
    elif step.kind is Kind.JOIN or step.op.definition.reads_shapes or not step.inputs:
        return [None] * len(step.inputs)
    else:
        arguments = step.op.definition.input_arguments(step.op.attrs)[-len(step.inputs) :]
        wanted = [HOST if each.as_python else step.kernel_device for each in arguments]
        if holds_values(step.op):  # A loop saves shapes and indices, which stay where they are.
            wanted = [
                None if device != HOST and is_bookkeeping(program.tensors[slot]) else device
                for slot, device in zip(step.inputs, wanted)
            ]
    return [
        device if slot in program.tensors and program.tensors[slot].dtype.kind not in "so" else None
        for slot, device in zip(step.inputs, wanted)
    ]


def _wanted_by_blocks(step: Step) -> list[Device]:
    """What only one device uses within a loop goes there before it, and not on every turn."""
    needs = [_needed(block) for block in step.programs]
    wanted = []
    for slots in zip(*(block.inputs for block in step.programs)):
        devices = set().union(*(needed[s] for needed, s in zip(needs, slots) if s != UNUSED))
        if len(devices) > 1 and not _is_integer(step, slots):
            devices.discard(HOST)
        wanted.append(devices.pop() if len(devices) == 1 else None)
    return wanted


def _is_integer(step: Step, slots: tuple[int, ...]) -> bool:
    tensors = (block.tensors.get(slot) for block, slot in zip(step.programs, slots))
    return any(tensor is not None and tensor.dtype.kind in "ib" for tensor in tensors)
