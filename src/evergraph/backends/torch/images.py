"""The IR's routines on images. Convolutions and pools are the ordinary ops' own kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from evergraph.ops.neural.convolution_ops import CONV_2D, DEPTHWISE, Convolution
from evergraph.ops.neural.geometry import Axis, slide
from evergraph.ops.neural.layouts import from_torch, to_torch
from evergraph.ops.neural.pooling_ops import Pool

ROUTINES: dict[str, Callable[..., Any]] = {}
_NHWC = "NHWC"


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    ROUTINES[function.__name__] = function
    return function


def _axes(x: Tensor, w: Tensor, strides: Any, pads: Any, dilations: Any, **_: Any) -> list[Axis]:
    return list(map(slide, x.shape[1:3], w.shape[:2], strides, dilations, pads))


def _add_convolutions(name: str, kind: Convolution) -> None:
    ROUTINES[name] = lambda x, w, out, **window: [
        kind.convolved(x, w, _axes(x, w, **window), _NHWC)
    ]
    ROUTINES[f"{name}_input_gradient"] = lambda dy, w, dx, **window: [
        kind.input_gradient(dx.shape, w, dy, _axes(dx, w, **window), _NHWC)
    ]

    def filter_gradient(
        x: Tensor, dy: Tensor, dw: Tensor, outputs_first: bool = False, **window: Any
    ) -> Any:
        dw = dw.movedim(0, -1) if outputs_first else dw
        result = kind.filter_gradient(x, dw.shape, dy, _axes(x, dw, **window), _NHWC)
        return [result.movedim(-1, 0) if outputs_first else result]

    ROUTINES[f"{name}_filter_gradient"] = filter_gradient


@routine
def pad(x: Tensor, out: Tensor, top: int, left: int) -> Any:
    bottom, right = out.shape[1] - x.shape[1] - top, out.shape[2] - x.shape[2] - left
    return [F.pad(x, (0, 0, left, right, top, bottom))]


_add_convolutions("conv2d", CONV_2D)
_add_convolutions("depthwise", DEPTHWISE)


def _pool(x: Tensor, window: Sequence[int], strides: Sequence[int], pads: Any) -> Pool:
    padding = "SAME" if any(map(any, pads)) else "VALID"
    return Pool(
        x.shape, {"ksize": [1, *window, 1], "strides": [1, *strides, 1], "padding": padding}
    )


@routine
def max_pool(x: Tensor, out: Tensor, **window: Any) -> Any:
    return [from_torch(_pool(x, **window).maxima(x)[0], _NHWC)]


@routine
def max_pool_gradient(x: Tensor, dy: Tensor, dx: Tensor, **window: Any) -> Any:
    return [from_torch(_pool(x, **window).spread_to_maxima(x, dy), _NHWC)]


@routine
def average_pool(x: Tensor, out: Tensor, **window: Any) -> Any:
    return [from_torch(_pool(x, **window).means(x), _NHWC)]


@routine
def average_pool_gradient(dy: Tensor, dx: Tensor, **window: Any) -> Any:
    return [from_torch(_pool(dx, **window).spread_evenly(dx.shape, dy), _NHWC)]


def _nearby(x: Tensor, radius: int) -> Tensor:
    return F.pad(x, (radius, radius)).unfold(-1, 2 * radius + 1, 1).sum(-1)


@routine
def lrn(x: Tensor, out: Tensor, radius: int, bias: float, alpha: float, beta: float) -> Any:
    return [x * (bias + alpha * _nearby(x * x, radius)) ** -beta]


@routine
def lrn_gradient(
    x: Tensor, dy: Tensor, dx: Tensor, radius: int, bias: float, alpha: float, beta: float
) -> Any:
    norm = bias + alpha * _nearby(x * x, radius)
    direct = dy * norm**-beta
    return [direct - 2 * alpha * beta * x * _nearby(direct * x / norm, radius)]


@routine
def batch_norm(x: Tensor, scale: Tensor, offset: Tensor, *outputs: Tensor, epsilon: float) -> Any:
    variance, mean = torch.var_mean(x, (0, 1, 2), correction=0)
    y = torch.native_batch_norm(
        to_torch(x, _NHWC), scale, offset, mean, variance, False, 0, epsilon
    )
    return from_torch(y[0], _NHWC), mean, variance


@routine
def batch_norm_gradient(
    x: Tensor, dy: Tensor, scale: Tensor, mean: Tensor, variance: Tensor, *_: Tensor, epsilon: float
) -> Any:
    dx, dscale, doffset = torch.ops.aten.native_batch_norm_backward.default(
        to_torch(dy, _NHWC), to_torch(x, _NHWC), scale, None, None, mean,
        (variance + epsilon).rsqrt(), True, epsilon, [True] * 3,
    )  # fmt: skip
    return from_torch(dx, _NHWC), dscale, doffset
