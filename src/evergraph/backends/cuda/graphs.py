"""Records a schedule that keeps being run as a CUDA graph, which the host starts with one call."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph.backends.cuda.schedule import Schedule
from evergraph.base.messages import notice
from evergraph.runtime import heap

_WARM_RUNS = 2  # In the thread that records, since cuBLAS and cuDNN set themselves up for each.
_REPEATS = 10  # Before sizes that have been seen to change are worth a graph.
_FEWEST_LAUNCHES = 4
_MOST_RECORDINGS, _MOST_ATTEMPTS, _HOPEFUL_ATTEMPTS = 64, 6, 3
_capturing = threading.Lock()


@functools.cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)


class Pool:
    """The memory that one device's graphs share. They take turns, and their results are copied."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.recordings: weakref.WeakSet[_Recording] = weakref.WeakSet()


class _Recording:
    """A graph holds addresses, so the `moving` inputs are copied to memory of its own."""

    def __init__(
        self,
        schedule: Schedule,
        inputs: Sequence[torch.Tensor],
        values: Sequence[int],
        moving: set[int],
        pool: Pool,
    ) -> None:
        self.staged = {place: torch.empty_like(inputs[place]) for place in moving}
        self.changed = moving & schedule.overwritten
        self.graph = torch.cuda.CUDAGraph()
        given = [self.staged.get(place, each) for place, each in enumerate(inputs)]
        other = next(iter(pool.recordings), None)
        with _capturing, heap.collector_paused(), torch.cuda.stream(_side_stream(schedule.device)):
            torch.cuda.empty_cache()  # A graph cannot use what the warm runs have left there.
            self.graph.capture_begin(other.graph.pool() if other else None, "thread_local")
            try:
                self.outputs = schedule.run(given, values)
            except BaseException:
                with contextlib.suppress(RuntimeError):
                    self.graph.capture_end()
                raise
            self.graph.capture_end()
        pool.recordings.add(self)

    def replay(self, inputs: Sequence[torch.Tensor]) -> None:
        for place, memory in self.staged.items():
            memory.copy_(inputs[place])
        self.graph.replay()
        for place in self.changed:
            inputs[place].copy_(self.staged[place])


class Replayer:
    """For one set of the symbols' values."""

    def __init__(self, schedule: Schedule, values: Sequence[int], pool: Pool) -> None:
        self._schedule, self._values, self._pool = schedule, values, pool
        self._recording: _Recording | None = None
        self._attempts = 0 if schedule.launches >= _FEWEST_LAUNCHES else _MOST_ATTEMPTS
        self._addresses: list[int] = []
        self._moving: set[int] = set()
        self._thread = threading.local()

    def run(
        self, inputs: Sequence[torch.Tensor], keep: Callable[[list[torch.Tensor]], Any]
    ) -> Any | None:
        """What `keep` makes of the graph's own outputs, or None if there is no graph to run."""
        with self._pool.lock:
            self._watch([each.data_ptr() for each in inputs])
            if self._recording is None and self._is_due():
                self._record(inputs)
            if self._recording is None:
                return None
            self._recording.replay(inputs)
            return keep(self._recording.outputs)

    def _watch(self, addresses: list[int]) -> None:
        if addresses != self._addresses:
            pairs = enumerate(zip(addresses, self._addresses))
            if moved := {place for place, (new, old) in pairs if new != old} - self._moving:
                self._moving, self._recording = self._moving | moved, None
            self._addresses = addresses

    def _is_due(self) -> bool:
        self._thread.runs = getattr(self._thread, "runs", 0) + 1
        has_room = self._attempts < _MOST_ATTEMPTS and len(self._pool.recordings) < _MOST_RECORDINGS
        return has_room and self._thread.runs > (_REPEATS if self._values else _WARM_RUNS)

    def _record(self, inputs: Sequence[torch.Tensor]) -> None:
        self._attempts += 1
        if self._attempts > _HOPEFUL_ATTEMPTS:
            self._moving |= set(range(len(inputs))) - self._schedule.overwritten
        try:
            self._recording = _Recording(
                self._schedule, inputs, self._values, set(self._moving), self._pool
            )
        except Exception as error:
            self._attempts = _MOST_ATTEMPTS
            reason = str(error).partition("\n")[0]
            notice(f"a step runs without a CUDA graph, since recording one failed: {reason}")
