"""Copies a matrix into panels: a few columns each, which the tile kernels read front to back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, scratch
from evergraph.backends.cpu.kernels.jit import LANES, Kernel
from evergraph.backends.cpu.kernels.tiles import panel_width
from evergraph.backends.cpu.kernels.writer import (
    FLOAT,
    INT,
    POINTER,
    KernelWriter,
    Value,
    generator,
)
from evergraph.ir.sizes import (
    hint,
)

_TASK_ELEMENTS = 1 << 14


class Packed(NamedTuple):
    """A matrix of `shape`, stored as [panel, row, column within the panel]."""

    panels: View
    shape: tuple[int, int]


class Block(NamedTuple):
    """The parameters of a kernel from `packer`."""

    source: Value
    target: Value
    row_stride: Any
    column_stride: Any
    rows: Any
    columns: Any
    width: Any
    panel_stride: Any


def packer(row_stride: int, column_stride: int) -> Kernel:
    if column_stride == 1 or row_stride == 1:
        return _pack_squares(column_stride != 1)
    return _pack_elements()


def pack(b: View) -> tuple[list[Call], Packed]:
    """Lays out the matrix `b` once, for use as the `b` of any number of products."""
    return pack_taps(b._replace(shape=(1, 1, *b.shape), strides=(0, 0, *b.strides)))


def pack_taps(taps: View, width: int = 0) -> tuple[list[Call], Packed]:
    """Packs a two-dimensional grid of matrices as one matrix, each below the one before."""
    high, wide, rows, columns = taps.shape
    width, depth = width or panel_width(hint(columns)), high * wide * rows
    panels = scratch(-(-columns // width), depth, width)
    packed = Packed(panels, (depth, columns))
    if not taps.size:
        return [], packed
    chunk = -(-_TASK_ELEMENTS // (hint(columns) * LANES)) * LANES
    copy = packer(*taps.strides[2:])
    args = _Grid._make(
        (copy, taps, panels, *taps.strides, wide, rows, columns, width, depth, chunk)
    )
    threads = int(hint(taps.size) < 2 * _TASK_ELEMENTS)
    tasks = high * wide * -(-rows // chunk)
    return [Call(_pack_grid(), args, tasks, [taps.buffer], [panels.buffer], threads)], packed


class _Grid(NamedTuple):
    copy: Kernel
    source: View
    target: View
    down_stride: int
    across_stride: int
    row_stride: int
    column_stride: int
    across: int
    rows: int
    columns: int
    width: int
    depth: int
    chunk: int


@generator
def _pack_grid() -> KernelWriter:
    f = KernelWriter("pack")
    p, task = f.arguments(_Grid), f.parameters[1]
    chunks = (p.rows + p.chunk - 1) // p.chunk
    tap, row = task // chunks, task % chunks * p.chunk
    source = p.source + tap // p.across * p.down_stride + tap % p.across * p.across_stride
    block = Block(
        source + row * p.row_stride,
        p.target + (tap * p.rows + row) * p.width,
        p.row_stride,
        p.column_stride,
        f.minimum(p.chunk, p.rows - row),
        p.columns,
        p.width,
        p.depth * p.width,
    )
    f.call(p.copy, *block)
    return f


@generator
def _pack_squares(transposed: bool) -> KernelWriter:
    f = KernelWriter("pack squares", [POINTER] * 2 + [INT] * 6)
    p = Block(*f.parameters)
    # The source is walked along its lines, whichever way they lie.
    lines, length = (p.columns, p.rows) if transposed else (p.rows, p.columns)
    line_stride = p.column_stride if transposed else p.row_stride
    with f.loop(0, lines, LANES) as line:
        starts = [p.source + f.minimum(line + i, lines - 1) * line_stride for i in range(LANES)]
        with f.loop(0, length, LANES) as along:
            row, column = (along, line) if transposed else (line, along)
            target = _place(f, p, row, column)
            f.prefetch(*(start + (along + line_stride * LANES) for start in starts))
            for whole in f.either((along + LANES <= length) & (line + LANES <= lines)):
                mask = None if whole else f.first_lanes(length - along)
                vectors = [f.load(start + along, mask=mask) for start in starts]
                if transposed:
                    vectors = _transpose(f, vectors)
                # Rows past the end land on the last one, and are then written over.
                for i in reversed(range(LANES)):
                    below = i if whole else f.minimum(i, p.rows - 1 - row)
                    f.store(target + p.width * below, vectors[i])
    return f


@generator
def _pack_elements() -> KernelWriter:
    f = KernelWriter("pack elements", [POINTER] * 2 + [INT] * 6)
    p = Block(*f.parameters)
    with f.loop(0, p.columns) as column:
        source, target = p.source + column * p.column_stride, _place(f, p, 0, column)
        with f.loop(0, p.rows) as row:
            f.store(target + row * p.width, f.load(source + row * p.row_stride, FLOAT))
    return f


def _place(f: KernelWriter, p: Block, row: Any, column: Value) -> Value:
    panel = f.quotient(column, p.width)
    return p.target + (panel * p.panel_stride + (row - panel) * p.width + column)


def _transpose(f: KernelWriter, vectors: Sequence[Value]) -> list[Value]:
    """Swaps ever larger off-diagonal blocks, with shuffles that are one instruction each."""
    rows = list(vectors)
    for base in range(0, LANES, 4):
        a, b, c, d = rows[base : base + 4]
        ab, cd = _interleave(f, a, b, 1), _interleave(f, c, d, 1)
        rows[base : base + 4] = _interleave(f, ab[0], cd[0], 2) + _interleave(f, ab[1], cd[1], 2)
    step = 4
    while step < LANES:
        low = [lane + LANES - step if lane & step else lane for lane in range(LANES)]
        high = [lane + step for lane in low]
        for i in range(LANES):
            if not i & step:
                pair = rows[i], rows[i + step]
                rows[i], rows[i + step] = f.shuffle(*pair, low), f.shuffle(*pair, high)
        step *= 2
    return rows


def _interleave(f: KernelWriter, left: Value, right: Value, run: int) -> list[Value]:
    """The low halves, then the high halves, of each four lanes, taken in turn `run` at a time."""
    pattern = [0, LANES, 1, LANES + 1] if run == 1 else [0, 1, LANES, LANES + 1]
    return [
        f.shuffle(left, right, [base + half + i for base in range(0, LANES, 4) for i in pattern])
        for half in (0, 2)
    ]
