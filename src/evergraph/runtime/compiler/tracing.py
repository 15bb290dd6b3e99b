"""Runs a region's steps on Arrays, which records their work as a Dataflow.

Whatever follows from shapes and constants alone is worked out here by the ordinary kernels. That
is how shape arithmetic disappears, branches are chosen and loops are unrolled.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.graph import Effect, Operation
from evergraph.graph.signatures import Argument
from evergraph.ops import kernels
from evergraph.ops.values import from_numpy
from evergraph.runtime import precision
from evergraph.runtime.compiler import rows
from evergraph.runtime.compiler.arrays import Array, as_array, combine, numpy_type
from evergraph.runtime.compiler.dataflow import (
    Dataflow,
    Map,
    Routine,
    Unsupported,
    fresh,
    storage_of,
)
from evergraph.runtime.compiler.lowering import (
    EXPANDING,
    MOVING_RULES,
    RULES,
    is_traceable,
    moving_operands,
)
from evergraph.runtime.executor import Linker
from evergraph.runtime.native.calls import View
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_MOST_STEPS = 100_000
_LARGEST_FOLDED_FILL = 64


class NeedsValue(Unsupported):
    """A shape, index or condition has to be known while compiling, and is not."""

    def __init__(self, array: Array) -> None:
        super().__init__("a value that only the run can tell")
        self.array = array


class StepFailed(Exception):
    """One of the region's own steps, and the values that it was given."""

    def __init__(self, step: Step, inputs: list[Any]) -> None:
        super().__init__(step.op.name)
        self.step, self.inputs = step, inputs


def known(value: Any) -> Any:
    """The value as Python numbers."""
    if isinstance(value, Array):
        raise NeedsValue(value)
    return value.tolist()


class Tracer:
    def __init__(self, linker: Linker, prepared: dict[Step, Any]) -> None:
        """`prepared` keeps constants and bound kernels from one trace of a region to the next."""
        self.flow = Dataflow()
        self.context, self._in_bfloat16 = linker.context, linker.in_bfloat16
        # The present value and the memory of each variable, and of a loop's own state.
        self.variables: dict[Hashable, Array] = {}
        self.in_memory: dict[Hashable, View] = {}
        # Functions that give a tensor before each run, and where the run finds it.
        self.sources: list[tuple[Callable[[], torch.Tensor], View]] = []
        self.distinct_counts: dict[Any, View] = {}
        self._row_updates: list[Routine] = []
        self._prepared = prepared
        self._steps_left = _MOST_STEPS

    def outside(self, shape: Sequence[int], dtype: torch.dtype) -> Array:
        """An array in memory that each run provides."""
        view = fresh(tuple(shape), numpy_type(dtype))
        storage_of(view).external = True
        return Array(self.flow, view)

    def narrows(self, op: Operation) -> bool:
        return self._in_bfloat16 and precision.can_narrow(op)

    def array(self, value: Any) -> Array:
        return as_array(self.flow, value)

    def add_variable(self, variable: Operation, value: torch.Tensor) -> View:
        self.variables[variable] = self.outside(value.shape, value.dtype)
        self.in_memory[variable] = self.variables[variable].view
        return self.in_memory[variable]

    def require(self, holds: Array) -> View:
        """Stops the run unless every element is true. What reads the result comes after that."""
        flag = (
            (~holds).to(torch.int32).reduce("maximum")
            if holds.numel()
            else holds.to(torch.int32).full((), 0)
        )
        return self.flow.routine(
            _report, [flag.view], [((), flag.view.dtype)], status=self.flow.status
        )[0]

    def update_rows(
        self, variable: Hashable, routine: Callable[..., Any], inputs: Sequence[View], width: int
    ) -> None:
        """Changes some rows in place when the region ends. Nothing in it may read them later."""
        table = self.in_memory[variable]
        table = self.flow.reshape(table, (table.shape[0], width))
        task = Routine(routine, [self._safe_from_writes(view) for view in inputs], [table])
        task.options, task.origin = {}, self.flow.origin
        self._row_updates.append(task)

    def _safe_from_writes(self, view: View) -> View:
        storage = storage_of(view)
        return self.flow.copy(view) if storage.external and not storage.writers else view

    def write_back(self) -> list[Any]:
        """Adds the tasks that change variables. They follow every check: a bad run changes none."""
        changes = [
            Map("copy", [self._safe_from_writes(self.variables[variable].view)], [memory])
            for variable, memory in self.in_memory.items()
            if self.variables[variable].view != memory and memory.size
        ]
        for task in (*changes, *self._row_updates):
            task.after = self.flow.checks
            self.flow.add(task)
        return [*changes, *self._row_updates]

    def run(self, program: Program, inputs: Sequence[Any], outermost: bool = False) -> list[Any]:
        slots = dict(zip(program.inputs, inputs))
        self._steps_left -= len(program.steps) + 1
        if self._steps_left < 0 and not outermost:
            raise Unsupported("a loop too long to unroll")
        for step in program.steps:
            values = [slots[slot] for slot in step.inputs]
            try:
                slots.update(zip(step.outputs, self._step(step, values)))
            except Exception as error:
                if outermost:
                    raise StepFailed(step, values) from error
                raise
        if UNUSED in program.outputs:
            raise Unsupported("a result that its branch lacks")
        return [slots[slot] for slot in program.outputs]

    def _step(self, step: Step, values: list[Any]) -> Sequence[Any]:
        kind = step.kind
        if kind is Kind.NOTHING:
            return ()
        if kind is Kind.CONSTANT:
            if step not in self._prepared:
                self._prepared[step] = from_numpy(step.value, step.op.outputs[0].dtype)
            return (self._prepared[step],)
        if kind is Kind.READ:
            return (self.variables[step.variables[0]],)
        if kind is Kind.IF:
            return self.run(step.programs[0 if _truth(values[0]) else 1], values[1:])
        if kind is Kind.WHILE:
            condition, body = step.programs
            while _truth(self.run(condition, values)[0]):
                values = self.run(body, values) + values[len(step.outputs) :]
            return values[: len(step.outputs)]
        self.flow.origin = step.op
        if kind is Kind.INSPECT:
            values = [self.variables[step.variables[0]], *values]
        results = self._compute(step, values)
        return (results,) if step.op.definition.has_one_output else results or ()

    def _compute(self, step: Step, values: list[Any]) -> Any:
        op, rule = step.op, RULES.get(step.op.definition.type)
        symbolic = op.definition.effect is not Effect.NONE or any(type(v) is Array for v in values)
        if not symbolic and op.definition.type in EXPANDING and op.outputs[0].dtype.is_floating:
            symbolic = (op.outputs[0].shape.num_elements() or np.inf) > _LARGEST_FOLDED_FILL
        moving = moving_operands(op) if symbolic and op.type in MOVING_RULES else ()
        if moving and any(type(value) is Array for value in values[1 : 1 + len(moving)]):
            return MOVING_RULES[op.type](self, step, *self._operands(step, values, known, moving))
        if symbolic and rule is not None:
            operands = self._operands(step, values, known)
            if self.narrows(op) and "MatMul" not in op.type:  # A product's rule does better.
                operands = [combine("bfloat16", x) if type(x) is Array else x for x in operands]
            return rule(self, step, *operands)
        if step not in self._prepared:
            self._prepared[step] = kernels.bind(op, self.context)
        if symbolic:
            if not is_traceable(op):
                raise NeedsValue(next(value for value in values if type(value) is Array))
            values = self._operands(step, values, _checked_known)
        return self._prepared[step](*values)

    def _operands(
        self,
        step: Step,
        values: list[Any],
        as_python: Callable[[Any], Any],
        moving: Sequence[str] = (),
    ) -> list[Any]:
        def operand(argument: Argument, value: Any) -> Any:
            if argument.as_python and argument.name not in moving:
                return as_python(value)
            return self.array(value) if isinstance(value, torch.Tensor) else value

        arguments = step.op.definition.input_arguments(step.op.attrs)[-len(values) :]
        return list(map(operand, arguments, values))


def _checked_known(value: Any) -> Any:
    known(value)
    return value


def _truth(predicate: Any) -> bool:
    return bool(np.array(known(predicate)).item())


def _report(flag: View, done: View, *, status: View) -> Any:
    return rows.report(flag, status=status)
