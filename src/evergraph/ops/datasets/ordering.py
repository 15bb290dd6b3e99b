"""Datasets that pick, repeat and combine the elements of others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evergraph.base import errors
from evergraph.graph import attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.interleaving import Flattening
from evergraph.ops.datasets.source import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    Cursor,
    Element,
    Opener,
    Pass,
    Source,
    Stage,
    dataset_op,
    require,
    scalars,
)

REPEAT, TAKE, SKIP = (
    dataset_op(f"{kind}Dataset(input_dataset: variant, #count: int64)")
    for kind in ("Repeat", "Take", "Skip")
)
SHARD = dataset_op(
    "ShardDataset(input_dataset: variant, #num_shards: int64, #index: int64)",
    require_non_empty=attr.BOOL(False),
)
PREFETCH = dataset_op(
    "PrefetchDataset(input_dataset: variant, #buffer_size: int64)",
    slack_period=attr.INT(0),
    legacy_autotune=attr.BOOL(True),
)
ZIP = dataset_op("ZipDataset(input_datasets: N*variant)")
CONCATENATE = dataset_op("ConcatenateDataset(input_dataset: variant, another_dataset: variant)")
DIRECTED_INTERLEAVE = dataset_op(
    "DirectedInterleaveDataset(selector_input_dataset: variant, data_input_datasets: N*variant)"
)
UNIQUE = dataset_op("UniqueDataset(input_dataset: variant)")
IGNORE_ERRORS = dataset_op("IgnoreErrorsDataset(input_dataset: variant)")

# TensorFlow's graphs hold these, which only tune how it runs a pipeline.
for _tuning in (
    dataset_op(
        "OptimizeDataset(input_dataset: variant, optimizations: string)",
        optimization_configs=attr.STRINGS([]),
    ),
    dataset_op(
        "ModelDataset(input_dataset: variant)", algorithm=attr.INT(0), cpu_budget=attr.INT(0)
    ),
    dataset_op("PrivateThreadPoolDataset(input_dataset: variant, num_threads: int64)"),
    dataset_op(
        "MaxIntraOpParallelismDataset(input_dataset: variant, max_intra_op_parallelism: int64)"
    ),
):
    _tuning.kernel(lambda source, *settings: source)

_AUTOMATIC_BUFFER = 4


class _Repeating(Stage):
    def __init__(self, opener: Opener, run: Pass, count: int) -> None:
        self._opener, self._run, self._left = opener, run, count
        self._items: Cursor = iter(())

    def __next__(self) -> Any:
        item = next(self._items, None)
        while item is None:
            if not self._left:
                raise StopIteration
            self._run.check()
            self._items = self._opener(self._run)
            self._left -= 1
            item = next(self._items, None)
            if item is None and self._left < 0:
                self._left = 0
        return item


def repeated(source: Source, count: int) -> Source:
    scalars(count=count)
    if count == 0 or source.size == 0:
        size = 0
    else:
        size = INFINITE if count < 0 else source.size * count if source.size > 0 else source.size
    return source.reordered(lambda opener, run: _Repeating(opener, run, count), size)


@REPEAT.kernel
def _(source: Source, count: int) -> Source:
    return source if count == 1 else repeated(source.repeating or source, count)


class _Picking(Stage):
    """Passes over `first` items, then gives every `step`th one, `count` times unless that is -1."""

    def __init__(self, run: Pass, items: Cursor, first: int, step: int, count: int) -> None:
        self._run, self._items = run, items
        self._skips, self._step, self._left = first, step, count

    def __next__(self) -> Any:
        if not self._left:
            self._items = iter(())
        while self._skips:
            next(self._items)
            self._skips -= 1
            if not self._skips % 1024 and self._skips:
                self._run.check()
        item = next(self._items)
        self._skips, self._left = self._step - 1, self._left - 1
        return item


def _picked(source: Source, size: int, first: int = 0, step: int = 1, count: int = -1) -> Source:
    return source.reordered(
        lambda opener, run: _Picking(run, opener(run), first, step, count), size
    )


@TAKE.kernel
def _(source: Source, count: int) -> Source:
    scalars(count=count)
    if count < 0:
        return source
    size = count if source.size == INFINITE else min(source.size, count)
    return _picked(source, size, count=count)


@SKIP.kernel
def _(source: Source, count: int) -> Source:
    scalars(count=count)
    if count <= 0:
        return _picked(source, 0, count=0) if count else source
    return _picked(source, source.size if source.size < 0 else max(0, source.size - count), count)


@SHARD.kernel
def _(source: Source, shards: int, index: int) -> Source:
    scalars(num_shards=shards, index=index)
    require(
        shards > 0, f"Number of shards must be greater than zero (currently num_shards = {shards})."
    )
    require(
        0 <= index < shards,
        f"Index must be between 0 and {shards - 1} (currently index = {index}).",
    )
    size = source.size if source.size < 0 else -((index - source.size) // shards)
    return _picked(source, size, index, shards)


@PREFETCH.kernel
def _(source: Source, capacity: int) -> Source:
    scalars(buffer_size=capacity)
    require(capacity >= AUTOTUNE, "buffer_size must be >= 0, or tf.data.experimental.AUTOTUNE")
    if capacity == 0:
        return source
    capacity = _AUTOMATIC_BUFFER if capacity == AUTOTUNE else capacity
    ahead = source.then(lambda run, items: Ahead(run, items, capacity), source.size)
    return replace(ahead, tokens=source.rows._replace(ahead=source.rows.ahead + capacity))


def _opened(sources: Sequence[Source], run: Pass) -> list[Cursor]:
    return [source.open(run.branch(place)) for place, source in enumerate(sources)]


def _joined(*elements: Element) -> Element:
    return [value for element in elements for value in element]


@ZIP.kernel
def _(sources: list[Source]) -> Source:
    sizes = [source.size for source in sources if source.size != INFINITE]
    is_slow = any(source.is_slow for source in sources)
    size = min(sizes, default=INFINITE)
    return Source(lambda run: map(_joined, *_opened(sources, run)), size, None, is_slow)


class _Chain:
    """Opens one part after another. Programs join thousands in a loop, so these do not nest."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.parts: list[Opener] = []
        for source in sources:
            self.parts += source.open.parts if isinstance(source.open, _Chain) else [source.open]

    def __call__(self, run: Pass) -> Cursor:
        return Flattening(run, (part(run.branch(n)) for n, part in enumerate(self.parts)))


@CONCATENATE.kernel
def _(*sources: Source) -> Source:
    sizes = [source.size for source in sources]
    size = INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)
    return Source(_Chain(sources), size, None, any(source.is_slow for source in sources))


class _Choosing(Stage):
    def __init__(self, run: Pass, choices: Cursor, *cursors: Cursor) -> None:
        self._run, self._choices, self._count = run, choices, len(cursors)
        self._cursors = dict(enumerate(cursors))

    def __next__(self) -> Element:
        while self._cursors:
            choice = int(next(self._choices)[0])
            if not 0 <= choice < self._count:
                raise invalid(f"Selector index out of range: {choice} >= {self._count}")
            if choice in self._cursors:
                if (element := next(self._cursors[choice], None)) is not None:
                    return element
                del self._cursors[choice]
            self._run.check()
        raise StopIteration


@DIRECTED_INTERLEAVE.kernel
def _(choices: Source, sources: list[Source]) -> Source:
    return Source(lambda run: _Choosing(run, *_opened([choices, *sources], run)), is_slow=True)


@UNIQUE.kernel
def _(source: Source) -> Source:
    def stage(run: Pass, elements: Cursor) -> Cursor:
        seen: set[tuple[Any, ...]] = set()

        def is_new(element: Element) -> bool:
            run.check()
            count = len(seen)
            seen.add(tuple(element[0].reshape(-1).tolist()))
            return len(seen) > count

        return filter(is_new, elements)

    return source.then(stage)


class _Forgiving(Stage):
    def __init__(self, run: Pass, elements: Cursor) -> None:
        self._run, self._elements = run, elements

    def __next__(self) -> Element:
        while True:
            try:
                return next(self._elements)
            except errors.OpError:
                self._run.check()


IGNORE_ERRORS.kernel(lambda source: source.then(_Forgiving))
