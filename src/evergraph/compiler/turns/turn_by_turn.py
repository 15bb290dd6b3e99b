"""TurnByTurn: runs a While's turns compiled where it can, and on the plain kernels between."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from evergraph.base import dtypes
from evergraph.compiler import explanations, policy
from evergraph.compiler.compiled_step import CompiledStep
from evergraph.compiler.signatures import LARGEST_SIZES, value_signature
from evergraph.compiler.specialization import Sized
from evergraph.compiler.tracing import NeedsValue
from evergraph.compiler.turns.replay import CompiledTurn, Replay
from evergraph.compiler.turns.tracing import OneBranchOnly, TurnTracer
from evergraph.ir.refusals import Misfit, NeedsFixedSize, Unsupported
from evergraph.ir.sizes import Symbols
from evergraph.ops.control.list_table import TableList, tabulated
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime.executor import Linker, StepFunction, truth
from evergraph.runtime.program import Kind, Step

if TYPE_CHECKING:
    from evergraph.compiler.linker import CompilingLinker

_TOLERATED = 8
# Laying out this many elements of a list as a table costs about as much as a plain turn.
_ELEMENTS_PER_TURN = 32


class _Watching(Linker):
    """Plain kernels, and a count of how each branch goes."""

    def __init__(self, linker: Linker) -> None:
        super().__init__(linker.context)
        self.is_timed, self.in_bfloat16 = linker.is_timed, linker.in_bfloat16
        self.taken: dict[Step, Counter[bool]] = defaultdict(Counter)

    def function(self, step: Step) -> StepFunction:
        function = super().function(step)

        def branch(predicate: torch.Tensor, *captured: Any) -> Any:
            self.taken[step][truth(predicate)] += 1
            return function(predicate, *captured)

        return branch if step.kind is Kind.IF else function


class _TraceAgain(Exception):
    """A trace has found that it needs more of the inputs' values, or must guess at a branch."""


class TurnByTurn(CompiledStep):
    def __init__(
        self, step: Step, linker: "CompilingLinker", in_pieces: Callable[[], StepFunction]
    ) -> None:
        """`in_pieces` makes the loop that takes over if whole turns prove not to compile."""
        self._pace = policy.AT_ONCE if linker.always else policy.TURNS
        super().__init__(step, linker, self._pace)
        self._in_pieces = in_pieces
        body = step.programs[1]
        self._carried = {i for i, slot in enumerate(body.outputs) if slot != body.inputs[i]}
        self._pins = {
            place
            for place, tensor in enumerate(map(body.tensors.get, body.inputs))
            if tensor is not None and place not in self._carried
            if tensor.dtype is dtypes.bool and tensor.shape.num_elements() == 1
        }
        self._watching = _Watching(linker)
        self._guessed: set[Step] = set()
        self._suspect: Exception | None = None  # An error of tracing that was no declared refusal.
        self._plain_turns = self._native_turns = self._setbacks = self._uncounted = 0

    @functools.cached_property
    def _plain(self) -> list[StepFunction]:
        return [self._watching.block(program) for program in self._step.programs]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        (condition, body), count = self._plain, len(self._step.outputs)
        # A first turn often differs from the rest, since its lists are empty.
        values, pause, wait = list(inputs), 0, 1
        while self._replacement is None:
            if not truth(condition(*values)[0]):
                return values[:count]
            if pause <= 0:
                values = [tabulated(v) if isinstance(v, TensorList) else v for v in values]
                values, finished, pause = self._try_compiled(values, wait)
                wait = self._pace.first
                if finished:
                    return values[:count]
            suspect, self._suspect = self._suspect, None
            self._linker.context.check_not_cancelled()
            values[:count] = body(*values)
            if suspect is not None:  # The plain kernels have found nothing wrong with the program.
                explanations.report_fault(suspect, self._step)
                self._replacement = self._in_pieces()
            pause -= 1
            self._plain_turns += 1
            self._uncounted += 1
        return self._replacement(*values)

    def _try_compiled(self, values: list[Any], wait: int) -> tuple[list[Any], bool, int]:
        """The values, whether the loop has ended, and if not, how many plain turns to take."""
        sized, pinned, shapes = self._holding_locks(self._find, values)
        goes_on: bool | None = True
        if sized is not None:
            replay = Replay(sized, values, pinned)
            while goes_on:
                self._linker.context.check_not_cancelled()
                goes_on = self._holding_locks(self._stretch, replay, shapes)
            values = replay.values()
        if goes_on is False:
            return values, True, 0
        elements = max((len(each) for each in values if isinstance(each, TensorList)), default=0)
        if goes_on is None:
            self._note_setback("its turns keep taking a way that is not compiled")
        return values, False, max(wait if goes_on else 1, elements // _ELEMENTS_PER_TURN)

    def _stretch(self, replay: Replay, shapes: Hashable) -> bool | None:
        variables = self._variable_values()
        if variables is None or self._shapes_of(variables) != shapes:
            return None
        done, goes_on = replay.stretch(variables, self._current.deadline)
        self._native_turns += done
        return goes_on

    def _find(self, values: list[Any]) -> tuple[Sized | None, dict[int, Any], Hashable]:
        """Code for these values, the values that it assumes, and the variables' shapes."""
        if (variables := self._variable_values()) is None:
            return None, {}, None
        turns, self._uncounted = max(self._uncounted, 1), 0
        while True:
            pinned = {place: _pinned_value(values[place]) for place in self._pins}
            described = (_described(value, pinned.get(i)) for i, value in enumerate(values))
            key = self._shapes_of(variables), *described
            build = functools.partial(self._compile, key, variables, values, pinned)
            try:
                return self._variants.find(key, build, turns), pinned, key[0]
            except _TraceAgain:
                turns = policy.DUE

    def _compile(
        self,
        key: policy.Key,
        variables: list[torch.Tensor],
        values: list[Any],
        pinned: dict[int, Any],
        described: policy.Key,
        symbols: Symbols,
    ) -> CompiledTurn | None:
        tracer = TurnTracer(self._linker, self._backend, symbols, self._prepared)
        taken = self._watching.taken
        tracer.guesses = {step: taken[step][True] > taken[step][False] for step in self._guessed}
        try:
            self._add_variables(tracer, variables)
            goes_on = tracer.trace(self._step, values, pinned, described[1:])
            return CompiledTurn(tracer, goes_on, self._linker.is_timed)
        except OneBranchOnly as refusal:
            self._guessed.add(refusal.step)
            raise _TraceAgain from None
        except Exception as error:
            cause = NeedsFixedSize() if symbols.lacked_a_number else error
        if isinstance(cause, NeedsValue):
            pins = tracer.inputs_behind(cause.array) - self._pins
            if pins and pins.isdisjoint(self._carried) and all(_can_pin(values[p]) for p in pins):
                self._pins = self._pins | pins
                raise _TraceAgain
        if symbols.symbols and isinstance(cause, NeedsValue | NeedsFixedSize):
            self._variants.forgo_symbols()
        elif isinstance(cause, Misfit):
            self._variants.refuse(key)
            self._note_setback(cause)
        elif isinstance(cause, Unsupported):
            self._give_up(cause)
        else:
            self._variants.refuse(key)
            self._suspect = cause
        return None

    def _note_setback(self, reason: object) -> None:
        self._setbacks += 1
        if self._setbacks > _TOLERATED + self._native_turns // 2:
            self._give_up(reason)

    def _give_up(self, reason: object) -> None:
        explanations.record([self._step], reason)
        self._replacement = self._in_pieces()


def _described(value: Any, pinned: Any) -> Hashable:
    shape = value.element_shape if type(value) is TableList else getattr(value, "shape", None)
    return shape, None if pinned is None else value_signature(pinned)


def _can_pin(value: Any) -> bool:
    if isinstance(value, TableList):
        value = None if value.rows is None else value.rows[0]
    return value is not None and not value.is_floating_point() and value.numel() <= LARGEST_SIZES


def _pinned_value(value: Any) -> Any:
    """A list is taken to repeat one value. A turn that reads another fails its check."""
    return value.last_row() if isinstance(value, TableList) else value
