"""Shares a large kernel's rows among the cores."""

import contextlib
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph.base import threads

# Elements of work. Waking a thread takes some tens of microseconds.
_WORTH_A_THREAD = 300_000


class _Part:
    """Work that the first thread to come does, and that a later one waits for."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Callable[[], Any] | None = work
        self._lock = threading.Lock()
        self.error: Exception | None = None

    def finish(self) -> None:
        with self._lock:
            work, self._work = self._work, None
            try:
                if work:
                    work()
            except Exception as error:
                self.error = error


# Not a ThreadPoolExecutor: Ctrl-C inside its `submit` can leave it locked.
@functools.cache
def _offers(process: int) -> "queue.SimpleQueue[_Part | None]":
    offers: queue.SimpleQueue[_Part | None] = queue.SimpleQueue()

    def help_out() -> None:
        while part := offers.get():
            part.finish()

    with contextlib.suppress(RuntimeError):  # No thread may start while the interpreter exits.
        for _ in range(max(threads.CORES - 1, 1)):
            threads.BackgroundThread(
                lambda: offers.put(None), target=help_out, name="kernels"
            ).start()
    return offers


def share_rows(kernel: Callable[..., Any], work: int, rows: list[np.ndarray], *others: Any) -> None:
    """Calls `kernel(*rows, *others)` on parts of `rows`, which are cut along their first axis."""
    count = len(rows[0])
    parts = min(work // _WORTH_A_THREAD, count)
    if parts < 2 or threads.role.works_alone or (parts := min(parts, torch.get_num_threads())) < 2:
        kernel(*rows, *others)
        return
    cuts = itertools.pairwise(count * part // parts for part in range(parts + 1))
    tasks = [_Part(functools.partial(kernel, *(x[a:b] for x in rows), *others)) for a, b in cuts]
    offers = _offers(os.getpid())  # A forked child has no threads of its parent's.
    for task in tasks[1:]:
        offers.put(task)
    for task in tasks:  # Whatever no helper has begun is done here.
        task.finish()
        if task.error:
            raise task.error
