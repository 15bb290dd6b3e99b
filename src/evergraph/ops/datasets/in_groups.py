"""Calls a function on small elements a group at a time, where the program cannot tell.

Most ops then cost one call a group (`runtime/groups.py`). A function that draws nothing can wait
until after a shuffle and a repeat, and take a whole batch. Otherwise the stage reads ahead.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from evergraph.base import errors
from evergraph.graph import Operation
from evergraph.ops.datasets.calls import BoundFunction, may_run_far_ahead
from evergraph.ops.datasets.columns import (
    FIRST_GROUP,
    LARGEST_ELEMENT_BYTES,
    Column,
    columns_of,
    next_group_size,
)
from evergraph.ops.datasets.source import Cursor, Element, Opener, Pass, Rows, Source, Stage

Singly = Callable[[Pass, Cursor], Cursor]


def deferred(rows: Rows, call: BoundFunction) -> Rows | None:
    """`rows`, with the call added to the work that is left; None if it cannot wait."""
    linked = call.for_groups()
    if linked is None or not linked.has_all_rules or call.random_ops:
        return None

    def one(token: Any) -> Element:
        return call(rows.one(token))

    def many(tokens: list[Any]) -> Sequence[Column]:
        with contextlib.suppress(Exception):
            return call.on_columns(rows.many(tokens), [])
        return columns_of(list(map(one, tokens)))  # This raises the error for a bad element.

    return rows._replace(one=one, many=many)


def mapped(
    source: Source,
    call: BoundFunction,
    op: Operation,
    singly: Singly,
    with_inputs: bool = False,
) -> Opener:
    """Opens each element's results, followed by the element itself if `with_inputs`.

    `singly` is the stage that gives the same without groups.
    """
    takes_groups = call.for_groups() and call.derived(op, may_run_far_ahead)
    rows = Rows(source.open) if source.rows.ahead else source.rows

    def start(run: Pass) -> Cursor:
        call.begin(run)
        if not takes_groups:
            return singly(run, source.open(run))
        return _InGroups(run, rows, call, singly, with_inputs)

    return start


def judged(source: Source, call: BoundFunction, op: Operation) -> Source:
    """Each element, with the one result of the call in front of it."""

    def judge(element: Element) -> Element:
        return *call(element), *element

    def singly(run: Pass, elements: Cursor) -> Cursor:
        return map(judge, elements)

    return Source(mapped(source, call, op, singly, with_inputs=True), is_slow=True)


class _InGroups(Stage):
    def __init__(
        self,
        run: Pass,
        rows: Rows,
        call: BoundFunction,
        singly: Singly,
        with_inputs: bool,
    ) -> None:
        self._run, self._rows, self._call = run, rows, call
        self._singly, self._with_inputs = singly, with_inputs
        self._tokens = rows.open(run)
        self._singles = FIRST_GROUP  # A dataset that a function makes is often no longer.
        self._size = FIRST_GROUP
        self._ready: deque[Element] = deque()
        # What a failed or interrupted group leaves to be taken one by one: tokens, and errors.
        self._left: deque[Any] = deque()
        self._large: Cursor | None = None

    def __next__(self) -> Element:
        while not self._ready:
            if self._left:
                return self._single(self._left.popleft())
            if self._large:
                return next(self._large)
            if self._singles:
                self._singles -= 1
                return self._single(next(self._tokens))
            self._take_group()
        return self._ready.popleft()

    def _single(self, token: Any) -> Element:
        if isinstance(token, errors.OpError):
            raise token
        results = self._call.or_end(element := self._rows.one(token))
        return (*results, *element) if self._with_inputs else results

    def _take_group(self) -> None:
        try:
            self._left.extend(itertools.islice(self._tokens, self._size))
        except errors.DeadlineExceededError:
            raise
        except errors.OpError as error:
            self._left.append(error)
            self._size = max(self._size // 2, 2)
            return
        if not self._left:
            raise StopIteration
        try:
            columns = self._rows.many(list(self._left))
            sizes = [each.bytes_each() for each in columns]
            results = self._call.on_columns(columns, sizes)
        except Exception:  # The element's own call will give the error.
            self._size = max(self._size // 2, 2)
            return
        results += columns if self._with_inputs else ()
        self._ready, self._left = deque(zip(*[each.parted() for each in results])), deque()
        self._size = next_group_size(self._size, max(sizes))
        if max(sizes) > LARGEST_ELEMENT_BYTES:
            self._large = self._singly(self._run, map(self._rows.one, self._tokens))
