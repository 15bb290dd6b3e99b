"""What a dataset is while a graph runs, and what the dataset ops share.

A cursor is a Python iterator over elements. It can go on after an error, as TensorFlow's can, so
it is a class or a builtin such as `map`, and a generator only where nothing can follow an error.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from evergraph.base import errors
from evergraph.base.threads import Event
from evergraph.graph import Effect, OpDef, Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets.columns import Column, columns_of

Element = Sequence[Any]  # One array, or variant, a component.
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
            self.stopped = Event()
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


class BadElement(ValueError):
    """The stage that catches it raises an InvalidArgumentError with the user's line."""


class Rows(NamedTuple):
    """A dataset as cheap tokens, such as row numbers, with the work left to make elements of them.

    Shuffling and repeating need only the tokens, and a batch of them is finished in one go.
    """

    open: Opener
    one: Callable[[Any], Element] = lambda token: token
    many: Callable[[list[Any]], Sequence[Column]] = columns_of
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
    definition = OpDef(
        f"{signature} -> handle: variant", effect=Effect.STATE, on_host=True, **structure | attrs
    )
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


def string_value(text: bytes) -> np.ndarray:
    value = np.empty((), object)
    value[()] = text
    return value


def of_elements(elements: Sequence[Element]) -> Source:
    return Source(lambda run: iter(elements), len(elements))
