"""Generated kernels for loops and rows, and PyTorch's cuBLAS and cuDNN calls for the rest."""

from collections import Counter
from collections.abc import Sequence

import torch

from evergraph.backends.cuda.graphs import Pool, Replayer
from evergraph.backends.cuda.schedule import Schedule
from evergraph.backends.torch.backend import TorchBackend
from evergraph.compiler.backend import Code, Sizing
from evergraph.ir.tasks import Procedure
from evergraph.ir.views import Shape
from evergraph.runtime.transfers import HOST, moved

# A kernel's parameters take at most 4 KB, and its values must fit a thread's registers.
_MOST_TASKS, _MOST_AXES = 64, 5
_MOST_WATCHED = 256  # Sets of sizes that may come to have a CUDA graph.
runs: Counter[str] = Counter()  # How procedures have been run, so that the self-test can tell.


class CudaBackend(TorchBackend):
    name = "cuda"
    convolves_as_torch = True

    def __init__(self, device: torch.device, uses_graphs: bool) -> None:
        super().__init__(device)
        self._pool = Pool() if uses_graphs else None

    def can_fuse(self, tasks: int, shape: Shape | None) -> bool:
        return tasks <= _MOST_TASKS and len(shape or ()) <= _MOST_AXES

    def compile(self, procedure: Procedure, is_timed: bool) -> Code:
        schedule = Schedule(procedure, self.device, self.constant)
        return _CudaCode(procedure, schedule, None if is_timed else self._pool, is_timed)


class _CudaCode(Code):
    def __init__(
        self, procedure: Procedure, schedule: Schedule, pool: Pool | None, is_timed: bool
    ) -> None:
        super().__init__(procedure)
        self._schedule, self._pool, self._is_timed = schedule, pool, is_timed
        self._replayers: dict[tuple[int, ...], Replayer] = {}

    def _replayer(self, values: tuple[int, ...]) -> Replayer | None:
        if self._pool and values not in self._replayers and len(self._replayers) < _MOST_WATCHED:
            self._replayers.setdefault(values, Replayer(self._schedule, values, self._pool))
        return self._replayers.get(values)

    def run(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None
    ) -> list[torch.Tensor] | None:
        schedule, replayer = self._schedule, self._replayer(sizing.values)
        inputs = [moved(each, schedule.device) for each in inputs]
        outputs = replayer.run(inputs, self._copied) if replayer else None
        runs["kernels" if outputs is None else "graphs"] += 1
        if outputs is None:
            outputs = list(
                map(self._sent_home, schedule.run(inputs, sizing.values, self._is_timed))
            )
        if not schedule.has_checks:
            return outputs
        torch.cuda.current_stream(schedule.device).synchronize()
        return None if outputs.pop().item() else outputs

    def _sent_home(self, output: torch.Tensor) -> torch.Tensor:
        """The one wait for the status also brings such numbers as the loss."""
        goes = self._schedule.has_checks and not output.ndim
        return output.to(HOST, non_blocking=True) if goes else output

    def _copied(self, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return [each if each.is_cpu else each.clone() for each in map(self._sent_home, outputs)]
