"""Rules for resizes and mirrored pads, which pick or sum slices at places that sizes give."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.compiler import functions
from evergraph.compiler.arrays import Array, consecutive
from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.indexing import index_vector, matrix
from evergraph.compiler.lowering.registry import Tracer, in_float32, lowers
from evergraph.graph import Operation
from evergraph.ir.refusals import expect
from evergraph.ir.sizes import exact_quotient, is_symbolic, same
from evergraph.ir.views import is_shape
from evergraph.ops.images.resizing import both_taps
from evergraph.runtime.program import Step


class _Taps(NamedTuple):
    """Along one axis: a row for each source that a pixel draws on, and a column for each pixel."""

    sources: Array
    weights: Array | None = None


def _number(x: Array, value: Any, dtype: Any) -> Array:
    return x.viewing(x.flow.scalar(value, np.dtype(dtype)))


def _picked(x: Array, axis: int, sources: Array) -> Array:
    """`x.index_select(axis, sources)`, for sources that are in range."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    table = x.reshape(math.prod(before), x.shape[axis], math.prod(after)).contiguous()
    result = (*before, sources.numel(), *after), x.view.dtype
    return x.viewing(
        x.flow.routine("gather", [table.view, index_vector(sources).view], [result])[0]
    )


def _spread(x: Array, axis: int, size: int, taps: _Taps) -> Array:
    """Adds each slice of x along the axis to the places in its column of the taps."""
    outer, count = math.prod(x.shape[:axis]), x.shape[axis]
    starts, shape = positions(taps.sources, outer, 2), (outer, *taps.sources.shape)
    options: dict[str, Any] = {}
    if taps.weights is not None:
        sources = starts * count + positions(taps.sources, count)
        options["sources"] = index_vector(sources.expand(shape)).view
        options["weights"] = taps.weights.expand(shape).contiguous().reshape(-1).view
    inputs = [matrix(x, axis + 1), index_vector(starts * size + taps.sources).view]
    result = (outer * size, inputs[0].shape[1]), x.view.dtype
    (summed,) = x.flow.routine("sum_rows", inputs, [result], **options)
    return x.viewing(summed).reshape(*x.shape[:axis], size, *x.shape[axis + 1 :])


def _mirrored_parts(size: int, pair: list[int], mode: str) -> list[tuple[slice, slice]]:
    """The places along a padded axis, in three runs, each with the places that it copies."""
    (before, after), skip = pair, int(mode == "REFLECT")
    expect(is_shape(pair) and is_shape([size - skip - before, size - skip - after, size - 1]))
    starts = before - 1 + skip, 0, size - 1 - skip
    runs = zip(consecutive([before, size, after]), starts, (before, size, after), (-1, 1, -1))
    return [
        (run, slice(start, end if (end := start + count * step) >= 0 else None, step))
        for run, start, count, step in runs
        if count
    ]


@lowers("MirrorPad")
def _(tracer: Tracer, step: Step, x: Array, pairs: list[list[int]]) -> Array:
    expect(len(pairs) == x.ndim)
    parts = [_mirrored_parts(*each, step.op.attrs["mode"]) for each in zip(x.shape, pairs)]
    pieces = [
        ([place for place, _ in part], x[tuple(source for _, source in part)].view)
        for part in itertools.product(*parts)
    ]
    sizes = tuple(size + sum(pair) for size, pair in zip(x.shape, pairs))
    return x.viewing(x.flow.assemble(sizes, pieces))


@lowers("MirrorPadGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, pairs: list[list[int]]) -> Array:
    expect(len(pairs) == grad.ndim)
    edge = int(step.op.attrs["mode"] != "REFLECT")
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            size = grad.shape[axis] - before - after
            _mirrored_parts(size, [before, after], step.op.attrs["mode"])
            places = positions(grad.to(torch.int64), grad.shape[axis]) - before
            places = functions.where(places < 0, -places - edge, places)
            places = functions.where(places < size, places, (2 * size - 2 + edge) - places)
            grad = _spread(grad, axis, size, _Taps(places[None]))
    return grad


def _worked_out_taps(op: Operation, like: Array, old: Any, new: Any) -> _Taps:
    """As `ops/images/resizing.py` finds them, in float32, since the rounding picks the pixel."""
    corners, half = op.attrs["align_corners"], 0.5 * op.attrs.get("half_pixel_centers", False)
    ends = int(corners and new > 1)
    scale = _number(like, old - ends, np.float32) / _number(like, new - ends, np.float32)
    centres = (positions(scale, new) + half) * scale
    if "Nearest" in op.type:
        sources, weights = (centres.to(torch.float64) + 0.5 * corners).floor()[None], None
    else:
        places = centres - half
        sources, part = functions.stack([places.floor(), places.ceil()]), places - places.floor()
        weights = functions.stack([1 - part, part])
    return _Taps(functions.clamp(sources.to(torch.int64), 0, old - 1), weights)


def _both_taps(tracer: Tracer, op: Operation, x: Array, old: Any, new: Any) -> list[_Taps]:
    if not is_symbolic(*old, *new) or "Bicubic" in op.type:
        return [
            _Taps(tracer.array(sources), None if "Nearest" in op.type else tracer.array(weights))
            for sources, weights in both_taps(op, x, old, new)
        ]
    expect(x.ndim == 4 and len(new) == 2 and all(size > 0 for size in (*old, *new)))
    expect(not (op.attrs["align_corners"] and op.attrs.get("half_pixel_centers")))
    return [_worked_out_taps(op, x, *sizes) for sizes in zip(old, new)]


def _repeats(op: Operation, x: Array, old: Sequence[Any], new: Sequence[Any]) -> list[int] | None:
    """How many times each row and each column is copied, if that is all that a resize does."""
    counts: Any = [
        exact_quotient(after, before) if before else None for before, after in zip(old, new)
    ]
    if x.ndim != 4 or len(new) != 2 or not all(type(count) is int for count in counts):
        return None
    if is_symbolic(*old, *new):  # Dividing by a power of two rounds nothing.
        is_exact = all(any(same(count, 1 << power) for power in range(8)) for count in counts)
        return counts if is_exact and not op.attrs["align_corners"] else None
    found = zip(both_taps(op, x, old, new), old, counts)
    copies = all(np.array_equal(taps.sources[0], np.arange(n).repeat(k)) for taps, n, k in found)
    return counts if copies else None


@lowers("ResizeNearestNeighbor")
def _(tracer: Tracer, step: Step, images: Array, size: list[int]) -> Array:
    if counts := _repeats(step.op, images, images.shape[1:3], size):
        batch, height, width, depth = images.shape
        spread = batch, height, counts[0], width, counts[1], depth
        return images[:, :, None, :, None].expand(spread).reshape(batch, *size, depth)
    down, across = _both_taps(tracer, step.op, images, images.shape[1:3], size)
    return _picked(_picked(images, 2, across.sources), 1, down.sources)


@lowers("ResizeNearestNeighborGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, size: list[int]) -> Array:
    if counts := _repeats(step.op, grad, size, grad.shape[1:3]):
        batch, *_, depth = grad.shape
        return grad.reshape(batch, size[0], counts[0], size[1], counts[1], depth).reduce(
            "add", [2, 4]
        )
    for axis, taps in enumerate(_both_taps(tracer, step.op, grad, size, grad.shape[1:3]), 1):
        grad = _spread(grad, axis, size[axis - 1], taps)
    return grad


@lowers("ResizeBilinear")
def _(tracer: Tracer, step: Step, images: Array, size: list[int]) -> Array:
    both = _both_taps(tracer, step.op, images, images.shape[1:3], size)
    for axis, (sources, weights) in zip((2, 1), both[::-1]):
        assert weights is not None
        first, second = (_picked(images, axis, each).to(torch.float32) for each in sources.unbind())
        images = (second - first) * weights[1].reshape(-1, *[1] * (3 - axis)) + first
    return images


@lowers("ResizeBilinearGrad", "ResizeBicubicGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, images: Array) -> Array:
    both = _both_taps(tracer, step.op, grad, images.shape[1:3], grad.shape[1:3])
    for axis, taps in enumerate(both, 1):
        grad = _spread(grad, axis, images.shape[axis], taps)
    return grad
