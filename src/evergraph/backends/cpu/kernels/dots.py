"""Products with a very thin side, as dot products: tiles would leave most of their lanes empty."""

from __future__ import annotations

from typing import NamedTuple

from evergraph.backends.cpu.kernels import nests
from evergraph.backends.cpu.kernels.calls import Call, View
from evergraph.backends.cpu.kernels.copies import TASK_ELEMENTS, vectors
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.backends.cpu.kernels.writer import FLOAT, VECTOR, KernelWriter, generator
from evergraph.ir.sizes import (
    hint,
    hints,
)

_THIN, _GROUP = 3, 4


class _Args(NamedTuple):
    """The long side has many lines of `depth` adjacent floats, and the thin side has few."""

    long: View
    thin: View
    out: View
    bias: View
    has_bias: bool
    relu: bool
    accumulate: bool
    depth: int
    chunk: int
    long_batch: int
    thin_batch: int
    out_batch: int
    long_count: int
    long_stride: int
    long_out: int
    long_bias: int
    thin_count: int
    thin_stride: int
    thin_out: int
    thin_bias: int


def multiply(
    a: View, b: View, out: View, bias: View | None, relu: bool, accumulate: bool
) -> list[Call] | None:
    """Takes operands with the batch axes of `out`; gives None if they don't suit."""
    (rows, columns), depth = out.shape[-2:], a.shape[-1]
    if (
        min(hints((rows, columns))) > _THIN
        or hint(depth) < LANES
        or not a.strides[-1] == b.strides[-2] == 1
    ):
        return None
    batches = [nests.merged(out.shape[:-2], view.strides) or [(1, 0)] for view in (a, b, out)]
    if max(map(len, batches)) > 1:
        return None
    (batch, a_batch), (_, b_batch), (_, out_batch) = (axes[0] for axes in batches)
    long, thin = (a, a_batch), (b, b_batch)
    long_side, thin_side = (rows, a.strides[-2], out.strides[-2], 0), (columns, b.strides[-1], 1, 1)
    if hint(columns) > hint(rows):
        long, thin, long_side, thin_side = thin, long, thin_side, long_side
    chunk = -(-TASK_ELEMENTS // (hint(depth) * _GROUP)) * _GROUP
    views = long[0], thin[0], out, bias or a
    options = bias is not None, relu, accumulate, depth, chunk, long[1], thin[1], out_batch
    args = _Args._make((*views, *options, *long_side, *thin_side))
    reads = [view.buffer for view in (a, b, bias or a, out if accumulate else a)]
    threads = int(hint(out.size * depth) < 2 * TASK_ELEMENTS)
    return [Call(_dots(), args, batch * -(-long_side[0] // chunk), reads, [out.buffer], threads)]


@generator
def _dots() -> KernelWriter:
    f = KernelWriter("dot products")
    p, task = f.arguments(_Args), f.parameters[1]
    chunks = (p.long_count + p.chunk - 1) // p.chunk
    item, start = task // chunks, task % chunks * p.chunk
    stop = f.minimum(start + p.chunk, p.long_count)
    long, out = p.long + item * p.long_batch, p.out + item * p.out_batch
    results = f.allocate(_GROUP)
    with f.loop(start, stop, _GROUP) as first, f.loop(0, p.thin_count) as j:
        lines = [long + f.minimum(first + i, stop - 1) * p.long_stride for i in range(_GROUP)]
        thin = p.thin + (item * p.thin_batch + j * p.thin_stride)
        sums = [f.variable(0.0, VECTOR) for _ in lines]
        for k, mask in vectors(f, 0, p.depth):
            factor = f.load(thin + k, mask=mask)
            f.prefetch(
                *(lines[0] + (p.long_stride * _GROUP + k * _GROUP + 16 * i) for i in range(_GROUP))
            )
            for total, line in zip(sums, lines):
                total.add(f.load(line + k, mask=mask) * factor)
        for index, total in enumerate(sums):
            f.store(results + index, f.lane_sum(total.get()))
        with f.loop(first, f.minimum(first + _GROUP, stop)) as i:
            target = out + (i * p.long_out + j * p.thin_out)
            result = f.variable(f.load(results + (i - first), FLOAT))
            with f.when(p.accumulate):
                result.add(f.load(target, FLOAT))
            with f.when(p.has_bias):
                result.add(f.load(p.bias + (i * p.long_bias + j * p.thin_bias), FLOAT))
            f.store(target, f.select(p.relu, f.maximum(0.0, result.get()), result.get()))
    return f
