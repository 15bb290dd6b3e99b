"""Gives back the memory of sessions that have left a server.

Their graphs are cycles that hold large constants, and a server makes too few objects for Python to
collect them in time.
"""

import threading
import time

from evergraph.base import threads
from evergraph.cluster.threads import NATIVE_WORK, in_background
from evergraph.runtime import heap

_SETTLE_SECONDS = 1  # For the session's other streams to end.
_REST_FACTOR = 30  # A collection stops every thread, so it gets a small share of the time.


class Sweeper:
    def __init__(self) -> None:
        heap.share_one_heap()
        self._wanted = threading.Event()
        in_background(self._sweep_when_wanted)

    def sweep_soon(self) -> None:
        self._wanted.set()

    def _sweep_when_wanted(self) -> None:
        while self._wanted.wait():
            time.sleep(_SETTLE_SECONDS)
            self._wanted.clear()
            started = time.thread_time()
            with NATIVE_WORK:
                if not threads.exiting.is_set():
                    heap.give_back_garbage()
            time.sleep(_REST_FACTOR * (time.thread_time() - started))
