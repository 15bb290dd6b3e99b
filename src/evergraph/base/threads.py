"""Background threads that are stopped before the interpreter is.

Python ends a daemon thread wherever it next asks for the GIL, and inside a kernel that aborts the
process. So at exit each of these is told to stop, and is waited for.
"""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

# Those that this process may use, which in a container or under `taskset` are not all.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_EXIT_SECONDS = 10.0
_made: "weakref.WeakSet[BackgroundThread]" = weakref.WeakSet()
exiting = threading.Event()


class BackgroundThread(threading.Thread):
    """`interrupt` must make the thread's work return soon."""

    def __init__(self, interrupt: Callable[[], Any], **options: Any) -> None:
        super().__init__(daemon=True, **options)
        self._interrupt = interrupt
        _made.add(self)


@atexit.register
def _stop_all() -> None:
    exiting.set()
    threads = [each for each in list(_made) if each.is_alive()]
    for thread in threads:
        thread._interrupt()
    deadline = time.monotonic() + _EXIT_SECONDS
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
