"""Depthwise convolutions, with arguments as in `convolutions`.

A filter is [height, width, channels, multiplier], and the output has channels * multiplier.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evergraph.backends.cpu.kernels import windows
from evergraph.backends.cpu.kernels.calls import Call, View, constant, scratch
from evergraph.backends.cpu.kernels.copies import sum_parts, vector_groups
from evergraph.backends.cpu.kernels.products import matmul
from evergraph.backends.cpu.kernels.windows import Pads, Walk
from evergraph.backends.cpu.kernels.writer import VECTOR, KernelWriter, generator

Sizes = Sequence[int]


def conv2d(x: View, w: View, out: View, strides: Sizes, dilations: Sizes, pads: Pads) -> list[Call]:
    geometry = _geometry(x, w, out, strides, dilations, pads)
    calls, x = _repeat_channels(x, w.shape[3])
    return calls + windows.gather(_forward(), x, out, geometry, w)


def conv2d_input_gradient(
    dy: View, w: View, dx: View, strides: Sizes, dilations: Sizes, pads: Pads
) -> list[Call]:
    geometry, multiplier = _geometry(dx, w, dy, strides, dilations, pads), w.shape[3]
    if multiplier == 1:
        return windows.scatter(_backward(False), dx, dy, geometry, w)
    repeated = scratch(*dx.shape[:3], dy.shape[3])
    ones = constant(np.ones((multiplier, 1), np.float32))
    calls = windows.scatter(_backward(False), repeated, dy, geometry, w)
    return calls + matmul(repeated.reshaped(dx.size, multiplier), ones, dx.reshaped(dx.size, 1))


def conv2d_filter_gradient(
    x: View, dy: View, dw: View, strides: Sizes, dilations: Sizes, pads: Pads
) -> list[Call]:
    geometry = _geometry(x, dw, dy, strides, dilations, pads)
    calls, x = _repeat_channels(x, dw.shape[3])
    per_image = scratch(x.shape[0], dw.size)
    calls += windows.scatter(_backward(True), x, dy, geometry, per_image, to_other=True)
    return [*calls, sum_parts(per_image, dw)]


def _geometry(
    x: View, w: View, y: View, strides: Sizes, dilations: Sizes, pads: Pads
) -> windows.Geometry:
    if (w.shape[2], w.shape[2] * w.shape[3]) != (x.shape[3], y.shape[3]) or not w.is_contiguous:
        raise ValueError(f"A contiguous filter from {x.shape} to {y.shape} can't be {w.shape}.")
    return windows.check(x, y, w.shape[:2], strides, dilations, pads)


def _repeat_channels(x: View, multiplier: int) -> tuple[list[Call], View]:
    if multiplier == 1:
        return [], x
    repeated = scratch(*x.shape[:3], x.shape[3] * multiplier)
    ones = constant(np.ones((1, multiplier), np.float32))
    return matmul(x.reshaped(x.size, 1), ones, repeated.reshaped(x.size, multiplier)), repeated


@generator
def _forward() -> KernelWriter:
    f = KernelWriter("depthwise")
    walk = Walk(f, dilated=True)
    p = walk.args
    with walk.outputs() as output:
        for channel, group in vector_groups(f, 0, p.channels):
            sums = [f.variable(0.0, VECTOR) for _ in group]
            with walk.taps() as (pixel, tap):
                x, w = p.x + (pixel * p.channels + channel), p.other + (tap * p.channels + channel)
                for total, (offset, mask) in zip(sums, group):
                    total.add(f.load(x + offset, mask=mask) * f.load(w + offset, mask=mask))
            target = p.y + (output * p.channels + channel)
            for total, (offset, mask) in zip(sums, group):
                f.store(target + offset, total.get(), mask)
    return f


@generator
def _backward(to_filter: bool) -> KernelWriter:
    f = KernelWriter("depthwise filter gradient" if to_filter else "depthwise input gradient")
    walk = Walk(f, scatters=True, dilated=True, clears=not to_filter)
    p = walk.args
    filter = p.other
    if to_filter:
        walk.clear(filter, p.window_height * p.window_width)
        filter += walk.image * p.window_height * p.window_width * p.channels
    with walk.outputs() as output:
        for channel, group in vector_groups(f, walk.first_channel, walk.channel_stop):
            source = p.y + (output * p.channels + channel)
            errors = [f.load(source + offset, mask=mask) for offset, mask in group]
            with walk.taps() as (pixel, tap):
                x, w = p.x + (pixel * p.channels + channel), filter + (tap * p.channels + channel)
                factor, target = (x, w) if to_filter else (w, x)
                for error, (offset, mask) in zip(errors, group):
                    term = error * f.load(factor + offset, mask=mask)
                    f.store(target + offset, f.load(target + offset, mask=mask) + term, mask)
    return f
