"""`map` with `num_parallel_calls`: whether its calls are worth threads, and how they are shared."""

import itertools
import math
import time
from collections import deque
from typing import Any

from evergraph.base import errors, threads
from evergraph.graph import Operation
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.calls import BoundFunction, may_run_far_ahead, waits
from evergraph.ops.datasets.columns import columns_of
from evergraph.ops.datasets.source import (
    Cursor,
    Element,
    Pass,
    Stage,
)

# A call shorter than this is mostly Python, and threads would only fight over the GIL for it.
_WORTH_A_THREAD_SECONDS = 500e-6
# Early calls are slow, since nothing is compiled yet. So only far longer ones decide at once.
_FEWEST_TRIALS, _MOST_TRIALS, _PLAINLY_LONG_SECONDS = 3, 40, 5e-3
# A group is kept short in time too, so that slow calls neither hold up the reader nor fill memory.
_ABREAST, _GROUP_SECONDS = 16, 0.08


def in_parallel(run: Pass, items: Cursor, call: BoundFunction, calls: int, op: Operation) -> Cursor:
    """`map`, with up to `calls` threads."""
    if waits(call.function):
        return Ahead(run, items, calls, call.or_end, calls)
    return _Trial(run, items, call, calls, op)


class _Trial(Stage):
    """Makes the first calls itself, to see whether they are long enough to share out."""

    def __init__(
        self, run: Pass, items: Cursor, call: BoundFunction, calls: int, op: Operation
    ) -> None:
        self._run, self._items, self._call, self._calls, self._op = run, items, call, calls, op
        self._seconds: list[float] = run.root.remembered((call.function, "seconds"), list)
        self._chosen: Cursor | None = None

    def _choose(self) -> Cursor | None:
        least, team = min(self._seconds), min(self._calls, threads.most_calls_at_once)
        if least < _WORTH_A_THREAD_SECONDS:
            return map(self._call.or_end, self._items)
        if least < _PLAINLY_LONG_SECONDS and len(self._seconds) < _MOST_TRIALS:
            return None
        if self._call.derived(self._op, may_run_far_ahead) and self._call.for_groups(True):
            return _Abreast(self._run, self._items, self._call, team, least)
        return Ahead(self._run, self._items, self._calls, self._call.or_end, team)

    def __next__(self) -> Element:
        if self._chosen is None and len(self._seconds) >= _FEWEST_TRIALS:
            self._chosen = self._choose()
        if self._chosen is not None:
            return next(self._chosen)
        item, start = next(self._items), time.perf_counter()
        result = self._call.or_end(item)
        self._seconds.append(time.perf_counter() - start)
        return result


class _Abreast(Stage):
    """Each thread takes a group through the function, which spares it most of the small ops."""

    def __init__(
        self, run: Pass, items: Cursor, call: BoundFunction, team: int, seconds_each: float
    ) -> None:
        self._items, self._call, self._ready = items, call, deque[Any]()
        self._seconds_each = seconds_each
        self._groups = Ahead(run, iter(self._group, ([], None)), team + 2, self._outcomes, team)

    def _group(self) -> tuple[list[Element], Exception | None]:
        """Some elements, and the error that came after them."""
        group: list[Element] = []
        size = math.ceil(_GROUP_SECONDS / max(self._seconds_each, _GROUP_SECONDS / _ABREAST))
        try:
            group.extend(itertools.islice(self._items, size))
        except errors.OpError as error:
            return group, error
        return group, None

    def _outcomes(self, group: tuple[list[Element], Exception | None]) -> list[Any]:
        (elements, error), start = group, time.perf_counter()
        try:
            results = self._call.on_columns(columns_of(elements), [], is_large=True)
            outcomes: list[Any] = list(zip(*[each.parted() for each in results]))
        except Exception:
            outcomes = list(map(self._outcome, elements))
        self._seconds_each = (time.perf_counter() - start) / max(len(elements), 1)
        return outcomes + [error] * (error is not None)

    def _outcome(self, element: Element) -> Any:
        try:
            return self._call(element)
        except errors.OpError as error:
            return error

    def __next__(self) -> Element:
        if not self._ready:
            self._ready += next(self._groups)
        if isinstance(self._ready[0], errors.OutOfRangeError):  # The function ends its dataset.
            raise StopIteration
        if isinstance(outcome := self._ready.popleft(), Exception):
            raise outcome
        return outcome
