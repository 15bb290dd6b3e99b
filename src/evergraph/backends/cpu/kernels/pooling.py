"""Pooling of contiguous float32 NHWC images. `pads` is ((top, bottom), (left, right))."""

from __future__ import annotations

from collections.abc import Sequence

from evergraph.backends.cpu.kernels import windows
from evergraph.backends.cpu.kernels.calls import Call, View
from evergraph.backends.cpu.kernels.copies import vector_groups
from evergraph.backends.cpu.kernels.windows import Pads, Walk
from evergraph.backends.cpu.kernels.writer import (
    FLOAT,
    INT_VECTOR,
    VECTOR,
    KernelWriter,
    Value,
    generator,
)

Sizes = Sequence[int]


def max_pool(x: View, out: View, window: Sizes, strides: Sizes, pads: Pads) -> list[Call]:
    return windows.gather(_pool(True), x, out, _geometry(x, out, window, strides, pads))


def average_pool(x: View, out: View, window: Sizes, strides: Sizes, pads: Pads) -> list[Call]:
    """Padding is left out of the average."""
    return windows.gather(_pool(False), x, out, _geometry(x, out, window, strides, pads))


def max_pool_gradient(
    x: View, dy: View, dx: View, window: Sizes, strides: Sizes, pads: Pads, relu: bool = False
) -> list[Call]:
    """A window's first maximum takes its gradient. `relu` goes on through the relu that made x."""
    if dx.shape != x.shape or not x.is_contiguous:
        raise ValueError(f"The gradient of contiguous images of {x.shape} can't be {dx.shape}.")
    geometry = _geometry(dx, dy, window, strides, pads)
    return windows.scatter(_max_gradient(relu), dx, dy, geometry, x)


def average_pool_gradient(
    dy: View, dx: View, window: Sizes, strides: Sizes, pads: Pads
) -> list[Call]:
    return windows.scatter(_average_gradient(), dx, dy, _geometry(dx, dy, window, strides, pads))


def _geometry(x: View, y: View, window: Sizes, strides: Sizes, pads: Pads) -> windows.Geometry:
    if x.shape[3] != y.shape[3]:
        raise ValueError(f"Pooling keeps the channels, but {x.shape} is to give {y.shape}.")
    return windows.check(x, y, window, strides, (1, 1), pads)


def _beats(value: Value, best: Value) -> Value:
    return (value > best) | value.differs(value)


@generator
def _pool(maximum: bool) -> KernelWriter:
    f = KernelWriter("max pool" if maximum else "average pool")
    walk = Walk(f)
    p = walk.args
    with walk.outputs() as output:
        for channel, group in vector_groups(f, 0, p.channels):
            results = [f.variable(float("-inf") if maximum else 0.0, VECTOR) for _ in group]
            with walk.taps() as (pixel, _):
                source = p.x + (pixel * p.channels + channel)
                for result, (offset, mask) in zip(results, group):
                    value, so_far = f.load(source + offset, mask=mask), result.get()
                    if maximum:
                        result.set(f.select(_beats(value, so_far), value, so_far))
                    else:
                        result.set(so_far + value)
            count = f.convert("sitofp", walk.tap_count(), FLOAT)
            target = p.y + (output * p.channels + channel)
            for result, (offset, mask) in zip(results, group):
                f.store(target + offset, result.get() if maximum else result.get() / count, mask)
    return f


@generator
def _max_gradient(relu: bool) -> KernelWriter:
    f = KernelWriter("max pool gradient")
    walk = Walk(f, scatters=True)
    p = walk.args
    with walk.outputs() as output:
        for channel, group in vector_groups(f, walk.first_channel, walk.channel_stop):
            bests = [f.variable(float("-inf"), VECTOR) for _ in group]
            winners = [f.variable(walk.first_tap()) for _ in group]
            with walk.taps() as (pixel, tap):
                source = p.other + (pixel * p.channels + channel)
                here = f.cast(f.convert("trunc", tap, "i32"), INT_VECTOR)
                for best, winner, (offset, mask) in zip(bests, winners, group):
                    value = f.load(source + offset, mask=mask)
                    better = _beats(value, best.get())
                    best.set(f.select(better, value, best.get()))
                    winner.set(f.select(better, here, winner.get()))
            source = p.y + (output * p.channels + channel)
            errors = [f.load(source + offset, mask=mask) for offset, mask in group]
            if relu:
                errors = [f.select(best.get() > 0.0, e, 0.0) for best, e in zip(bests, errors)]
            with walk.taps() as (pixel, tap):
                target = p.x + (pixel * p.channels + channel)
                here = f.cast(f.convert("trunc", tap, "i32"), INT_VECTOR)
                for error, winner, (offset, mask) in zip(errors, winners, group):
                    share = f.select(winner.get().equals(here), error, 0.0)
                    f.store(target + offset, f.load(target + offset, mask=mask) + share, mask)
    return f


@generator
def _average_gradient() -> KernelWriter:
    f = KernelWriter("average pool gradient")
    walk = Walk(f, scatters=True)
    p = walk.args
    with walk.outputs() as output:
        count = f.convert("sitofp", walk.tap_count(), FLOAT)
        for channel, group in vector_groups(f, walk.first_channel, walk.channel_stop):
            source = p.y + (output * p.channels + channel)
            shares = [f.load(source + offset, mask=mask) / count for offset, mask in group]
            with walk.taps() as (pixel, _):
                target = p.x + (pixel * p.channels + channel)
                for share, (offset, mask) in zip(shares, group):
                    f.store(target + offset, f.load(target + offset, mask=mask) + share, mask)
    return f
