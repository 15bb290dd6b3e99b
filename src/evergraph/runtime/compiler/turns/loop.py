"""TurnByTurn: runs a While's turns natively where it can, and on the plain kernels between."""

import contextlib
import functools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from evergraph.base import dtypes, errors
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime import heap
from evergraph.runtime.compiler.tracing import NeedsValue
from evergraph.runtime.compiler.turns.replay import CompiledTurn, Replay
from evergraph.runtime.compiler.turns.tables import TableList, tabulated
from evergraph.runtime.compiler.turns.tracing import TurnTracer
from evergraph.runtime.executor import Function, Linker, lock_order, truth
from evergraph.runtime.program import Kind, Step

if TYPE_CHECKING:
    from evergraph.runtime.compiler.linker import CompilingLinker

# Plain turns that cost about as much as generating a loop's code, and as tracing it once more.
_FIRST_WAIT, _WAIT = 64, 48
_FEW_KEYS, _SHORT_WAIT = 8, 16  # While shapes are few, they are likely to come again.
_MOST_KEPT = 512
_LARGEST_PINNED = 8
_TOLERATED = 8

# The shapes of the variables and of the inputs, and the values of the pinned inputs.
Key = tuple[Hashable, ...]


class _Watching(Linker):
    """Plain kernels, and a count of how each branch goes."""

    def __init__(self, linker: Linker) -> None:
        super().__init__(linker.context)
        self.is_timed, self.in_bfloat16 = linker.is_timed, linker.in_bfloat16
        self.taken: dict[Step, Counter[bool]] = defaultdict(Counter)

    def function(self, step: Step) -> Function:
        function = super().function(step)

        def branch(predicate: torch.Tensor, *captured: Any) -> Any:
            self.taken[step][truth(predicate)] += 1
            return function(predicate, *captured)

        return branch if step.kind is Kind.IF else function


class TurnByTurn:
    def __init__(
        self, step: Step, linker: "CompilingLinker", in_pieces: Callable[[], Function]
    ) -> None:
        """`in_pieces` makes the loop that takes over if whole turns prove not to compile."""
        self._step, self._linker, self._in_pieces = step, linker, in_pieces
        self._variables = [*step.written, *(v for v in step.variables if v not in step.written)]
        self._cells = [linker.context.cell(variable) for variable in self._variables]
        self._locks = lock_order(self._cells[: len(step.written)])
        body = step.programs[1]
        self._carried = {i for i, slot in enumerate(body.outputs) if slot != body.inputs[i]}
        self._pins = {
            place
            for place, tensor in enumerate(map(body.tensors.get, body.inputs))
            if tensor is not None and place not in self._carried
            if tensor.dtype is dtypes.bool and tensor.shape.num_elements() == 1
        }
        self._watching = _Watching(linker)
        self._turns: dict[Hashable, CompiledTurn | None] = {}
        self._waited: Counter[Hashable] = Counter()
        self._plain_turns = self._native_turns = self._setbacks = 0
        self._prepared: dict[Step, Any] = {}
        self._compiling = threading.Lock()
        self._replacement: Function | None = None

    @functools.cached_property
    def _plain(self) -> list[Function]:
        return [self._watching.block(program) for program in self._step.programs]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._replacement is not None:
            return self._replacement(*inputs)
        (condition, body), count = self._plain, len(self._step.outputs)
        values, pause = list(inputs), 0
        key: Key = ()
        while truth(condition(*values)[0]):
            if pause <= 0 and self._replacement is None:
                values = [tabulated(v) if isinstance(v, TensorList) else v for v in values]
                key, pinned = self._prepare(values)
                if (turn := self._turns.get(key)) is not None:
                    values, finished = self._replay(turn, values, pinned, key[0])
                    if finished:
                        break
                pause = 1 if key in self._turns else _SHORT_WAIT
            self._linker.context.check_not_cancelled()
            values[:count] = body(*values)
            pause -= 1
            self._plain_turns += 1
            self._waited[key] += 1
        return values[:count]

    def _tensors(self) -> list[torch.Tensor] | None:
        """The variables' values, for use while the locks are held."""
        written = len(self._step.written)
        try:
            return [c.writable() if i < written else c.current() for i, c in enumerate(self._cells)]
        except errors.FailedPreconditionError:
            return None

    def _key(self, values: list[Any]) -> tuple[Key, dict[int, Any]]:
        pinned = {place: _pinned_value(values[place]) for place in self._pins}
        return (
            tuple([_shape(cell.value) for cell in self._cells]),
            tuple([_shape(value) for value in values]),
            frozenset([(p, None if v is None else v.tobytes()) for p, v in pinned.items()]),
        ), pinned

    def _prepare(self, values: list[Any]) -> tuple[Key, dict[int, Any]]:
        """Compiles a turn for these values if that is due."""
        key, pinned = self._key(values)
        if key not in self._turns and self._is_due(key):
            with self._compiling, heap.collector_paused():
                # A trace may find that it needs more of the inputs' values.
                while self._compile(key, values, pinned):
                    key, pinned = self._key(values)
        return key, pinned

    def _is_due(self, key: Key) -> bool:
        if len(self._waited) > 8 * _MOST_KEPT:
            self._waited.clear()
        if self._linker.always:
            return self._plain_turns > 0
        wait = _SHORT_WAIT if len(self._waited) + len(self._turns) <= _FEW_KEYS else _WAIT
        return self._plain_turns >= _FIRST_WAIT and self._waited[key] >= wait

    def _compile(self, key: Key, values: list[Any], pinned: dict[int, Any]) -> bool:
        """Whether to try again, with the inputs that it has pinned."""
        tracer = TurnTracer(self._linker, self._prepared, self._watching.taken)
        if len(self._turns) >= _MOST_KEPT:
            self._turns.pop(next(iter(self._turns)))
        self._waited.pop(key, None)
        if not all(cell.is_initialized for cell in self._cells):
            return False
        try:
            given = [tracer.add_variable(v, c.value) for v, c in zip(self._variables, self._cells)]
            goes_on = tracer.trace(self._step, values, pinned)
        except NeedsValue as need:
            pins = tracer.inputs_behind(need.array) - self._pins
            if pins and pins.isdisjoint(self._carried) and all(_can_pin(values[p]) for p in pins):
                self._pins = self._pins | pins
                return True
            self._give_up()
        except (errors.OpError, ValueError, IndexError):
            self._turns[key] = None  # These shapes are wrong, or odd; others may be fine.
            self._note_setback()
        except Exception:
            self._give_up()
        else:
            self._turns[key] = CompiledTurn(tracer, given, goes_on)
        return False

    def _replay(
        self, turn: CompiledTurn, values: list[Any], pinned: dict[int, Any], shapes: Hashable
    ) -> tuple[list[Any], bool]:
        """The values when the loop has ended, or when it is at a turn that native code refused."""
        replay = Replay(turn, values, pinned)
        goes_on: bool | None = True
        while goes_on:
            self._linker.context.check_not_cancelled()
            with contextlib.ExitStack() as held:
                for lock in self._locks:
                    held.enter_context(lock)
                variables = self._tensors()
                if variables is None or tuple([each.shape for each in variables]) != shapes:
                    return replay.values(), False
                done, goes_on = replay.stretch(
                    variables, self._linker.workspace, self._linker.is_timed
                )
            self._native_turns += done
        if goes_on is None:
            self._note_setback()
        return replay.values(), goes_on is False

    def _note_setback(self) -> None:
        self._setbacks += 1
        if self._setbacks > _TOLERATED + self._native_turns // 2:
            self._give_up()

    def _give_up(self) -> None:
        self._replacement = self._in_pieces()


def _shape(value: Any) -> Hashable:
    return value.element_shape if type(value) is TableList else getattr(value, "shape", None)


def _can_pin(value: Any) -> bool:
    if isinstance(value, TableList):
        value = None if value.rows is None else value.rows[0]
    return value is not None and not value.is_floating_point() and value.numel() <= _LARGEST_PINNED


def _pinned_value(value: Any) -> Any:
    """A list is taken to repeat one value. A turn that reads another fails its check."""
    return value.last_row() if isinstance(value, TableList) else value.numpy()
