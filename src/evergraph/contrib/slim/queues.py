"""Slim's helpers for queues."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.data.coordinator import Coordinator
from evergraph.data.producers import summarize_fullness
from evergraph.data.queue_runner import QueueRunner, add_queue_runner, start_queue_runners
from evergraph.graph import name_scope

_running = threading.Lock()


class NestedQueueRunnerError(Exception):
    """`QueueRunners` was entered inside another."""


@contextlib.contextmanager
def QueueRunners(session: Any) -> Iterator[Coordinator]:
    if not _running.acquire(blocking=False):
        raise NestedQueueRunnerError("QueueRunners cannot be nested")
    coord = Coordinator()
    try:
        start_queue_runners(session, coord)
        yield coord
    finally:
        _running.release()
        coord.request_stop()
        coord.join(ignore_live_threads=True)


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> ops.QueueBase:
    """A queue that threads keep full of the tensors' values."""
    names = list(tensors) if isinstance(tensors, dict) else None
    listed = list(tensors.values() if names else tensors)
    with name_scope(name, "prefetch_queue", listed):
        types, shapes = [each.dtype for each in listed], [each.shape for each in listed]
        kind = ops.PaddingFIFOQueue if dynamic_pad else ops.FIFOQueue
        queue = kind(capacity, types, shapes, names, shared_name)
        add_queue_runner(QueueRunner(queue, [queue.enqueue(tensors)] * num_threads))
        summarize_fullness(f"fraction_of_{int(capacity)}_full", queue.size(), capacity)
        return queue
