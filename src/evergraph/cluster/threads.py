"""Background threads that neither hold up the interpreter's exit nor crash it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def in_background(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="evergraph cluster", daemon=True).start()
    return outcome


class _Work:
    """Counts the threads that are doing something which exit should wait for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = 0
        self._exiting = False
        self._idle = threading.Event()

    def __enter__(self) -> None:
        with self._lock:
            self._count += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._count -= 1
            if self._exiting and not self._count:
                self._idle.set()

    def wait_for_all(self, seconds: float) -> None:
        with self._lock:
            self._exiting = True
            if not self._count:
                return
        self._idle.wait(seconds)


NATIVE_WORK = _Work()  # A thread that comes out of torch during exit aborts the process.
REPLYING = _Work()  # The request that tells a server to finish must still get its reply.
