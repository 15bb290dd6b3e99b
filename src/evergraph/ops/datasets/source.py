"""What a dataset is while a graph runs, and what the dataset ops share.

A cursor is a Python iterator over elements. It can go on after an error, as TensorFlow's can, so
it is a class or a builtin such as `map`, and a generator only where nothing can follow an error.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from evergraph.base import errors
from evergraph.graph import Effect, Function, OpDef, Operation, attr
from evergraph.ops.arrays.common import bracketed, invalid
from evergraph.ops.context import Context
from evergraph.ops.random.streams import stream_of

Element = Sequence[Any]  # One run-time value a component.
Cursor = Iterator[Any]
Opener = Callable[["Pass"], Cursor]
Kept = TypeVar("Kept")

INFINITE, UNKNOWN = -1, -2
AUTOTUNE = -1
STRUCTURE: dict[str, Any] = {"output_types": attr.TYPES, "output_shapes": attr.SHAPES}


class Pass:
    """One initialization of an iterator. Unseeded shuffles follow from its `entropy`."""

    def __init__(self, context: Context, entropy: int, root: "Pass | None" = None) -> None:
        self.context, self.entropy = context, entropy
        self.root = root or self
        self._memory: dict[Hashable, Any] = {}
        if root is None:
            self.stopped = threading.Event()
            self.workers: weakref.WeakSet[Any] = weakref.WeakSet()

    def remembered(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What outlasts one epoch."""
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    def branch(self, key: Hashable) -> "Pass":
        """For one of several inputs, which may all be the same dataset."""
        return self.remembered(key, lambda: Pass(self.context, self.entropy, self.root))

    def inner(self, op: Operation) -> "Pass":
        """For the next of the datasets that a function of `op` gives."""
        self._memory[op] = count = self._memory.get(op, 0) + 1
        return Pass(self.context, hash((self.entropy, count)), self.root)

    def check(self) -> None:
        self.context.check_not_cancelled()
        if self.root.stopped.is_set():
            raise errors.CancelledError.of("The iterator was initialized again, or closed.")

    def stop(self) -> None:
        self.root.stopped.set()
        for each in list(self.root.workers):
            each.wake()


def stack_values(column: Sequence[Any]) -> Any:
    if isinstance(column[0], torch.Tensor):
        return torch.stack(tuple(column))
    if isinstance(column[0], np.ndarray):
        return np.stack(column)
    return np.fromiter(column, object, len(column))


def stacked(elements: Sequence[Element]) -> Element:
    batch = []
    for place, column in enumerate(zip(*elements)):
        try:
            batch.append(stack_values(column))
        except (RuntimeError, ValueError):
            odd = next((i for i, x in enumerate(column) if x.shape != column[0].shape), None)
            if odd is None:
                raise
            first, other = (bracketed(column[i].shape) for i in (0, odd))
            raise BadElement(
                f"Cannot batch tensors with different shapes in component {place}. First element "
                f"had shape {first} and element {odd} had shape {other}. Use padded_batch, or "
                "give them one shape first."
            ) from None
    return batch


class BadElement(ValueError):
    """The stage that catches it raises an InvalidArgumentError with the user's line."""


class Rows(NamedTuple):
    """A dataset as cheap tokens, such as row numbers, with the work left to make elements of them.

    Shuffling and repeating need only the tokens, and a batch of them is finished in one go.
    """

    open: Opener
    one: Callable[[Any], Element] = lambda token: token
    many: Callable[[list[Any]], Element] = stacked
    ahead: int = 0  # How many elements were to be made ready in the background.


@dataclass(frozen=True, eq=False)
class Source:
    open: Opener
    size: int = UNKNOWN
    tokens: Rows | None = None
    # Whether it runs functions of the program, so that a thread of its own may pay.
    is_slow: bool = False
    # What `repeat` goes over in its place.
    repeating: "Source | None" = None

    @classmethod
    def of_rows(cls, rows: Rows, size: int = UNKNOWN) -> "Source":
        return cls(lambda run: map(rows.one, rows.open(run)), size, rows)

    @property
    def rows(self) -> Rows:
        return self.tokens or Rows(self.open)

    def then(self, stage: Callable[[Pass, Cursor], Cursor], size: int = UNKNOWN) -> "Source":
        return Source(lambda run: stage(run, self.open(run)), size, None, self.is_slow)

    def reordered(self, stage: Callable[[Opener, Pass], Cursor], size: int) -> "Source":
        """For a stage that picks elements without looking at them."""
        tokens = self.tokens and self.tokens._replace(
            open=functools.partial(stage, self.tokens.open)
        )
        return Source(functools.partial(stage, self.open), size, tokens, self.is_slow)

    def slow(self) -> "Source":
        return replace(self, is_slow=True)


class Stage:
    """A cursor."""

    def __iter__(self) -> "Stage":
        return self

    def __next__(self) -> Any:
        raise NotImplementedError


def dataset_op(signature: str, described: bool = True, **attrs: Any) -> OpDef:
    """An op that gives a dataset. Most are `described` by the types and shapes of its elements."""
    structure = STRUCTURE if described else {}
    definition = OpDef(f"{signature} -> handle: variant", effect=Effect.STATE, **structure | attrs)
    definition.shape(lambda *inputs: [])
    definition.no_gradient()
    return definition


def located(error: errors.OpError, op: Operation) -> errors.OpError:
    """Names the stage that failed. The runtime then adds the line that asked for an element."""
    return type(error).of(f"{error.message}\n\t The {op.type} was built at:\n{op.call_site}")


def require(holds: Any, message: str) -> None:
    if not holds:
        raise invalid(message)


def scalars(**values: Any) -> None:
    for name, value in values.items():
        require(not isinstance(value, list), f"{name} must be a scalar")


def all_ops(function: Any) -> Iterator[Operation]:
    """Those of a function or block, and of the blocks and functions within it."""
    for op in function.ops:
        yield op
        for inner in (*op.blocks, *(v for v in op.attrs.values() if isinstance(v, Function))):
            yield from all_ops(inner)


class Call:
    """A function with the values that it captured. Calling it takes an element."""

    def __init__(self, context: Context, function: Function, captured: Sequence[Any]) -> None:
        self.function, self.captured = function, tuple(captured)
        self._linked = context.function(function)

    def __call__(self, element: Element) -> Element:
        return self._linked(*element, *self.captured)

    def or_end(self, element: Element) -> Element:
        """A function ends its dataset by raising OutOfRangeError."""
        try:
            return self._linked(*element, *self.captured)
        except errors.OutOfRangeError:
            raise StopIteration from None

    def begin(self, run: Pass) -> None:
        """Seeded random ops start again with each initialization of the iterator."""
        run.root.remembered(self.function, lambda: self._rewind(run.context))

    def _rewind(self, context: Context) -> None:
        for op in all_ops(self.function):
            if op.attrs.get("seed") or op.attrs.get("seed2"):
                stream_of(op, context).rewind()


def string_value(text: bytes) -> np.ndarray:
    value = np.empty((), object)
    value[()] = text
    return value


def of_elements(elements: Sequence[Element]) -> Source:
    return Source(lambda run: iter(elements), len(elements))
