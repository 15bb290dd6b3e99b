"""Cuts a product into blocks that fit the caches and tasks that fill the threads.

Products and convolutions are all `out[batch, row, column] = sum of a[batch, row, k] * b[batch, k,
column]`, where the batch, the row and k may each stand for several axes.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels import nests, packing, tiles
from evergraph.backends.cpu.kernels.calls import Call, View, scratch, thread_count
from evergraph.backends.cpu.kernels.copies import sum_parts
from evergraph.backends.cpu.kernels.jit import LANES, Kernel
from evergraph.backends.cpu.kernels.nests import Nest
from evergraph.backends.cpu.kernels.packing import Packed
from evergraph.backends.cpu.kernels.writer import INT, KernelWriter, Value, generator
from evergraph.ir.sizes import (
    all_same,
    ceil_divide,
    exact_quotient,
    hint,
    hints,
    larger,
    round_up,
    same,
)

_MOST_BLOCK_ROWS = 384
_MOST_BLOCK_DEPTH = 512
_BLOCK_DEPTH = 256
_STREAMED_DEPTH = 32  # Rows of a large unpacked b in flight: about as many as prefetchers follow.
_BLOCK_FLOATS = 32 * 1024  # A block of a and one of b share a level-2 cache with room to spare.
_SMALL_FLOATS = 8 * 1024  # What a level-1 cache holds.
_TASK_WORK = 100_000  # Multiply-adds below which a task is not worth handing to another thread.
_A_WIDTH = 16  # A cache line of a transposed a.


class _Plan(NamedTuple):
    a: View
    b: View
    c: View
    bias: View
    spare: View  # Each thread's room for packed blocks.
    panel: Kernel
    last_panel: Kernel
    list_offsets: Kernel
    pack_a: Kernel
    pack_b: Kernel
    packs_a: bool
    packs_b: bool
    rows: int
    columns: int
    depth: int
    block_rows: int
    block_columns: int
    block_depth: int
    part_depth: int
    parts: int
    width: int
    a_row_stride: int
    a_depth_stride: int
    b_row_stride: int
    b_column_stride: int  # For packed panels, the stride between panels over their width.
    spare_stride: int
    spare_b_offset: int
    flags: int


class _Nests(NamedTuple):
    """These follow the plan in a call's args."""

    a_rows: Any
    a_depth: Any
    c_rows: Any
    a_batch: Any
    b_batch: Any
    c_batch: Any


def contract(
    a: View,
    b: View | Packed,
    out: View,
    batch_axes: int = 0,
    bias: View | None = None,
    relu: bool = False,
    accumulate: bool = False,
    paired: bool = False,
) -> list[Call]:
    """a is [*batch, *rows, *depth], b is [*batch, depth, columns], out is [*batch, *rows, columns].

    The columns of `out` and `bias` are adjacent. A packed b serves the whole batch.
    """
    if not out.size:
        return []
    row_axes = slice(batch_axes, len(out.shape) - 1)
    batch_shape, row_shape = out.shape[:batch_axes], out.shape[row_axes]
    batch, rows, (depth, columns) = math.prod(batch_shape), math.prod(row_shape), b.shape[-2:]
    a_rows = nests.nest(row_shape, a.strides[row_axes])
    a_depth = nests.nest(a.shape[row_axes.stop :], a.strides[row_axes.stop :])
    threads = thread_count()
    # The choices here are right for any sizes, and are made for these.
    items, high, deep, wide = hints((batch, rows, depth, columns))
    work = items * high * deep * max(wide, LANES) + items * (high + deep) * wide * 4
    wanted = 1 if threads == 1 else max(1, min(work // _TASK_WORK, threads))

    parts = 1
    plain = bias is None and not relu and same(batch, 1)
    if wanted > 1 and plain and deep >= max(512, 2 * high, 2 * wide) and out.is_contiguous:
        parts = min(deep // 256, wanted * (2 if work > 200 * wanted * _TASK_WORK else 1))

    calls: list[Call] = []
    width, packs_b, streams_b = tiles.panel_width(wide), False, False
    if isinstance(b, View):
        row_stride, column_stride = b.strides[-2], b.strides[-1] if columns > 1 else 1
        compact = (
            deep * abs(hint(row_stride)) <= _SMALL_FLOATS or abs(hint(row_stride)) <= 2 * width
        )
        if column_stride == 1 and (compact or high <= 2 * tiles.MOST_ROWS):
            streams_b = not compact
            width = min(round_up(wide, LANES), 8 * LANES) if same(rows, 1) else width
        elif high > _MOST_BLOCK_ROWS and parts == 1 and not any(b.strides[:-2]):
            calls, b = packing.pack(b._replace(shape=(depth, columns), strides=b.strides[-2:]))
        else:
            packs_b = True
    if isinstance(b, Packed):
        b_view, row_stride, column_stride, b_batch = b.panels, width, depth, nests.linear(0)
    else:
        b_view, b_batch = b, nests.nest(batch_shape, b.strides[:-2])

    part_depth = -(-depth // parts)
    most_depth = _BLOCK_DEPTH if isinstance(b, View) else _MOST_BLOCK_DEPTH
    block_depth = _even_share(part_depth, _STREAMED_DEPTH if streams_b else most_depth)
    a_strides = a_rows.inner_stride, a_depth.inner_stride
    packs_a = (
        all_same((*a_rows, *a_depth), (*nests.linear(1), *nests.linear(a_strides[1])))
        and abs(hint(a_strides[1] * block_depth)) > 4 * _SMALL_FLOATS
        and wide > 2 * width
    )
    # Large tasks are cut finer, so that a thread whose core is slow or shared hands some over.
    fineness = max(1, min(4, work // (wanted * 10 * _TASK_WORK))) if wanted > 1 else 1
    pieces = -(-wanted * (1 if packs_a or parts > 1 else fineness) // (items * parts))
    block_rows, block_columns = _blocks(rows, columns, block_depth, width, pieces, packs_b)

    spare_a = packs_a * round_up(block_rows, _A_WIDTH) * block_depth
    spare_stride = round_up(spare_a + packs_b * block_columns * block_depth, 32)
    team = threads if wanted > 1 else 1
    spare = scratch(team, spare_stride) if spare_stride else a
    if packs_a:
        a_rows = Nest(1, _A_WIDTH, block_depth * _A_WIDTH, 0, 1)
        a_depth = nests.linear(_A_WIDTH)
    if parts > 1:
        c = scratch(parts, rows, columns)
        c_rows, c_batch = nests.linear(columns), nests.linear(rows * columns)
    else:
        c = out
        c_rows = nests.nest(row_shape, out.strides[row_axes])
        c_batch = nests.nest(batch_shape, out.strides)

    adds = accumulate and parts == 1
    panel, last_panel = tiles.panel_kernels(columns, width, same(rows, 1), paired)
    plan = _Plan(
        a, b_view, c, bias or c, spare, panel, last_panel, nests.list_offsets(),
        packing.packer(0, 1) if packs_a else panel,
        packing.packer(row_stride, column_stride) if packs_b else panel,
        packs_a, packs_b, rows, columns, depth, block_rows, block_columns, block_depth,
        part_depth, parts, width, *a_strides, row_stride, column_stride, spare_stride, spare_a,
        tiles.ACCUMULATE * adds + tiles.ADD_BIAS * (bias is not None) + tiles.RELU * relu,
    )  # fmt: skip
    a_batch = nests.nest(batch_shape, a.strides)
    args = (*plan, *a_rows, *a_depth, *c_rows, *a_batch, *b_batch, *c_batch)
    tasks = batch * parts * -(-rows // block_rows) * -(-columns // block_columns)
    reads = [view.buffer for view in (a, b_view, bias, c if adds else None) if view is not None]
    writes = [c.buffer, spare.buffer] if spare_stride else [c.buffer]
    calls.append(Call(_run_block(), args, tasks, reads, writes, team))
    if parts > 1:
        calls.append(sum_parts(c, out, accumulate))
    return calls


def _blocks(
    rows: int, columns: int, depth: int, width: int, pieces: int, packs_b: bool
) -> tuple[int, int]:
    """The rows and columns of a task, such that there are `pieces` tasks or a multiple."""
    fitting = max(_BLOCK_FLOATS // hint(depth), width)
    most_rows = _MOST_BLOCK_ROWS if packs_b else min(fitting, _MOST_BLOCK_ROWS // 2)
    row_blocks = ceil_divide(rows, most_rows)
    column_blocks = ceil_divide(columns, fitting) if packs_b else 1
    panels = ceil_divide(columns, width)
    if exact_quotient(row_blocks * column_blocks, pieces) is None:
        # Threads should share the smaller operand, and each keep its own piece of the larger.
        is_wide = (hint(columns) > hint(rows) or packs_b) and hint(panels) >= pieces
        if is_wide and hint(row_blocks) < 4 * pieces:
            column_blocks = round_up(column_blocks, pieces)
        else:
            row_blocks = round_up(row_blocks, pieces)
    block_rows = ceil_divide(rows, row_blocks)
    block_rows = round_up(block_rows, tiles.ROW_MULTIPLE // 2 if hint(block_rows) > 100 else 4)
    return block_rows, ceil_divide(panels, column_blocks) * width


def _even_share(total: int, most: int) -> int:
    return larger(1, ceil_divide(total, larger(1, ceil_divide(total, most))))


@generator
def _run_block() -> KernelWriter:
    f = KernelWriter("product")
    p, (args, task, thread) = f.arguments(_Plan), f.parameters
    starts = range(len(_Plan._fields), 1 << 10, len(Nest._fields))
    axes = _Nests(*(f.word_address(args, start) for start in starts[: len(_Nests._fields)]))
    a_rows, c_rows, a_depth = (
        f.allocate(count + tiles.MOST_ROWS, INT)
        for count in (_MOST_BLOCK_ROWS, _MOST_BLOCK_ROWS, _MOST_BLOCK_DEPTH)
    )

    def offset(nest: Value, index: Value) -> Value:
        f.call(p.list_offsets, nest, a_depth, index, 1)
        return f.word(a_depth, 0)

    column_blocks = (p.columns + p.block_columns - 1) // p.block_columns
    row_blocks = (p.rows + p.block_rows - 1) // p.block_rows
    column = task % column_blocks * p.block_columns
    row = task // column_blocks % row_blocks * p.block_rows
    matrix = task // column_blocks // row_blocks
    rows = f.minimum(p.block_rows, p.rows - row)
    columns = f.minimum(p.block_columns, p.columns - column)
    a = p.a + offset(axes.a_batch, matrix // p.parts)
    b = p.b + offset(axes.b_batch, matrix // p.parts) + column * p.b_column_stride
    c = p.c + offset(axes.c_batch, matrix) + column
    spare_a = p.spare + thread * p.spare_stride
    spare_b = spare_a + p.spare_b_offset
    f.call(p.list_offsets, axes.a_rows, a_rows, f.select(p.packs_a, 0, row), rows)
    f.call(p.list_offsets, axes.c_rows, c_rows, row, rows)

    start = f.minimum(matrix % p.parts * p.part_depth, p.depth)
    stop = f.minimum(start + p.part_depth, p.depth)
    # An empty sum still takes one turn, which writes the zeros.
    with f.loop(start, f.maximum(stop, start + 1), p.block_depth) as k:
        depth = f.minimum(p.block_depth, stop - k)
        f.call(p.list_offsets, axes.a_depth, a_depth, f.select(p.packs_a, 0, k), depth)
        with f.when(p.packs_a):
            source = a + row * p.a_row_stride + k * p.a_depth_stride
            strides = p.a_depth_stride, p.a_row_stride
            f.call(
                p.pack_a, source, spare_a, *strides, depth, rows, _A_WIDTH, p.block_depth * _A_WIDTH
            )
        b_block = b + k * p.b_row_stride
        with f.when(p.packs_b):
            strides = p.b_row_stride, p.b_column_stride
            f.call(p.pack_b, b_block, spare_b, *strides, depth, columns, p.width, depth * p.width)
        flags = f.select(k + depth < stop, p.flags & tiles.ACCUMULATE, p.flags)
        flags |= f.select(k > start, tiles.ACCUMULATE, 0)
        with f.loop(0, columns, p.width) as j:
            width = f.minimum(p.width, columns - j)
            panel = tiles.Panel(
                a=f.select(p.packs_a, spare_a, a),
                a_rows=a_rows,
                a_depth=a_depth,
                b=f.select(p.packs_b, spare_b + j * depth, b_block + j * p.b_column_stride),
                c=c + j,
                c_rows=c_rows,
                bias=p.bias + column + j,
                b_stride=f.select(p.packs_b, p.width, p.b_row_stride),
                rows=rows,
                depth=depth,
                columns=width,
                flags=flags,
            )
            f.call(f.select(width < p.width, p.last_panel, p.panel), *panel)
    return f
