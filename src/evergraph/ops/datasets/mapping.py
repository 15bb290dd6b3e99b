"""Datasets that apply a function to each element."""

from dataclasses import replace
from typing import Any

import torch

from evergraph.base.threads import CORES
from evergraph.graph import Function, Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets.background import in_parallel
from evergraph.ops.datasets.batching import batched
from evergraph.ops.datasets.source import (
    AUTOTUNE,
    Call,
    Cursor,
    Element,
    Pass,
    Source,
    Stage,
    dataset_op,
    located,
    require,
)
from evergraph.ops.datasets.vectorizing import deferred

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
    call = Call(context, op.attrs["f"], captured)

    def stage(run: Pass, items: Cursor) -> Cursor:
        call.begin(run)
        return map(call.or_end, items) if calls is None else in_parallel(run, items, call, calls)

    tokens = deferred(source.rows, call, op, context)
    if tokens and calls is not None:
        tokens = tokens._replace(ahead=tokens.ahead + 1)
    return replace(source.then(stage, source.size), tokens=tokens, is_slow=True)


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


def _test(run: Pass, call: Call, op: Operation) -> Any:
    call.begin(run)

    def holds(element: Element) -> bool:
        (verdict,) = call(element)
        if not isinstance(verdict, torch.Tensor) or verdict.numel() != 1:
            raise located(invalid("The predicate must return a scalar bool."), op)
        if verdict.item():
            return True
        run.check()
        return False

    return holds


@FILTER.kernel
def _(source: Source, captured: list[Any], *, op: Operation, context: Context) -> Source:
    call = Call(context, op.attrs["predicate"], captured)
    return source.then(lambda run, items: filter(_test(run, call, op), items)).slow()


class _TakingWhile(Stage):
    def __init__(self, holds: Any, elements: Cursor) -> None:
        self._holds, self._elements = holds, elements

    def __next__(self) -> Element:
        if self._holds(element := next(self._elements)):
            return element
        self._elements = iter(())
        raise StopIteration


@TAKE_WHILE.kernel
def _(source: Source, captured: list[Any], *, op: Operation, context: Context) -> Source:
    call = Call(context, op.attrs["predicate"], captured)
    return source.then(lambda run, items: _TakingWhile(_test(run, call, op), items)).slow()


@SCAN.kernel
def _(source: Source, first: Element, captured: Any, *, context: Context, f: Function) -> Source:
    call = Call(context, f, captured)

    def stage(run: Pass, elements: Cursor) -> Cursor:
        call.begin(run)
        state = list(first)

        def step(element: Element) -> Element:
            results = call.or_end([*state, *element])
            state[:] = results[: len(state)]
            return results[len(state) :]

        return map(step, elements)

    return source.then(stage, source.size).slow()
