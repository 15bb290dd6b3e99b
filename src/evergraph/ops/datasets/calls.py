"""The functions that datasets call, and what can be told of them beforehand."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.graph import Effect, Function, Operation
from evergraph.ops.context import Context
from evergraph.ops.datasets.columns import LARGEST_ELEMENT_BYTES, Column, as_column
from evergraph.ops.datasets.source import Element, Pass
from evergraph.ops.random.streams import Stream, stream_of

# These have state, but it is the same whenever they run.
_TIMELESS = {"Assert", "HashTableV2", "ReadFile"}
_TABLE_READS = {"LookupTableFindV2", "LookupTableSizeV2"}
_COUNTERS = {"RandomDataset", "RangeDataset", "ScanDataset"}


def all_ops(function: Any) -> Iterator[Operation]:
    """Those of a function or block, and of the blocks and functions within it."""
    for op in function.ops:
        yield op
        for inner in (*op.blocks, *_functions_of(op)):
            yield from all_ops(inner)


def _functions_of(op: Operation) -> list[Function]:
    return [each for each in op.attrs.values() if isinstance(each, Function)]


def waits(function: Function) -> bool:
    return any(op.definition.effect is Effect.WAITS for op in all_ops(function))


def draws(op: Operation) -> bool:
    return "seed2" in op.attrs and op.definition.effect is Effect.STATE


def streams_of_seeded(ops: Iterable[Operation], context: Context) -> list[Stream]:
    return [
        stream_of(x, context) for x in ops if draws(x) and (x.attrs["seed"] or x.attrs["seed2"])
    ]


def is_timeless(op: Operation) -> bool:
    """Whether it neither sees what the program does nor shows the program anything."""
    kind = op.definition.type
    if kind in _TABLE_READS:
        return op.inputs[0].op.definition.type == "HashTableV2"
    if op.definition.effect is Effect.STATE:
        return kind in _TIMELESS or "Dataset" in kind or bool(op.blocks) or draws(op)
    return op.definition.effect is Effect.NONE


def _may_run_early(function: Function) -> bool:
    return not function.sees_variables and all(map(is_timeless, all_ops(function)))


def may_run_far_ahead(dataset: Operation) -> bool:
    """Whether the program cannot tell how far the dataset's input has been read."""
    pending, kinds = [dataset], set[str]()
    while pending:
        op = pending.pop()
        if "Dataset" not in op.type or not all(map(_may_run_early, _functions_of(op))):
            return False
        inputs = {each.op for each in op.inputs if each.dtype is dtypes.variant}
        pending += inputs
        kinds.update(each.definition.type for each in inputs)
    # A search among endless numbers may never find as many more as are asked for.
    return "FilterDataset" not in kinds or kinds.isdisjoint(_COUNTERS)


def _known_bytes(function: Function) -> int:
    made = [each for op in all_ops(function) if op.type != "Const" for each in op.outputs]
    sized = (each for each in (*function.parameters, *made) if each.dtype.kind not in "so")
    return max([(each.shape.num_elements() or 0) * each.dtype.size for each in sized], default=0)


def _random_ops(function: Function) -> list[Operation]:
    return list(filter(draws, all_ops(function)))


class BoundFunction:
    """A function with the values that it captured. Calling it takes an element."""

    def __init__(self, context: Context, function: Function, captured: Sequence[Any]) -> None:
        self.function, self.captured = function, tuple(captured)
        self._context, self._linked = context, context.function(function)

    def __call__(self, element: Element) -> Element:
        return self._linked(*element, *self.captured)

    def or_end(self, element: Element) -> Element:
        """A function ends its dataset by raising OutOfRangeError."""
        try:
            return self._linked(*element, *self.captured)
        except errors.OutOfRangeError:
            raise StopIteration from None

    @property
    def random_ops(self) -> list[Operation]:
        return self.derived(self.function, _random_ops)

    def begin(self, run: Pass) -> None:
        """Seeded random ops start again with each initialization of the iterator."""
        run.root.remembered(self.function, self._rewind)

    def _rewind(self) -> None:
        for stream in streams_of_seeded(self.random_ops, self._context):
            stream.rewind()

    def derived(self, key: Hashable, work_out: Callable[[Any], Any]) -> Any:
        """`work_out(key)`, once a session. A function may make a dataset for each element."""
        return self._context.private((key, work_out), lambda: [work_out(key)])[0]

    def for_groups(self, is_large: bool = False) -> Any:
        """The function of groups of small elements or of large ones, if it has one."""

        def link() -> list[Any]:
            is_fit = is_large or _known_bytes(self.function) <= LARGEST_ELEMENT_BYTES
            is_fit = is_fit and _may_run_early(self.function)
            return [self._context.link_for_groups(self.function, is_large) if is_fit else None]

        return self._context.private((self.function, is_large), link)[0]

    def on_columns(
        self, columns: Sequence[Column], sizes: list[int], is_large: bool = False
    ) -> list[Column]:
        count, linked = columns[0].count, self.for_groups(is_large)
        return [as_column(x, count) for x in linked(count, [*columns, *self.captured], sizes)]
