"""Cursors that work ahead of their reader, on other threads."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from evergraph.base import threads
from evergraph.base.threads import CORES, BackgroundThread, Condition
from evergraph.ops.datasets.source import (
    Cursor,
    Pass,
    Stage,
)

# A thread that has had no room for this long ends, so an abandoned pipeline leaves none behind.
_IDLE_SECONDS = 1.0
# Filling a buffer takes the GIL from training, so a long one grows only as it proves too short.
_FIRST_CAPACITY = 64


class _Slot:
    __slots__ = ("error", "is_done", "value")

    def __init__(self) -> None:
        self.is_done = False
        self.value: Any = None
        self.error: BaseException | None = None


class Ahead(Stage):
    """Gives `work(item)` for each item, in order, and keeps up to `capacity` of them ready."""

    def __init__(
        self,
        run: Pass,
        items: Cursor,
        capacity: int,
        work: Callable[[Any], Any] | None = None,
        threads: int = 1,
    ) -> None:
        self._run, self._items, self._work = run, items, work
        self._most, self._most_threads = capacity, threads
        self._capacity = min(capacity, max(threads, _FIRST_CAPACITY))
        self._was_full = False
        self._stopped = run.root.stopped
        lock = threading.RLock()
        self._done, self._room = Condition(lock), Condition(lock)
        self._pulling = threading.Lock()
        self._slots: deque[_Slot] = deque()
        self._promised = 0
        self._ended = False
        self.threads: set[threading.Thread] = set()
        run.root.workers.add(self)

    def start(self) -> "Ahead":
        with self._room:
            # Waking a thread for each place in a long buffer would cost more than filling it.
            least_room = self._capacity // 4 if self._most_threads == 1 else 0
            if self._has_room() and self._capacity - self._promised >= least_room:
                self._room.notify()
                while len(self.threads) < self._most_threads and not self._stopped.is_set():
                    thread = BackgroundThread(self._run.stop, target=self._serve, name="tf.data")
                    thread.start()
                    self.threads.add(thread)  # Last, lest Ctrl-C leave one counted but not started.
        return self

    def wake(self) -> None:
        with self._room:
            self._room.notify_all()
            self._done.notify_all()

    def _has_room(self) -> bool:
        return self._promised < self._capacity and not self._ended

    def _is_ready(self) -> bool:
        if self._slots and self._slots[0].is_done:
            return True
        return (self._ended and not self._promised) or self._stopped.is_set()

    def __next__(self) -> Any:
        with self._done:
            if not self._is_ready():
                if self._was_full:
                    self._capacity, self._was_full = min(self._most, 2 * self._capacity), False
                self.start()
                self._run.context.wait(self._done, self._is_ready)
            if not (self._slots and self._slots[0].is_done):
                self._run.check()
                raise StopIteration
            self._promised -= 1  # First, since Ctrl-C can strike as any call returns.
            slot = self._slots.popleft()
            self.start()
        if slot.error is not None:
            raise slot.error
        return slot.value

    def _claim(self) -> bool:
        """Waits for room for one more. False tells the thread to end."""
        with self._room:
            if not self._has_room():
                self._was_full = True
                self._room.wait_for(
                    lambda: self._has_room() or self._ended or self._stopped.is_set(), _IDLE_SECONDS
                )
            if self._has_room() and not self._stopped.is_set():
                self._promised += 1
                return True
            self.threads.discard(threading.current_thread())
            return False

    def _serve(self) -> None:
        threads.role.works_alone = 2 * self._most_threads > CORES and self._work is not None
        while self._claim():
            slot = _Slot()
            try:
                with self._pulling:
                    self._slots.append(slot)
                    item = next(self._items)
                slot.value = self._work(item) if self._work else item
            except BaseException as error:
                slot.error = error
            with self._done:
                slot.is_done = True
                if isinstance(slot.error, StopIteration):
                    self._ended = True
                    self._room.notify_all()
                self._done.notify()
