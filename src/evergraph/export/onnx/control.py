"""Branches, loops, and the lists that loops fill."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from evergraph.export.onnx.arithmetic import cast, dtype_of, marked, maximum, where
from evergraph.export.onnx.arrays import Rows, arange, cat, full
from evergraph.export.onnx.graphs import (
    BUILDER,
    Scope,
    Symbol,
    constant,
    function,
    node,
    nodes,
    type_number,
)
from evergraph.export.program import Sizes
from evergraph.export.values import Unsupported


class Items(NamedTuple):
    """A list. `written` is a sequence that only grows, with the type and sizes of its elements.

    Each of `slots` counts from one to its item's place there, or is zero if it is not written.
    """

    slots: Any
    written: Symbol | None = None


class Scan(NamedTuple):
    """A list of `blanks` that gets its next item on each turn of a loop, all of one shape.

    The loop stacks those itself, whereas a sequence that goes round is copied on each turn.
    """

    blanks: Any


def _sequence_like(x: Symbol, sizes: Sizes) -> Symbol:
    like = Symbol("", x.dtype, sizes)
    like.is_sequence = True
    return like


def _common(first: Sizes, second: Sizes) -> Sizes:
    if len(first) != len(second):
        raise Unsupported("gives values of different ranks")
    return tuple(a if a == b else None for a, b in zip(first, second))


@function("blanks")
def _blanks(count: Any) -> Items:
    return Items(full([count], 0, torch.int64))


def _as_items(items: Any) -> Items:
    if isinstance(items, Rows):
        whole = items.whole
        like = _sequence_like(whole, whole.sizes[1:])
        (written,) = nodes("SplitToSequence", whole, likes=[like], keepdims=0)
        return Items(arange(whole.shape[0]) + 1, written)
    return _blanks(len(items)) if isinstance(items, list) else items


def _written(items: Items, like: Symbol) -> Symbol:
    if items.written is not None:
        return items.written
    empty = _sequence_like(like, like.sizes)
    (made,) = nodes("SequenceEmpty", likes=[empty], dtype=type_number(like.dtype))
    return empty.like(made.name)


def _count(written: Symbol) -> Any:
    return nodes("SequenceLength", written, likes=[Symbol("", torch.int64, ())])[0]


def _element(written: Symbol, place: Symbol) -> Symbol:
    return node("SequenceAt", written, place, sizes=written.sizes)


def _appended(items: Items, x: Symbol) -> Symbol:
    written = _written(items, x)
    like = _sequence_like(x, _common(written.sizes, x.sizes))
    return nodes("SequenceInsert", written, x, likes=[like])[0]


def length(x: Any) -> Any:
    x = x.slots if isinstance(x, Items) else x.whole if isinstance(x, Rows) else x
    return x.shape[0] if isinstance(x, Symbol) else len(x)


@function("put")
def _put(given: Any, index: Any, x: Symbol) -> Items | Symbol:
    if not isinstance(x, Symbol):
        raise Unsupported("puts what is not a real tensor in a TensorArray")
    if isinstance(given, Scan):
        return x
    items, index = _as_items(given), marked(cast(index, torch.int64), True)
    written = _appended(items, x)
    slots = _resized(items, maximum(index + 1, length(items))).slots
    return Items(where(arange(slots.shape[0]) == index, _count(written), slots), written)


@function("resized")
def _resized(given: Any, count: Any) -> Items:
    items = _as_items(given)
    return Items(items.slots.pad((0, count - length(items))), items.written)


@function("put_rows")
def _put_rows(blanks: Any, x: Symbol) -> Items:
    return _resized(Rows(x, 0), maximum(length(blanks), length(x)))


@function("put_at")
def _(given: Any, places: Symbol, x: Symbol) -> Items:
    def turn(step: Symbol, carried: list[Any]) -> list[Any]:
        return [_put(carried[0], places[step], x[step])]

    return loop([given], turn, count=length(places))[0]


@function("pieces")
def _(x: Symbol, lengths: Symbol) -> Items:
    like = _sequence_like(x, (None, *x.sizes[1:]))
    (written,) = nodes("SplitToSequence", x, lengths, likes=[like])
    return Items(arange(length(lengths)) + 1, written)


def _with_blank(given: Any, blank: Symbol | None) -> tuple[Any, Symbol]:
    """The places of the items in a sequence that ends in what an unwritten one reads as."""
    items = _as_items(given)
    if blank is None:
        if items.written is None:
            raise Unsupported("reads a TensorArray before anything tells its elements' shape")
        blank = _element(items.written, constant(0)).zeros_like()
    return items.slots - 1, _appended(items, blank)


@function("item")
def _(items: Any, index: Any, blank: Symbol | None = None) -> Symbol:
    places, written = _with_blank(items, blank)
    return _element(written, places[index])


@function("stacked")
def _(items: Any, blank: Symbol | None = None) -> Symbol:
    if isinstance(items, Rows):
        return items.whole
    places, written = _with_blank(items, blank)
    whole: Any = node(
        "ConcatFromSequence", written, sizes=(None, *written.sizes), axis=0, new_axis=1
    )
    return whole[places]


@function("joined")
def _(given: Any, blank: Symbol | None = None) -> Symbol:
    items = _as_items(given)
    if blank is None:
        blank = _with_blank(items, None)[1]
        blank = _element(blank, constant(0))[:0]
    places, written = _with_blank(items, blank)

    def turn(step: Symbol, carried: list[Any]) -> list[Any]:
        return [cat([carried[0], _element(written, places[step])])]

    return loop([blank], turn, count=length(items))[0]


@function("follow_parents")
def _(parents: Any, is_alive: Any) -> Symbol:
    last = parents.shape[0] - 1

    def turn(step: Any, carried: list[Any]) -> list[Any]:
        (beams,), time = carried, last - step
        earlier = where(is_alive[time], parents[time].gather(1, beams[0]), beams[0])
        return [cat([earlier[None], beams])]

    return loop([arange(parents.shape[2]).expand([1, *parents.shape[1:]])], turn, count=last)[0]


def _settled(x: Any) -> Any:
    """A value in the form in which it can leave a branch or go round a loop."""
    if isinstance(x, list | Rows):
        return _as_items(x)
    return marked(constant(x, dtype_of(x)), True) if isinstance(x, int | float) else x


def _either(first: Any, second: Any) -> Any:
    """Symbols that describe a value that may be either. None is no value at all."""
    if first is None or second is None:
        real = second if first is None else first
        return None if real is None else _either(real, real)
    if isinstance(first, Items):
        return Items(Symbol("", torch.int64, (None,)), _either(first.written, second.written))
    return first.like("", _common(first.sizes, second.sizes))


def _flat(likes: Sequence[Any]) -> list[Symbol]:
    parts = (part for like in likes for part in (like if isinstance(like, Items) else [like]))
    return [part for part in parts if part is not None]


def _grouped(likes: Sequence[Any], flat: Sequence[Symbol]) -> list[Any]:
    parts = iter(flat)

    def like(each: Any) -> Any:
        return (
            Items(*map(like, each))
            if isinstance(each, Items)
            else None
            if each is None
            else next(parts)
        )

    return list(map(like, likes))


def _given(likes: Sequence[Any], values: Sequence[Any]) -> list[Symbol]:
    """Nodes' own outputs for the values, with stand-ins for those that are missing."""
    found = []
    for like, x in zip(likes, values):
        if isinstance(like, Items):
            x = _blanks(0) if x is None else x
            found += [x.slots] + ([] if like.written is None else [_written(x, like.written)])
        elif like is not None:
            found.append(full([n or 0 for n in like.sizes], 0, like.dtype) if x is None else x)
    return [nodes("Identity", x, likes=[like])[0] for x, like in zip(found, _flat(likes))]


def _flag(x: Any) -> Symbol:
    flag = cast(x, torch.bool)
    return nodes("Identity", flag.reshape([]) if flag.ndim else flag, likes=[flag.like("", ())])[0]


def branch(test: Any, *sides: Callable[[], list[Any]]) -> list[Any]:
    if not isinstance(test, Symbol):
        return sides[not test]()
    builder = BUILDER.get()
    flag, scopes, results = _flag(test), [Scope(builder.scope) for _ in sides], []
    for scope, side in zip(scopes, sides):
        with builder.inside(scope):
            results.append(list(map(_settled, side())))
    likes = list(map(_either, *results))
    graphs = {}
    for name, scope, values in zip(("then_branch", "else_branch"), scopes, results):
        with builder.inside(scope):
            graphs[name] = builder.graph(scope, [], _given(likes, values))
    return _grouped(likes, nodes("If", flag, likes=_flat(likes), **graphs))


def loop(
    initial: Sequence[Any],
    turn: Callable[[Symbol, list[Any]], list[Any]],
    count: Any = None,
    test: Callable[[list[Any]], Any] = lambda carried: True,
) -> list[Any]:
    builder = BUILDER.get()
    scans = {place: x for place, x in enumerate(initial) if isinstance(x, Scan)}
    first = [None if isinstance(x, Scan) else _settled(x) for x in initial]
    likes = list(map(_either, first, first))
    while True:  # Until the sizes that are taken as fixed are those that a turn keeps.
        step, going = Symbol("", torch.int64, ()), Symbol("", torch.bool, ())
        inputs = [x.like(builder.fresh("carried")) for x in (step, going, *_flat(likes))]
        carried = [scans.get(place, x) for place, x in enumerate(_grouped(likes, inputs[2:]))]
        with builder.inside(scope := Scope(builder.scope)):
            found = list(map(_settled, turn(marked(inputs[0], True), carried)))
            last = [None if place in scans else x for place, x in enumerate(found)]
            wider, rows = list(map(_either, likes, last)), [found[place] for place in scans]
            if [x.sizes for x in _flat(wider)] == [x.sizes for x in _flat(likes)]:
                outputs = [_flag(test(last)), *_given(likes + rows, last + rows)]
                body = builder.graph(scope, inputs, outputs)
                break
        likes = wider
    most = None if count is None else cast(count, torch.int64)
    given = most, _flag(test(first)), *_given(likes, first)
    likes += [x.like("", (None, *x.sizes)) for x in rows]
    results = _grouped(likes, nodes("Loop", *given, likes=_flat(likes), body=body))
    for (place, scan), whole in zip(scans.items(), results[len(first) :]):
        results[place] = _put_rows(scan.blanks, whole)
    return results[: len(first)]
