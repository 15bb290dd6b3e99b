"""Eight-bit arithmetic. A tensor is its codes, and the floats that its end codes stand for.

Each op works on how many steps its codes lie from zero, as floats, which hold those exactly.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, attr
from evergraph.graph.op_def import keywords_for
from evergraph.graph.registry import OP_DEFS
from evergraph.ops.arrays.packing import rounded

__all__: list[str] = []

_TYPES = attr.one_of(*(each for each in dtypes.ALL if each.is_quantized))
_WINDOW: dict[str, Any] = {"strides": attr.INTS, "padding": attr.one_of("SAME", "VALID")}


class Scale(NamedTuple):
    dtype: Any
    low: float
    high: float

    @property
    def limits(self) -> Any:
        return np.iinfo(self.dtype)

    @property
    def step(self) -> float:
        return (self.high - self.low) / (self.limits.max - self.limits.min)

    @property
    def zero(self) -> float:
        """The code of zero, which may lie outside the type's range."""
        return self.limits.min - (rounded(self.low / self.step) if self.step else 0)

    def steps(self, codes: Any) -> np.ndarray:
        return codes.astype(np.float32 if codes.itemsize < 4 else np.float64) - float(self.zero)

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        return self.steps(codes) * self.step if self.step else np.full(codes.shape, self.low)

    def encoded(self, x: Any) -> tuple[np.ndarray, float, float]:
        steps = rounded(np.asarray(x, np.float64) / self.step) if self.step else np.zeros_like(x)
        return np.clip(steps + self.zero, self.limits.min, self.limits.max), self.low, self.high


def _scale(codes: np.ndarray, low: Any, high: Any) -> Scale:
    return Scale(codes.dtype, low.item(), high.item())


def _decoded(codes: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return _scale(codes, low, high).decoded(codes)


def _as_float_op(op_type: str, op: Operation, role: str, *inputs: Any) -> Any:
    """What the kernel or shape rule of the ordinary op gives, with this op's attributes."""
    twin = copy.copy(op)
    twin.type, twin.definition = op_type, OP_DEFS[op_type]
    twin.attrs = {key: kind.default for key, kind in twin.definition.attrs.items()} | op.attrs
    function = getattr(twin.definition, role)
    return function(*inputs, **keywords_for(function, twin))


def _computed(op_type: str, op: Operation, *inputs: Any) -> np.ndarray:
    values = (torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in inputs)
    return _as_float_op(op_type, op, "kernel_function", *values).numpy()


def _define(signature: str, like: str | None = None, **attrs: Any) -> Callable[[Any], OpDef]:
    """Its first result has the shape that the op `like` gives, or else that of its first input."""
    definition = OpDef(signature, on_host=True, **attrs)
    definition.no_gradient()

    @definition.shape
    def _(*inputs: Tensor, op: Operation) -> Any:
        shape = inputs[0].shape
        if like:
            shape = _as_float_op(like, op, "shape_rule", *inputs[: len(OP_DEFS[like].inputs)])
        return [shape, [], []][-len(op.outputs) :]

    return definition.kernel  # type: ignore[return-value]


def _range(pattern: str, *names: str) -> str:
    """The arguments for each name's two ends, where `pattern` places the end and the name."""
    ends = (pattern.format(end, name) for name in names or [""] for end in ("min", "max"))
    return ", ".join(f"{each}: float32" for each in ends)


def _ends(*names: str) -> str:
    return _range("{}_{}", *names)


def _bounds(*names: str) -> str:
    return _range("{1}_{0}", *names)


def _product(op_type: str) -> Any:
    def kernel(a: Any, b: Any, *ends: Any, op: Operation) -> Any:
        first, second = _scale(a, *ends[:2]), _scale(b, *ends[2:])
        total = _computed(op_type, op, np.asarray(first.steps(a)), np.asarray(second.steps(b)))
        step = first.step * second.step
        return np.rint(total), step * -(2**31), step * (2**31 - 1)

    return kernel


def _sum(headroom: int) -> Any:
    def kernel(a: Any, b: Any, *ends: Any) -> Any:
        most = max(abs(each.item()) for each in ends) * 2**headroom
        return Scale(np.int32, -most, most).encoded(_decoded(a, *ends[:2]) + _decoded(b, *ends[2:]))

    return kernel


_WIDE = _TYPES(dtypes.qint32)
_define(
    f"QuantizedConv2D(input: Tinput, filter: Tfilter, {_ends('input', 'filter')}) -> "
    f"output: out_type, {_ends('output')}",
    "Conv2D", out_type=_WIDE, dilations=attr.INTS([1] * 4), **_WINDOW,
)(_product("Conv2D"))  # fmt: skip
_define(
    f"QuantizedMatMul(a: T1, b: T2, {_ends('a', 'b')}) -> out: Toutput, {_ends('out')}",
    "MatMul", Toutput=_WIDE, transpose_a=attr.BOOL(False), transpose_b=attr.BOOL(False),
    Tactivation=_TYPES(dtypes.quint8),
)(_product("MatMul"))  # fmt: skip
for _name, _kernel in ("Mul", _product("Mul")), ("Add", _sum(14)):
    _signature = f"Quantized{_name}(x: T1, y: T2, {_ends('x', 'y')}) -> z: Toutput, {_ends('z')}"
    _define(_signature, _name, Toutput=_WIDE)(_kernel)
_define(
    f"QuantizedBiasAdd(input: T1, bias: T2, {_ends('input', 'bias')}) -> "
    f"output: out_type, {_ends('out')}"
)(_sum(17))


def _rectifier(ceiling: float) -> Any:
    def kernel(codes: np.ndarray, low: Any, high: Any) -> Any:
        floor, top = _scale(codes, low, high).encoded([0.0, min(ceiling, high.item())])[0]
        return codes.clip(int(floor), int(top) if ceiling < np.inf else None), low, high

    return kernel


for _name, _ceiling in ("Relu", np.inf), ("Relu6", 6.0):
    _define(
        f"Quantized{_name}(features: Tinput, {_ends('features')}) -> "
        f"activations: out_type, {_ends('activations')}",
        out_type=_TYPES(dtypes.quint8),
    )(_rectifier(_ceiling))


def _pool(op_type: str) -> Any:
    def kernel(codes: np.ndarray, low: Any, high: Any, *, op: Operation) -> Any:
        # A mean is rounded down. The margin keeps a whole one from falling short.
        return np.floor(_computed(op_type, op, codes.astype(np.float64)) + 1e-9), low, high

    return kernel


for _name in "MaxPool", "AvgPool":
    _signature = f"Quantized{_name}(input: T, {_ends('input')}) -> output: T, {_ends('output')}"
    _define(_signature, _name, ksize=attr.INTS, **_WINDOW)(_pool(_name))

_define(
    f"QuantizedReshape(tensor: T, #shape: Tshape, {_bounds('input')}) -> "
    f"output: T, {_bounds('output')}",
    "Reshape", Tshape=attr.INDEX(dtypes.int32),
)(lambda codes, shape, low, high: (codes.reshape(shape), low, high))  # fmt: skip


@_define(
    f"QuantizedResizeBilinear(images: T, #size: int32, {_range('{}')}) -> "
    f"resized_images: T, {_bounds('out')}",
    "ResizeBilinear", align_corners=attr.BOOL(False), half_pixel_centers=attr.BOOL(False),
)  # fmt: skip
def _(images: np.ndarray, size: list[int], low: Any, high: Any, *, op: Operation) -> Any:
    resized = _computed("ResizeBilinear", op, images.astype(np.float32), size)
    return resized if images.dtype.kind == "f" else rounded(resized), low, high


@_define(f"RequantizationRange(input: Tinput, {_bounds('input')}) -> {_bounds('output')}")
def _used_range(codes: np.ndarray, low: Any, high: Any) -> Any:
    extremes = np.array([codes.min(), codes.max()] if codes.size else [0, 0], codes.dtype)
    least, most = _decoded(extremes, low, high).astype(np.float32)
    return np.minimum(least, 0), most


_NARROWED = f"output: out_type, {_bounds('output')}"


@_define(f"Requantize(input: Tinput, {_bounds('input', 'requested_output')}) -> {_NARROWED}")
def _narrowed(codes: np.ndarray, low: Any, high: Any, least: Any, most: Any) -> Any:
    """Unlike the other ops, this does not move the range so that zero has a code."""
    if least > 0 or most < least:
        raise errors.InvalidArgumentError.of(
            f"requested_output_min must be <= 0 and <= requested_output_max: {least}, {most}"
        )
    width = float(most) - float(least)
    levels = (_decoded(codes, low, high) - float(least)) * (255 / width if width else 0)
    return np.floor(levels + 0.5).clip(0, 255), least, most


_define(f"QuantizeDownAndShrinkRange(input: Tinput, {_bounds('input')}) -> {_NARROWED}")(
    lambda *inputs: _narrowed(*inputs, *_used_range(*inputs))  # type: ignore[call-arg]
)

_CONCAT = OpDef(
    "QuantizedConcat(#concat_dim: int32, values: N*T, input_mins: N*float32, "
    f"input_maxes: N*float32) -> output: T, {_bounds('output')}",
    on_host=True,
)
_CONCAT.no_gradient()
_CONCAT.shape(
    lambda axis, xs, *ends, op: [_as_float_op("Concat", op, "shape_rule", axis, xs), [], []]
)


@_CONCAT.kernel
def _(axis: int, parts: list[np.ndarray], lows: list[Any], highs: list[Any]) -> Any:
    low, high = min(0.0, *(x.item() for x in lows)), max(x.item() for x in highs)
    joined = np.concatenate(list(map(_decoded, parts, lows, highs)), axis)
    return Scale(parts[0].dtype, low, high).encoded(joined)


@_define(
    f"QuantizedInstanceNorm(x: T, {_bounds('x')}) -> y: T, {_bounds('y')}",
    output_range_given=attr.BOOL(False), given_y_min=attr.FLOAT(0), given_y_max=attr.FLOAT(0),
    variance_epsilon=attr.FLOAT(1e-5), min_separation=attr.FLOAT(1e-3),
)  # fmt: skip
def _(codes: np.ndarray, low: Any, high: Any, *, op: Operation) -> Any:
    x, attrs = _decoded(codes, low, high), op.attrs
    centered = x - x.mean((1, 2), keepdims=True, dtype=np.float64)
    y = centered / np.sqrt(np.mean(centered**2, (1, 2), keepdims=True) + attrs["variance_epsilon"])
    given = attrs["given_y_min"], attrs["given_y_max"]
    least, most = given if attrs["output_range_given"] else (y.min(), y.max())
    return Scale(codes.dtype, least, max(most, least + attrs["min_separation"])).encoded(y)


_PARTS = ", ".join(f"{x}: Tinput, {_bounds(x)}" for x in ("t", "m", "v", "beta", "gamma"))


@_define(
    f"QuantizedBatchNormWithGlobalNormalization({_PARTS}) -> result: out_type, {_bounds('result')}",
    variance_epsilon=attr.FLOAT, scale_after_normalization=attr.BOOL,
)  # fmt: skip
def _(*inputs: Any, variance_epsilon: float, scale_after_normalization: bool) -> Any:
    x, mean, variance, beta, gamma = (_decoded(*inputs[i : i + 3]) for i in range(0, 15, 3))
    factor = (gamma if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    return Scale(np.int32, -(2.0**20), 2.0**20).encoded((x - mean) * factor + beta)
