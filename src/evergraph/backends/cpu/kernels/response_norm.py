"""Local response normalisation: `x * (bias + alpha * sum of neighbouring x²) ** -beta`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from evergraph.backends.cpu.kernels import jit
from evergraph.backends.cpu.kernels.calls import Call, View, scratch, thread_count
from evergraph.backends.cpu.kernels.copies import TASK_ELEMENTS, vectors, zero_floats
from evergraph.backends.cpu.kernels.writer import VECTOR, KernelWriter, Value, generator

_BLOCK_FLOATS = 1024
_MOST_UNROLLED_RADIUS = 8


class _Args(NamedTuple):
    x: View
    dy: View
    out: View
    spare: View
    spare_stride: int
    pixels: int
    channels: int
    line: int  # A pixel's room in `spare`: its channels, then zeros for windows that overhang.
    block: int
    chunk: int
    radius: int
    bias: float
    alpha: float
    beta: float


def lrn(x: View, out: View, radius: int, bias: float, alpha: float, beta: float) -> list[Call]:
    return _calls(x, None, out, radius, bias, alpha, beta, False)


def lrn_gradient(
    x: View,
    dy: View,
    dx: View,
    radius: int,
    bias: float,
    alpha: float,
    beta: float,
    relu: bool = False,
) -> list[Call]:
    """`relu` goes on through the relu that made x."""
    return _calls(x, dy, dx, radius, bias, alpha, beta, relu)


def _calls(
    x: View,
    dy: View | None,
    out: View,
    radius: int,
    bias: float,
    alpha: float,
    beta: float,
    relu: bool,
) -> list[Call]:
    if radius < 0 or any(v.shape != x.shape or not v.is_contiguous for v in (x, dy or x, out)):
        raise ValueError(f"LRN needs contiguous arrays of {x.shape}, and no negative radius.")
    if not x.size:
        return []
    channels = x.shape[-1]
    pixels, radius = x.size // channels, min(radius, channels - 1)
    line = -(-(channels + radius) // jit.LANES) * jit.LANES
    block, chunk = -(-_BLOCK_FLOATS // line), -(-TASK_ELEMENTS // channels)
    spare = scratch(thread_count(), 2 * (block + 2) * line)
    sizes = (spare.strides[0], pixels, channels, line, block, chunk, radius)
    args = _Args(x, dy or x, out, spare, *sizes, float(bias), float(alpha), float(beta))
    kernel = _kernel(
        dy is not None,
        relu,
        beta if beta in (0.5, 0.75, 1) else None,
        radius if radius <= _MOST_UNROLLED_RADIUS else None,
    )
    reads, writes = [x.buffer, (dy or x).buffer], [out.buffer, spare.buffer]
    return [Call(kernel, args, -(-pixels // chunk), reads, writes, spare.shape[0])]


@generator
def _kernel(gradient: bool, relu: bool, beta: float | None, radius: int | None) -> KernelWriter:
    f = KernelWriter("lrn gradient" if gradient else "lrn")
    p, (_, task, thread) = f.arguments(_Args), f.parameters
    spare = p.spare + thread * p.spare_stride
    zero_floats(f, spare, p.spare_stride)
    squares = spare + p.line
    terms = squares + (p.block + 2) * p.line
    stop = f.minimum((task + 1) * p.chunk, p.pixels)

    def window_sum(centre: Value) -> Value:
        if radius is not None:
            values = [f.load(centre + i) for i in range(-radius, radius + 1)]
            return sum(values[1:], values[0])
        total = f.variable(0.0, VECTOR)
        with f.loop(0 - p.radius, p.radius + 1) as i:
            total.add(f.load(centre + i))
        return total.get()

    # Each pass covers a block of pixels, since a load that straddles recent stores would stall.
    with f.loop(task * p.chunk, stop, p.block) as first:

        def block() -> Iterator[tuple[Value, Value, Value | None]]:
            with f.loop(first, f.minimum(first + p.block, stop)) as pixel:
                for channel, mask in vectors(f, 0, p.channels):
                    yield pixel * p.channels + channel, (pixel - first) * p.line + channel, mask

        for index, place, mask in block():
            x = f.load(p.x + index, mask=mask)
            f.store(squares + place, x * x)
        for index, place, mask in block():
            x = f.load(p.x + index, mask=mask)
            base = window_sum(squares + place) * p.alpha + p.bias
            result = _negative_power(f, base, beta, p.beta)
            result *= f.load(p.dy + index, mask=mask) if gradient else x
            f.store(p.out + index, result, mask)
            if gradient:
                f.store(terms + place, result * x / base, mask)
        if gradient:
            factor = p.alpha * p.beta * 2.0
            for index, place, mask in block():
                x = f.load(p.x + index, mask=mask)
                dx = f.load(p.out + index, mask=mask) - x * factor * window_sum(terms + place)
                f.store(p.out + index, f.select(x > 0.0, dx, 0.0) if relu else dx, mask)
    return f


def _negative_power(f: KernelWriter, base: Value, known: float | None, exponent: Value) -> Value:
    if known == 1:
        return 1.0 / base
    if known is not None:
        root = f.math("sqrt", base)
        return 1.0 / (root if known == 0.5 else root * f.math("sqrt", root))
    sleef, negated = f"Sleef_powf{jit.LANES}_u10", f.cast(0.0 - exponent, VECTOR)
    if jit.LANES == jit.HOST_LANES and jit.find_symbol(sleef):
        return f.external(sleef, VECTOR, base, negated)
    return f.math("pow", base, negated)
