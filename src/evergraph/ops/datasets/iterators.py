"""Iterators, and the other ops that take elements out of a dataset."""

import contextlib
import inspect
import secrets
import struct
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.base.threads import in_turn
from evergraph.graph import Effect, Function, OpDef, Operation, TensorShape, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.sending import DEPTH, Sender
from evergraph.ops.datasets.source import (
    STRUCTURE,
    Cursor,
    Element,
    Pass,
    Source,
    require,
    string_value,
)
from evergraph.ops.inputs.queue_ops import SHARING


def scalar_op(signature: str, effect: Effect = Effect.STATE, **options: Any) -> OpDef:
    definition = OpDef(signature, effect=effect, **options)
    definition.shape(lambda *inputs: [])
    definition.no_gradient()
    return definition


def element_op(signature: str, **attrs: Any) -> OpDef:
    definition = OpDef(
        f"{signature} -> components: *output_types",
        effect=Effect.WAITS,
        on_host=True,
        **STRUCTURE | attrs,
    )
    definition.shape(lambda *inputs, output_shapes: output_shapes)
    definition.no_gradient()
    return definition


ITERATOR = scalar_op("IteratorV2() -> handle: resource", **SHARING, **STRUCTURE)
ONE_SHOT = scalar_op(
    "OneShotIterator() -> handle: resource", dataset_factory=attr.FUNCTION, **SHARING, **STRUCTURE
)
MAKE_ITERATOR = OpDef("MakeIterator(dataset: variant, iterator: resource)", effect=Effect.STATE)
TO_STRING_HANDLE = scalar_op(
    "IteratorToStringHandle(resource_handle: resource) -> string_handle: string"
)
FROM_STRING_HANDLE = scalar_op(
    "IteratorFromStringHandleV2(#string_handle: string) -> resource_handle: resource",
    output_types=attr.TYPES([]),
    output_shapes=attr.SHAPES([]),
)
GET_NEXT = element_op("IteratorGetNext(iterator: resource)")
_GET_NEXT_SYNC = element_op("IteratorGetNextSync(iterator: resource)")
GET_NEXT_AS_OPTIONAL = scalar_op(
    "IteratorGetNextAsOptional(iterator: resource) -> optional: variant", Effect.WAITS, **STRUCTURE
)
# TensorFlow saves the contents of every buffer. These save only how far the iterator has come.
TELL = scalar_op("IteratorPosition(resource_handle: resource) -> position: string")
SEEK = OpDef("SeekIterator(resource_handle: resource, #position: string)", effect=Effect.STATE)
TO_SINGLE_ELEMENT = element_op("DatasetToSingleElement(dataset: variant)")
REDUCE = element_op(
    "ReduceDataset(input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments)",
    f=attr.FUNCTION,
    use_inter_op_parallelism=attr.BOOL(True),
)
CARDINALITY = scalar_op(
    "DatasetCardinality(input_dataset: variant) -> cardinality: int64", on_host=True
)
OPTIONAL_FROM_VALUE = scalar_op(
    "OptionalFromValue(components: *Toutput_types) -> optional: variant", on_host=True
)
OPTIONAL_NONE = scalar_op("OptionalNone() -> optional: variant")
OPTIONAL_HAS_VALUE = scalar_op(
    "OptionalHasValue(optional: variant) -> has_value: bool", on_host=True
)
OPTIONAL_GET_VALUE = element_op("OptionalGetValue(optional: variant)")

_PLACE = struct.Struct("<qq")
_JOIN_SECONDS = 2.0
_by_handle: "weakref.WeakValueDictionary[bytes, Position]" = weakref.WeakValueDictionary()


class _Reading:
    """One pass over a dataset, which first goes over the `skipped` elements of an earlier one."""

    def __init__(self, source: Source, context: Context, entropy: int, skipped: int = 0) -> None:
        self.source, self.run = source, Pass(context, entropy)
        self.count, self._behind = skipped, skipped
        self._cursor: Cursor | None = None
        self._turn = threading.RLock()
        self.sender = Sender()
        self._sending: Cursor | None = None

    def _take(self) -> Element | None:
        if self._cursor is None:
            self._cursor = self.source.open(self.run)
        while self._behind:
            self.run.check()
            with contextlib.suppress(errors.OpError):
                self._behind -= 1 if next(self._cursor, None) is not None else self._behind
        # Only a dataset that works ahead anyway may be read further ahead.
        if (
            self.sender.devices
            and type(self._cursor) is Ahead
            and self._cursor is not self._sending
        ):
            self._cursor = self._sending = Ahead(self.run, self._cursor, DEPTH, self.sender.send)
        element = next(self._cursor, None)
        self.count += element is not None
        return element

    def _take_or_rewind(self) -> Element | None:
        try:
            return self._take()
        except KeyboardInterrupt as interrupt:
            # It has ended any generator that it passed through, so the pass is made again.
            frames = traceback.walk_tb(interrupt.__traceback__)
            if any(frame.f_code.co_flags & inspect.CO_GENERATOR for frame, _ in frames):
                old, self.run = self.run, Pass(self.run.context, self.run.entropy)
                self._cursor, self._behind = None, self.count
                old.stop()
            raise

    def take(self) -> Element | None:
        return in_turn(self._turn, lambda: self.run.check(), self._take_or_rewind)


class Position:
    """An iterator's state in a session."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.handle = f"{op.name} {secrets.token_hex(16)}".encode()
        self.reading: _Reading | None = None
        self.restored: tuple[int, int] | None = None
        self.starting = threading.Lock()
        _by_handle[self.handle] = self

    def start(self, source: Source, context: Context) -> None:
        place, self.restored = self.restored or (secrets.randbits(62), 0), None
        old, self.reading = self.reading, _Reading(source, context, *place)
        if old:
            old.run.stop()

    def current(self) -> _Reading:
        if self.reading is None:
            raise errors.FailedPreconditionError.of(
                "GetNext() failed because the iterator has not been initialized. Run "
                "`iterator.initializer`, or what `iterator.make_initializer(dataset)` gave, in "
                f"this session first. The iterator was built at:\n{self.op.call_site}"
            )
        return self.reading

    def release(self) -> None:
        _by_handle.pop(self.handle, None)
        if self.reading:
            _finish(self.reading.run)


def _finish(run: Pass) -> None:
    run.stop()
    deadline = time.monotonic() + _JOIN_SECONDS
    threads = {thread for each in list(run.workers) for thread in list(each.threads)}
    for thread in threads - {threading.current_thread()}:
        thread.join(max(0.0, deadline - time.monotonic()))


@ITERATOR.kernel
def _position(*, op: Operation, context: Context) -> Position:
    return context.resource(op, lambda: Position(op))


@ONE_SHOT.kernel
def _(*, op: Operation, context: Context, dataset_factory: Function) -> Position:
    position = _position(op=op, context=context)
    if position.reading is None:
        with position.starting:
            if position.reading is None:
                (source,) = context.run(dataset_factory.results, {})
                position.start(source, context)
    return position


@MAKE_ITERATOR.kernel
def _(source: Source, position: Position, *, context: Context) -> tuple:
    position.start(source, context)
    return ()


TO_STRING_HANDLE.kernel(lambda position: string_value(position.handle))


@FROM_STRING_HANDLE.kernel
def _(handle: bytes, *, output_types: list[Any], output_shapes: list[TensorShape]) -> Position:
    require(isinstance(handle, bytes), "string_handle must be a scalar")
    if (position := _by_handle.get(handle)) is None:
        raise invalid(
            "Could not parse string_handle as a valid ResourceHandle. Feed what "
            "`sess.run(iterator.string_handle())` gave in this session."
        )
    types, shapes = position.op.attrs["output_types"], position.op.attrs["output_shapes"]
    if output_types and types != output_types:
        raise invalid(f"Data type mismatch: expected {output_types} but the iterator has {types}.")
    for place, (wanted, found) in enumerate(zip(output_shapes, shapes)):
        if wanted.sizes != found.sizes and not wanted.is_compatible_with(found):
            raise invalid(
                f"Incompatible shapes at component {place}: expected {wanted.bracketed()} but got "
                f"{found.bracketed()}."
            )
    return position


@GET_NEXT.kernel
@_GET_NEXT_SYNC.kernel
def _(position: Position) -> Element:
    element = position.current().take()
    if element is None:
        raise errors.OutOfRangeError.of("End of sequence")
    return element


@TELL.kernel
def tell(position: Position) -> np.ndarray:
    reading = position.reading
    place = (reading.run.entropy, reading.count) if reading else position.restored
    return string_value(_PLACE.pack(*place) if place else b"")


@SEEK.kernel
def seek(position: Position, place: bytes, *, context: Context) -> tuple:
    require(len(place) in (0, _PLACE.size), "This is not the saved position of an iterator.")
    position.restored = _PLACE.unpack(place) if place else None
    if position.reading:
        position.start(position.reading.source, context)
    return ()


class Maybe:
    def __init__(self, element: Element | None = None) -> None:
        self.element = element


GET_NEXT_AS_OPTIONAL.kernel(lambda position: Maybe(position.current().take()))
OPTIONAL_FROM_VALUE.kernel(lambda element: Maybe(element))
OPTIONAL_NONE.kernel(lambda: Maybe())
OPTIONAL_HAS_VALUE.kernel(lambda maybe: maybe.element is not None)


@OPTIONAL_GET_VALUE.kernel
def _(maybe: Maybe) -> Element | None:
    require(maybe.element is not None, "The given optional does not have a value.")
    return maybe.element


@contextlib.contextmanager
def whole_pass(source: Source, context: Context) -> Iterator[Cursor]:
    run = Pass(context, secrets.randbits(62))

    def checked(element: Element) -> Element:
        run.check()
        return element

    try:
        yield map(checked, source.open(run))
    finally:
        run.stop()


@TO_SINGLE_ELEMENT.kernel
def _(source: Source, *, context: Context) -> Element | None:
    with whole_pass(source, context) as elements:
        element = next(elements, None)
        require(element is not None, "Dataset was empty.")
        require(next(elements, None) is None, "Dataset had more than one element.")
        return element


@REDUCE.kernel
def _(source: Source, state: Element, captured: Any, *, context: Context, f: Function) -> Element:
    call = BoundFunction(context, f, captured)
    with whole_pass(source, context) as elements:
        for element in elements:
            state = call([*state, *element])
    return state


CARDINALITY.kernel(lambda source: source.size)
