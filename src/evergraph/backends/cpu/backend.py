"""The CPU back end: a procedure becomes a tape of native calls."""

import math
import threading
import time
from collections.abc import Sequence

import numpy as np
import torch

from evergraph.backends.cpu import checks, routines
from evergraph.backends.cpu.fused_calls import loop_calls
from evergraph.backends.cpu.kernels import blas, lapack
from evergraph.backends.cpu.kernels.jit import HAS_BFLOAT16_PRODUCTS, LANES
from evergraph.backends.cpu.kernels.tape import Tape
from evergraph.backends.cpu.memory import Workspace, lay_out
from evergraph.compiler.arrays import TORCH_TYPES
from evergraph.compiler.backend import Backend, Code, Sizing
from evergraph.ir.primitives import EXTRAS
from evergraph.ir.sizes import hint, hints
from evergraph.ir.tasks import Loop, Procedure, tasks_of
from evergraph.ir.views import Shape, View
from evergraph.runtime import timing

# Past these a loop runs out of registers and prefetchers, and takes long to compile.
_MOST_TASKS = 48
_MOST_AXES = 5
_CALLS_BETWEEN_DEADLINES = 64
_HEAVY_RESULT = 1 << 18  # Elements.


class CpuBackend(Backend):
    name, device = "cpu", torch.device("cpu")
    takes_turns = wants_long_rows = True
    pairs_bfloat16 = HAS_BFLOAT16_PRODUCTS
    folds = routines.FOLDS

    def __init__(self) -> None:
        self._workspace = Workspace()
        has_lapack = blas.is_available() and lapack.is_available()
        self.extras = EXTRAS.keys() - (() if has_lapack else routines.FROM_LAPACK)

    def can_fuse(self, tasks: int, shape: Shape | None) -> bool:
        if shape is None or tasks > _MOST_TASKS:
            return tasks <= _MOST_TASKS
        sizes = hints(shape)
        # Rows that are shorter than a vector would slow the work that had no need of them.
        return len(sizes) <= _MOST_AXES and (sizes[-1] >= LANES or math.prod(sizes) <= 64 * LANES)

    def multiplies(self, dtype: np.dtype) -> bool:
        return dtype == np.float32 or blas.is_available()

    def is_operand(self, view: View) -> bool:
        return super().is_operand(view) if view.dtype == np.float32 else blas.is_operand(view)

    def compile(self, procedure: Procedure, is_timed: bool) -> Code:
        return _CpuCode(procedure, self._workspace, is_timed)


def _empty(shape: tuple[int, ...], dtype: np.dtype) -> torch.Tensor:
    # By way of NumPy takes half the time, which counts for a small step's loss.
    return (
        torch.empty(shape, dtype=TORCH_TYPES[dtype])
        if shape
        else torch.from_numpy(np.empty((), dtype))
    )


class _ThreadState(threading.local):
    tape: Tape | None = None
    values: tuple[int, ...] | None = None  # Of the symbols, as the tape now has them.
    room = 0


class _CpuCode(Code):
    def __init__(self, procedure: Procedure, workspace: Workspace, is_timed: bool) -> None:
        self._workspace, self._is_timed = workspace, is_timed
        self._dtypes = [view.dtype for view in procedure.outputs]
        packs = routines.SharedPacks(procedure)
        calls, self._origins = list(packs.before_turns), list(packs.origins)
        once, can_stop = len(calls), True
        is_long = procedure.goes_on or len(procedure.statements) > _CALLS_BETWEEN_DEADLINES
        deadline_due = once
        for statement in procedure.statements:
            tasks = tasks_of(statement)
            more = loop_calls(statement) if isinstance(statement, Loop) else packs.calls(statement)
            for call in more:
                call.when = tasks[0].when
            can_stop = can_stop and not any(task.overwrites for task in tasks)
            is_heavy = any(hint(view.size) > _HEAVY_RESULT for view in tasks[-1].outputs)
            if is_long and can_stop and (is_heavy or len(calls) >= deadline_due):
                more.insert(0, checks.check_deadline())
                deadline_due = len(calls) + _CALLS_BETWEEN_DEADLINES
            calls += more
            self._origins += [[task.origin for task in tasks]] * len(more)
        if procedure.goes_on:
            calls.append(checks.end_turn(procedure.goes_on))
            self._origins.append(self._origins[-1])
        movable = [view.buffer for view in (*procedure.inputs, *procedure.outputs)]
        offsets, room = lay_out(calls, set(movable), once)
        measured = [room, *procedure.measured]
        self._model = Tape(calls, offsets, movable, procedure.symbols, measured, once)
        self._thread = _ThreadState()

    def measure(self, values: tuple[int, ...]) -> list[int] | None:
        thread = self._thread
        if thread.tape is None:
            thread.tape = self._model.copy()
        thread.values = None
        if (numbers := thread.tape.resize(values)) is None:
            return None
        thread.values, thread.room = values, numbers[0]
        return numbers[1:]

    def _run(
        self, tensors: list[torch.Tensor], sizing: Sizing, deadline: float | None, turns: int = 1
    ) -> int:
        thread = self._thread
        if thread.values != sizing.values:
            self.measure(sizing.values)
        tape: Tape = thread.tape  # type: ignore[assignment]
        addresses = list(map(torch.Tensor.data_ptr, tensors))
        base = self._workspace.reserve(thread.room)
        clock = 0 if deadline is None else time.time_ns() + int((deadline - time.monotonic()) * 1e9)
        if not self._is_timed:
            return tape.run(addresses, base, clock, turns)
        status, seconds = tape.run_timed(addresses, base, clock, turns)
        timing.record_native(self._origins, seconds.tolist())
        return status

    def run(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None
    ) -> list[torch.Tensor] | None:
        outputs = list(map(_empty, sizing.shapes, self._dtypes))
        return None if self._run([*inputs, *outputs], sizing, deadline) else outputs

    def repeat(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None, turns: int
    ) -> tuple[int, bool | None]:
        status = self._run(list(inputs), sizing, deadline, turns)
        assert self._thread.tape is not None
        return self._thread.tape.turns_done, None if status == checks.FAILED else not status
