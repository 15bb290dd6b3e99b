"""Up to three nested axes walked as one: the rows of an image, or the taps of a filter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from evergraph.backends.cpu.kernels.tiles import MOST_ROWS
from evergraph.backends.cpu.kernels.writer import INT, POINTER, KernelWriter, generator
from evergraph.ir.sizes import (
    same,
)

MOST_AXES = 3
_ENDLESS = 1 << 40


class Nest(NamedTuple):
    middle_size: int
    inner_size: int
    outer_stride: int
    middle_stride: int
    inner_stride: int


def linear(stride: int) -> Nest:
    return Nest(1, _ENDLESS, 0, 0, stride)


def merged(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest (size, stride) pairs that visit the same offsets in the same order."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides):
        if size > 1:
            if axes and same(axes[-1][1], size * stride):
                size *= axes.pop()[0]
            axes.append((size, stride))
    return axes


def nest(shape: Sequence[int], strides: Sequence[int]) -> Nest:
    axes = merged(shape, strides)
    if len(axes) <= 1:
        return linear(axes[0][1] if axes else 0)
    outer, middle, inner = [(1, 0)] * (MOST_AXES - len(axes)) + axes
    return Nest(middle[0], inner[0], outer[1], middle[1], inner[1])


@generator
def list_offsets() -> KernelWriter:
    """Writes the offsets of `count` positions from `first`, then MOST_ROWS repeats of the last."""
    f = KernelWriter("list offsets", [POINTER, POINTER, INT, INT])
    words, table, first, count = f.parameters
    axes = f.arguments(Nest, words)
    run = first // axes.inner_size
    inner = f.variable(first % axes.inner_size)
    middle, outer = f.variable(run % axes.middle_size), f.variable(run // axes.middle_size)
    written, offset = f.variable(0), f.variable(0)
    with f.repeat(lambda: written.get() < count):
        start = outer.get() * axes.outer_stride + middle.get() * axes.middle_stride
        offset.set(start + (inner.get() - 1) * axes.inner_stride)
        end = f.minimum(count, written.get() + axes.inner_size - inner.get())
        with f.loop(written.get(), end) as i:
            offset.add(axes.inner_stride)
            f.store(f.word_address(table, i), offset.get())
        written.set(end)
        inner.set(0)
        middle.add(1)
        with f.when(middle.get().equals(axes.middle_size)):
            middle.set(0)
            outer.add(1)
    for extra in range(MOST_ROWS):
        f.store(f.word_address(table, count + extra), offset.get())
    return f
