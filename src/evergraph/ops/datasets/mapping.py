"""Datasets that apply a function to each element."""

from dataclasses import replace
from typing import Any

import numpy as np

from evergraph.base.threads import CORES
from evergraph.graph import Function, Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets import in_groups
from evergraph.ops.datasets.batching import batched
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.parallel import in_parallel
from evergraph.ops.datasets.source import (
    AUTOTUNE,
    Cursor,
    Element,
    Pass,
    Source,
    Stage,
    dataset_op,
    located,
    require,
)

_CALLING = "input_dataset: variant, other_arguments: *Targuments"
_OPTIONS: dict[str, Any] = {"f": attr.FUNCTION, "preserve_cardinality": attr.BOOL(False)}
MAP = dataset_op(f"MapDataset({_CALLING})", use_inter_op_parallelism=attr.BOOL(True), **_OPTIONS)
PARALLEL_MAP = dataset_op(
    f"ParallelMapDataset({_CALLING}, #num_parallel_calls: int32)",
    use_inter_op_parallelism=attr.BOOL(True),
    sloppy=attr.BOOL(False),
    **_OPTIONS,
)
MAP_AND_BATCH, _SECOND_MAP_AND_BATCH = (
    dataset_op(
        f"MapAndBatchDataset{version}({_CALLING}, #batch_size: int64, #num_parallel_calls: int64, "
        "#drop_remainder: bool)",
        **_OPTIONS,
    )
    for version in ("", "V2")
)
FILTER, TAKE_WHILE = (
    dataset_op(f"{kind}Dataset({_CALLING})", predicate=attr.FUNCTION)
    for kind in ("Filter", "TakeWhile")
)
SCAN = dataset_op(
    "ScanDataset(input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments)",
    **_OPTIONS,
)


@MAP.kernel
@PARALLEL_MAP.kernel
def _mapped(
    source: Source,
    captured: list[Any],
    calls: int | None = None,
    *,
    op: Operation,
    context: Context,
) -> Source:
    require(
        calls is None or calls == AUTOTUNE or calls > 0,
        "num_parallel_calls must be greater than zero.",
    )
    call = BoundFunction(context, op.attrs["f"], captured)

    calls = max(CORES, 2) if calls == AUTOTUNE else calls

    def singly(run: Pass, items: Cursor) -> Cursor:
        return in_parallel(run, items, call, calls, op) if calls else map(call.or_end, items)

    tokens = in_groups.deferred(source.rows, call)
    if tokens and calls:
        tokens = tokens._replace(ahead=tokens.ahead + 1)
    return Source(in_groups.mapped(source, call, op, singly), source.size, tokens, True)


@MAP_AND_BATCH.kernel
@_SECOND_MAP_AND_BATCH.kernel
def _(
    source: Source,
    captured: list[Any],
    size: int,
    calls: int,
    only_whole: bool,
    *,
    op: Operation,
    context: Context,
) -> Source:
    # A count of batches is turned into one of calls, which is far more than threads can use.
    mapped = _mapped(source, captured, min(calls, 4 * CORES), op=op, context=context)
    rows = mapped.rows._replace(ahead=max(mapped.rows.ahead, 2 * size))
    return batched(replace(mapped, tokens=rows), size, only_whole, op=op)


def _holds(verdict: Any, op: Operation) -> bool:
    if not isinstance(verdict, np.ndarray) or verdict.size != 1:
        raise located(invalid("The predicate must return a scalar bool."), op)
    return verdict.item()


class _Filtering(Stage):
    def __init__(self, run: Pass, judged: Cursor, op: Operation) -> None:
        self._run, self._judged, self._op = run, judged, op

    def __next__(self) -> Element:
        while not _holds((element := next(self._judged))[0], self._op):
            self._run.check()
        return element[1:]


@FILTER.kernel
def _(source: Source, captured: list[Any], *, op: Operation, context: Context) -> Source:
    call = BoundFunction(context, op.attrs["predicate"], captured)
    return in_groups.judged(source, call, op).then(lambda run, x: _Filtering(run, x, op))


class _TakingWhile(Stage):
    def __init__(self, judged: Cursor, op: Operation) -> None:
        self._judged, self._op = judged, op

    def __next__(self) -> Element:
        if _holds((element := next(self._judged))[0], self._op):
            return element[1:]
        self._judged = iter(())
        raise StopIteration


@TAKE_WHILE.kernel
def _(source: Source, captured: list[Any], *, op: Operation, context: Context) -> Source:
    call = BoundFunction(context, op.attrs["predicate"], captured)
    return in_groups.judged(source, call, op).then(lambda run, x: _TakingWhile(x, op))


@SCAN.kernel
def _(source: Source, first: Element, captured: Any, *, context: Context, f: Function) -> Source:
    call = BoundFunction(context, f, captured)

    def stage(run: Pass, elements: Cursor) -> Cursor:
        call.begin(run)
        state = list(first)

        def step(element: Element) -> Element:
            results = call.or_end([*state, *element])
            state[:] = results[: len(state)]
            return results[len(state) :]

        return map(step, elements)

    return source.then(stage, source.size).slow()
