"""Batch and local response normalisation of contiguous float32 arrays, channels last."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, scratch
from evergraph.backends.cpu.kernels.copies import TASK_ELEMENTS, sum_parts, vector_groups, vectors
from evergraph.backends.cpu.kernels.jit import Kernel
from evergraph.backends.cpu.kernels.response_norm import lrn, lrn_gradient
from evergraph.backends.cpu.kernels.writer import FLOAT, VECTOR, KernelWriter, Value, generator

__all__ = ["batch_norm", "batch_norm_gradient", "lrn", "lrn_gradient"]


class _Args(NamedTuple):
    rows: int
    channels: int
    chunk: int
    chunks: int
    epsilon: float
    x: View
    out: View
    scale: View
    mean: View
    variance: View
    sums: View  # Two sums for each chunk of rows and each channel.
    offset: View  # In the gradient, this and the next are the gradients of offset and scale.
    addend: View
    dy: View
    relu_output: View
    ceiling: float


def batch_norm(
    x: View,
    scale: View,
    offset: View,
    out: View,
    mean: View,
    variance: View,
    epsilon: float,
    relu: bool = False,
    addend: View | None = None,
    ceiling: float = 0.0,
) -> list[Call]:
    """Writes the batch's `mean` and biased `variance`, and `out = relu(normalised + addend)`."""
    _check([x, out, addend or x], [scale, offset, mean, variance])
    if not x.shape[-1]:
        return []
    sizes = _sizes(x)
    sums = scratch(2, sizes[3], x.shape[-1])
    args = _Args(
        *sizes,
        float(epsilon),
        x,
        out,
        scale,
        mean,
        variance,
        sums,
        offset,
        addend or x,
        x,
        x,
        ceiling,
    )
    reads = [x, scale, offset, mean, variance, addend or x]
    return [
        _call(_chunk_moments(), args, [x], [sums]),
        _call(_join_moments(), args, [sums], [mean, variance], tasks=1),
        _call(_normalize(relu, addend is not None, bool(ceiling)), args, reads, [out]),
    ]


def batch_norm_gradient(
    x: View,
    dy: View,
    scale: View,
    mean: View,
    variance: View,
    dx: View,
    dscale: View,
    doffset: View,
    epsilon: float,
    relu_output: View | None = None,
    ceiling: float = 0.0,
) -> list[Call]:
    """Takes the biased variance. With `relu_output`, dy counts only where that is positive."""
    gate = relu_output or dy
    _check([x, dy, dx, gate], [scale, mean, variance, dscale, doffset])
    if not x.shape[-1]:
        return []
    sizes, relu = _sizes(x), relu_output is not None
    sums = scratch(2, sizes[3], x.shape[-1])
    args = _Args(
        *sizes,
        float(epsilon),
        x,
        dx,
        scale,
        mean,
        variance,
        sums,
        doffset,
        dscale,
        dy,
        gate,
        ceiling,
    )
    first = sums.reshaped(*sums.shape[1:])
    reads = [x, dy, gate, mean, variance]
    return [
        _call(_chunk_errors(relu, bool(ceiling)), args, reads, [sums]),
        sum_parts(first, doffset),
        sum_parts(first.shifted(first.size), dscale),
        _call(_input_gradient(relu, bool(ceiling)), args, [*reads, scale, doffset, dscale], [dx]),
    ]


def _check(arrays: list[View], per_channel: list[View]) -> None:
    shape = arrays[0].shape
    if any(view.shape != shape or not view.is_contiguous for view in arrays) or any(
        view.shape != shape[-1:] or not view.is_contiguous for view in per_channel
    ):
        raise ValueError(f"Batch norm needs contiguous arrays of {shape} and of {shape[-1:]}.")


def _sizes(x: View) -> tuple[int, int, int, int]:
    channels = x.shape[-1]
    rows, chunk = x.size // channels, min(max(32, TASK_ELEMENTS // channels), 1024)
    return rows, channels, chunk, -(-rows // chunk)


def _call(
    kernel: Kernel, args: _Args, reads: list[View], writes: list[View], tasks: int | None = None
) -> Call:
    used = {view.buffer for view in reads + writes}
    # A view that this call doesn't use may have no memory yet.
    words = [0 if isinstance(arg, View) and arg.buffer not in used else arg for arg in args]
    tasks = args.chunks if tasks is None else tasks
    return Call(kernel, words, tasks, [v.buffer for v in reads], [v.buffer for v in writes])


class _Columns:
    """A few vectors of channels, in the rows of one task."""

    def __init__(
        self, f: KernelWriter, p: Any, channel: Value, group: list[tuple[int, Any]]
    ) -> None:
        self.f, self.p, self.channel, self.group = f, p, channel, group
        self.first = f.parameters[1] * p.chunk
        self.stop = f.minimum(self.first + p.chunk, p.rows)

    def load(self, array: Value, start: Any = 0) -> list[Value]:
        address = array + (self.channel + start)
        return [self.f.load(address + offset, mask=mask) for offset, mask in self.group]

    def store(self, array: Value, start: Any, values: list[Value]) -> None:
        address = array + (self.channel + start)
        for value, (offset, mask) in zip(values, self.group):
            self.f.store(address + offset, value, mask)

    def zeros(self) -> list[Any]:
        return [self.f.variable(0.0, VECTOR) for _ in self.group]

    def store_sums(self, which: int, sums: list[Any]) -> None:
        start = (self.p.chunks * which + self.f.parameters[1]) * self.p.channels
        self.store(self.p.sums, start, [total.get() for total in sums])

    def inverse_deviations(self) -> list[Value]:
        return [1.0 / self.f.math("sqrt", v + self.p.epsilon) for v in self.load(self.p.variance)]

    def errors(self, row: Value, relu: bool, capped: bool) -> list[Value]:
        errors = self.load(self.p.dy, row)
        if not relu:
            return errors
        gates = self.load(self.p.relu_output, row)
        if capped:
            errors = [self.f.select(g < self.p.ceiling, e, 0.0) for g, e in zip(gates, errors)]
        return [self.f.select(gate > 0.0, error, 0.0) for gate, error in zip(gates, errors)]

    @contextmanager
    def rows(self) -> Iterator[Value]:
        channels = self.p.channels
        with self.f.loop(self.first * channels, self.stop * channels, channels) as start:
            yield start


def _columns(f: KernelWriter, p: Any) -> Iterator[_Columns]:
    for channel, group in vector_groups(f, 0, p.channels):
        yield _Columns(f, p, channel, group)


@generator
def _chunk_moments() -> KernelWriter:
    """Squares are taken about the chunk's own mean, so a large mean costs no precision."""
    f = KernelWriter("batch norm moments")
    p = f.arguments(_Args)
    for columns in _columns(f, p):
        sums, squares = columns.zeros(), columns.zeros()
        with columns.rows() as row:
            for total, x in zip(sums, columns.load(p.x, row)):
                total.add(x)
        count = f.convert("sitofp", columns.stop - columns.first, FLOAT)
        means = [total.get() / count for total in sums]
        with columns.rows() as row:
            for total, x, mean in zip(squares, columns.load(p.x, row), means):
                deviation = x - mean
                total.add(deviation * deviation)
        columns.store_sums(0, sums)
        columns.store_sums(1, squares)
    return f


@generator
def _join_moments() -> KernelWriter:
    f = KernelWriter("batch norm statistics")
    p = f.arguments(_Args)
    rows = f.convert("sitofp", p.rows, FLOAT)
    for channel, mask in vectors(f, 0, p.channels):
        total, squares, sums = f.variable(0.0, VECTOR), f.variable(0.0, VECTOR), p.sums + channel
        with f.loop(0, p.chunks) as chunk:
            total.add(f.load(sums + chunk * p.channels, mask=mask))
        mean = total.get() / rows
        with f.loop(0, p.chunks) as chunk:
            count = f.convert("sitofp", f.minimum(p.chunk, p.rows - chunk * p.chunk), FLOAT)
            shift = f.load(sums + chunk * p.channels, mask=mask) / count - mean
            own = f.load(sums + (p.chunks + chunk) * p.channels, mask=mask)
            squares.add(own + shift * shift * count)
        f.store(p.mean + channel, mean, mask)
        f.store(p.variance + channel, squares.get() / rows, mask)
    return f


@generator
def _normalize(relu: bool, adds: bool, capped: bool) -> KernelWriter:
    f = KernelWriter("batch norm")
    p = f.arguments(_Args)
    for columns in _columns(f, p):
        gains = [s * i for s, i in zip(columns.load(p.scale), columns.inverse_deviations())]
        means, offsets = columns.load(p.mean), columns.load(p.offset)
        with columns.rows() as row:
            terms = zip(columns.load(p.x, row), means, gains, offsets)
            results = [(x - mean) * gain + offset for x, mean, gain, offset in terms]
            if adds:
                results = [y + addend for y, addend in zip(results, columns.load(p.addend, row))]
            results = [f.maximum(0.0, y) if relu else y for y in results]
            if capped:
                results = [f.select(y > p.ceiling, p.ceiling, y) for y in results]
            columns.store(p.out, row, results)
    return f


@generator
def _chunk_errors(relu: bool, capped: bool) -> KernelWriter:
    f = KernelWriter("batch norm gradient sums")
    p = f.arguments(_Args)
    for columns in _columns(f, p):
        sums, products, means = columns.zeros(), columns.zeros(), columns.load(p.mean)
        with columns.rows() as row:
            terms = zip(columns.errors(row, relu, capped), columns.load(p.x, row), means)
            for total, product, (error, x, mean) in zip(sums, products, terms):
                total.add(error)
                product.add(error * (x - mean))
        for product, inverse in zip(products, columns.inverse_deviations()):
            product.set(product.get() * inverse)
        columns.store_sums(0, sums)
        columns.store_sums(1, products)
    return f


@generator
def _input_gradient(relu: bool, capped: bool) -> KernelWriter:
    f = KernelWriter("batch norm gradient")
    p = f.arguments(_Args)
    rows = f.convert("sitofp", p.rows, FLOAT)
    for columns in _columns(f, p):
        inverses, means = columns.inverse_deviations(), columns.load(p.mean)
        gains = [scale * inverse for scale, inverse in zip(columns.load(p.scale), inverses)]
        levels = [doffset / rows for doffset in columns.load(p.offset)]
        slopes = [dscale * i / rows for dscale, i in zip(columns.load(p.addend), inverses)]
        with columns.rows() as row:
            terms = zip(
                columns.errors(row, relu, capped), columns.load(p.x, row), means, levels, slopes
            )
            centred = [e - level - (x - mean) * slope for e, x, mean, level, slope in terms]
            columns.store(p.out, row, [error * gain for error, gain in zip(centred, gains)])
    return f
