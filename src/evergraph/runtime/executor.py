"""Runs a Program one step at a time."""

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from evergraph.base import errors, settings, threads
from evergraph.ops import kernels
from evergraph.ops.state.cell import Cell
from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime import nans, precision, timing, transfers
from evergraph.runtime.array_kernels import REFUSALS, array_kernel_of, is_host_op
from evergraph.runtime.context import RunContext
from evergraph.runtime.copies import copier, with_copies
from evergraph.runtime.failures import explain
from evergraph.runtime.forms import Forms, StepFunction, Work
from evergraph.runtime.lanes import Lanes, run_together, side_by_side
from evergraph.runtime.placement import holds_values
from evergraph.runtime.program import UNUSED, Kind, Program, Step
from evergraph.runtime.transfers import HOST, moved
from evergraph.runtime.unrolling import unrolled

# Unrolling a step takes as long as it saves in so many runs.
_RUNS_TO_UNROLL, _MOST_UNROLLED = 100, 5000


class _Instruction(NamedTuple):
    function: StepFunction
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
        function_for: Callable[[Step], StepFunction] | None = None,
    ) -> None:
        function_for = function_for or linker.function
        self._program, self._redirected = (
            with_copies(program) if linker.context.placement.gpus else (program, {})
        )
        self._linker = linker
        self._linked = {
            step: linker.constant(step) if step.kind is Kind.CONSTANT else function_for(step)
            for step in map(_unwrapped, self._program.steps)
            if step.kind is not Kind.NOTHING
        }
        self._arrange(on_arrays=False)

    def on_arrays(self) -> "Executable":
        """One that takes and gives NumPy arrays."""
        other = copy.copy(self)
        other._arrange(on_arrays=True)
        return other

    def _arrange(self, on_arrays: bool) -> None:
        program, linker = self._program, self._linker
        steps = list(map(_unwrapped, program.steps))
        parts: Sequence[Step | Lanes] = steps
        if len(linker.context.placement.gpus) > 1 and not (linker.is_timed or on_arrays):
            parts = list(side_by_side(steps, self._redirected))
        # Lanes could not share a conversion.
        has_lanes = not all(isinstance(part, Step) for part in parts)
        forms = Forms(program, on_arrays, None if has_lanes else linker.on_arrays)
        works = {
            step: forms.add(step, self._redirected.get(step, step.inputs), self._linked[step])
            for step in steps
            if step in self._linked
        }
        outputs, conversions = forms.results(program.outputs, on_arrays)

        def instructions(parts: Sequence[Step | Lanes], live: set[int]) -> list[_Instruction]:
            made = [
                _instructions(works.get(part, []), live)
                if isinstance(part, Step)
                else [together(part, live)]
                for part in reversed(parts)
            ]
            return [each for some in reversed(made) for each in some]

        def together(lanes: Lanes, live: set[int]) -> _Instruction:
            uses = [
                {s for step in each for s in self._redirected.get(step, step.inputs)}
                for each in lanes.values()
            ]
            live.update(*(first & second for first, second in itertools.combinations(uses, 2)))
            work = {
                device: functools.partial(_run, instructions(steps, live))
                for device, steps in lanes.items()
            }
            function = functools.partial(run_together, linker.context, work)
            return _Instruction(
                function, lambda slots: [slots], UNUSED, [], [*lanes.values()][0][0]
            )

        live = {*outputs, *forms.constants}
        last = _instructions(conversions, live)
        self._instructions = instructions(parts, live) + last
        self._inputs, self._results = forms.inputs, _picker(outputs)
        self._unrolled: StepFunction | None = None
        flat = [work for each in works.values() for work in each] + conversions
        self._unroll = functools.partial(unrolled, flat, forms.inputs, outputs, forms.constants)
        self._runs_left = -1 if has_lanes or len(flat) > _MOST_UNROLLED else _RUNS_TO_UNROLL
        self._constants = [forms.constants.get(slot) for slot in range(forms.slot_count)]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._unrolled:
            return self._unrolled(*inputs)
        self._runs_left -= 1
        if not self._runs_left:
            self._unrolled = self._unroll()
        slots = self._constants.copy()
        for slot, value in zip(self._inputs, inputs):
            slots[slot] = value
        _run(self._instructions, slots)
        return self._results(slots)

    def linked_steps(self) -> tuple[Program, dict[Step, Any]]:
        """The program that it runs, and each step's function or constant, in order."""
        return self._program, self._linked


def _unwrapped(step: Step) -> Step:
    return step.value if step.kind is Kind.KEPT else step


def _instructions(works: list[Work], live: set[int]) -> list[_Instruction]:
    """`live` has the slots that are needed after them, and gets those needed before."""
    made = []
    for function, inputs, output, step in reversed(works):
        last_uses = list({*inputs, *(output if isinstance(output, list) else [output])} - live)
        live.update(inputs)
        made.append(_Instruction(function, _picker(inputs), output, last_uses, step))
    return made[::-1]


def _run(instructions: list[_Instruction], slots: list[Any]) -> None:
    for function, pick, output, last_uses, step in instructions:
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


class Linker:
    """Makes the function that carries out each step."""

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.in_bfloat16 = precision.uses_bfloat16()
        self.is_timed = False
        self._finds_nans = settings.FIND_NAN.is_on()

    def timed(self) -> "Linker":
        """One whose executables record how long their steps take."""
        linker = copy.copy(self)
        linker.is_timed = True
        return linker

    def executable(self, program: Program) -> StepFunction:
        return Executable(program, self)

    def block(self, program: Program) -> StepFunction:
        """For a branch, or a loop's condition or body."""
        return self.executable(program)

    def constant(self, step: Step) -> Any:
        value = from_numpy(step.value, step.op.outputs[0].dtype)
        if step.kernel_device == HOST or step.op.type != "Const":
            return moved(value, step.kernel_device)
        key = step.op, step.device
        return self.context.private(key, lambda: moved(value, step.kernel_device))

    def function(self, step: Step) -> StepFunction:
        if step.kind is Kind.IF:
            return functools.partial(_branch, step, *map(self.block, step.programs))
        if step.kind is Kind.WHILE:
            condition, body = map(self.block, step.programs)
            return functools.partial(_loop, self.context, len(step.outputs), condition, body)
        if step.kind is Kind.COPY:
            return copier(step)
        function = self._op_function(step)
        if self._finds_nans:
            function = nans.checked(step, function, self.context)
        return timing.timed(step.op, function) if self.is_timed else function

    def on_arrays(
        self, step: Step, known: list[Any], ordinary: StepFunction
    ) -> StepFunction | None:
        """The step's function of NumPy arrays, if it has one. `known` has its constant inputs."""
        if self.is_timed or self._finds_nans or step.kernel_device != HOST:
            return None
        if is_host_op(step):
            ordinary = self._own_on_arrays(step)
        found = array_kernel_of(step)
        kernel = found and found.make(step.op, [None] * len(step.variables) + known)
        if kernel is None:
            return ordinary if is_host_op(step) else None
        cells = [self.context.cell(variable) for variable in step.variables]
        if step.kind is Kind.INSPECT:
            kernel = functools.partial(_gather_from_array, cells[0], kernel)
        elif cells:
            kernel = _locked(step, cells, kernel, to_numpy)
        return _or_else(kernel, ordinary, step)

    def _own_on_arrays(self, step: Step) -> StepFunction:
        kernel = kernels.bind(step.op, self.context, on_arrays=True)
        gpus = self.context.placement.gpus
        return _placed(step, kernel, gpus[0]) if gpus else kernel

    def _op_function(self, step: Step) -> StepFunction:
        if step.kind is Kind.JOIN:
            return threads.Future.result
        cells = [self.context.cell(variable) for variable in step.variables]
        if step.kind is Kind.READ:
            if step.device in (None, cells[0].device):
                return cells[0].read
            return functools.partial(transfers.read_on, cells[0], step.kernel_device)
        kernel = kernels.bind(step.op, self.context)
        if self.in_bfloat16 and precision.can_narrow(step.op):
            kernel = precision.narrowed(kernel)
        if gpus := self.context.placement.gpus:
            kernel = _placed(step, kernel, gpus[0])
        if step.kind is Kind.START:
            return functools.partial(_start, self.context, kernel)
        if step.kind is Kind.INSPECT and not step.op.definition.takes_refs:
            return functools.partial(_gather, cells[0], kernel)
        return _locked(step, cells, kernel) if cells else kernel


def _placed(step: Step, kernel: StepFunction, gpu: torch.device) -> StepFunction:
    device, definition = step.kernel_device, step.op.definition
    placed = kernel
    if device != HOST and not definition.formula:
        placed = transfers.making_tensors_on(device, kernel)
    if holds_values(step.op):
        return placed if step.waits else transfers.guarded(gpu, placed)
    if device == HOST:
        return kernel
    return transfers.guarded(device, transfers.OrOnHost(placed, kernel, device))


def _branch(
    step: Step, then: StepFunction, otherwise: StepFunction, predicate: Any, *captured: Any
) -> Any:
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
    return bool(predicate if predicate.is_cpu else moved(predicate, HOST))


def _loop(
    context: RunContext, count: int, condition: StepFunction, body: StepFunction, *inputs: Any
) -> Any:
    values: Sequence[Any] = inputs[:count]
    captured = inputs[count:]
    while truth(condition(*values, *captured)[0]):
        context.check_not_cancelled()
        values = body(*values, *captured)
    return values


def _start(context: RunContext, kernel: StepFunction, *inputs: Any) -> threads.Future:
    outcome = threads.Future()
    deadline = context.current.deadline

    def work() -> None:
        context.current.deadline = deadline
        try:
            outcome.set_result(kernel(*inputs))
        except Exception as error:
            outcome.set_exception(error)

    threads.Daemon(target=work).start()
    return outcome


def _gather(cell: Cell, kernel: StepFunction, *inputs: Any) -> Any:
    with cell.lock:
        return kernel(cell.read(), *inputs)


def _gather_from_array(cell: Cell, kernel: StepFunction, *inputs: Any) -> Any:
    with cell.lock:
        return kernel(to_numpy(cell.current()), *inputs)


def _or_else(kernel: StepFunction, ordinary: StepFunction, step: Step) -> StepFunction:
    """The array kernel, and the op's own for whatever that refuses."""

    def call(*arrays: Any) -> Any:
        try:
            return kernel(*arrays)
        except REFUSALS:
            if is_host_op(step):
                return ordinary(*arrays)
        tensors = step.op.inputs[len(step.variables) :]
        results = ordinary(*[from_numpy(x, tensor.dtype) for x, tensor in zip(arrays, tensors)])
        return to_numpy(results) if step.op.definition.has_one_output else map(to_numpy, results)

    return call


def lock_order(cells: Sequence[Cell]) -> list[Any]:
    """The cells' locks in the one order that every thread takes them in."""
    return [cell.lock for cell in sorted(set(cells), key=id)]


def _locked(
    step: Step, cells: list[Cell], kernel: StepFunction, in_form: StepFunction = lambda value: value
) -> StepFunction:
    locks = lock_order(cells)
    gives_variable = (
        bool(step.outputs) and step.op.outputs[0].dtype.is_ref and step.outputs[0] != UNUSED
    )

    def call(*inputs: Any, held: int = 0) -> Any:
        with locks[held]:  # Unlike `acquire`, this leaves Ctrl-C no gap in which to keep a lock.
            if held + 1 < len(locks):
                return call(*inputs, held=held + 1)
            result = kernel(*cells, *inputs)
            return in_form(cells[0].read()) if gives_variable else result

    return call
