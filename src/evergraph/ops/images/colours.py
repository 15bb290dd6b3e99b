"""Intensities and colours: types, colour spaces, and adjustments fixed or random."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.values import Value

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation",
    "convert_image_dtype", "grayscale_to_rgb", "hsv_to_rgb", "per_image_standardization",
    "random_brightness", "random_contrast", "random_hue", "random_saturation", "rgb_to_grayscale",
    "rgb_to_hsv", "rgb_to_yiq", "rgb_to_yuv", "yiq_to_rgb", "yuv_to_rgb",
]  # fmt: skip

_FLOAT = attr.FLOATING(dtypes.float32)


def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    image, new = convert_to_tensor(image, name="image"), dtypes.as_dtype(dtype).base_dtype
    old = image.dtype.base_dtype
    if old is new:
        return ops.identity(image, name)
    if not all(each.kind in "fiu" for each in (old, new)):
        raise TypeError(
            f"dtype must be either floating point or integer, not {old.name} and {new.name}"
        )
    with name_scope(name, "convert_image", [image]) as scope:
        cast = ops.saturate_cast if saturate else ops.cast
        if new.is_floating:
            return (
                ops.cast(image, new, scope)
                if old.is_floating
                else ops.multiply(ops.cast(image, new), 1.0 / old.max, scope)
            )
        if old.is_floating:
            return cast(image * (new.max + 0.5), new, scope)
        if old.max > new.max:
            wide = ops.cast(image, dtypes.int32) if old is dtypes.uint16 else image
            return cast(wide // ((old.max + 1) // (new.max + 1)), new, scope)
        return ops.multiply(cast(image, new), (new.max + 1) // (old.max + 1), scope)


def _as_floats(image: Any, change: Callable[[Tensor], Tensor], saturate: bool = True) -> Tensor:
    """Applies a change that is defined on floats to an image of any type."""
    image = convert_to_tensor(image, name="image")
    if image.dtype.base_dtype in (dtypes.float16, dtypes.float32):
        return change(image)
    changed = change(convert_image_dtype(image, dtypes.float32))
    return convert_image_dtype(changed, image.dtype, saturate)


def per_image_standardization(image: TensorLike) -> Tensor:
    def standardized(x: Tensor) -> Tensor:
        axes = [-1, -2, -3]
        centred = x - ops.reduce_mean(x, axes, True)
        deviation = ops.sqrt(ops.reduce_mean(ops.square(centred), axes, True))
        count = x.shape[-3:].num_elements()
        if count is None:
            least = ops.rsqrt(ops.cast(ops.reduce_prod(ops.shape(x)[-3:]), x.dtype))
        else:
            least = count**-0.5
        return ops.realdiv(centred, ops.maximum(deviation, least), scope)

    with name_scope(None, "per_image_standardization", [image]) as scope:
        image = convert_to_tensor(image, name="image")
        if image.shape and (len(image.shape) < 3 or 0 in image.shape.as_list()[-3:]):
            raise ValueError(
                f"'image' must be at least three-dimensional and not empty: {image.shape}"
            )
        if image.dtype.is_integer and releases.STANDARDIZED_INTEGERS_ARE_FLOATS.accepted:
            image = ops.cast(image, dtypes.float32)
        return _as_floats(image, standardized)


def adjust_brightness(image: TensorLike, delta: Any) -> Tensor:
    with name_scope(None, "adjust_brightness", [image, delta]):
        return _as_floats(image, lambda x: x + ops.cast(delta, x.dtype))


def adjust_gamma(image: TensorLike, gamma: Any = 1, gain: Any = 1) -> Tensor:
    with name_scope(None, "adjust_gamma", [image, gamma, gain]):
        message = "Gamma should be a non-negative real number."
        if has_dtype(gamma):
            gamma = ops.with_dependencies([ops.Assert(gamma >= 0, [message])], gamma)
        elif gamma < 0:
            raise ValueError(message)
        return _as_floats(image, lambda x: gain * x**gamma)


ADJUST_CONTRAST = OpDef("AdjustContrastv2(images: T, contrast_factor: float32) -> T", T=_FLOAT)
ADJUST_HUE = OpDef("AdjustHue(images: T, delta: float32) -> T", T=_FLOAT)
ADJUST_SATURATION = OpDef("AdjustSaturation(images: T, scale: float32) -> T", T=_FLOAT)
RGB_TO_HSV = OpDef("RGBToHSV(images: T) -> T", T=_FLOAT)
HSV_TO_RGB = OpDef("HSVToRGB(images: T) -> T", T=_FLOAT)


def adjust_contrast(images: TensorLike, contrast_factor: Any) -> Tensor:
    with name_scope(None, "adjust_contrast", [images, contrast_factor]):
        return _as_floats(images, lambda x: ADJUST_CONTRAST(x, contrast_factor))


def adjust_hue(image: TensorLike, delta: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "adjust_hue", [image]):
        return _as_floats(image, lambda x: ADJUST_HUE(x, delta), saturate=False)


def adjust_saturation(image: TensorLike, saturation_factor: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "adjust_saturation", [image]):
        return _as_floats(image, lambda x: ADJUST_SATURATION(x, saturation_factor), saturate=False)


def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    return RGB_TO_HSV(images, name=name)


def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    return HSV_TO_RGB(images, name=name)


def _adjusted_shape(images: Tensor, amount: Tensor) -> TensorShape:
    if amount.shape.rank:
        raise ValueError(f"Shape must be rank 0 but is rank {amount.shape.rank}")
    return images.shape.with_rank_at_least(3)


def _three_channels(images: Tensor) -> TensorShape:
    return images.shape[:-1] + images.shape.with_rank_at_least(1)[-1:].merge_with([3])


for _definition in (ADJUST_CONTRAST, ADJUST_HUE, ADJUST_SATURATION):
    _definition.shape(_adjusted_shape)
for _definition in (RGB_TO_HSV, HSV_TO_RGB):
    _definition.shape(_three_channels)
HSV_TO_RGB.no_gradient()


@ADJUST_CONTRAST.kernel
def _(images: Value, factor: Value) -> Value:
    if factor.ndim:
        raise invalid(f"contrast_factor must be scalar: {list(factor.shape)}")
    mean = images.mean((-3, -2), keepdim=True)
    return (images - mean).mul_(factor).add_(mean)


def _planes(images: Value) -> tuple[Value, ...]:
    if images.shape[-1:] != (3,):
        raise invalid(f"input must have 3 channels but has shape {list(images.shape)}")
    return images.movedim(-1, 0).contiguous().unbind()


def _hexagon(images: Value) -> tuple[Value, Value, Value]:
    """The hue in sixths of a turn, the largest channel, and its distance from the smallest."""
    red, green, blue = _planes(images)
    top = torch.maximum(torch.maximum(red, green), blue)
    spread = top - torch.minimum(torch.minimum(red, green), blue)
    others = torch.where(green == top, (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = torch.where(red == top, (green - blue) / spread, others)
    return torch.where(spread > 0, hue % 6, 0), top, spread


def _from_hexagon(hue: Value, top: Value, spread: Value) -> Value:
    dips = (2 - (hue - 3).abs(), (hue - 2).abs() - 1, (hue - 4).abs() - 1)
    return torch.stack([top - spread * dip.clamp(0, 1) for dip in dips], -1)


def _saturation(top: Value, spread: Value) -> Value:
    return torch.where(top > 0, spread / top, 0)


@RGB_TO_HSV.kernel
def _(images: Value) -> Value:
    hue, top, spread = _hexagon(images)
    return torch.stack([hue / 6, _saturation(top, spread), top], -1)


@RGB_TO_HSV.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    x = op.inputs[0]
    to_hue, to_saturation, to_top = ops.split(grad, 3, -1)
    is_top, is_low = (
        ops.one_hot(find(x, -1), 3, dtype=x.dtype) for find in (ops.argmax, ops.argmin)
    )
    top, low = ops.reduce_max(x, -1, True), ops.reduce_min(x, -1, True)
    # Within a sixth of a turn, the hue is the other two channels' difference over the spread.
    sides = ops.roll(is_top, 1, -1) - ops.roll(is_top, 2, -1)
    ratio = ops.div_no_nan(ops.reduce_sum(sides * x, -1, True), top - low)
    hue = ops.div_no_nan(sides - ratio * (is_top - is_low), 6 * (top - low))
    saturation = ops.div_no_nan(is_top * low - is_low * top, top * top)
    return to_hue * hue + to_saturation * saturation + to_top * is_top


@HSV_TO_RGB.kernel
def _(images: Value) -> Value:
    hue, saturation, top = _planes(images)
    return _from_hexagon(hue * 6, top, saturation * top)


@ADJUST_HUE.kernel
def _(images: Value, delta: Value) -> Value:
    hue, top, spread = _hexagon(images)
    return _from_hexagon((hue + 6 * delta.reshape(())) % 6, top, spread)


@ADJUST_SATURATION.kernel
def _(images: Value, scale: Value) -> Value:
    hue, top, spread = _hexagon(images)
    return _from_hexagon(hue, top, (_saturation(top, spread) * scale.reshape(())).clamp(0, 1) * top)


def _drawn_factor(lower: float, upper: float, seed: int | None) -> Tensor:
    if upper <= lower:
        raise ValueError("upper must be > lower.")
    if lower < 0:
        raise ValueError("lower must be non-negative.")
    return ops.random_uniform([], lower, upper, seed=seed)


def _drawn_delta(max_delta: float, seed: int | None) -> Tensor:
    if max_delta < 0:
        raise ValueError("max_delta must be non-negative.")
    return ops.random_uniform([], -max_delta, max_delta, seed=seed)


def random_brightness(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    return adjust_brightness(image, _drawn_delta(max_delta, seed))


def random_contrast(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    return adjust_contrast(image, _drawn_factor(lower, upper, seed))


def random_hue(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    if max_delta > 0.5:
        raise ValueError("max_delta must be <= 0.5.")
    return adjust_hue(image, _drawn_delta(max_delta, seed))


def random_saturation(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    return adjust_saturation(image, _drawn_factor(lower, upper, seed))


def _mixed(images: Any, rows: list[list[float]]) -> Tensor:
    """New channels, each a row's weighted sum of the old ones."""
    images = convert_to_tensor(images, name="images")
    result = ops.tensordot(images, ops.constant(np.transpose(rows), images.dtype), [[-1], [0]])
    result.set_shape(images.shape[:-1] + [len(rows)])
    return result


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "rgb_to_grayscale", [images]):
        return _as_floats(images, lambda x: _mixed(x, [[0.2989, 0.5870, 0.1140]]), saturate=False)


def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "grayscale_to_rgb", [images]) as scope:
        images = convert_to_tensor(images, name="images")
        if not images.shape.with_rank_at_least(2)[-1].is_compatible_with(1):
            raise ValueError("Last dimension of a grayscale image should be size 1.")
        result = ops.concat([images] * 3, -1, scope)
        result.set_shape(images.shape[:-1] + [3])
        return result


_LUMA = [0.299, 0.587, 0.114]


def rgb_to_yiq(images: TensorLike) -> Tensor:
    return _mixed(
        images, [_LUMA, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]]
    )


def yiq_to_rgb(images: TensorLike) -> Tensor:
    return _mixed(
        images,
        [[1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]],
    )


def rgb_to_yuv(images: TensorLike) -> Tensor:
    return _mixed(
        images,
        [_LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]],
    )


def yuv_to_rgb(images: TensorLike) -> Tensor:
    return _mixed(images, [[1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0]])
