"""Rules for products, convolutions, pools and normalisations, which call native routines."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes
from evergraph.graph import Operation
from evergraph.ops.neural.geometry import channels_first, geometry, spatial
from evergraph.runtime.compiler.arrays import Array, combine
from evergraph.runtime.compiler.lowering.registry import LIBRARY_OPS, Tracer, in_float32, lowers
from evergraph.runtime.native import (
    blas,
    convolutions,
    depthwise,
    normalization,
    pooling,
    products,
    response_norm,
)
from evergraph.runtime.native.jit import HAS_BFLOAT16_PRODUCTS
from evergraph.runtime.program import Step

Sizes = Sequence[int]


def call(
    routine: Callable[..., Any], inputs: Sequence[Array], *shapes: Sizes, **options: Any
) -> list[Array]:
    first = inputs[0]
    results = [(tuple(shape), first.view.dtype) for shape in shapes]
    made = first.flow.routine(
        routine, [each.contiguous().view for each in inputs], results, **options
    )
    return [first.viewing(view) for view in made]


def check(holds: bool) -> None:
    if not holds:
        raise ValueError("The shapes do not fit")


def _flipped(x: Array, flip: bool) -> Array:
    return x.permute([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]) if flip else x


def _as_operand(x: Array) -> Array:
    if x.dtype is torch.float64:
        return x if blas.is_operand(x.view) else x.contiguous()
    strides = x.view.strides
    return x if min(strides) >= 0 and (1 in strides[-2:] or 1 in x.shape[-2:]) else x.contiguous()


def _in_memory_order(function: Callable[[Array, int], Array], x: Array, axis: int) -> Array:
    """Applies the function to a transposed matrix as it lies, which spares a slow copy."""
    flip = x.view.strides[-2] == 1 and x.view.strides[-1] != 1
    return _flipped(function(_flipped(x, flip), -3 - axis if flip else axis), flip)


def _narrowed(x: Array) -> Array:
    return _in_memory_order(lambda x, axis: combine("bfloat16", x), x, -1)


def _in_pairs(x: Array, axis: int) -> Array:
    """Each element holds two in bfloat16: one from either half of the axis."""

    def paired(x: Array, axis: int) -> Array:
        return combine("pair", *x.split_with_sizes([x.shape[axis] // 2] * 2, axis))

    return _in_memory_order(paired, x, axis)


def _has_product(op: Operation) -> bool:
    return in_float32(op) or (op.outputs[0].dtype is dtypes.float64 and blas.is_available())


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2", when=_has_product, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, a: Array, b: Array) -> Array:
    names = ("transpose_a", "transpose_b") if step.op.type == "MatMul" else ("adj_x", "adj_y")
    check(min(a.ndim, b.ndim) >= 2 and (step.op.type != "MatMul" or a.ndim == b.ndim == 2))
    check(step.op.type != "BatchMatMul" or a.shape[:-2] == b.shape[:-2])
    a, b = (_flipped(x, step.op.attrs[name]) for x, name in zip((a, b), names))
    check(a.shape[-1] == b.shape[-2])
    options = {}
    if tracer.narrows(step.op):
        if HAS_BFLOAT16_PRODUCTS and a.shape[-1] % 2 == 0:
            a, b, options = _in_pairs(a, -1), _in_pairs(b, -2), {"paired": True}
        else:
            a, b = _narrowed(a), _narrowed(b)
    if a.shape[-1] == 1 and not options:
        return a * b
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if not (a.numel() and b.numel()):
        return a.full(shape, 0)
    routine = products.matmul if in_float32(step.op) else blas.matmul
    operands = [_as_operand(a).view, _as_operand(b).view]
    return a.viewing(tracer.flow.routine(routine, operands, [(shape, a.view.dtype)], **options)[0])


class _Layout:
    """The routines are channels-last. Permuting is free, so layers in between cost nothing."""

    def __init__(self, op: Operation) -> None:
        self._first = channels_first(op.attrs.get("data_format"))

    def inward(self, x: Array) -> Array:
        check(x.ndim == 4)
        return x.permute([0, 2, 3, 1]) if self._first else x

    def sizes(self, sizes: Sizes) -> list[int]:
        check(len(sizes) == 4 and min(sizes) >= 0)
        return [sizes[axis] for axis in ((0, 2, 3, 1) if self._first else range(4))]

    def outward(self, x: Array) -> Array:
        return x.permute([0, 3, 1, 2]) if self._first else x


def window_options(axes: Sequence[Any]) -> dict[str, Any]:
    return {
        "strides": tuple(axis.stride for axis in axes),
        "pads": tuple((axis.before, axis.after) for axis in axes),
    }


class _Sliding(_Layout):
    """A window's way over an input of the given sizes, which are in the op's own format."""

    def __init__(self, op: Operation, sizes: Sizes, window: Sizes) -> None:
        super().__init__(op)
        self.input = self.sizes(sizes)
        axes = geometry(sizes, window, op.attrs)
        data_format = op.attrs.get("data_format", "NHWC")
        for name in ("strides", "dilations", "ksize"):
            given = op.attrs.get(name, [1] * 4)
            check(math.prod(given) == math.prod(spatial(given, data_format)))
        self.output = [self.input[0], *(axis.output for axis in axes)]
        self.options = window_options(axes)
        if "ksize" in op.attrs:
            self.options["window"] = tuple(window)
            self.output.append(self.input[3])
        else:
            self.options["dilations"] = tuple(axis.dilation for axis in axes)


def _convolution(op: Operation, sizes: Sizes, filter_sizes: Sizes) -> tuple[Any, _Sliding]:
    check(len(filter_sizes) == 4 and min(filter_sizes) > 0)
    sliding = _Sliding(op, sizes, filter_sizes[:2])
    check(sliding.input[3] == filter_sizes[2])
    is_depthwise = op.type.startswith("Depthwise")
    sliding.output.append(filter_sizes[3] * (filter_sizes[2] if is_depthwise else 1))
    return depthwise if is_depthwise else convolutions, sliding


@lowers("Conv2D", "DepthwiseConv2dNative", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, w: Array) -> Array:
    family, way = _convolution(step.op, x.shape, w.shape)
    return way.outward(*call(family.conv2d, [way.inward(x), w], way.output, **way.options))


@lowers(
    "Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput", when=in_float32, kind=LIBRARY_OPS
)
def _(tracer: Tracer, step: Step, sizes: Sizes, w: Array, dy: Array) -> Array:
    family, way = _convolution(step.op, sizes, w.shape)
    check(way.sizes(dy.shape) == way.output)
    return way.outward(
        *call(family.conv2d_input_gradient, [way.inward(dy), w], way.input, **way.options)
    )


@lowers(
    "Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", when=in_float32, kind=LIBRARY_OPS
)
def _(tracer: Tracer, step: Step, x: Array, sizes: Sizes, dy: Array) -> Array:
    family, way = _convolution(step.op, x.shape, sizes)
    check(way.sizes(dy.shape) == way.output)
    return call(
        family.conv2d_filter_gradient, [way.inward(x), way.inward(dy)], sizes, **way.options
    )[0]


def _pool(op: Operation, sizes: Sizes) -> _Sliding:
    return _Sliding(op, sizes, spatial(op.attrs["ksize"], op.attrs["data_format"]))


def _pools_space(op: Operation) -> bool:
    ksize = op.attrs["ksize"]
    return in_float32(op) and math.prod(ksize) == math.prod(spatial(ksize, op.attrs["data_format"]))


@lowers("MaxPool", "AvgPool", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    way, routine = (
        _pool(step.op, x.shape),
        pooling.max_pool if step.op.type == "MaxPool" else pooling.average_pool,
    )
    return way.outward(*call(routine, [way.inward(x)], way.output, **way.options))


@lowers("MaxPoolGrad", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, y: Array, dy: Array) -> Array:
    way = _pool(step.op, x.shape)
    check(way.sizes(dy.shape) == way.output)
    return way.outward(
        *call(pooling.max_pool_gradient, [way.inward(x), way.inward(dy)], way.input, **way.options)
    )


@lowers("AvgPoolGrad", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, sizes: Sizes, dy: Array) -> Array:
    way = _pool(step.op, sizes)
    check(way.sizes(dy.shape) == way.output)
    return way.outward(
        *call(pooling.average_pool_gradient, [way.inward(dy)], way.input, **way.options)
    )


def _response_options(op: Operation) -> dict[str, Any]:
    return {"radius": op.attrs["depth_radius"]} | {
        name: op.attrs[name] for name in ("bias", "alpha", "beta")
    }


@lowers("LRN", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    check(x.ndim == 4 and step.op.attrs["depth_radius"] >= 0)
    return call(response_norm.lrn, [x], x.shape, **_response_options(step.op))[0]


@lowers("LRNGrad", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, dy: Array, x: Array, y: Array) -> Array:
    check(x.ndim == 4 and dy.shape == x.shape and step.op.attrs["depth_radius"] >= 0)
    return call(response_norm.lrn_gradient, [x, dy], x.shape, **_response_options(step.op))[0]


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", when=in_float32, kind=LIBRARY_OPS)
def _(
    tracer: Tracer, step: Step, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
) -> list[Array]:
    layout, epsilon = _Layout(step.op), step.op.attrs["epsilon"]
    x, reported = layout.inward(x), variance
    check(x.numel() > 0 and scale.shape == offset.shape == x.shape[3:])
    if step.op.attrs["is_training"]:
        y, mean, variance = call(
            normalization.batch_norm,
            [x, scale, offset],
            x.shape,
            scale.shape,
            scale.shape,
            epsilon=epsilon,
        )
        count = x.numel() // x.shape[3]
        reported = variance * (count / max(count - 1, 1))
    else:
        check(mean.shape == variance.shape == scale.shape)
        y = (x - mean) * (scale * (variance + epsilon).rsqrt()) + offset
    return [layout.outward(y), mean, reported, mean, variance, scale.full((), 0)]


@lowers(
    "FusedBatchNormGrad",
    "FusedBatchNormGradV2",
    "FusedBatchNormGradV3",
    when=in_float32,
    kind=LIBRARY_OPS,
)
def _(
    tracer: Tracer,
    step: Step,
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    *spare: Array,
) -> list[Array]:
    layout, epsilon = _Layout(step.op), step.op.attrs["epsilon"]
    x, dy = layout.inward(x), layout.inward(dy)
    check(
        x.numel() > 0
        and x.shape == dy.shape
        and scale.shape == mean.shape == variance.shape == x.shape[3:]
    )
    if step.op.attrs["is_training"]:
        inputs = [x, dy, scale, mean, variance]
        dx, *others = call(
            normalization.batch_norm_gradient,
            inputs,
            x.shape,
            scale.shape,
            scale.shape,
            epsilon=epsilon,
        )
    else:
        inverse = (variance + epsilon).rsqrt()
        dx = dy * (scale * inverse)
        others = [(dy * (x - mean)).reduce("add", [0, 1, 2]) * inverse, dy.reduce("add", [0, 1, 2])]
    return [layout.outward(dx), *others, *[scale.full([0], 0)] * 2]
