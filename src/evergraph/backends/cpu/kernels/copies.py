"""Small kernels that move memory for the others: padding, stacking and adding up parts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, scratch
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.backends.cpu.kernels.writer import (
    BOOL,
    FLOAT,
    POINTER,
    VECTOR,
    KernelWriter,
    Value,
    generator,
)
from evergraph.ir.sizes import (
    hint,
)

TASK_ELEMENTS = 1 << 14


def vectors(f: KernelWriter, start: Any, stop: Value) -> Iterator[tuple[Value, Value | None]]:
    """`for i, mask in vectors(...)` writes a loop over whole vectors, then a masked last one."""
    end = stop - ((stop - start) & (LANES - 1))
    with f.loop(start, end, LANES) as index:
        yield index, None
    with f.when(end < stop):
        yield end, f.first_lanes(stop - end)


def vector_groups(
    f: KernelWriter, start: Any, stop: Value
) -> Iterator[tuple[Value, list[tuple[int, Value | None]]]]:
    """Like `vectors`, but four at a time while it can: an index, and each one's offset and mask."""
    end = stop - ((stop - start) & (4 * LANES - 1))
    with f.loop(start, end, 4 * LANES) as index:
        yield index, [(i * LANES, None) for i in range(4)]
    for index, mask in vectors(f, end, stop):
        yield index, [(0, mask)]


def copy_floats(f: KernelWriter, target: Value, source: Value, count: Value) -> None:
    f.intrinsic("memcpy.p0.p0.i64", "void", target, source, count * 4, f.cast(0, BOOL))


def zero_floats(f: KernelWriter, target: Value, count: Value) -> None:
    f.intrinsic("memset.p0.i64", "void", target, f.cast(0, "i8"), count * 4, f.cast(0, BOOL))


class _Parts(NamedTuple):
    parts: View
    out: View
    terms: int
    size: int
    accumulate: bool


def sum_parts(parts: View, out: View, accumulate: bool = False) -> Call:
    """Adds up `parts` along its first axis, in order. Both views are contiguous."""
    args = _Parts(parts, out, parts.shape[0], out.size, accumulate)
    reads = [parts.buffer, out.buffer] if accumulate else [parts.buffer]
    return Call(_sum_parts(), args, -(-out.size // TASK_ELEMENTS), reads, [out.buffer])


@generator
def _sum_parts() -> KernelWriter:
    f = KernelWriter("sum parts")
    p, start = f.arguments(_Parts), f.parameters[1] * TASK_ELEMENTS
    for i, mask in vectors(f, start, f.minimum(p.size, start + TASK_ELEMENTS)):
        total = f.variable(0.0, VECTOR)
        with f.when(p.accumulate):
            total.set(f.load(p.out + i, mask=mask))
        with f.loop(0, p.terms) as part:
            total.add(f.load(p.parts + part * p.size + i, mask=mask))
        f.store(p.out + i, total.get(), mask)
    return f


class _Padding(NamedTuple):
    source: View
    target: View
    source_rows: int
    source_length: int
    target_rows: int
    target_length: int
    top: int
    left: int
    all_rows: int
    chunk: int


def pad_images(images: View, top: int, left: int, height: int, width: int) -> tuple[Call, View]:
    """Sets contiguous NHWC `images` at (top, left) in new ones of zeros, cropping what is over."""
    count, rows, columns, channels = images.shape
    padded = scratch(count, height, width, channels)
    length = width * channels
    chunk = TASK_ELEMENTS // max(hint(length), 1) + 1
    sizes = (rows, columns * channels, height, length, top, left * channels, count * height, chunk)
    args = _Padding(images, padded, *sizes)
    return Call(_pad(), args, -(-count * height // chunk), [images.buffer], [padded.buffer]), padded


@generator
def _pad() -> KernelWriter:
    f = KernelWriter("pad")
    p = f.arguments(_Padding)
    first = f.parameters[1] * p.chunk
    start = f.minimum(f.maximum(p.left, 0), p.target_length)
    stop = f.maximum(f.minimum(p.left + p.source_length, p.target_length), start)
    with f.loop(first, f.minimum(first + p.chunk, p.all_rows)) as index:
        target, row = p.target + index * p.target_length, index % p.target_rows - p.top
        for inside in f.either((row >= 0) & (row < p.source_rows)):
            if not inside:
                zero_floats(f, target, p.target_length)
                continue
            source = p.source + (index // p.target_rows * p.source_rows + row) * p.source_length
            zero_floats(f, target, start)
            copy_floats(f, target + start, source + (start - p.left), stop - start)
            zero_floats(f, target + stop, p.target_length - stop)
    return f


class _Stack(NamedTuple):
    target: View
    rows: int
    columns: int


def stack_rows(matrices: Sequence[View]) -> tuple[Call, View]:
    """Joins matrices of one shape, and any strides, into a contiguous one, each below the last."""
    rows, columns = matrices[0].shape
    joined = scratch(len(matrices) * rows, columns)
    args = [*_Stack(joined, rows, columns), *(x for m in matrices for x in (m, *m.strides))]
    reads = [matrix.buffer for matrix in matrices]
    threads = int(hint(joined.size) < 2 * TASK_ELEMENTS)
    return Call(_stack(), args, len(matrices), reads, [joined.buffer], threads), joined


@generator
def _stack() -> KernelWriter:
    f = KernelWriter("stack")
    p, (args, task, _) = f.arguments(_Stack), f.parameters
    entry = f.word_address(args, task * 3 + len(_Stack._fields))
    matrix, row_stride, column_stride = (
        f.word(entry, 0, POINTER),
        *(f.word(entry, i) for i in (1, 2)),
    )
    with f.loop(0, p.rows) as row:
        source, target = matrix + row * row_stride, p.target + (task * p.rows + row) * p.columns
        for dense in f.either(column_stride.equals(1)):
            if dense:
                copy_floats(f, target, source, p.columns)
            else:
                with f.loop(0, p.columns) as column:
                    f.store(target + column, f.load(source + column * column_stride, FLOAT))
    return f
