"""Rules for products, convolutions, pools and normalisations, which call native routines."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from evergraph.compiler.arrays import Array, combine
from evergraph.compiler.lowering.filters import is_learned
from evergraph.compiler.lowering.registry import LIBRARY_OPS, Tracer, in_float32, lowers
from evergraph.graph import Operation
from evergraph.ir.refusals import Misfit, Unsupported, expect
from evergraph.ir.sizes import is_symbolic
from evergraph.ir.tasks import sole_writer
from evergraph.ir.views import common_shape, is_shape
from evergraph.ops.neural.geometry import channels_first, geometry, spatial
from evergraph.runtime.program import Step

Sizes = Sequence[int]


def call(routine: str, inputs: Sequence[Array], *shapes: Sizes, **options: Any) -> list[Array]:
    first = inputs[0]
    results = [(tuple(shape), first.view.dtype) for shape in shapes]
    made = first.flow.routine(
        routine, [each.contiguous().view for each in inputs], results, **options
    )
    return [first.viewing(view) for view in made]


def _flipped(x: Array, flip: bool) -> Array:
    return x.transpose(-1, -2) if flip else x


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


@lowers(
    "MatMul",
    "BatchMatMul",
    "BatchMatMulV2",
    when=lambda op: op.outputs[0].dtype.is_floating,
    kind=LIBRARY_OPS,
)
def _(tracer: Tracer, step: Step, a: Array, b: Array) -> Array:
    if not tracer.backend.multiplies(a.view.dtype):
        raise Unsupported(f"products of {a.view.dtype}")
    names = ("transpose_a", "transpose_b") if step.op.type == "MatMul" else ("adj_x", "adj_y")
    expect(min(a.ndim, b.ndim) >= 2 and (step.op.type != "MatMul" or a.ndim == b.ndim == 2))
    expect(step.op.type != "BatchMatMul" or a.shape[:-2] == b.shape[:-2])
    a, b = (_flipped(x, step.op.attrs[name]) for x, name in zip((a, b), names))
    expect(a.shape[-1] == b.shape[-2])
    options: dict[str, Any] = {}
    if tracer.narrows(step.op):
        if tracer.backend.pairs_bfloat16 and a.shape[-1] % 2 == 0:
            a, b, options = _in_pairs(a, -1), _in_pairs(b, -2), {"paired": True}
        else:
            a, b = _narrowed(a), _narrowed(b)
    return product(tracer, a, b, **options)


def product(tracer: Tracer, a: Array, b: Array, **options: Any) -> Array:
    if a.shape[-1] == 1 and not options:
        return a * b
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    expect(all(old in (new, 1) for x in (a, b) for old, new in zip(x.shape[-3::-1], batch[::-1])))
    shape = (*batch, a.shape[-2], b.shape[-1])
    if not (a.numel() and b.numel()):
        return a.full(shape, 0)
    operands = [(x if tracer.backend.is_operand(x.view) else x.contiguous()).view for x in (a, b)]
    return a.viewing(tracer.flow.routine("matmul", operands, [(shape, a.view.dtype)], **options)[0])


class _Layout:
    """The routines are channels-last. Permuting is free, so layers in between cost nothing."""

    def __init__(self, op: Operation) -> None:
        self._first = channels_first(op.attrs.get("data_format"))

    def inward(self, x: Array) -> Array:
        expect(x.ndim == 4)
        return x.permute([0, 2, 3, 1]) if self._first else x

    def sizes(self, sizes: Sizes) -> list[int]:
        expect(len(sizes) == 4 and is_shape(sizes))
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
            expect(math.prod(given) == math.prod(spatial(given, data_format)))
        self.output = [self.input[0], *(axis.output for axis in axes)]
        self.options = window_options(axes)
        if "ksize" in op.attrs:
            self.options["window"] = tuple(window)
            self.output.append(self.input[3])
        else:
            self.options["dilations"] = tuple(axis.dilation for axis in axes)


def exactness(tracer: Tracer, w: Array) -> dict[str, bool]:
    return {} if is_learned(tracer, w.view.buffer) else {"exact": True}


def _convolution(op: Operation, sizes: Sizes, filter_sizes: Sizes) -> tuple[str, _Sliding]:
    expect(len(filter_sizes) == 4 and all(size > 0 for size in filter_sizes))
    sliding = _Sliding(op, sizes, filter_sizes[:2])
    if sliding.input[3] != filter_sizes[2]:
        raise Misfit("a filter that does not span the input's channels")
    is_depthwise = op.type.startswith("Depthwise")
    sliding.output.append(filter_sizes[3] * (filter_sizes[2] if is_depthwise else 1))
    return "depthwise" if is_depthwise else "conv2d", sliding


def _with_equal_pads(tracer: Tracer, sizes: Sizes, options: dict[str, Any]) -> tuple[Sizes, tuple]:
    """Leaves the same padding at both ends in `options`, if the back end needs that. Gives the
    images' sizes with the rest of it, and the index of the images within those."""
    pads = options["pads"]
    is_wanted = tracer.backend.convolves_as_torch and not is_symbolic(*pads[0], *pads[1])
    if not is_wanted or all(before == after for before, after in pads):
        return sizes, ()
    options["pads"] = tuple((min(pair),) * 2 for pair in pads)
    axes = list(zip(sizes[1:3], pads))
    inside = [slice(pair[0] - min(pair), pair[0] - min(pair) + size) for size, pair in axes]
    larger = [size + max(pair) - min(pair) for size, pair in axes]
    return [sizes[0], *larger, sizes[3]], (slice(None), *inside)


def _evenly_padded(tracer: Tracer, x: Array, options: dict[str, Any]) -> Array:
    """A convolution and its filter's gradient thus share one padded copy."""
    sizes, inside = _with_equal_pads(tracer, x.shape, options)
    return call("pad", [x], sizes, top=inside[1].start, left=inside[2].start)[0] if inside else x


@lowers("Conv2D", "DepthwiseConv2dNative", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, w: Array) -> Array:
    family, way = _convolution(step.op, x.shape, w.shape)
    options = way.options | (exactness(tracer, w) if family == "conv2d" else {})
    x = _evenly_padded(tracer, way.inward(x), options)
    return way.outward(*call(family, [x, w], way.output, **options))


@lowers(
    "Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput", when=in_float32, kind=LIBRARY_OPS
)
def _(tracer: Tracer, step: Step, sizes: Sizes, w: Array, dy: Array) -> Array:
    family, way = _convolution(step.op, sizes, w.shape)
    expect(way.sizes(dy.shape) == way.output)
    options = way.options | (exactness(tracer, w) if family == "conv2d" else {})
    sizes, inside = _with_equal_pads(tracer, way.input, options)
    (dx,) = call(f"{family}_input_gradient", [way.inward(dy), w], sizes, **options)
    return way.outward(dx[inside] if inside else dx)


@lowers(
    "Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", when=in_float32, kind=LIBRARY_OPS
)
def _(tracer: Tracer, step: Step, x: Array, sizes: Sizes, dy: Array) -> Array:
    family, way = _convolution(step.op, x.shape, sizes)
    expect(way.sizes(dy.shape) == way.output)
    operands = [_evenly_padded(tracer, way.inward(x), way.options), way.inward(dy)]
    if family == "conv2d" and tracer.backend.convolves_as_torch:
        ohwi = [sizes[3], *sizes[:3]]
        (dw,) = call("conv2d_filter_gradient", operands, ohwi, outputs_first=True, **way.options)
        return dw.permute([1, 2, 3, 0])
    return call(f"{family}_filter_gradient", operands, sizes, **way.options)[0]


def _pool(op: Operation, sizes: Sizes) -> _Sliding:
    return _Sliding(op, sizes, spatial(op.attrs["ksize"], op.attrs["data_format"]))


def _pools_space(op: Operation) -> bool:
    ksize = op.attrs["ksize"]
    return in_float32(op) and math.prod(ksize) == math.prod(spatial(ksize, op.attrs["data_format"]))


@lowers("MaxPool", "AvgPool", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    way, routine = (
        _pool(step.op, x.shape),
        "max_pool" if step.op.type == "MaxPool" else "average_pool",
    )
    return way.outward(*call(routine, [way.inward(x)], way.output, **way.options))


@lowers("MaxPoolGrad", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array, y: Array, dy: Array) -> Array:
    way = _pool(step.op, x.shape)
    expect(way.sizes(dy.shape) == way.output)
    return way.outward(
        *call("max_pool_gradient", [way.inward(x), way.inward(dy)], way.input, **way.options)
    )


@lowers("AvgPoolGrad", when=_pools_space, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, sizes: Sizes, dy: Array) -> Array:
    way = _pool(step.op, sizes)
    expect(way.sizes(dy.shape) == way.output)
    return way.outward(*call("average_pool_gradient", [way.inward(dy)], way.input, **way.options))


def _response_options(op: Operation) -> dict[str, Any]:
    return {"radius": op.attrs["depth_radius"]} | {
        name: op.attrs[name] for name in ("bias", "alpha", "beta")
    }


@lowers("LRN", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, x: Array) -> Array:
    expect(x.ndim == 4 and step.op.attrs["depth_radius"] >= 0)
    return call("lrn", [x], x.shape, **_response_options(step.op))[0]


@lowers("LRNGrad", when=in_float32, kind=LIBRARY_OPS)
def _(tracer: Tracer, step: Step, dy: Array, x: Array, y: Array) -> Array:
    expect(x.ndim == 4 and dy.shape == x.shape and step.op.attrs["depth_radius"] >= 0)
    return call("lrn_gradient", [x, dy], x.shape, **_response_options(step.op))[0]


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", when=in_float32, kind=LIBRARY_OPS)
def _(
    tracer: Tracer, step: Step, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
) -> list[Array]:
    layout, epsilon = _Layout(step.op), step.op.attrs["epsilon"]
    x, reported = layout.inward(x), variance
    expect(x.numel() > 0 and scale.shape == offset.shape == x.shape[3:])
    if step.op.attrs["is_training"]:
        y, mean, variance = call(
            "batch_norm",
            [x, scale, offset],
            x.shape,
            scale.shape,
            scale.shape,
            epsilon=epsilon,
        )
        count = x.numel() // x.shape[3]
        reported = variance * (variance.full((), count) / max(count - 1, 1))
    else:
        expect(mean.shape == variance.shape == scale.shape)
        factor = scale * (variance + epsilon).rsqrt()
        # The first form can fold into a convolution. The second suits inputs far from zero.
        is_convolved = getattr(sole_writer(x.view), "operation", None) == "conv2d"
        y = x * factor + (offset - mean * factor) if is_convolved else (x - mean) * factor + offset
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
    expect(
        x.numel() > 0
        and x.shape == dy.shape
        and scale.shape == mean.shape == variance.shape == x.shape[3:]
    )
    if step.op.attrs["is_training"]:
        inputs = [x, dy, scale, mean, variance]
        dx, *others = call(
            "batch_norm_gradient",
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
