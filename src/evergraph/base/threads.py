"""Threads that neither crash the interpreter's exit nor keep a lock after Ctrl-C.

Python ends a daemon thread wherever it next asks for the GIL, and inside a kernel that aborts the
process. So at exit our own threads are told to stop, users' are held at the edge of their runs, and
both are waited for.
"""

import atexit
import ctypes
import functools
import operator
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar, cast

from evergraph.base.cores import usable_cores

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

CORES = usable_cores()
most_calls_at_once = CORES  # Of a dataset's function. A ConfigProto may lower it.
_EXIT_SECONDS, _IDLE_SECONDS, _POLL_SECONDS = 10.0, 1.0, 0.05
_made: "weakref.WeakSet[BackgroundThread]" = weakref.WeakSet()
_inside: list[int] = []  # A thread's id for each call of a `clear_of_exit` function.
exiting = threading.Event()


class _Role(threading.local):
    # Whether the thread is one of several that make like calls. These fill the cores by themselves,
    # so their kernels ask for no help.
    works_alone = False


role = _Role()


class Condition(threading.Condition):
    """Python's own takes and frees its lock in Python code, where Ctrl-C can come in between.

    The lock must be an RLock, which a thread that waits holds just once.
    """

    __enter__ = property(operator.attrgetter("_lock.__enter__"))  # type: ignore[assignment]
    __exit__ = property(operator.attrgetter("_lock.__exit__"))  # type: ignore[assignment]
    _waiters: deque[Any]
    _acquire_restore: Callable[[tuple[int, int]], None]

    def wait(self, timeout: float | None = None) -> bool:
        waiter, held, is_woken = threading.Lock(), (1, threading.get_ident()), False
        waiter.acquire()
        self._waiters.append(waiter)
        try:
            self.release()
            is_woken = waiter.acquire(timeout=-1 if timeout is None else max(timeout, 0))
            return is_woken
        finally:
            self._acquire_restore(held)  # Unlike `acquire`, it heeds no signal.
            if not is_woken and waiter in self._waiters:
                self._waiters.remove(waiter)


class Event(threading.Event):
    def __init__(self) -> None:
        super().__init__()
        self._cond = Condition()


class Future(futures.Future[Any]):
    def __init__(self) -> None:
        super().__init__()
        self._condition = Condition()


class Daemon(threading.Thread):
    def __init__(self, **options: Any) -> None:
        super().__init__(daemon=True, **options)
        self._started = Event()  # What `start` waits for.


class BackgroundThread(Daemon):
    """`interrupt` must make the thread's work return soon."""

    def __init__(self, interrupt: Callable[[], Any], **options: Any) -> None:
        super().__init__(**options)
        self._interrupt = interrupt
        _made.add(self)


def in_turn(lock: Any, check: Callable[[], None], work: Callable[..., Any], *args: Any) -> Any:
    """`work(*args)` under an RLock. `check` may raise to give up the wait for it."""
    try:
        while not lock.acquire(timeout=_POLL_SECONDS):
            check()
        return work(*args)
    finally:
        # Ctrl-C can come just before or just after the lock is had, and at any Python call.
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:
            pass


def _is_doomed() -> bool:
    """Whether an exit is about to end this thread, wherever it is."""
    thread = threading.current_thread()
    return thread.daemon and not isinstance(thread, BackgroundThread)


def clear_of_exit(function: Decorated) -> Decorated:
    """Exit waits for calls of `function`, and a doomed thread neither enters one nor leaves it."""
    is_exiting = exiting.is_set

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _inside.append(thread := threading.get_ident())
        try:
            if not (is_exiting() and _is_doomed()):
                return function(*args, **kwargs)
        finally:
            _inside.remove(thread)
            if is_exiting() and _is_doomed() and thread not in _inside:
                threading.Event().wait()
        raise SystemExit  # Unwinds to the outer call.

    return cast(Decorated, call)


@atexit.register
def _stop_all() -> None:
    exiting.set()
    threads = [each for each in list(_made) if each.is_alive()]
    for thread in threads:
        thread._interrupt()
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    _stop_users_runs(deadline)


def _stop_users_runs(deadline: float) -> None:
    def running() -> list[Any]:
        return [
            each.ident for each in threading.enumerate() if each.daemon and each.ident in _inside
        ]

    for ident in running():  # Each unwinds as soon as it is back in Python.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(ident), ctypes.py_object(SystemExit)
        )
    # One that uses no CPU is blocked, in a py_func perhaps, and may never come back.
    worked, last_seen = time.process_time(), time.monotonic()
    while running() and time.monotonic() < min(deadline, last_seen + _IDLE_SECONDS):
        time.sleep(_POLL_SECONDS / 5)
        if time.process_time() > worked + _POLL_SECONDS:
            worked, last_seen = time.process_time(), time.monotonic()
