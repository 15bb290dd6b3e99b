"""A few rows times a matrix too large for the caches, which is read once, from front to back.

Tiles would walk down its columns, and no prefetcher follows that at the memory's full speed.
"""

from __future__ import annotations

from typing import NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, scratch, thread_count
from evergraph.backends.cpu.kernels.copies import vectors, zero_floats
from evergraph.backends.cpu.kernels.writer import FLOAT, VECTOR, KernelWriter, generator
from evergraph.ir.sizes import ceil_divide, hint, is_symbolic, same

_MOST_ROWS = 4
_LEAST_FLOATS = 1 << 18
_MOST_SUMS = 1 << 15  # They stay in a cache while the matrix passes.
_GROUP = 4  # Rows of the matrix that are added in at once.


class _Args(NamedTuple):
    a: View
    b: View
    sums: View  # [part, row, column]
    out: View
    bias: View
    a_down: int
    a_across: int
    b_down: int
    out_down: int
    depth: int
    columns: int
    part_depth: int
    parts: int
    has_bias: bool
    relu: bool


def multiply(a: View, b: View, out: View, bias: View | None, relu: bool) -> list[Call] | None:
    """Gives None if the operands don't suit."""
    (depth, columns), rows = b.shape[-2:], out.shape[-2]
    if len(out.shape) != 2 or is_symbolic(rows) or rows > _MOST_ROWS or not same(b.strides[1], 1):
        return None
    if hint(b.size) < _LEAST_FLOATS or not 64 <= hint(columns) <= _MOST_SUMS // rows:
        return None
    parts = thread_count()
    sums = scratch(parts, rows, columns)
    sizes = *a.strides, b.strides[0], out.strides[0], depth, columns, ceil_divide(depth, parts)
    args = _Args._make((a, b, sums, out, bias or out, *sizes, parts, bias is not None, relu))
    adding = args._replace(out=sums, bias=sums)
    ending = args._replace(a=sums, b=sums)
    return [
        Call(_add_rows(rows), adding, parts, [a.buffer, b.buffer], [sums.buffer]),
        Call(_finish(rows), ending, 1, [sums.buffer, args.bias.buffer], [out.buffer]),
    ]


@generator
def _add_rows(rows: int) -> KernelWriter:
    f = KernelWriter("streamed product")
    p, part = f.arguments(_Args), f.parameters[1]
    sums = p.sums + part * rows * p.columns
    zero_floats(f, sums, p.columns * rows)
    start = f.minimum(part * p.part_depth, p.depth)
    stop = f.minimum(start + p.part_depth, p.depth)
    whole = stop - (stop - start) % _GROUP
    for first, last, group in ((start, whole, _GROUP), (whole, stop, 1)):
        with f.loop(first, last, group) as k:
            lines = [p.b + (k + i) * p.b_down for i in range(group)]
            places = [
                [(k + i) * p.a_across + p.a_down * r for i in range(group)] for r in range(rows)
            ]
            factors = [[f.cast(f.load(p.a + at, FLOAT), VECTOR) for at in row] for row in places]
            for j, mask in vectors(f, 0, p.columns):
                f.prefetch(
                    *(lines[0] + (p.b_down * group + j * group + 16 * i) for i in range(group))
                )
                values = [f.load(line + j, mask=mask) for line in lines]
                for r, row_factors in enumerate(factors):
                    total = f.load(place := sums + (p.columns * r + j), mask=mask)
                    for factor, value in zip(row_factors, values):
                        total = f.math("fmuladd", factor, value, total)
                    f.store(place, total, mask)
    return f


@generator
def _finish(rows: int) -> KernelWriter:
    f = KernelWriter("sum of streamed parts")
    p = f.arguments(_Args)
    with f.loop(0, rows) as r:
        for j, mask in vectors(f, 0, p.columns):
            total = f.variable(0.0, VECTOR)
            with f.loop(0, p.parts) as part:
                total.add(f.load(p.sums + ((part * rows + r) * p.columns + j), mask=mask))
            with f.when(p.has_bias):
                total.add(f.load(p.bias + j, mask=mask))
            result = f.select(p.relu, f.maximum(0.0, total.get()), total.get())
            f.store(p.out + (r * p.out_down + j), result, mask)
    return f
