"""Stopping a group of threads together, and bringing the first one's failure back."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evergraph.base import errors, logging
from evergraph.base.threads import BackgroundThread, Event

_POLL_SECONDS = 0.05


class Coordinator:
    """Lets threads stop together, and hands the first one's error to `join`."""

    def __init__(self, clean_stop_exception_types: Iterable[type] | None = None) -> None:
        clean = clean_stop_exception_types
        self._clean_stop_exception_types = (
            (errors.OutOfRangeError,) if clean is None else tuple(clean)
        )
        self._lock = threading.RLock()
        self._stop_event = Event()
        self._failure: BaseException | None = None
        self._joined = False
        self._registered_threads: set[threading.Thread] = set()

    joined = property(lambda self: self._joined)

    def request_stop(self, ex: Any = None) -> None:
        """`ex`, an exception or a `sys.exc_info()`, is what `join` raises, on a first call."""
        if isinstance(ex, tuple) and len(ex) == 3:
            ex = ex[1]
        if isinstance(ex, self._clean_stop_exception_types):
            ex = None
        if ex is not None and not isinstance(ex, BaseException):
            ex = ValueError(f"ex must be an exception or what sys.exc_info() gives, not {ex!r}")
        with self._lock:
            if self._joined and ex is not None:
                raise ex  # No join is left to report it.
            if ex is not None and not self._stop_event.is_set():
                logging.info("Error reported to Coordinator: %s, %s", type(ex), ex)
                self._failure = ex
            self._stop_event.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined, self._failure = False, None
            self._stop_event.clear()

    def should_stop(self) -> bool:
        return self._stop_event.is_set()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop_event.wait(timeout)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._registered_threads.add(thread)

    def join(
        self,
        threads: Iterable[Any] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these threads and the registered ones; after a stop request, not for long."""
        with self._lock:
            alive = list(self._registered_threads.union(threads or ()))
        deadline = None
        while alive := [thread for thread in alive if thread.is_alive()]:
            if deadline is None and self.should_stop():
                deadline = time.monotonic() + stop_grace_period_secs
            if deadline is not None and time.monotonic() > deadline:
                break
            alive[0].join(_POLL_SECONDS)
        with self._lock:
            self._joined = True
            self._registered_threads = set()
        self.raise_requested_exception()
        if alive:
            names = " ".join(thread.name for thread in alive)
            message = f"Coordinator stopped with threads still running: {names}"
            if not ignore_live_threads:
                raise RuntimeError(message)
            logging.info(message)

    def raise_requested_exception(self) -> None:
        if self._failure is not None:
            raise self._failure


class LooperThread(BackgroundThread):
    """Calls `target`, or a subclass's `run_loop`, at an interval until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"'coord' argument must be a Coordinator: {coord}")
        if target is None and (args or kwargs):
            raise ValueError("'args' and 'kwargs' argument require that you also pass 'target'")
        super().__init__(coord.request_stop, target=target, args=args or (), kwargs=kwargs)
        self._coord = coord
        self._timer_interval_secs = timer_interval_secs
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> "LooperThread":
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(0.0, due - time.monotonic())):
                due += self._timer_interval_secs or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called in the thread, before the first round."""

    def stop_loop(self) -> None:
        """Called in the thread, after the last round."""

    def run_loop(self) -> None:
        if self._target is not None:  # type: ignore[attr-defined]
            self._target(*self._args, **self._kwargs)  # type: ignore[attr-defined]
