"""Rules for ops that move elements by a pattern: mirrors, resizes, blocks, bands and reversals."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph.ops.arrays import blocks
from evergraph.ops.arrays.growing import mirror_sources, padded_sizes
from evergraph.ops.images.resizing import Taps, both_taps
from evergraph.runtime.compiler import functions, rows
from evergraph.runtime.compiler.arrays import Array, consecutive
from evergraph.runtime.compiler.dataflow import constant
from evergraph.runtime.compiler.lowering.filling import padded, positions
from evergraph.runtime.compiler.lowering.indexing import matrix, take
from evergraph.runtime.compiler.lowering.registry import Tracer, in_float32, lowers
from evergraph.runtime.program import Step


def _picked(x: Array, axis: int, sources: torch.Tensor) -> Array:
    """`x.index_select(axis, sources)`, for sources that are known and in range."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    table = x.reshape(math.prod(before), x.shape[axis], math.prod(after)).contiguous()
    result = (*before, len(sources), *after), x.view.dtype
    inputs = [table.view, constant(sources.numpy())]
    return x.viewing(x.flow.routine(rows.gather, inputs, [result])[0])


def _spread(
    x: Array, axis: int, size: int, targets: torch.Tensor, weights: torch.Tensor | None = None
) -> Array:
    """Adds each slice of x along the axis to the places in its column of `targets`."""
    outer, (taps, count) = math.prod(x.shape[:axis]), targets.shape
    starts = np.arange(outer).reshape(-1, 1, 1)
    options = {}
    if weights is not None:
        sources = np.broadcast_to(starts * count + np.arange(count), (outer, taps, count))
        options = {
            "sources": constant(sources.ravel()),
            "weights": constant(np.tile(weights.numpy().ravel(), outer)),
        }
    inputs = [matrix(x, axis + 1), constant((starts * size + targets.numpy()).ravel())]
    result = (outer * size, inputs[0].shape[1]), x.view.dtype
    (summed,) = x.flow.routine(rows.sum_rows, inputs, [result], **options)
    return x.viewing(summed).reshape(*x.shape[:axis], size, *x.shape[axis + 1 :])


def _mirrored_parts(size: int, pair: list[int], mode: str) -> list[tuple[slice, slice]]:
    """The places along a padded axis, in three runs, each with the places that it copies."""
    sources = mirror_sources(size, pair, mode, Array.device).tolist()
    runs = zip(consecutive([pair[0], size, pair[1]]), (-1, 1, -1))
    return [
        (run, slice(sources[run][0], end if (end := sources[run][-1] + step) >= 0 else None, step))
        for run, step in runs
        if sources[run]
    ]


@lowers("MirrorPad")
def _(tracer: Tracer, step: Step, x: Array, pairs: list[list[int]]) -> Array:
    sizes = tuple(padded_sizes(x.shape, pairs))
    if not x.numel():
        raise ValueError("Nothing to mirror")
    parts = [_mirrored_parts(*each, step.op.attrs["mode"]) for each in zip(x.shape, pairs)]
    pieces = [
        ([place for place, _ in part], x[tuple(source for _, source in part)].view)
        for part in itertools.product(*parts)
    ]
    return x.viewing(x.flow.assemble(sizes, pieces))


@lowers("MirrorPadGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, pairs: list[list[int]]) -> Array:
    for axis, (pair, size) in enumerate(zip(pairs, padded_sizes(grad.shape, pairs, -1))):
        if any(pair):
            sources = mirror_sources(size, pair, step.op.attrs["mode"], Array.device)
            grad = _spread(grad, axis, size, sources[None])
    return grad


def _repeats(taps: Sequence[Taps], sizes: Sequence[int]) -> list[int] | None:
    """How many times each row and each column is copied, if that is all that a resize does."""
    counts = [each.sources.numel() // size for each, size in zip(taps, sizes)]
    for each, size, count in zip(taps, sizes, counts):
        if not np.array_equal(each.sources[0], np.arange(size).repeat(count)):
            return None
    return counts


@lowers("ResizeNearestNeighbor")
def _(tracer: Tracer, step: Step, images: Array, size: list[int]) -> Array:
    down, across = taps = both_taps(step.op, images, images.shape[1:3], size)
    batch, height, width, depth = images.shape
    if counts := _repeats(taps, (height, width)):
        copies = images[:, :, None, :, None].expand(
            (batch, height, counts[0], width, counts[1], depth)
        )
        return copies.reshape(batch, *size, depth)
    return _picked(_picked(images, 2, across.sources[0]), 1, down.sources[0])


@lowers("ResizeNearestNeighborGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, size: list[int]) -> Array:
    taps = both_taps(step.op, grad, size, grad.shape[1:3])
    if counts := _repeats(taps, size):
        copies = grad.reshape(len(grad), size[0], counts[0], size[1], counts[1], grad.shape[3])
        return copies.reduce("add", [2, 4])
    for axis, each in enumerate(taps, 1):
        grad = _spread(grad, axis, size[axis - 1], each.sources)
    return grad


@lowers("ResizeBilinear")
def _(tracer: Tracer, step: Step, images: Array, size: list[int]) -> Array:
    for axis, taps in zip((2, 1), both_taps(step.op, images, images.shape[1:3], size)[::-1]):
        first, second = (_picked(images, axis, each).to(torch.float32) for each in taps.sources)
        share = images.viewing(constant(taps.weights[1].numpy().reshape(-1, *[1] * (3 - axis))))
        images = (second - first) * share + first
    return images


@lowers("ResizeBilinearGrad", "ResizeBicubicGrad", when=in_float32)
def _(tracer: Tracer, step: Step, grad: Array, images: Array) -> Array:
    for axis, taps in enumerate(both_taps(step.op, grad, images.shape[1:3], grad.shape[1:3]), 1):
        grad = _spread(grad, axis, images.shape[axis], *taps)
    return grad


@lowers("SpaceToBatchND")
def _(tracer: Tracer, step: Step, x: Any, block: list[int], pairs: list[list[int]]) -> Any:
    x = padded(x, [[0, 0], *pairs] + [[0, 0]] * (x.ndim - len(block) - 1))
    return blocks.to_batch(x, block, [[0, 0]] * len(block))


@lowers("MatrixBandPart")
def _(tracer: Tracer, step: Step, x: Array, lower: int, upper: int) -> Array:
    if x.ndim < 2 or lower > x.shape[-2] or upper > x.shape[-1]:
        raise ValueError("The band does not fit")
    like = x.to(torch.int32)
    above = positions(like, x.shape[-1]) - positions(like, x.shape[-2], 1)
    bounds = [side <= most for side, most in ((-above, lower), (above, upper)) if most >= 0]
    if not bounds:
        return x
    return functions.where(functools.reduce(Array.__and__, bounds), x, x.full((), 0))


@lowers("ReverseSequence")
def _(tracer: Tracer, step: Step, x: Array, lengths: Array) -> Array:
    batch_axis, time_axis = (range(x.ndim)[step.op.attrs[n]] for n in ("batch_dim", "seq_dim"))
    if lengths.shape != (x.shape[batch_axis],) or batch_axis == time_axis:
        raise ValueError("The lengths do not fit")
    # The two axes keep their order, so that the usual layouts need no copy.
    leading = sorted((batch_axis, time_axis))
    order = leading + [axis for axis in range(x.ndim) if axis not in leading]
    x, by_batch = x.permute(order), batch_axis < time_axis
    batch, steps = x.shape[:2] if by_batch else x.shape[1::-1]
    ends = lengths.to(torch.int64).unsqueeze(1)
    tracer.require((ends >= 0) & (ends <= steps))
    times, members = positions(ends, steps), positions(ends, batch, 1)
    times = functions.where(times < ends, ends - 1 - times, times)
    sources = members * steps + times if by_batch else (times * batch + members).permute([1, 0])
    picked = take(tracer, x.reshape(batch * steps, *x.shape[2:]), sources)
    return picked.permute(np.argsort(order).tolist())
