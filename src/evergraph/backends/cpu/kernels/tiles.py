"""The innermost kernel of every product and convolution: a panel of the output, tile by tile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import KernelChoice
from evergraph.backends.cpu.kernels.jit import LANES, REGISTERS, Kernel
from evergraph.backends.cpu.kernels.writer import (
    FLOAT,
    INT,
    POINTER,
    VECTOR,
    KernelWriter,
    Value,
    generator,
)
from evergraph.ir.sizes import (
    ceil_divide,
    is_symbolic,
    smaller,
)

ACCUMULATE, ADD_BIAS, RELU = 1, 2, 4
MOST_ROWS = 8  # Each row of a tile takes a general register, and x86 has few.
ROW_MULTIPLE = 24  # A whole number of tiles, whatever their height.
_SHORT_ROWS = 4
_WIDEST = 3 if REGISTERS == 16 else 4


class Panel(NamedTuple):
    """c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_depth[k]] * b[k * b_stride + j].

    Tables of offsets let one kernel read transposes and image patches in place. The row tables
    go on for MOST_ROWS entries past `rows`, with repeats of a row or with rows that are spare.
    """

    a: Value
    a_rows: Value
    a_depth: Value
    b: Value
    c: Value
    c_rows: Value
    bias: Value
    b_stride: Any
    rows: Any
    depth: Any
    columns: Any
    flags: Any


def tile_rows(vectors: int) -> int:
    """The most rows whose sums fit in registers beside a row of b and an element of a."""
    return min(MOST_ROWS, (REGISTERS - 1 - vectors) // vectors)


@functools.lru_cache(maxsize=4096)
def panel_width(columns: int) -> int:
    """The width that covers `columns` in the fewest cycles."""
    slowness = {1: 1.4, 2: 1.0, 3: 1.02, 4: 1.0} if REGISTERS == 16 else {1: 1.8, 2: 1.15, 3: 1.02}

    def cost(vectors: int) -> float:
        whole, rest = divmod(columns, vectors * LANES)
        last = -(-rest // LANES)
        return whole * vectors * slowness.get(vectors, 1) + last * slowness.get(last, 1)

    needed = max(1, -(-columns // LANES))
    return LANES * (needed if needed <= _WIDEST else min(range(_WIDEST, 1, -1), key=cost))


def panel_kernels(
    columns: int, width: int, one_row: bool = False, paired: bool = False
) -> tuple[Kernel, Any]:
    """The kernels for whole panels of `width`, and for the last panel."""

    def for_width(width: int) -> Kernel:
        vectors = -(-width // LANES)
        return _panel(1 if one_row else tile_rows(vectors), vectors, width < LANES, paired)

    if not is_symbolic(columns):
        return for_width(min(width, columns)), for_width(columns % width or width)
    rest, kernels = columns % width, [for_width(n or 1) for n in range(0, width + 1, LANES)]
    if not is_symbolic(rest):
        return kernels[-1], for_width(rest or width)
    return kernels[-1], KernelChoice(ceil_divide(rest, LANES) * smaller(rest // LANES, 1), kernels)


@generator
def _panel(height: int, vectors: int, masked: bool, paired: bool) -> KernelWriter:
    f = KernelWriter(f"panel {height}x{vectors}", [POINTER] * 7 + [INT] * 5)
    panel = Panel(*f.parameters)
    # The last vector overlaps the one before it, so only a panel narrower than one needs a mask.
    offsets: list[Any] = [i * LANES for i in range(vectors)]
    if vectors > 1:
        offsets[-1] = panel.columns - LANES
    mask = f.first_lanes(panel.columns) if masked else None
    step = _add_paired_products if paired else _add_products
    row = f.variable(0)
    if height > _SHORT_ROWS and vectors > 1:

        def tall_tile_fits() -> Value:
            left = panel.rows - row.get()
            return (left > 2 * _SHORT_ROWS) | (left > _SHORT_ROWS) & (left <= height)

        with f.repeat(tall_tile_fits):
            _tile(f, panel, row.get(), height, offsets, mask, step)
            row.add(height)
        height = _SHORT_ROWS
    with f.loop(row.get(), panel.rows, height) as first:
        _tile(f, panel, first, height, offsets, mask, step)
    return f


def _add_products(f: KernelWriter, total: Value, a: Value, b: Value) -> Value:
    return f.math("fmuladd", a, b, total)


def _add_paired_products(f: KernelWriter, total: Value, a: Value, b: Value) -> Value:
    halves = (f.convert("bitcast", each, f"<{2 * LANES} x bfloat>") for each in (a, b))
    return f.intrinsic("x86.avx512bf16.dpbf16ps.512", VECTOR, total, *halves)


def _tile(
    f: KernelWriter,
    panel: Panel,
    first: Value,
    height: int,
    offsets: list[Any],
    mask: Value | None,
    step: Callable[..., Value],
) -> None:
    a_rows = [panel.a + f.word(panel.a_rows, first + i) for i in range(height)]
    sums = [[f.variable(0.0, VECTOR) for _ in offsets] for _ in range(height)]
    b_row = f.variable(panel.b)
    with f.loop(0, panel.depth) as k:
        a_offset = f.word(panel.a_depth, k)
        b = [f.load(b_row.get() + offset, mask=mask) for offset in offsets]
        for a_row, row_sums in zip(a_rows, sums):
            a = f.cast(f.load(a_row + a_offset, FLOAT), VECTOR)
            for total, b_vector in zip(row_sums, b):
                total.set(step(f, total.get(), a, b_vector))
        b_row.add(panel.b_stride)

    c_rows = [panel.c + f.word(panel.c_rows, first + i) for i in range(height)]
    cells = [
        (total, c_row + offset)
        for c_row, row_sums in zip(c_rows, sums)
        for total, offset in zip(row_sums, offsets)
    ]
    # All loads come before any store, since rows may repeat and vectors may overlap.
    with f.when((panel.flags & ACCUMULATE).differs(0)):
        for total, address in cells:
            total.add(f.load(address, mask=mask))
    with f.when((panel.flags & ADD_BIAS).differs(0)):
        for offset, column_sums in zip(offsets, zip(*sums)):
            bias = f.load(panel.bias + offset, mask=mask)
            for total in column_sums:
                total.add(bias)
    with f.when((panel.flags & RELU).differs(0)):
        for total, _ in cells:
            total.set(f.maximum(0.0, total.get()))
    for total, address in cells:
        f.store(address, total.get(), mask)
