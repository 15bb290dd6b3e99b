"""Datasets made of the datasets that a function gives."""

from collections.abc import Callable
from typing import Any

from evergraph.base import errors
from evergraph.base.threads import CORES
from evergraph.graph import Operation, attr
from evergraph.ops.context import Context
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.source import (
    AUTOTUNE,
    Cursor,
    Element,
    Pass,
    Source,
    Stage,
    dataset_op,
    require,
    scalars,
)

_CALLING = "input_dataset: variant, other_arguments: *Targuments"
_CYCLING = f"{_CALLING}, #cycle_length: int64, #block_length: int64"
FLAT_MAP = dataset_op(f"FlatMapDataset({_CALLING})", f=attr.FUNCTION)
INTERLEAVE = dataset_op(f"InterleaveDataset({_CYCLING})", f=attr.FUNCTION)
PARALLEL_INTERLEAVE = dataset_op(
    f"ParallelInterleaveDatasetV2({_CYCLING}, #num_parallel_calls: int64)",
    f=attr.FUNCTION,
    sloppy=attr.BOOL(False),
)
BUFFERED_INTERLEAVE = dataset_op(
    f"ParallelInterleaveDataset({_CYCLING}, sloppy: bool, #buffer_output_elements: int64, "
    "prefetch_input_elements: int64)",
    f=attr.FUNCTION,
)


class Flattening(Stage):
    """The items of each cursor in turn."""

    def __init__(self, run: Pass, cursors: Cursor) -> None:
        self._run, self._cursors = run, cursors
        self._current: Cursor = iter(())

    def __next__(self) -> Any:
        while (item := next(self._current, None)) is None:
            self._current = iter(())
            self._run.check()
            self._current = next(self._cursors)
        return item


def _failing(error: Exception) -> Cursor:
    raise error
    yield


class _Cycling(Stage):
    """Takes a block from each of `length` cursors in turn, and replaces those that end."""

    def __init__(self, run: Pass, cursors: Cursor, length: int, block: int, eager: bool) -> None:
        self._run, self._cursors, self._block = run, cursors, block
        self._open: list[Cursor | None] = []
        self._length, self._eager = length, eager
        self._place = self._taken = 0
        self._has_more = True

    def _another(self) -> Cursor | None:
        self._run.check()
        cursor = next(self._cursors, None) if self._has_more else None
        self._has_more = cursor is not None
        return cursor

    def __next__(self) -> Any:
        cursors = self._open
        while self._has_more and len(cursors) < (self._length if self._eager else 1):
            try:
                cursors.append(self._another())
            except errors.InvalidArgumentError as error:
                if not self._eager:
                    raise
                cursors.append(_failing(error))  # It is raised when its turn comes.
        while self._has_more or any(cursors):
            place = self._place
            if place == len(cursors):
                cursors.append(None)
            cursor = cursors[place] = cursors[place] or self._another()
            item = None if cursor is None else next(cursor, None)
            self._taken += 1
            if item is None:
                cursors[place] = None
            if item is None or self._taken == self._block:
                last = self._length if self._has_more else len(cursors)
                self._place, self._taken = (place + 1) % last, 0
            if item is not None:
                return item
        raise StopIteration


def _of_inner_datasets(
    source: Source,
    call: BoundFunction,
    op: Operation,
    merge: Callable[[Pass, Cursor], Cursor],
    ahead: int,
) -> Source:
    """With `ahead`, each inner dataset that runs functions gets a thread and a buffer that long."""

    def stage(run: Pass, elements: Cursor) -> Cursor:
        call.begin(run)

        def opened(element: Element) -> Cursor:
            (inner,) = call(element)
            cursor = inner.open(run.inner(op))
            return Ahead(run, cursor, ahead).start() if ahead and inner.is_slow else cursor

        return merge(run, map(opened, elements))

    return source.then(stage).slow()


@FLAT_MAP.kernel
def _(source: Source, captured: list[Any], *, op: Operation, context: Context) -> Source:
    return _of_inner_datasets(
        source, BoundFunction(context, op.attrs["f"], captured), op, Flattening, 0
    )


@INTERLEAVE.kernel
@PARALLEL_INTERLEAVE.kernel
@BUFFERED_INTERLEAVE.kernel
def _(
    source: Source,
    captured: list[Any],
    length: int,
    block: int,
    *parallelism: Any,
    op: Operation,
    context: Context,
) -> Source:
    scalars(cycle_length=length, block_length=block)
    length = CORES if length == AUTOTUNE else length
    require(length > 0, "cycle_length must be greater than zero.")
    require(block > 0, "block_length must be greater than zero.")
    ahead = 0
    if op.definition is PARALLEL_INTERLEAVE:
        calls, ahead = parallelism[0], 2 * block
        require(calls == AUTOTUNE or calls > 0, "num_parallel_calls must be greater than zero.")
    elif op.definition is BUFFERED_INTERLEAVE:
        ahead = parallelism[1]
        require(ahead > 0, "`buffer_output_elements` must be > 0")

    def merge(run: Pass, cursors: Cursor) -> Cursor:
        return _Cycling(run, cursors, length, block, eager=ahead > 0)

    return _of_inner_datasets(
        source, BoundFunction(context, op.attrs["f"], captured), op, merge, ahead
    )
