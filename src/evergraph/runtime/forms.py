"""Decides which steps work on NumPy arrays and which on tensors, and adds the conversions."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime.array_kernels import array_kernel_of, is_host_op
from evergraph.runtime.program import Kind, Program, Step

StepFunction = Callable[..., Any]
# Takes a step, its inputs that are constants, and its function on tensors.
OnArrays = Callable[[Step, list[Any], StepFunction], StepFunction | None]


class Work(NamedTuple):
    function: StepFunction
    inputs: list[int]
    output: int | list[int]
    step: Step


class Forms:
    """Each slot of numbers has a twin, further up, for its value as an array."""

    def __init__(self, program: Program, takes_arrays: bool, on_arrays: OnArrays | None) -> None:
        self._tensors, self._on_arrays = program.tensors, on_arrays
        self._takes_arrays = takes_arrays
        self._empty = program.slot_count  # Stays None: a result that its branch does not have.
        self.slot_count = 2 * (self._empty + 1)
        self.constants: dict[int, Any] = {}
        self._known: dict[int, np.ndarray] = {}
        self.inputs = [self._place(slot, takes_arrays) for slot in program.inputs]
        self._filled = set(self.inputs)

    def add(self, step: Step, inputs: list[int], linked: Any) -> list[Work]:
        """`linked` is the step's function on tensors, or a constant's value."""
        if step.kind is Kind.CONSTANT:
            self._add_constant(step.outputs[0], linked)
            return []
        kernel, as_python, faster = array_kernel_of(step), _python_inputs(step), None
        if self._on_arrays and (
            is_host_op(step)
            or kernel
            and (kernel.always or self._takes_arrays or self._is_handy(inputs, as_python))
        ):
            faster = self._on_arrays(step, [self._known.get(slot) for slot in inputs], linked)
        form = None if faster and kernel and kernel.any_form else faster is not None
        works: list[Work] = []
        places = [
            self._get(slot, None if place in as_python and not faster else form, works)
            for place, slot in enumerate(inputs)
        ]
        outputs = [self._place(slot, faster is not None) for slot in step.outputs]
        self._filled.update(outputs)
        output = outputs[0] if _gives_one_value(step) else outputs
        return [*works, Work(faster or linked, places, output, step)]

    def results(self, slots: list[int], as_arrays: bool) -> tuple[list[int], list[Work]]:
        works: list[Work] = []
        return [self._get(slot, as_arrays, works) if slot else self._empty for slot in slots], works

    def _place(self, slot: int, as_array: bool) -> int:
        has_twin = as_array and slot in self._tensors and self._tensors[slot].dtype.kind not in "so"
        return slot + self._empty + 1 if has_twin else slot

    def _get(self, slot: int, as_array: bool | None, works: list[Work]) -> int:
        """Where the value is in that form, or for None in whichever it has."""
        place, twin = self._place(slot, bool(as_array)), self._place(slot, True)
        if place in self._filled or slot == twin:
            return place
        if as_array is None:
            return twin
        tensor = self._tensors[slot]
        convert = to_numpy if as_array else functools.partial(from_numpy, dtype=tensor.dtype)
        works.append(Work(convert, [slot if as_array else twin], place, Step(Kind.COPY, tensor.op)))
        self._filled.add(place)
        return place

    def _add_constant(self, slot: int, value: Any) -> None:
        self.constants[slot] = value
        if isinstance(value, np.ndarray) or getattr(value, "is_cpu", False):
            self._known[slot] = self.constants[self._place(slot, True)] = to_numpy(value)
            self._filled.add(self._place(slot, True))
        self._filled.add(slot)

    def _is_handy(self, inputs: list[int], as_python: set[int]) -> bool:
        """Whether an input is an array already. A constant, a size or an axis does not count."""
        return any(
            self._place(slot, True) in self._filled
            and (place not in as_python and slot not in self._known or self._is_text(slot))
            for place, slot in enumerate(inputs)
        )

    def _is_text(self, slot: int) -> bool:
        return self._tensors[slot].dtype.kind == "s"


def _python_inputs(step: Step) -> set[int]:
    """The kernel's `#` inputs, which it reads from a tensor or an array alike."""
    if step.kind not in (Kind.KERNEL, Kind.INSPECT, Kind.WRITE) or not step.inputs:
        return set()
    arguments = step.op.definition.input_arguments(step.op.attrs)[-len(step.inputs) :]
    return {place for place, each in enumerate(arguments) if each.as_python}


def _gives_one_value(step: Step) -> bool:
    if step.kind in (Kind.IF, Kind.WHILE, Kind.REGION):
        return False
    return step.kind in (Kind.READ, Kind.START, Kind.COPY) or step.op.definition.has_one_output
