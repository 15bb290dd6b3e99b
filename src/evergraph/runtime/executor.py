"""Runs a Program one step at a time."""

import contextlib
import copy
import functools
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from evergraph.base import errors
from evergraph.ops import kernels
from evergraph.ops.state.cell import Cell
from evergraph.ops.values import from_numpy
from evergraph.runtime import precision, timing
from evergraph.runtime.context import RunContext
from evergraph.runtime.failures import explain
from evergraph.runtime.program import UNUSED, Kind, Program, Step

Function = Callable[..., Any]


class _Instruction(NamedTuple):
    function: Function
    pick: Callable[[list[Any]], Sequence[Any]]
    output: int | list[int]
    last_uses: list[int]
    step: Step


def _picker(slots: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Executable:
    """A program bound to a session's state. Any number of threads may call it at once."""

    def __init__(
        self,
        program: Program,
        linker: "Linker",
        function_for: Callable[[Step], Function] | None = None,
    ) -> None:
        function_for = function_for or linker.function
        self._inputs = program.inputs
        # One more slot stays None: the value of a result that its branch does not have.
        self._results = _picker([slot or program.slot_count for slot in program.outputs])
        self._constants: list[Any] = [None] * (program.slot_count + 1)
        self._instructions: list[_Instruction] = []
        live = set(program.outputs) - {UNUSED}
        for step in reversed(program.steps):
            if step.kind is Kind.CONSTANT:
                self._constants[step.outputs[0]] = linker.constant(step)
            elif step.kind is not Kind.NOTHING:
                last_uses = list({*step.inputs, *step.outputs} - live)
                live.update(step.inputs)
                output = step.outputs[0] if _gives_one_value(step) else step.outputs
                function = function_for(step)
                self._instructions.append(
                    _Instruction(function, _picker(step.inputs), output, last_uses, step)
                )
        self._instructions.reverse()

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        slots = self._constants.copy()
        for slot, value in zip(self._inputs, inputs):
            slots[slot] = value
        for function, pick, output, last_uses, step in self._instructions:
            try:
                if type(output) is int:
                    slots[output] = function(*pick(slots))
                else:
                    for slot, value in zip(output, function(*pick(slots))):  # type: ignore[arg-type]
                        slots[slot] = value
            except Exception as error:
                raise explain(error, step, pick(slots)) from None
            for slot in last_uses:
                slots[slot] = None
        return self._results(slots)


def _gives_one_value(step: Step) -> bool:
    if step.kind in (Kind.IF, Kind.WHILE, Kind.REGION):
        return False
    return step.kind in (Kind.READ, Kind.START) or step.op.definition.has_one_output


class Linker:
    """Makes the function that carries out each step."""

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.in_bfloat16 = precision.uses_bfloat16()
        self.is_timed = False

    def timed(self) -> "Linker":
        """One whose executables record how long their steps take."""
        linker = copy.copy(self)
        linker.is_timed = True
        return linker

    def executable(self, program: Program) -> Function:
        return Executable(program, self)

    def block(self, program: Program) -> Function:
        """For a branch, or a loop's condition or body."""
        return self.executable(program)

    def constant(self, step: Step) -> Any:
        value = from_numpy(step.value, step.op.outputs[0].dtype)
        return self.context.placement.constant(step.op, value)

    def function(self, step: Step) -> Function:
        if step.kind is Kind.IF:
            return functools.partial(_branch, step, *map(self.block, step.programs))
        if step.kind is Kind.WHILE:
            condition, body = map(self.block, step.programs)
            return functools.partial(_loop, self.context, len(step.outputs), condition, body)
        function = self._op_function(step)
        return timing.timed(step.op, function) if self.is_timed else function

    def _op_function(self, step: Step) -> Function:
        if step.kind is Kind.JOIN:
            return Future.result
        cells = [self.context.cell(variable) for variable in step.variables]
        if step.kind is Kind.READ:
            return cells[0].read
        kernel = self.context.placement.placed(step.op, kernels.bind(step.op, self.context))
        if self.in_bfloat16 and precision.can_narrow(step.op):
            kernel = precision.narrowed(kernel)
        if step.kind is Kind.START:
            return functools.partial(_start, self.context, kernel)
        if step.kind is Kind.INSPECT and not step.op.definition.takes_refs:
            return functools.partial(_gather, cells[0], kernel)
        return _locked(step, cells, kernel) if cells else kernel


def _branch(step: Step, then: Function, otherwise: Function, predicate: Any, *captured: Any) -> Any:
    results = (then if truth(predicate) else otherwise)(*captured)
    if any(result is None for result in results):
        raise errors.InvalidArgumentError.of(
            "Retval[0] does not have value: a tensor made inside one branch of this cond is used "
            "outside it, and that branch was not taken. Return it from both branches."
        )
    return results


def truth(predicate: torch.Tensor) -> bool:
    if predicate.numel() != 1:
        raise errors.InvalidArgumentError.of(
            f"The second input must be a scalar, but it has shape {list(predicate.shape)}"
        )
    return bool(predicate)


def _loop(
    context: RunContext, count: int, condition: Function, body: Function, *inputs: Any
) -> Any:
    values: Sequence[Any] = inputs[:count]
    captured = inputs[count:]
    while truth(condition(*values, *captured)[0]):
        context.check_not_cancelled()
        values = body(*values, *captured)
    return values


def _start(context: RunContext, kernel: Function, *inputs: Any) -> Future[Any]:
    outcome: Future[Any] = Future()
    deadline = context.current.deadline

    def work() -> None:
        context.current.deadline = deadline
        try:
            outcome.set_result(kernel(*inputs))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


def _gather(cell: Cell, kernel: Function, *inputs: Any) -> Any:
    with cell.lock:
        return kernel(cell.read(), *inputs)


def lock_order(cells: Sequence[Cell]) -> list[Any]:
    """The cells' locks in the one order that every thread takes them in."""
    return [cell.lock for cell in sorted(set(cells), key=id)]


def _locked(step: Step, cells: list[Cell], kernel: Function) -> Function:
    locks = lock_order(cells)
    gives_variable = (
        bool(step.outputs) and step.op.outputs[0].dtype.is_ref and step.outputs[0] != UNUSED
    )

    def call(*inputs: Any) -> Any:
        with contextlib.ExitStack() as held:
            for lock in locks:
                held.enter_context(lock)
            result = kernel(*cells, *inputs)
            return cells[0].read() if gives_variable else result

    return call
