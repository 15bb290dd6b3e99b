"""Carries small tiles of an image to the points of Winograd's algorithm, and back."""

from __future__ import annotations

from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels import toom_cook
from evergraph.backends.cpu.kernels.calls import Call, View
from evergraph.backends.cpu.kernels.jit import LANES, Kernel
from evergraph.backends.cpu.kernels.toom_cook import Matrix
from evergraph.backends.cpu.kernels.writer import (
    BOOL,
    INT,
    POINTER,
    VECTOR,
    KernelWriter,
    Value,
    generator,
)

_TASK_VECTORS = 64


class Tiling(NamedTuple):
    """Where tiles lie in a batch of images, and where their points lie in matrices.

    Cell (i, j) of a tile is the pixel (y + i * cell_down, x + i * cell_skew + j * cell_across).
    A strided convolution has a tile for each phase, one pixel apart. Each point has a matrix,
    stored in panels, with a row for each tile and a column for each channel.
    """

    transform: Kernel
    images: View
    outside: View  # Stands for pixels beyond the edge: zeros to read, or room to write.
    outside_stride: int  # Between threads.
    bias: View
    has_bias: bool
    relu: bool
    image_stride: int
    pixel_stride: int
    height: int
    width: int
    channels: int
    top: int
    left: int
    tiles_down: int
    tiles_across: int
    tile_down: int
    tile_across: int
    cell_down: int
    cell_skew: int
    cell_across: int
    phases_down: int
    phases_across: int
    point_stride: int
    panel_width: int
    panel_stride: int
    phase_rows: int  # How far a phase moves in the matrix.
    phase_columns: int


@generator
def transform(down: Matrix, across: Matrix, to_points: bool) -> KernelWriter:
    """`down @ tile @ across.T` for `count` tiles from `first`, a vector of channels at a time."""
    f = KernelWriter("transform", [POINTER, POINTER, INT, INT, INT])
    words, matrices, first, count, thread = f.parameters
    p = f.arguments(Tiling, words)
    before, after = (len(down[0]), len(across[0])), (len(down), len(across))
    cells, points = (before, after) if to_points else (after, before)
    pixels = f.allocate(cells[0] * cells[1], POINTER)
    halfway = f.allocate(after[0] * before[1], VECTOR)
    outside = p.outside + thread * p.outside_stride
    phases = p.phases_down * p.phases_across
    listed_inside, listed_corner = f.variable(0, BOOL), f.variable(0)

    with f.loop(0, count * phases) as index:
        row, phase = _divide(f, index, phases)
        line, tile_x = _divide(f, first + row, p.tiles_across)
        image, tile_y = _divide(f, line, p.tiles_down)
        phase_y, phase_x = _divide(f, phase, p.phases_across)
        y = p.top + tile_y * p.tile_down + phase_y
        x = p.left + tile_x * p.tile_across + phase_x
        corner = image * p.image_stride + (y * p.width + x) * p.pixel_stride
        bottom = y + p.cell_down * (cells[0] - 1)
        right = x + p.cell_skew * (cells[0] - 1) + p.cell_across * (cells[1] - 1)
        inside = y.is_index(p.height) & bottom.is_index(p.height)
        inside &= x.is_index(p.width) & right.is_index(p.width)
        # Tiles that touch no edge share one list of pixels, shifted.
        with f.when((inside & listed_inside.get()).equals(0)):
            _list_pixels(f, p, pixels, cells, p.images + corner, y, x, outside)
            listed_inside.set(inside)
            listed_corner.set(corner)
        matrix_row = matrices + (row + phase * p.phase_rows) * p.panel_width
        with f.loop(0, p.channels, LANES) as channel:
            panel, column = _divide(f, phase * p.phase_columns + channel, p.panel_width)
            place = matrix_row + (panel * p.panel_stride + column)
            shift = corner - listed_corner.get() + channel
            bias = f.variable(0.0, VECTOR)
            if not to_points:
                with f.when(p.has_bias):
                    bias.set(f.load(p.bias + channel))
            floor = f.select(p.relu, f.cast(0.0, VECTOR), float("-inf"))

            point = f.variable(place)
            with f.loop(0, before[1]) as across_index:
                if to_points:
                    table = f.word_address(pixels, across_index)
                    sources = [
                        f.word(table, i * cells[1], POINTER) + shift for i in range(cells[0])
                    ]
                else:
                    sources = _steps(
                        place + across_index * p.point_stride, p.point_stride * points[1], points[0]
                    )
                column_start = halfway + across_index * LANES
                for i, value in enumerate(toom_cook.multiply(down, [f.load(s) for s in sources])):
                    f.store(column_start + i * before[1] * LANES, value)
            with f.loop(0, after[0]) as down_index:
                row_start = halfway + down_index * (before[1] * LANES)
                loaded = [f.load(row_start + j * LANES) for j in range(before[1])]
                table = f.word_address(pixels, down_index * cells[1])
                for j, value in enumerate(toom_cook.multiply(across, loaded)):
                    if to_points:
                        f.store(point.get(), value)
                        point.add(p.point_stride)
                    else:
                        target = f.word(table, j, POINTER) + shift
                        f.store(target, f.maximum(floor, value + bias.get()))
    return f


def _list_pixels(
    f: KernelWriter,
    p: Any,
    table: Value,
    cells: tuple[int, int],
    corner: Value,
    y: Value,
    x: Value,
    outside: Value,
) -> None:
    with f.loop(0, cells[0]) as i:
        row, start = y + i * p.cell_down, x + i * p.cell_skew
        width = f.select(row.is_index(p.height), p.width, 0)
        first = corner + i * ((p.cell_down * p.width + p.cell_skew) * p.pixel_stride)
        addresses = _steps(first, p.cell_across * p.pixel_stride, cells[1])
        entries = f.word_address(table, i * cells[1])
        for j, column in enumerate(_steps(start, p.cell_across, cells[1])):
            address = f.select(column.is_index(width), addresses[j], outside)
            f.store(f.word_address(entries, j), address)


def _steps(start: Value, step: Value, count: int) -> list[Value]:
    values = [start]
    while len(values) < count:
        values.append(values[-1] + step)
    return values


def _divide(f: KernelWriter, number: Value, divisor: Value) -> tuple[Value, Value]:
    quotient = f.quotient(number, divisor)
    return quotient, number - quotient * divisor


class _Range(NamedTuple):
    matrices: View
    first: int
    tiles: int
    chunk: int


def transform_tiles(
    tiling: Tiling, matrices: View, first: int, count: int, to_points: bool
) -> Call:
    """A call that transforms `count` tiles from `first`, which are the rows of `matrices`."""
    vectors = tiling.channels * tiling.phases_down * tiling.phases_across // LANES
    chunk = -(-_TASK_VECTORS // vectors)
    args = (*_Range(matrices, first, count, chunk), *tiling)
    image_side = [tiling.images.buffer, tiling.outside.buffer]
    tasks = -(-count // chunk)
    if to_points:
        return Call(_transform_chunk(), args, tasks, image_side, [matrices.buffer])
    threads = tiling.outside.shape[0]
    return Call(_transform_chunk(), args, tasks, [matrices.buffer], image_side, threads)


@generator
def _transform_chunk() -> KernelWriter:
    f = KernelWriter("winograd transform")
    p, (args, task, thread) = f.arguments(_Range), f.parameters
    words = f.word_address(args, len(_Range._fields))
    tiling, row = f.arguments(Tiling, words), task * p.chunk
    rows = p.matrices + row * tiling.panel_width
    f.call(tiling.transform, words, rows, p.first + row, f.minimum(p.chunk, p.tiles - row), thread)
    return f
