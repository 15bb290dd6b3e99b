"""PyTorch's layers, and the image helpers that ONNX has an op for."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from evergraph.export.onnx.arithmetic import cast
from evergraph.export.onnx.arrays import Rows, full, tensor
from evergraph.export.onnx.graphs import FUNCTIONS, Symbol, function, node, nodes


def _each(x: Symbol, value: Any) -> list[int]:
    return list(value) if isinstance(value, Sequence) else [value] * (x.ndim - 2)


def _window(x: Symbol, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> dict[str, Any]:
    return {
        "strides": _each(x, stride),
        "pads": _each(x, padding) * 2,
        "dilations": _each(x, dilation),
    }


@function("conv1d", "conv2d", "conv3d")
def _(x: Symbol, *weights: Symbol, groups: int = 1, **window: Any) -> Symbol:
    return node("Conv", x, *weights, group=groups, **_window(x, **window))


@function("conv_transpose2d", "conv_transpose3d")
def _(
    x: Symbol, *weights: Symbol, output_padding: Any = 0, groups: int = 1, **window: Any
) -> Symbol:
    options = _window(x, **window) | {"output_padding": _each(x, output_padding), "group": groups}
    return node("ConvTranspose", x, *weights, **options)


@function("max_pool2d", "max_pool3d")
def _(x: Symbol, size: Any, ceil_mode: bool = False, **window: Any) -> Symbol:
    options = _window(x, **window) | {"kernel_shape": _each(x, size), "ceil_mode": int(ceil_mode)}
    return cast(node("MaxPool", x if x.dtype.is_floating_point else x.double(), **options), x.dtype)


@function("avg_pool2d", "avg_pool3d")
def _(
    x: Symbol,
    size: Any,
    stride: Any,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Symbol:
    window = {"strides": _each(x, stride), "pads": _each(x, padding) * 2}
    options = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
    return node("AveragePool", x, kernel_shape=_each(x, size), **window, **options)


@function("linear")
def _(x: Any, weight: Symbol, bias: Symbol) -> Symbol:
    return node("Gemm", x, weight, bias, transB=1) if x.ndim == 2 else x @ weight.T + bias


@function("batch_norm")
def _(x: Symbol, *parts: Any, eps: float) -> Symbol:
    mean, variance, scale, offset = parts[:4]
    if mean is None:
        mean, variance = FUNCTIONS["channel_moments"](x)
    return node("BatchNormalization", x, scale, offset, mean, variance, epsilon=eps)


@function("layer_norm")
def _(x: Symbol, sizes: Any, scale: Symbol, offset: Symbol, eps: float) -> Symbol:
    return node("LayerNormalization", x, scale, offset, epsilon=eps)


@function("instance_norm")
def _(x: Symbol, weight: Symbol, bias: Symbol, eps: float) -> Symbol:
    return node("InstanceNormalization", x, weight, bias, epsilon=eps)


@function("local_response_norm")
def _(x: Symbol, size: int, alpha: float, beta: float, k: float) -> Symbol:
    return node("LRN", x, size=size, alpha=alpha, beta=beta, bias=k)


@function("cross_entropy")
def _(logits: Symbol, labels: Any, reduction: str) -> Symbol:
    return -logits.log_softmax(-1).gather(1, labels[:, None])[:, 0]


def _resize(x: Symbol, size: Sequence[Any], grid: str, **options: Any) -> Symbol:
    wanted = [*x.shape[:2], *size]
    options["coordinate_transformation_mode"] = grid
    return node("Resize", x, None, None, tensor(wanted), sizes=wanted, **options)


function("resize_bilinear")(functools.partial(_resize, grid="asymmetric", mode="linear"))


@function("interpolate")
def _(x: Symbol, size: Sequence[Any], mode: str, align_corners: bool = False) -> Symbol:
    if mode == "bilinear":
        return _resize(x, size, "align_corners" if align_corners else "half_pixel", mode="linear")
    pairs = list(zip(x.sizes[2:], size))
    if all(
        old and isinstance(new, int) and math.log2(new / old).is_integer() for old, new in pairs
    ):
        return _resize(x, size, "asymmetric", mode="nearest", nearest_mode="floor")
    # At other ratios, a runtime's own rounding would choose other pixels.
    return FUNCTIONS["resize_nearest"](x, size)


def _suppressed(boxes: Symbol, scores: Symbol, most: Any, overlap: Any, least: Any) -> Any:
    limits = [cast(each, torch.float32).reshape(1) for each in (overlap, least)]
    like = Symbol("", torch.int64, (None, 3))
    given = boxes.float(), scores.float(), tensor([most]), *limits
    return nodes("NonMaxSuppression", *given, likes=[like])[0]


@function("non_max_suppression")
def _(boxes: Any, scores: Any, most: Any, overlap: Any, least: Any = -math.inf) -> Symbol:
    return _suppressed(boxes[None], scores[None, None], most, overlap, least)[:, 2].int()


@function("suppress_each")
def _(boxes: Symbol, scores: Any, *limits: Any) -> Symbol:
    kept = Rows(_suppressed(boxes, scores[:, None], *limits)[:, ::2], -1)
    return full(scores.shape, 0).index_put(kept, full([], 1)) > 0
