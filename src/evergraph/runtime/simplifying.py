"""Drops the steps of a Program that only pass a value on, repeat another, or serve nothing."""

import contextlib
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.graph import Effect, TensorShape
from evergraph.ops import kernels
from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_LARGEST_COMPARED = 64  # Elements of a constant.


def simplified(program: Program) -> Program:
    """Branches and loop bodies are left as they are."""
    merging = _Merging()
    for step in program.steps:
        merging.add(step)
    outputs = [merging.slots.get(slot, slot) for slot in program.outputs]
    live, awaited = set(outputs), {each for step in merging.steps for each in step.after}
    for step in reversed(merging.steps):
        if live.isdisjoint(set(step.outputs) - {UNUSED}) and step in awaited and _is_real(step):
            _keep_only_order(step)
        live.update(step.inputs)
    return replace(program, steps=merging.steps, outputs=outputs)


def fold_constants(program: Program) -> None:
    """Works out arithmetic on small constants once. Changes a program that `simplified` made."""
    known: dict[int, Any] = {}
    for step in program.steps:
        is_formula = _is_pure(step) and step.op.definition.formula
        if is_formula and all(slot in known for slot in step.inputs):
            with contextlib.suppress(errors.OpError, RuntimeError):  # Left for the run to report.
                result = kernels.bind(step.op, None)(*[known[slot] for slot in step.inputs])
                if result.isfinite().all():  # The search for a NaN must see the op that makes it.
                    step.kind, step.inputs, step.value = Kind.CONSTANT, [], to_numpy(result)
        if step.kind is Kind.CONSTANT and (dtype := step.op.outputs[0].dtype).kind in "bif":
            value = from_numpy(step.value, dtype)
            known |= {step.outputs[0]: value} if value.numel() <= _LARGEST_COMPARED else {}


def _is_pure(step: Step) -> bool:
    definition = step.op.definition
    return step.kind is Kind.KERNEL and definition.effect is Effect.NONE and bool(step.inputs)


def _is_real(step: Step) -> bool:
    """Arithmetic that cannot fail for its values. An op may wait for an unwanted gradient."""
    return _is_pure(step) and step.op.definition.formula and step.op.outputs[0].dtype.is_floating


def _keep_only_order(step: Step) -> None:
    step.kind, step.inputs, step.outputs = Kind.NOTHING, [], []


def _frozen(value: Any) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, TensorShape):
        return value.sizes
    if isinstance(value, np.ndarray):
        if value.size > _LARGEST_COMPARED:
            return object()
        items = tuple(value.flat) if value.dtype == object else value.tobytes()
        return value.dtype, value.shape, items
    if isinstance(value, float):
        return value.hex()  # Zero's sign counts.
    return value if isinstance(value, Hashable) else object()


class _Merging:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.slots: dict[int, int] = {}
        self._stand_ins: dict[Step, Step] = {}
        self._producers: dict[int, Step] = {}
        self._firsts: dict[Hashable, Step] = {}

    def add(self, old: Step) -> None:
        step = replace(
            old,
            inputs=[self.slots.get(slot, slot) for slot in old.inputs],
            outputs=list(old.outputs),
            after=list(dict.fromkeys([self._stand_ins.get(each, each) for each in old.after])),
        )
        self._stand_ins[old] = step
        if _is_pure(step) and step.op.definition.forwards and len(step.inputs) == 1:
            if step.outputs[0] != UNUSED:
                self.slots[step.outputs[0]] = step.inputs[0]
            self._give_way(old, step, self._producers.get(step.inputs[0]))
        elif (first := self._first_like(step)) is not step:
            for place, slot in enumerate(step.outputs):
                if first.outputs[place] == UNUSED:
                    first.outputs[place], self._producers[slot] = slot, first
                elif slot != UNUSED:
                    self.slots[slot] = first.outputs[place]
            self._give_way(old, step, first)
        else:
            self._producers.update(dict.fromkeys(step.outputs, step))
            self.steps.append(step)

    def _first_like(self, step: Step) -> Step:
        op = step.op
        if step.kind is Kind.CONSTANT:
            key: Hashable = op.outputs[0].dtype, _frozen(step.value)
        elif _is_pure(step) and all(each.dtype.kind != "o" for each in op.outputs):
            attrs = [(name, _frozen(v)) for name, v in op.attrs.items() if name != "_class"]
            key = op.definition, *step.inputs, *attrs
        else:
            return step
        return self._firsts.setdefault((op.device, key), step)

    def _give_way(self, old: Step, step: Step, other: Step | None) -> None:
        """What waited for the step waits for the other, and for all that only the step did."""
        if other and {other, *other.after}.issuperset(step.after):
            self._stand_ins[old] = other
        else:
            _keep_only_order(step)
            self.steps.append(step)
