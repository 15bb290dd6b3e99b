"""Rules for slices whose place only the run knows, such as `x[:, t]` in a loop."""

from typing import Any

from evergraph.compiler.arrays import Array
from evergraph.compiler.functions import where
from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.indexing import take
from evergraph.compiler.lowering.registry import Rule, Tracer
from evergraph.graph import Operation
from evergraph.ir.refusals import Misfit, expect
from evergraph.ir.sizes import same
from evergraph.ops.static import static_int, static_ints
from evergraph.runtime.program import Step

_ALL = slice(None)


def moving_operands(op: Operation) -> tuple[str, ...]:
    """The `#` inputs that its entry in MOVING_RULES can take as Arrays."""
    if op.type == "Slice":
        return ("begin",)
    if op.type not in MOVING_RULES or set(static_ints(op.inputs[3]) or ()) != {1}:
        return ()
    is_sized = op.type == "StridedSliceGrad" or None not in _lengths(op).values()
    return ("begin", "end") if is_sized else ()


def _has(op: Operation, mask: str, place: int) -> bool:
    return bool(op.attrs[f"{mask}_mask"] >> place & 1)


def _index(op: Operation) -> list[Any]:
    """What makes the result of an array that is already cut to the wanted lengths."""
    kinds = {"ellipsis": ..., "new_axis": None, "shrink_axis": 0}
    return [
        next((item for mask, item in kinds.items() if _has(op, mask, place)), _ALL)
        for place in range(len(static_ints(op.inputs[3]) or ()))
    ]


def _indexed(x: Array, index: list[Any]) -> Array:
    rest = [_ALL] * (x.ndim - sum(item not in (None, ...) for item in index))
    return x[tuple(each for item in index for each in (rest if item is ... else [item]))]


def _cuts(op: Operation) -> list[int]:
    """The places in the index that may leave part of an axis out."""
    return [
        place
        for place, item in enumerate(_index(op))
        if item == 0 or item is _ALL and not (_has(op, "begin", place) and _has(op, "end", place))
    ]


def _axis(index: list[Any], place: int, skipped: Any) -> int:
    """Of the input if new axes are skipped, and of the result if single indices are."""
    if ... in index[:place]:
        return -sum(item != skipped for item in index[place:])
    return sum(item != skipped for item in index[:place])


def _lengths(op: Operation) -> dict[int, int | None]:
    """For each cut, as far as the graph shows: by the result's shape, or as in `t : t + 2`."""
    index, shape, (begin, end) = _index(op), op.outputs[0].shape, (x.op for x in op.inputs[1:3])

    def length(place: int) -> int | None:
        if shape and (size := shape[_axis(index, place, 0)].value):
            return size
        if begin.type != "Pack" or end.type != "Pack":
            return None
        total = end.inputs[place].op
        is_offset = total.type in ("Add", "AddV2") and total.inputs[0] is begin.inputs[place]
        offset = static_int(total.inputs[1]) if is_offset else None
        return offset if offset and offset > 0 else None

    return {place: 1 if index[place] == 0 else length(place) for place in _cuts(op)}


def _start(
    tracer: Tracer, op: Operation, place: int, begin: Array, end: Array, size: int, length: int
) -> Array:
    """Where a cut starts. The run checks that it has this length."""

    def wrapped(bounds: Array) -> Array:
        return where(bounds[place] < 0, bounds[place] + size, bounds[place])

    start, stop = wrapped(begin), wrapped(end)
    if not _has(op, "shrink_axis", place):
        start = start.full((), 0) if _has(op, "begin", place) else where(start < 0, 0, start)
        stop = stop.full((), size) if _has(op, "end", place) else where(stop < size, stop, size)
        tracer.require(start + length == stop)
    tracer.require((start >= 0) & (start + length <= size))
    return start


def _slice_at(tracer: Tracer, step: Step, x: Array, begin: Array, sizes: list[int]) -> Array:
    if not begin.shape == (len(sizes),) == (x.ndim,) or any(n < -1 for n in sizes):
        raise Misfit("the bounds do not fit")
    for axis, (start, size) in enumerate(zip(begin.unbind(), sizes)):
        if size in (-1, x.shape[axis]):
            # A guess, where the size is -1. If it is wrong, the ordinary kernel takes over.
            tracer.require(start == 0)
        else:
            tracer.require((start >= 0) & (start <= x.shape[axis] - size))
            x = take(tracer, x, start + positions(start, size), axis)
    return x


def _index_at(tracer: Tracer, step: Step, x: Array, begin: Array, end: Array, _: Any) -> Array:
    index, lengths = _index(step.op), _lengths(step.op)
    expect(begin.shape == end.shape == (len(index),))
    for place, length in lengths.items():
        assert length is not None
        axis = range(x.ndim)[_axis(index, place, None)]
        start = _start(tracer, step.op, place, begin, end, x.shape[axis], length)
        x = take(tracer, x, start + positions(start, length), axis)
    return _indexed(x, index)


def _spread_at(
    tracer: Tracer, step: Step, shape: list[int], begin: Array, end: Array, _: Any, dy: Array
) -> Array:
    index = _index(step.op)
    dy = _indexed(dy, [None if item == 0 else 0 if item is None else item for item in index])
    expect(begin.shape == end.shape == (len(index),) and dy.ndim == len(shape))
    if not dy.numel():
        raise Misfit("an empty slice at a moving place")
    for place in _cuts(step.op):
        axis = range(dy.ndim)[_axis(index, place, None)]
        size, length = shape[axis], dy.shape[axis]
        start = _start(tracer, step.op, place, begin, end, size, length)
        source = positions(start, size) - start
        is_taken = (source >= 0) & (source < length)
        if not same(length, 1):
            dy = take(tracer, dy, where(is_taken, source, 0), axis)
        dy = where(is_taken.reshape(size, *[1] * (dy.ndim - axis - 1)), dy, dy.full((), 0))
    expect(dy.shape == tuple(shape))
    return dy


MOVING_RULES: dict[str, Rule] = {
    "Slice": _slice_at, "StridedSlice": _index_at, "StridedSliceGrad": _spread_at,
}  # fmt: skip
