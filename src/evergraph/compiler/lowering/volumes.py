"""Rules for three-dimensional convolutions and pools, in terms of the two-dimensional routines.

A convolution folds the slices that its window covers into the channels, and so does its input's
gradient where the depth has no stride. A pool goes over height and width, then over depth.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from evergraph.compiler import functions
from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.filling import padded, placed
from evergraph.compiler.lowering.neural import Sizes, call, exactness, window_options
from evergraph.compiler.lowering.registry import LIBRARY_OPS, Tracer, in_float32, lowers
from evergraph.graph import Operation
from evergraph.ir.refusals import expect
from evergraph.ops.neural.geometry import geometry
from evergraph.runtime.program import Step


def _is_usual(op: Operation) -> bool:
    windows = [op.attrs.get(name, [1]) for name in ("strides", "dilations", "ksize")]
    is_spatial = all(each[0] == each[-1] == 1 for each in windows)
    return in_float32(op) and op.attrs["data_format"] == "NDHWC" and is_spatial


def _is_filled(*sizes: int) -> bool:
    return all(size > 0 for size in sizes)


class _Folding:
    def __init__(self, op: Operation, sizes: Sizes, filter_sizes: Sizes) -> None:
        expect(len(sizes) == len(filter_sizes) == 5 and _is_filled(*sizes, *filter_sizes))
        expect(sizes[4] == filter_sizes[3])
        self._sizes, (taps, height, width, inner, outer) = sizes, filter_sizes
        self._depth, *plane = axes = geometry(sizes, filter_sizes[:3], op.attrs)
        self.output = (sizes[0], *(axis.output for axis in axes), outer)
        expect(_is_filled(*self.output))
        self.planes = sizes[0] * self._depth.output, *sizes[2:4], taps * inner
        self.plane_output = self.planes[0], *self.output[2:]
        self.plane_filter = height, width, taps * inner, outer
        self.options = window_options(plane) | {"dilations": tuple(a.dilation for a in plane)}
        reach = self._depth.stride * (self._depth.output - 1) + 1
        starts = (tap * self._depth.dilation for tap in range(taps))
        self._slices = [slice(start, start + reach, self._depth.stride) for start in starts]
        self.skips_slices = self._depth.stride > 1

    def fold(self, x: Array) -> Array:
        x = padded(x, [[0, 0], [self._depth.before, self._depth.after], *[[0, 0]] * 3])
        return functions.cat([x[:, each] for each in self._slices], 4).reshape(self.planes)

    def fold_filter(self, w: Array) -> Array:
        return w.permute([1, 2, 0, 3, 4]).reshape(self.plane_filter)

    def fold_gradient(self, dy: Array) -> Array:
        """Beside each slice of the input, the slices of `dy` that its taps reach."""
        expect(dy.shape == self.output)
        (batch, depth, *_), before, last = self._sizes, self._depth.before, self._slices[-1].start
        margins = [last - before, depth + before - self._depth.output]
        dy = padded(dy, [[0, 0], margins, *[[0, 0]] * 3])
        taps = [dy[:, last - each.start : last - each.start + depth] for each in self._slices]
        return functions.cat(taps, 4).reshape(batch * depth, *self.output[2:4], -1)

    def unfold(self, planes: Array) -> Array:
        batch, depth, *rest = self._sizes
        before, whole = self._depth.before, self._depth.before + depth + self._depth.after
        taps = planes.reshape(batch, -1, *rest[:2], len(self._slices), rest[2]).unbind(4)
        parts = (
            placed(tap, [batch, whole, *rest], [slice(None), each])[:, before : before + depth]
            for tap, each in zip(taps, self._slices)
        )
        return functools.reduce(operator.add, parts)

    def as_planes(self, dy: Array) -> Array:
        expect(dy.shape == self.output)
        return dy.reshape(self.plane_output)


@lowers("Conv3D", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, w: Array) -> Array:
    way = _Folding(step.op, x.shape, w.shape)
    inputs = [way.fold(x), way.fold_filter(w)]
    return call("conv2d", inputs, way.plane_output, **way.options, **exactness(tracer, w))[
        0
    ].reshape(way.output)


@lowers("Conv3DBackpropInputV2", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, sizes: Sizes, w: Array, dy: Array) -> Array:
    way = _Folding(step.op, sizes, w.shape)
    options = way.options | exactness(tracer, w)
    if way.skips_slices:
        inputs = [way.as_planes(dy), way.fold_filter(w)]
        return way.unfold(*call("conv2d_input_gradient", inputs, way.planes, **options))
    inputs = [way.fold_gradient(dy), w.permute([1, 2, 3, 0, 4]).reshape(*w.shape[1:4], -1)]
    (dx,) = call("conv2d_input_gradient", inputs, (sizes[0] * sizes[1], *sizes[2:]), **options)
    return dx.reshape(sizes)


@lowers("Conv3DBackpropFilterV2", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, sizes: Sizes, dy: Array) -> Array:
    way = _Folding(step.op, x.shape, sizes)
    inputs = [way.fold(x), way.as_planes(dy)]
    (dw,) = call("conv2d_filter_gradient", inputs, way.plane_filter, **way.options)
    return dw.reshape(*sizes[1:3], sizes[0], *sizes[3:]).permute([2, 0, 1, 3, 4])


_Stage = tuple[Sequence[int], Sequence[int], dict[str, Any]]


def _stages(op: Operation, sizes: Sizes) -> tuple[list[_Stage], tuple[int, ...]]:
    """The input shape, output shape and options of the two pools, and the shape of the result."""
    expect(len(sizes) == 5 and _is_filled(*sizes))
    batch, slices, *_, channels = sizes
    window = op.attrs["ksize"][1:4]
    depth, *plane = geometry(sizes, window, op.attrs)
    pooled = [axis.output for axis in plane]
    area = math.prod(pooled)
    expect(_is_filled(depth.output, *pooled))
    along_depth = {"strides": (depth.stride, 1), "pads": ((depth.before, depth.after), (0, 0))}
    return [
        (
            (batch * slices, *sizes[2:]),
            (batch * slices, *pooled, channels),
            window_options(plane) | {"window": tuple(window[1:])},
        ),
        (
            (batch, slices, area, channels),
            (batch, depth.output, area, channels),
            along_depth | {"window": (window[0], 1)},
        ),
    ], (batch, depth.output, *pooled, channels)


def _pooled(routine: str, x: Array, stage: _Stage) -> Array:
    before, after, options = stage
    return call(routine, [x.reshape(before)], after, **options)[0]


@lowers("MaxPool3D", "AvgPool3D", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    routine = "max_pool" if step.op.type == "MaxPool3D" else "average_pool"
    stages, shape = _stages(step.op, x.shape)
    return functools.reduce(functools.partial(_pooled, routine), stages, x).reshape(shape)


@lowers("MaxPool3DGrad", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, y: Array, dy: Array) -> Array:
    stages, shape = _stages(step.op, x.shape)
    expect(dy.shape == shape)
    inputs = [x, _pooled("max_pool", x, stages[0])]
    for each, (before, after, options) in zip(inputs[::-1], stages[::-1]):
        operands = [each.reshape(before), dy.reshape(after)]
        (dy,) = call("max_pool_gradient", operands, before, **options)
    return dy.reshape(x.shape)


@lowers("AvgPool3DGrad", when=_is_usual, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, sizes: Sizes, dy: Array) -> Array:
    stages, shape = _stages(step.op, sizes)
    expect(dy.shape == shape)
    for before, after, options in stages[::-1]:
        (dy,) = call("average_pool_gradient", [dy.reshape(after)], before, **options)
    return dy.reshape(sizes)
