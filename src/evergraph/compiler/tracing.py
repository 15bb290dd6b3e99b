"""Runs a region's steps on Arrays, which records their work as a Dataflow.

Whatever follows from shapes and constants alone is worked out here by the ordinary kernels. That
is how shape arithmetic disappears, branches are chosen and loops are unrolled.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.compiler import size_values
from evergraph.compiler.arrays import Array, as_array, combine, numpy_type
from evergraph.compiler.backend import Backend
from evergraph.compiler.lowering import (
    EXPANDING,
    MOVING_RULES,
    SIZED_RULES,
    moving_operands,
    rule_for,
)
from evergraph.compiler.size_values import Sizes
from evergraph.graph import Effect, Operation
from evergraph.graph.signatures import Argument
from evergraph.ir.dataflow import Dataflow
from evergraph.ir.refusals import NeedsFixedSize, Unsupported
from evergraph.ir.sizes import Symbols
from evergraph.ir.tasks import Map, Routine, Task
from evergraph.ir.views import Buffer, View, fresh
from evergraph.ops import kernels
from evergraph.ops.random.streams import Stream
from evergraph.ops.values import from_numpy
from evergraph.runtime import precision
from evergraph.runtime.executor import Linker
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_MOST_STEPS = 100_000
_LARGEST_FOLDED_FILL = 64
_SHARED_BYTES = 1 << 16
_INT64 = np.dtype(np.int64)


class TooLong(Unsupported):
    """The loops of a trace together take too many steps."""


class NeedsValue(Unsupported):
    """A shape, index or condition has to be known while compiling, and is not."""

    def __init__(self, array: Array) -> None:
        super().__init__("it needs a value that only the run can tell")
        self.array = array


class StepFailed(Exception):
    """One of the region's own steps, and the values that it was given."""

    def __init__(self, step: Step, inputs: list[Any]) -> None:
        super().__init__(step.op.name)
        self.step, self.inputs = step, inputs


def known(value: Any) -> Any:
    """The value as Python numbers, and Sizes."""
    if isinstance(value, Array):
        raise NeedsValue(value)
    return value.tolist()


class Tracer:
    def __init__(
        self, linker: Linker, backend: Backend, symbols: Symbols, prepared: dict[Any, Any]
    ) -> None:
        """`prepared` keeps constants and bound kernels from one trace of a region to the next."""
        self.flow, self.backend, self.symbols = Dataflow(), backend, symbols
        self.context, self._in_bfloat16 = linker.context, linker.in_bfloat16
        self.inputs: list[View] = []  # In the order in which a run gives them.
        # The present value and the memory of each variable, and of a loop's own state.
        self.variables: dict[Hashable, Array] = {}
        self.in_memory: dict[Hashable, View] = {}
        self.samples: dict[Buffer, torch.Tensor] = {}  # What the variables hold just now.
        # How far each random stream has moved on. A run is given three words for each.
        self.drawn: dict[Stream, Any] = {}
        self.stream_states = self._external((0, 3), _INT64)
        self.distinct_counts: dict[Any, View] = {}
        self._row_updates: list[Routine] = []
        self._prepared = prepared
        self._steps_left = _MOST_STEPS

    def _external(self, shape: Sequence[Any], dtype: np.dtype) -> View:
        view = fresh(tuple(shape), dtype)
        view.buffer.external = True
        return view

    def outside(self, shape: Sequence[Any], dtype: torch.dtype) -> Array:
        """An array in memory that each run provides."""
        return Array(self.flow, self._external(shape, numpy_type(dtype)))

    def input(self, shape: Sequence[Any], dtype: torch.dtype) -> Array:
        self.inputs.append((array := self.outside(shape, dtype)).view)
        return array

    def narrows(self, op: Operation) -> bool:
        return self._in_bfloat16 and precision.can_narrow(op)

    def array(self, value: Any) -> Array:
        return as_array(self.flow, value)

    def extra(self, name: str, *operands: Any, **options: Any) -> list[View]:
        """`flow.routine`, for one that the back end may lack."""
        if name not in self.backend.extras:
            raise Unsupported(f"{name} on this device")
        return self.flow.routine(name, *operands, **options)

    def add_variable(self, variable: Operation, value: torch.Tensor) -> None:
        self.variables[variable] = array = self.input(value.shape, value.dtype)
        self.in_memory[variable], self.samples[array.view.buffer] = array.view, value

    def draw(self, stream: Stream, blocks: Any) -> list[View]:
        """The stream's state, and the offset of `blocks` counters that are now taken."""
        before = self.drawn.setdefault(stream, 0)
        self.drawn[stream] = before + blocks
        return [self._state_of(stream), self.flow.scalar(before, _INT64)]

    def _state_of(self, stream: Stream) -> View:
        states = self.stream_states = self.stream_states.reshaped(len(self.drawn), 3)
        states.buffer.nbytes = states.size * _INT64.itemsize
        return states.shifted(3 * list(self.drawn).index(stream)).reshaped(3)

    def require(self, holds: Array) -> Task:
        """Stops the run unless every element is true."""
        failures = (~holds).to(torch.int32)
        flag = failures.reduce("maximum") if holds.numel() else failures.full((), 0)
        return self.flow.check(flag.view)

    def update_rows(
        self, variable: Hashable, routine: str, inputs: Sequence[View], width: Any
    ) -> None:
        """Changes some rows in place when the region ends. Nothing in it may read them later."""
        table = self.in_memory[variable]
        table = self.flow.reshape(table, (table.shape[0], width))
        self._row_updates.append(
            Routine(routine, list(map(self._safe_from_writes, inputs)), [table])
        )
        self._row_updates[-1].origin = self.flow.origin

    def _safe_from_writes(self, view: View) -> View:
        return self.flow.copy(view) if view.buffer.external and not view.buffer.writers else view

    def write_back(self) -> list[Task]:
        """Adds the tasks that change variables. They follow every check: a bad run changes none."""
        changes: list[Task] = [
            Map("copy", [self._safe_from_writes(new._replace(shape=memory.shape))], [memory])
            for variable, memory in self.in_memory.items()
            if (new := self.variables[variable].view) != memory and memory.size
        ]
        for task in changes:
            task.origin = next((w.origin for w in task.inputs[0].buffer.writers), self.flow.origin)
        for task in (changes := changes + self._row_updates):
            self.flow.origin, task.after = task.origin, self.flow.checks
            self.flow.add(task)
        return changes

    def run(self, program: Program, inputs: Sequence[Any], outermost: bool = False) -> list[Any]:
        slots = dict(zip(program.inputs, inputs))
        self._steps_left -= len(program.steps) + 1
        if self._steps_left < 0 and not outermost:
            raise TooLong("a loop too long to unroll")
        for step in program.steps:
            values = [slots[slot] for slot in step.inputs]
            try:
                slots.update(zip(step.outputs, self._step(step, values)))
            except Exception as error:
                cause = NeedsFixedSize() if self.symbols.lacked_a_number else error
                if outermost:
                    raise StepFailed(step, values) from cause
                if cause is error:
                    raise
                raise cause from None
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
            return self._unrolled(step, values)
        self.flow.origin = step.op
        if kind is Kind.INSPECT:
            values = [self.variables[step.variables[0]], *values]
        results = self._compute(step, values)
        return (results,) if step.op.definition.has_one_output else results or ()

    def _unrolled(self, step: Step, values: list[Any]) -> list[Any]:
        condition, body = step.programs
        while True:
            guards = len(self.symbols.guards)
            goes_on = _truth(self.run(condition, values)[0])
            if len(self.symbols.guards) > guards:
                raise NeedsFixedSize()  # The count of turns follows a size.
            if not goes_on:
                return values[: len(step.outputs)]
            values = self.run(body, values) + values[len(step.outputs) :]

    def _kernel(self, step: Step) -> Callable[..., Any]:
        if step not in self._prepared:
            self._prepared[step] = kernels.bind(step.op, self.context)
        return self._prepared[step]

    def _compute(self, step: Step, values: list[Any]) -> Any:
        op, definition, kinds = step.op, step.op.definition, set(map(type, values))
        if definition.reads_shapes and kinds & {Array, Sizes}:
            return SIZED_RULES[definition.type](self, step, *values)
        if definition.effect is Effect.NONE and Array not in kinds:
            if Sizes not in kinds and not _is_large_fill(op):
                return self._folded(step, values)
            if (results := self._with_sizes(step, values)) is not None:
                return results
        may_move = op.type in MOVING_RULES and Array in map(type, values[1:3])
        moving = moving_operands(op) if may_move else ()
        if any(type(value) is Array for value in values[1 : 1 + len(moving)]):
            return MOVING_RULES[op.type](self, step, *self._operands(step, values, known, moving))
        if rule := rule_for(op):
            operands = self._operands(step, values, known)
            if self.narrows(op) and "MatMul" not in op.type:  # A product's rule does better.
                operands = [combine("bfloat16", x) if type(x) is Array else x for x in operands]
            return rule(self, step, *operands)
        if definition.traceable:
            return self._kernel(step)(*self._operands(step, values, _checked_known))
        if Array in kinds:
            raise NeedsValue(next(value for value in values if type(value) is Array))
        raise NeedsFixedSize()

    def _folded(self, step: Step, values: list[Any]) -> Any:
        """What is large is kept, so that the traces of a region share one copy."""
        before, result = self._prepared.get((step, "folded"), ((), None))
        if result is None or not all(map(operator.is_, before, values)):
            result = self._kernel(step)(*values)
            sizes = (getattr(each, "nbytes", 0) for each in (result, *values))
            if isinstance(result, torch.Tensor) and max(sizes) >= _SHARED_BYTES:
                self._prepared[step, "folded"] = values, result
        return result

    def _with_sizes(self, step: Step, values: list[Any]) -> Any:
        """The results for inputs that are all Sizes or constants, if they need no Arrays."""
        op = step.op
        if not any(type(value) is Sizes for value in values):
            return None
        if op.type in SIZED_RULES:
            return SIZED_RULES[op.type](self, step, *values)
        if any(tensor.dtype.kind == "o" for tensor in (*op.inputs, *op.outputs)):
            # A list holds Sizes as it does anything else, but its length is a number.
            pairs = zip(op.definition.input_arguments(op.attrs), values)
            if any(a.as_python and type(v) is Sizes and not v.shape for a, v in pairs):
                raise NeedsFixedSize()
            return self._kernel(step)(*values)
        return size_values.worked_out(op, self._kernel(step), values)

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
            return self.array(value) if isinstance(value, torch.Tensor | Sizes) else value

        arguments = step.op.definition.input_arguments(step.op.attrs)[-len(values) :]
        return list(map(operand, arguments, values))


def _is_large_fill(op: Operation) -> bool:
    if op.definition.type not in EXPANDING or not op.outputs[0].dtype.is_floating:
        return False
    return (op.outputs[0].shape.num_elements() or np.inf) > _LARGEST_FOLDED_FILL


def _checked_known(value: Any) -> Any:
    known(value)
    return value


def _truth(predicate: Any) -> bool:
    return bool(np.array(known(predicate), object).item())
