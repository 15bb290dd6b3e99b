"""Two-dimensional convolutions of contiguous float32 NHWC images with HWIO filters.

`strides` and `dilations` are (down, across), and `pads` is ((top, bottom), (left, right)).
An output must not overlap an input.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels import packing, windows, winograd
from evergraph.backends.cpu.kernels.calls import Call, View, scratch
from evergraph.backends.cpu.kernels.contraction import contract
from evergraph.backends.cpu.kernels.copies import pad_images, vectors
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.backends.cpu.kernels.windows import Pads
from evergraph.backends.cpu.kernels.writer import KernelWriter, Value, generator
from evergraph.ir.sizes import (
    ceil_divide,
    hint,
    hints,
    is_symbolic,
    larger,
    same,
)

Pair = tuple[int, int]
_MOST_PATCH_FLOATS = 1 << 20


class _Problem(NamedTuple):
    x: View
    w: View
    y: View
    strides: Pair
    dilations: Pair
    pads: Pair  # Top and left; the shape of y implies the others.


def conv2d(
    x: View,
    w: View,
    out: View,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Pads,
    bias: View | None = None,
    relu: bool = False,
    exact: bool = False,
) -> list[Call]:
    p = _simplified(x, w, out, strides, dilations, pads)
    if not out.size:
        return []
    if (
        p.dilations == (1, 1)
        and not exact
        and (calls := winograd.conv2d(p.x, p.w, p.y, p.strides, p.pads, bias, relu))
    ):
        return calls
    calls, patches = _patches(p)
    return calls + contract(patches, _matrix(p.w), p.y, bias=bias, relu=relu)


def conv2d_filter_gradient(
    x: View, dy: View, dw: View, strides: Sequence[int], dilations: Sequence[int], pads: Pads
) -> list[Call]:
    p = _simplified(x, dw, dy, strides, dilations, pads)
    if not dw.size:
        return []
    if p.dilations == (1, 1) and (
        calls := winograd.conv2d_filter_gradient(p.x, p.y, p.w, p.strides, p.pads)
    ):
        return calls
    calls, patches = _patches(p)
    shape, steps = patches.shape, patches.strides
    by_tap = patches._replace(shape=shape[3:] + shape[:3], strides=steps[3:] + steps[:3])
    return calls + contract(by_tap, _matrix(p.y), p.w)


def conv2d_input_gradient(
    dy: View,
    w: View,
    dx: View,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Pads,
    exact: bool = False,
) -> list[Call]:
    """Also the transposed convolution."""
    p = _simplified(dx, w, dy, strides, dilations, pads)
    if not dx.size:
        return []
    if is_symbolic(*p.pads):  # Which taps reach which pixels then differs from run to run.
        return _scatter_patches(p)
    if (
        p.dilations == (1, 1)
        and not exact
        and (calls := winograd.conv2d_input_gradient(p.y, p.w, p.x, p.strides, p.pads))
    ):
        return calls
    # Gathering wastes the lanes that few channels leave empty, and multiplies the padding.
    channels, filters = p.w.shape[2:]
    pixels = hint(math.prod(p.x.shape[:3])) / math.prod(p.strides)
    gathering = pixels * max(channels, 1.4 * LANES) * filters
    scattering = hint(math.prod(p.y.shape[:3])) * channels * (filters + 3 * LANES)
    return _scatter_patches(p) if 0 < scattering < gathering else _gather_phases(p)


def _simplified(
    x: View, w: View, y: View, strides: Sequence[int], dilations: Sequence[int], pads: Pads
) -> _Problem:
    """The same convolution with a filter that spans a whole axis folded into the channels."""
    windows.check(x, y, w.shape[:2], strides, dilations, pads)
    if w.shape[2:] != (x.shape[3], y.shape[3]) or not w.is_contiguous:
        raise ValueError(f"A contiguous filter from {x.shape} to {y.shape} can't be {w.shape}.")
    # Rows of: image size, filter size, output size, stride, dilation, pad.
    down, across = zip(
        x.shape[1:3], w.shape, y.shape[1:3], strides, dilations, (p[0] for p in pads)
    )
    channels = x.shape[3]
    for _ in range(2):
        size, taps, outputs, _, dilation, pad = across
        if same(size, taps) and outputs == 1 and pad == 0 and (dilation == 1 or taps == 1):
            down, across, channels = (1, 1, 1, 1, 1, 0), down, channels * size
    sizes, window, output_sizes, steps, spacings, origin = zip(down, across)
    return _Problem(
        x.reshaped(x.shape[0], *sizes, channels),
        w.reshaped(*window, channels, w.shape[3]),
        y.reshaped(y.shape[0], *output_sizes, y.shape[3]),
        steps,
        spacings,
        origin,
    )


def _matrix(view: View) -> View:
    return view.reshaped(math.prod(view.shape[:3]), view.shape[3])


def _padded(images: View, first: Sequence[int], stop: Sequence[int]) -> tuple[list[Call], View]:
    """A view of `images` that can be indexed from `first` to `stop`, with zeros past the edges."""
    margins = [*first, images.shape[1] - stop[0], images.shape[2] - stop[1]]
    # Padding is right even where it is needless, so only going without needs a guard.
    if min(hints(margins)) >= 0 and not is_symbolic(*first) and all(n >= 0 for n in margins):
        return [], images
    call, padded = pad_images(images, -first[0], -first[1], stop[0] - first[0], stop[1] - first[1])
    return [call], padded.shifted(-first[0] * padded.strides[1] - first[1] * padded.strides[2])


def _patches(p: _Problem) -> tuple[list[Call], View]:
    """The input as [image, output row, output column, filter row, filter column, channel]."""
    first = [-pad for pad in p.pads]
    axes = zip(first, p.y.shape[1:], p.strides, p.w.shape, p.dilations)
    stop = [start + (n - 1) * step + (taps - 1) * gap + 1 for start, n, step, taps, gap in axes]
    calls, x = _padded(p.x, first, stop) if p.y.size else ([], p.x)
    image, row, pixel, _ = x.strides
    between_outputs = (image, row * p.strides[0], pixel * p.strides[1])
    strides = (*between_outputs, row * p.dilations[0], pixel * p.dilations[1], 1)
    offset = x.offset + first[0] * row + first[1] * pixel
    return calls, View(x.buffer, offset, p.y.shape[:3] + p.w.shape[:3], strides, x.dtype)


class _Phase(NamedTuple):
    """Along one axis, the input positions that leave one remainder by the stride."""

    first: int
    positions: int
    first_tap: int
    taps: int
    tap_step: int
    first_output: int  # The output that the first tap joins to the first position.
    output_step: int  # How much earlier each further tap's output is.


def _phases(size: int, taps: int, stride: int, dilation: int, pad: int) -> list[_Phase]:
    phases, common = [], math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        used = [tap for tap in range(taps) if (first + pad - tap * dilation) % stride == 0]
        tap = used[0] if used else 0
        output = (first + pad - tap * dilation) // stride if used else 0
        count = ceil_divide(size - first, stride)
        phases.append(
            _Phase(first, count, tap, len(used), stride // common, output, dilation // common)
        )
    return phases


def _gather_phases(p: _Problem) -> list[Call]:
    """Each phase of the input's gradient is a convolution of dy with some of the taps."""
    axes = list(map(_phases, p.x.shape[1:], p.w.shape, p.strides, p.dilations, p.pads))
    live = [[phase for phase in axis if phase.taps] for axis in axes]
    first = [
        min((h.first_output - (h.taps - 1) * h.output_step for h in axis), default=0)
        for axis in live
    ]
    stop = [
        functools.reduce(larger, (h.first_output + h.positions for h in axis), 0) for axis in live
    ]
    calls, dy = _padded(p.y, first, stop)
    batch, (channels, filters) = p.x.shape[0], p.w.shape[2:]
    image, row, pixel, _ = dy.strides
    for down, across in itertools.product(*axes):
        taps = _window(p.w, (down.first_tap, across.first_tap), 0)._replace(
            shape=(down.taps, across.taps, filters, channels),
            strides=(p.w.strides[0] * down.tap_step, p.w.strides[1] * across.tap_step, 1, filters),
        )
        patches = _window(dy, (down.first_output, across.first_output), 1)._replace(
            shape=(batch, down.positions, across.positions, down.taps, across.taps, filters),
            strides=(image, row, pixel, -row * down.output_step, -pixel * across.output_step, 1),
        )
        dx = _window(p.x, (down.first, across.first), 1)._replace(
            shape=(batch, down.positions, across.positions, channels),
            strides=(p.x.strides[0], p.x.strides[1] * p.strides[0], channels * p.strides[1], 1),
        )
        packing_calls, packed = packing.pack_taps(taps)
        calls += packing_calls + contract(patches, packed, dx)
    return calls


def _window(view: View, corner: Pair, axis: int) -> View:
    return view.shifted(corner[0] * view.strides[axis] + corner[1] * view.strides[axis + 1])


def _scatter_patches(p: _Problem) -> list[Call]:
    """Multiplies out each patch's gradient, and adds the patches up, a few images at a time."""
    weights = _matrix(p.w)
    calls, packed = packing.pack(
        weights._replace(shape=weights.shape[::-1], strides=weights.strides[::-1])
    )
    batch, pixels = p.x.shape[0], p.y.shape[1] * p.y.shape[2]
    fitting = max(2, _MOST_PATCH_FLOATS // hint(pixels * weights.shape[0]))
    step = batch if is_symbolic(batch) else min(batch, fitting)
    room = scratch(step * pixels, weights.shape[0])
    for start in [0] if is_symbolic(batch) else range(0, batch, step):
        count = min(step, batch - start)
        dy, dx = (v.shifted(start * v.strides[0]).reshaped(count, *v.shape[1:]) for v in (p.y, p.x))
        patches = room.reshaped(*dy.shape[:3], weights.shape[0])
        calls += contract(dy, packed, patches)
        geometry = windows.Geometry(p.w.shape[:2], p.strides, p.dilations, p.pads)
        calls += windows.scatter(_add_patches(), dx, patches, geometry)
    return calls


@generator
def _add_patches() -> KernelWriter:
    f = KernelWriter("add patches")
    walk = windows.Walk(f, scatters=True, dilated=True)
    p = walk.args
    with walk.outputs() as output:
        patch = p.y + output * (p.window_height * p.window_width * p.channels)

        def add(pixel: Value, tap: Value, start: Any, stop: Value) -> None:
            target, source = p.x + pixel * p.channels, patch + tap * p.channels
            for i, mask in vectors(f, start, stop):
                total = f.load(target + i, mask=mask) + f.load(source + i, mask=mask)
                f.store(target + i, total, mask)

        for adjacent in f.either(p.dilation_across.equals(1) & p.pieces.equals(1)):
            if adjacent:
                with walk.tap_rows() as (pixel, tap, count):
                    add(pixel, tap, 0, count * p.channels)
            else:
                with walk.taps() as (pixel, tap):
                    add(pixel, tap, walk.first_channel, walk.channel_stop)
    return f
