"""Convolutions with a fraction of the multiplications, by Winograd's minimal filtering.

A tile of 4 by 4 outputs costs one product for each of (taps + 3)² points. A stride is taken out
by treating its phases as more channels. A long one-dimensional filter is folded into rows of 4
taps, over an image whose rows overlap, so that it too saves in two dimensions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.kernels import packing, tiles, toom_cook
from evergraph.backends.cpu.kernels.calls import Call, View, constant, scratch, thread_count
from evergraph.backends.cpu.kernels.copies import sum_parts
from evergraph.backends.cpu.kernels.jit import LANES, Kernel
from evergraph.backends.cpu.kernels.toom_cook import Matrix
from evergraph.backends.cpu.kernels.transforms import Tiling, transform, transform_tiles
from evergraph.backends.cpu.kernels.writer import KernelWriter, Value, generator
from evergraph.ir.sizes import (
    ceil_divide,
    hint,
    is_symbolic,
    larger,
)

Pair = tuple[int, int]
_TILE = 4
_MOST_TAPS = 5  # More points would cost too much precision.
_LEAST_WORK = 1 << 23  # Multiply-adds. Small convolutions keep the direct sum's rounding.
_MOST_FILTER_FLOATS = 1 << 24
_BLOCK_FLOATS = 48 * 1024  # The points of a block of tiles stay in a level-2 cache.
_MOST_BLOCK_TILES = 96
_GRADIENT_BLOCK_TILES = 32, 128  # Larger filters take larger blocks, to be loaded less often.


class Scheme(NamedTuple):
    """How a correlation of stride 1 is cut into tiles."""

    down: toom_cook.Algorithm
    across: toom_cook.Algorithm
    folded: bool
    tile: Pair
    tiles: Pair
    points: int


def _scheme(taps: Pair, outputs: Pair) -> Scheme | None:
    folded = taps[0] == 1 and taps[1] > _MOST_TAPS
    if folded:
        taps = -(-taps[1] // _TILE), _TILE
    if not 1 < max(taps) <= _MOST_TAPS:
        return None
    down, across = (toom_cook.algorithm(_TILE if count > 1 else 1, count) for count in taps)
    tile = (1, _TILE * _TILE) if folded else (len(down.output), len(across.output))
    counts = -(-outputs[0] // tile[0]), -(-outputs[1] // tile[1])
    return Scheme(down, across, folded, tile, counts, len(down.data) * len(across.data))


def _pays(scheme: Scheme, dy: View, w: View, depth: int, columns: int) -> bool:
    """Compares estimates, in multiply-adds, with the direct method."""
    direct = hint(dy.size) * w.size // w.shape[3]
    filter_floats = scheme.points * depth * columns
    if w.shape[2] % LANES or w.shape[3] % LANES or filter_floats > _MOST_FILTER_FLOATS:
        return False
    count = hint(dy.shape[0] * scheme.tiles[0] * scheme.tiles[1])
    transforms = 10 * scheme.points * (depth + columns)
    cost = count * (1.15 * filter_floats + transforms) + 40 * filter_floats
    return direct >= _LEAST_WORK and cost < 0.85 * direct


def _strided_scheme(dy: View, w: View, strides: Pair) -> tuple[Scheme | None, Pair]:
    (high, wide, channels, filters), (down, across) = w.shape, strides
    phases = min(down, high), min(across, wide)
    scheme = _scheme((-(-high // down), -(-wide // across)), (dy.shape[1], dy.shape[2]))
    if dy.size and scheme and _pays(scheme, dy, w, phases[0] * phases[1] * channels, filters):
        return scheme, phases
    return None, phases


def conv2d(
    x: View, w: View, out: View, strides: Pair, pads: Pair, bias: View | None, relu: bool
) -> list[Call] | None:
    """Like the other two, takes the top and left pads, and gives None where it would not pay."""
    scheme, phases = _strided_scheme(out, w, strides)
    if scheme is None:
        return None
    source = _tiling(scheme, "data", x, (-pads[0], -pads[1]), strides, phases)
    weights = _filter_tiling(scheme, w, (0, 0), strides, phases)
    target = _tiling(scheme, "output", out, to_points=False)
    if bias is not None:
        target = target._replace(bias=bias, has_bias=True)
    return _correlate(scheme, source, weights, target._replace(relu=relu))


def conv2d_input_gradient(
    dy: View, w: View, dx: View, strides: Pair, pads: Pair
) -> list[Call] | None:
    starts, first, taps, outputs = zip(*map(_reversed_axis, dx.shape[1:], w.shape, strides, pads))
    scheme = _scheme(taps, outputs)
    high, wide, channels, filters = w.shape
    columns = strides[0] * strides[1] * channels
    if not (dy.size and scheme and _pays(scheme, dy, w, filters, columns)):
        return None
    swapped = w._replace(
        shape=(high, wide, filters, channels), strides=(*w.strides[:2], 1, filters)
    )
    calls, packed = packing.pack_taps(swapped, width=channels)
    swapped = packed.panels._replace(shape=swapped.shape)
    origin: Any = [
        pad + start - step * q for pad, start, step, q in zip(pads, starts, strides, first)
    ]
    weights = _filter_tiling(scheme, swapped, origin, (-strides[0], -strides[1]), strides)
    weights = weights._replace(phase_rows=0, phase_columns=channels)
    source = _tiling(scheme, "data", dy, first)
    target = _tiling(scheme, "output", dx, starts, strides, strides, to_points=False)
    return calls + _correlate(scheme, source, weights, target)


def _reversed_axis(size: int, taps: int, stride: int, pad: int) -> tuple[int, int, int, int]:
    """dx[start + stride * y + phase] sums w[start + phase + pad - stride * q] * dy[y + q] over q.

    Gives start, the first q, and the counts of q and of y. An early start can save a tap.
    """
    choices = []
    for start in (0, -(pad % stride)):
        first = -((taps - 1 - pad - start) // stride)
        count = (stride - 1 + pad + start) // stride + 1 - first
        choices.append((start, first, count, -((start - size) // stride)))
    return min(choices, key=lambda choice: (choice[2] + _TILE - 1) * -(-hint(choice[3]) // _TILE))


def conv2d_filter_gradient(
    x: View, dy: View, dw: View, strides: Pair, pads: Pair
) -> list[Call] | None:
    scheme, phases = _strided_scheme(dy, dw, strides)
    if scheme is None:
        return None
    source = _tiling(scheme, "data", x, (-pads[0], -pads[1]), strides, phases)
    errors = _tiling(scheme, "output", dy)
    rows, columns = _columns(source), _columns(errors)
    count, width = x.shape[0] * scheme.tiles[0] * scheme.tiles[1], tiles.panel_width(columns)
    threads = thread_count()
    parts = max(1, min(threads, hint(count) // 32))
    share = -(-count // parts)
    block = hint(-(-share // -(-share // _GRADIENT_BLOCK_TILES[rows * columns > 128 * 128])))
    source, errors = _stored(source, block, 16), _stored(errors, block, width)
    weights = _filter_tiling(scheme, dw, (0, 0), strides, phases, to_points=False)
    weights = _stored(weights, rows, width)
    sums = scratch(parts, scheme.points * weights.point_stride)
    spare = scratch(threads, scheme.points * (source.point_stride + errors.point_stride))
    row = np.arange(rows + tiles.MOST_ROWS).clip(max=rows - 1)
    tables = [row // 16 * source.panel_stride + row % 16, np.arange(block) * 16, row * width]
    plan = _plan(scheme, spare, sums, weights, tables, rows, columns, count, block, share)
    reads = [*_buffers(source), *_buffers(errors), plan.a_rows.buffer]
    args = (*plan, *source, *errors)
    calls = [
        Call(_sum_blocks(), args, -(-count // share), reads, [spare.buffer, sums.buffer], threads)
    ]
    if calls[0].tasks > 1:
        total = sums._replace(shape=sums.shape[1:], strides=(1,))
        others = sums.shifted(total.size)._replace(shape=(calls[0].tasks - 1, total.size))
        calls.append(sum_parts(others, total, accumulate=True))
    return [*calls, transform_tiles(weights, sums, 0, dw.shape[2], to_points=False)]


def _correlate(scheme: Scheme, source: Tiling, weights: Tiling, target: Tiling) -> list[Call]:
    depth, columns = _columns(source), _columns(target)
    count = source.images.shape[0] * scheme.tiles[0] * scheme.tiles[1]
    weights = _stored(weights, depth, tiles.panel_width(columns))
    filters = scratch(scheme.points * weights.point_stride)
    threads, widest = thread_count(), max(depth, columns)
    # Every block reads all the filters, so large filters call for large blocks.
    fitting = max(_BLOCK_FLOATS // (scheme.points * widest), min(depth, columns) // 4, 24)
    most = min(fitting, _MOST_BLOCK_TILES) // 12 * 12
    blocks = ceil_divide(count, most * threads) * threads
    block = larger(8, ceil_divide(count, 4 * blocks) * 4)
    room = most if is_symbolic(block) else block
    source, target = _stored(source, room, depth), _stored(target, room, columns)
    slot = max(source.point_stride, target.point_stride)
    source, target = source._replace(point_stride=slot), target._replace(point_stride=slot)
    spare = scratch(threads, (scheme.points + 1) * slot)
    row = np.arange(room + tiles.MOST_ROWS).clip(max=room - 1)
    tables = [row * depth, np.arange(depth), row * columns]
    plan = _plan(scheme, spare, filters, weights, tables, depth, columns, count, block, block)
    reads = [*_buffers(source), filters.buffer, plan.a_rows.buffer]
    reads += [target.bias.buffer] * target.has_bias
    writes = [*_buffers(target), spare.buffer]
    return [
        transform_tiles(weights, filters, 0, weights.images.shape[2], to_points=True),
        Call(
            _correlate_block(),
            (*plan, *source, *target),
            -(-count // block),
            reads,
            writes,
            threads,
        ),
    ]


def _tiling(
    scheme: Scheme,
    role: str,
    images: View,
    origin: Pair = (0, 0),
    steps: Pair = (1, 1),
    phases: Pair = (1, 1),
    to_points: bool = True,
) -> Tiling:
    """Tiles of NHWC `images`, for the scheme's matrix named `role`. `_stored` completes it."""
    matrices: list[Matrix] = [getattr(scheme.down, role), getattr(scheme.across, role)]
    if to_points == (role == "output"):
        matrices = [toom_cook.transposed(matrix) for matrix in matrices]
    _, height, width, channels = images.shape
    if to_points:
        outside, outside_stride = constant(np.zeros(channels, np.float32)), 0
    else:
        outside, outside_stride = scratch(thread_count(), channels + 32), channels + 32
    cells = (0, _TILE * steps[1], steps[1]) if scheme.folded else (steps[0], 0, steps[1])
    return Tiling(
        transform(*matrices, to_points), images, outside, outside_stride, outside, False, False,
        height * width * channels, channels, height, width, channels, *origin, *scheme.tiles,
        scheme.tile[0] * steps[0], scheme.tile[1] * steps[1], *cells, *phases, 0, 0, 0, 0, channels,
    )  # fmt: skip


def _filter_tiling(
    scheme: Scheme, w: View, origin: Pair, steps: Pair, phases: Pair, to_points: bool = True
) -> Tiling:
    """Each input channel of an HWIO filter is an image of one tile."""
    high, wide, channels, filters = w.shape
    images = w._replace(shape=(channels, high, wide, filters))
    return _tiling(scheme, "filter", images, origin, steps, phases, to_points)._replace(
        images=w,
        image_stride=filters,
        pixel_stride=channels * filters,
        tiles_down=1,
        tiles_across=1,
        phase_rows=channels,
        phase_columns=0,
    )


def _columns(tiling: Tiling) -> int:
    return tiling.channels + (tiling.phases_down * tiling.phases_across - 1) * tiling.phase_columns


def _stored(tiling: Tiling, rows: int, width: int) -> Tiling:
    floats = -(-_columns(tiling) // width) * rows * width
    # An odd number of cache lines between points keeps them from evicting each other.
    point_stride = (-(-floats // 16) | 1) * 16
    return tiling._replace(point_stride=point_stride, panel_width=width, panel_stride=rows * width)


def _buffers(tiling: Tiling) -> list[Any]:
    return [tiling.images.buffer, tiling.outside.buffer]


class _Plan(NamedTuple):
    """Two Tilings follow this in a call's args."""

    spare: View
    spare_stride: int
    filters: View
    filter_stride: int
    panel: Kernel
    last_panel: Kernel
    width: int
    a_rows: View
    a_depth: View
    c_rows: View
    points: int
    channels: int
    columns: int
    tiles: int
    block: int
    task_tiles: int


def _plan(
    scheme: Scheme, spare: View, filters: View, weights: Tiling, tables: list[Any], *sizes: int
) -> _Plan:
    joined = constant(np.concatenate(tables).astype(np.int64))
    starts = 0, len(tables[0]), len(tables[0]) + len(tables[1])
    kernels = tiles.panel_kernels(sizes[1], weights.panel_width)
    fields: Any = (*kernels, weights.panel_width, *map(joined.shifted, starts), scheme.points)
    return _Plan(spare, spare.strides[0], filters, weights.point_stride, *fields, *sizes)


class _Side:
    """One of the Tilings in a call's args."""

    def __init__(self, f: KernelWriter, position: int) -> None:
        start = len(_Plan._fields) + position * len(Tiling._fields)
        self.f, self.words = f, f.word_address(f.parameters[0], start)
        self.tiling = f.arguments(Tiling, self.words)
        self.stride = self.tiling.point_stride

    def transform(self, matrices: Value, first: Value, count: Value) -> None:
        self.f.call(self.tiling.transform, self.words, matrices, first, count, self.f.parameters[2])


@generator
def _correlate_block() -> KernelWriter:
    f = KernelWriter("winograd")
    p, source, target = f.arguments(_Plan), _Side(f, 0), _Side(f, 1)
    first, spare = f.parameters[1] * p.block, p.spare + f.parameters[2] * p.spare_stride
    count = f.minimum(p.block, p.tiles - first)
    source.transform(spare + source.stride, first, count)
    with f.loop(0, p.points) as point:
        # A point's results take the place of the inputs of the point before.
        c = spare + point * target.stride
        with f.loop(0, p.columns, p.width) as j:
            b = p.filters + (point * p.filter_stride + j * p.channels)
            _multiply(f, p, j, c + source.stride, b, c + j, count, p.channels, 0)
    target.transform(spare, first, count)
    return f


@generator
def _sum_blocks() -> KernelWriter:
    f = KernelWriter("winograd filter gradient")
    p, source, errors = f.arguments(_Plan), _Side(f, 0), _Side(f, 1)
    _, task, thread = f.parameters
    inputs = p.spare + thread * p.spare_stride
    outputs = inputs + p.points * source.stride
    start = task * p.task_tiles
    stop = f.minimum(start + p.task_tiles, p.tiles)
    with f.loop(start, stop, p.block) as first:
        count = f.minimum(p.block, stop - first)
        source.transform(inputs, first, count)
        errors.transform(outputs, first, count)
        flags = f.select(first > start, tiles.ACCUMULATE, 0)
        with f.loop(0, p.points) as point, f.loop(0, p.columns, p.width) as j:
            b = outputs + (point * errors.stride + j * p.block)
            c = p.filters + ((task * p.points + point) * p.filter_stride + j * p.channels)
            _multiply(f, p, j, inputs + point * source.stride, b, c, p.channels, count, flags)
    return f


def _multiply(
    f: KernelWriter,
    p: Any,
    j: Value,
    a: Value,
    b: Value,
    c: Value,
    rows: Any,
    depth: Any,
    flags: Any,
) -> None:
    width = f.minimum(p.width, p.columns - j)
    panel = tiles.Panel(
        a, p.a_rows, p.a_depth, b, c, p.c_rows, c, p.width, rows, depth, width, flags
    )
    f.call(f.select(width < p.width, p.last_panel, p.panel), *panel)
