"""Records the steady parts of a step as CUDA graphs, each of which is then one launch."""

import contextlib
import functools
import os
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from evergraph.base import errors
from evergraph.ops.state.updates import UPDATE_RULES
from evergraph.runtime.compiler.eligibility import Restrictions
from evergraph.runtime.compiler.lowering import LIBRARY_OPS, is_traceable
from evergraph.runtime.compiler.partition import partition
from evergraph.runtime.executor import Executable, Function, Linker, lock_order
from evergraph.runtime.program import Kind, Program, Step

ENVIRONMENT_VARIABLE = "EVERGRAPH_CUDA_GRAPHS"
_WARM_RUNS = 3  # Libraries choose their algorithms and workspaces in these.
_MOST_KEPT = 8
_FEWEST_STEPS = 8
# Beside the traceable ops, these neither look at values on the host nor draw random numbers.
_RECORDABLE = {
    "Assign", "AssignAdd", "AssignSub", "Fill", "ZerosLike", "OnesLike", "Sum", "Mean", "Max",
    "Min", "Pad", "StridedSliceGrad", "SoftmaxCrossEntropyWithLogits", "BroadcastGradientArgs",
    *UPDATE_RULES, *LIBRARY_OPS,
} - {"SparseTensorDenseMatMul"}  # fmt: skip


def is_wanted() -> bool:
    setting = os.environ.get(ENVIRONMENT_VARIABLE) or "0"
    if setting not in ("0", "1"):
        raise ValueError(f"{ENVIRONMENT_VARIABLE} is {setting!r}, but must be 0 or 1.")
    return setting == "1"


def record(work: Callable[[], Any], device: torch.device) -> tuple[Callable[[], None], Any]:
    """What does the work, which has not been done yet, and the tensors that it will fill."""
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        results = work()
    return graph.replay, results


class RecordingLinker(Linker):
    def executable(self, program: Program) -> Function:
        if self.is_timed:
            return super().executable(program)
        excluded = frozenset(s for s in program.steps if not self._can_record(s, program))
        parts = partition(program, Restrictions(fewest_steps=_FEWEST_STEPS, excluded=excluded))
        return Executable(parts, self, self._function_for)

    def _function_for(self, step: Step) -> Function:
        return RecordedRegion(step, self) if step.kind is Kind.REGION else self.function(step)

    def _can_record(self, step: Step, program: Program) -> bool:
        if step.kind in (Kind.NOTHING, Kind.CONSTANT):
            return True
        if step.programs or self.context.placement.device(step.op) != self.device:
            return False
        if step.kind is Kind.READ:
            return True
        if any(tensor.dtype.kind in "so" for tensor in program.tensors_of(step)):
            return False
        return is_traceable(step.op) or step.op.definition.type in _RECORDABLE

    @property
    def device(self) -> torch.device:
        return self.context.placement.gpus[0]


class _Recording(NamedTuple):
    replay: Callable[[], None]
    inputs: list[torch.Tensor]
    outputs: Sequence[torch.Tensor]


class RecordedRegion:
    def __init__(self, step: Step, linker: RecordingLinker) -> None:
        self._device, self._plain = linker.device, Executable(step.programs[0], linker)
        self._cells = [linker.context.cell(variable) for variable in step.variables]
        self._is_written = [variable in step.written for variable in step.variables]
        self._by_value = [slot in step.value for slot in step.inputs]
        # A recording has one set of buffers, so threads take turns.
        self._locks = [threading.Lock(), *lock_order(self._cells)]
        self._runs: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        with contextlib.ExitStack() as held:
            for lock in self._locks:
                held.enter_context(lock)
            if (recording := self._recording_for(inputs)) is not None:
                for buffer, value, by_value in zip(recording.inputs, inputs, self._by_value):
                    if not by_value:
                        buffer.copy_(value)
                recording.replay()
                return [output.clone() for output in recording.outputs]
        return self._plain(*inputs)

    def _recording_for(self, inputs: Sequence[Any]) -> _Recording | None:
        try:
            pairs = zip(self._cells, self._is_written)
            variables = [cell.writable() if written else cell.current() for cell, written in pairs]
        except errors.FailedPreconditionError:
            return None
        key = (
            *[(each.data_ptr(), each.shape) for each in variables],
            *[(v.shape, known and str(v.tolist())) for v, known in zip(inputs, self._by_value)],
        )
        if key not in self._recordings and len(self._recordings) < _MOST_KEPT:
            if len(self._runs) > 64 * _MOST_KEPT:
                self._runs.clear()
            self._runs[key] += 1
            if self._runs[key] > _WARM_RUNS:
                self._recordings[key] = self._record(inputs)
        return self._recordings.get(key)

    def _record(self, inputs: Sequence[Any]) -> _Recording | None:
        buffers = [
            value if by_value else value.to(self._device, copy=True)
            for value, by_value in zip(inputs, self._by_value)
        ]
        before = [cell.value for cell in self._cells]
        try:
            replay, outputs = record(functools.partial(self._plain, *buffers), self._device)
        except (RuntimeError, errors.OpError):
            return None  # A kernel needed the host after all.
        finally:
            moved = any(cell.value is not value for cell, value in zip(self._cells, before))
            for cell, value in zip(self._cells, before):
                cell.value = value
        return None if moved else _Recording(replay, buffers, outputs)
