"""A queue at run time: its elements, and the runs that wait to add or take some.

Whichever thread changes a queue also serves those who wait on it, in their order of arrival, and
wakes each only when its whole request is done.
"""

import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.base.threads import Condition
from evergraph.ops.context import Context
from evergraph.ops.random.streams import Stream

Element = Sequence[Any]

PATIENCE_SECONDS = 5.0
_BLOCKS_AT_ONCE = 256


class InOrder:
    """First in, first out. Subclasses choose otherwise which element leaves next."""

    def __init__(self) -> None:
        self.items: Any = deque()

    def add(self, element: Element) -> None:
        self.items.append(element)

    def remove(self) -> Element:
        return self.items.popleft()

    def put_back(self, elements: list[Element]) -> None:
        self.items.extendleft(reversed(elements))

    def spare(self, wanted: int) -> int:
        """How many an open queue may give to a request that still wants that many."""
        return len(self.items)


class AtRandom(InOrder):
    def __init__(self, kept: int, stream: Stream) -> None:
        self.items = []
        self._kept = kept
        self._words = self._draw(stream)

    @staticmethod
    def _draw(stream: Stream) -> Iterator[int]:
        offsets = np.arange(_BLOCKS_AT_ONCE, dtype=np.uint64)
        while True:
            yield from stream.source(_BLOCKS_AT_ONCE).blocks(offsets).reshape(-1).tolist()

    def remove(self) -> Element:
        items = self.items
        place = next(self._words) % len(items)
        items[place], items[-1] = items[-1], items[place]
        return items.pop()

    def put_back(self, elements: list[Element]) -> None:
        self.items.extend(reversed(elements))

    def spare(self, wanted: int) -> int:
        return len(self.items) - self._kept


class ByPriority(InOrder):
    """The element whose first component is lowest leaves first."""

    def __init__(self) -> None:
        self.items = []
        self._arrivals = itertools.count()

    def add(self, element: Element) -> None:
        heapq.heappush(self.items, (int(element[0]), next(self._arrivals), element))

    def remove(self) -> Element:
        return heapq.heappop(self.items)[2]

    def put_back(self, elements: list[Element]) -> None:
        for element in elements:
            self.add(element)

    def spare(self, wanted: int) -> int:
        # A batch taken piecemeal would not be sorted.
        return wanted if len(self.items) >= wanted else 0


class _Request:
    """An enqueue, a dequeue or a close. `elements` are those left to add, or those taken."""

    __slots__ = ("closes", "count", "done", "elements", "error", "settles", "wake")

    def __init__(
        self, elements: Any, count: int = 0, settles: bool = False, closes: bool = False
    ) -> None:
        self.elements, self.count, self.settles, self.closes = elements, count, settles, closes
        self.done = False
        self.error: errors.OpError | None = None
        self.wake: Condition | None = None

    def finish(self, error: errors.OpError | None = None) -> None:
        self.done, self.error = True, error
        if self.wake is not None:
            self.wake.notify()


def _first_waiting(line: deque[_Request]) -> _Request | None:
    """A request leaves only once it is done, lest Ctrl-C strand another thread's in between."""
    while line and line[0].done:
        line.popleft()
    return line[0] if line else None


class Channel:
    """`label` names the queue in errors. A negative capacity has no bound."""

    def __init__(self, label: str, capacity: int, order: InOrder) -> None:
        self.label = label
        self.closed = False
        self._capacity = capacity if capacity >= 0 else 2**31 - 1
        self._order = order
        self._lock = threading.RLock()
        self._givers: deque[_Request] = deque()
        self._takers: deque[_Request] = deque()

    def size(self) -> int:
        return len(self._order.items)

    def put(self, context: Context, elements: Sequence[Element]) -> None:
        self._submit(context, _Request(deque(elements)), self._givers)

    def take(self, context: Context, count: int, settle_for_fewer: bool = False) -> list[Element]:
        request = _Request([], count, settle_for_fewer)
        self._submit(context, request, self._takers)
        return request.elements

    def take_some(self, context: Context, most: int) -> list[Element]:
        """Waits for one, and takes up to `most` of those that nobody else waits for."""
        taken = self.take(context, 1)
        with self._lock:
            while len(taken) < most and not self._takers:
                if (count := min(self._order.spare(1), most - len(taken))) <= 0:
                    break
                taken += [self._order.remove() for _ in range(count)]
                self._serve()
        return taken

    def close(self, context: Context) -> None:
        """Closes once the enqueues that are already waiting have had their turn."""
        self._submit(context, _Request((), closes=True), self._givers)

    def cancel(self) -> None:
        with self._lock:
            self._fail(self._givers, "Enqueue operation was cancelled")
            self._serve()

    def release(self) -> None:
        with self._lock:
            self._fail(self._givers, "Enqueue operation was cancelled")
            self._fail(self._takers, "Dequeue operation was cancelled")

    def on_long_wait(self) -> None:
        """Called once for a dequeue that has waited for seconds."""

    def _fail(self, line: deque[_Request], message: str) -> None:
        self.closed = True
        while request := _first_waiting(line):
            request.finish(errors.CancelledError.of(message))

    def _submit(self, context: Context, request: _Request, line: deque[_Request]) -> None:
        with self._lock:
            line.append(request)
            try:
                self._serve()
                if not request.done:
                    request.wake = Condition(self._lock)
                    context.wait(request.wake, self._watching(request))
            except BaseException:  # A timeout or Ctrl-C must not lose what was taken so far.
                if request in line:
                    line.remove(request)
                if request.count:
                    self._order.put_back(request.elements)
                self._serve()
                raise
        if request.error is not None:
            raise request.error

    def _watching(self, request: _Request) -> Callable[[], bool]:
        overdue = time.monotonic() + PATIENCE_SECONDS if request.count else None

        def ready() -> bool:
            nonlocal overdue
            if overdue is not None and not request.done and time.monotonic() > overdue:
                overdue = None
                self.on_long_wait()
            return request.done

        return ready

    def _serve(self) -> None:
        self._serve_givers()
        while self._takers and self._serve_takers() and self._serve_givers():
            pass

    def _serve_givers(self) -> bool:
        order, progress = self._order, False
        while request := _first_waiting(self._givers):
            error = None
            if self.closed:
                state = "already closed" if request.closes else "closed"
                error = errors.CancelledError.of(f"{self.label} is {state}.")
            else:
                while request.elements and len(order.items) < self._capacity:
                    order.add(request.elements.popleft())
                    progress = True
                if request.elements:
                    break
                self.closed = request.closes
            request.finish(error)
            progress = True
        return progress

    def _serve_takers(self) -> bool:
        order, progress = self._order, False
        while request := _first_waiting(self._takers):
            taken, error = request.elements, None
            wanted = request.count - len(taken)
            spare = len(order.items) if self.closed else order.spare(wanted)
            if self.closed and spare < wanted and not (request.settles and (spare or taken)):
                order.put_back(taken)
                taken.clear()
                error = errors.OutOfRangeError.of(
                    f"{self.label} is closed and has insufficient elements "
                    f"(requested {request.count}, current size {len(order.items)})"
                )
            else:
                for _ in range(min(spare, wanted)):
                    taken.append(order.remove())
                    progress = True
                if len(taken) < request.count and not self.closed:
                    break
            request.finish(error)
        return progress
