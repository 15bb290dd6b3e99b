"""Resizing. Each method is a rule for which source pixels, and how much of each, make a pixel."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import any_width, invalid
from evergraph.ops.images.framing import as_images, height_and_width, pad_to_bounding_box
from evergraph.ops.static import static_ints, static_shape
from evergraph.ops.values import Value

__all__ = [
    "ResizeMethod", "resize_area", "resize_bicubic", "resize_bilinear", "resize_image_with_pad",
    "resize_images", "resize_nearest_neighbor",
]  # fmt: skip

_CORNERS: dict[str, Any] = {"T": attr.REAL, "align_corners": attr.BOOL(False)}
_GRID: dict[str, Any] = {**_CORNERS, "half_pixel_centers": attr.BOOL(False)}
RESIZE_BILINEAR = OpDef("ResizeBilinear(images: T, #size: int32) -> float32", **_GRID)
RESIZE_BICUBIC = OpDef("ResizeBicubic(images: T, #size: int32) -> float32", **_GRID)
RESIZE_NEAREST = OpDef("ResizeNearestNeighbor(images: T, #size: int32) -> T", **_GRID)
RESIZE_AREA = OpDef("ResizeArea(images: T, #size: int32) -> float32", **_CORNERS)
RESIZE_BILINEAR_GRAD = OpDef("ResizeBilinearGrad(grads: float32, original_image: T) -> T", **_GRID)
RESIZE_BICUBIC_GRAD = OpDef("ResizeBicubicGrad(grads: float32, original_image: T) -> T", **_GRID)
RESIZE_NEAREST_GRAD = OpDef("ResizeNearestNeighborGrad(grads: T, #size: int32) -> T", **_GRID)


def _builder(definition: OpDef) -> Any:
    def resize(
        images: TensorLike,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return definition(
            images,
            size,
            align_corners=align_corners,
            half_pixel_centers=half_pixel_centers,
            name=name,
        )

    return resize


resize_bilinear = _builder(RESIZE_BILINEAR)
resize_bicubic = _builder(RESIZE_BICUBIC)
resize_nearest_neighbor = _builder(RESIZE_NEAREST)


def resize_area(
    images: TensorLike, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    return RESIZE_AREA(images, size, align_corners=align_corners, name=name)


class Taps(NamedTuple):
    """Along one axis: a row for each source that a pixel draws on, and a column for each pixel."""

    sources: Value
    weights: Value


# Cubic weights are rounded to this many positions between two pixels.
_CUBIC_STEPS = 1024


def _cubic(places: np.ndarray, old: int, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(-1, 3)[:, None]
    x = np.abs(np.rint((places - np.floor(places)) * _CUBIC_STEPS) / _CUBIC_STEPS - steps)
    a = -0.5 if centred else -0.75
    weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    sources = np.floor(places) + steps
    if centred:
        weights *= (sources >= 0) & (sources < old)
        weights /= weights.sum(0)
    return sources, weights


@functools.lru_cache(1024)
def taps_along(
    method: str, old: int, new: int, align_corners: bool, centred: bool
) -> tuple[np.ndarray, np.ndarray]:
    # In float32, since the rounding decides which pixel is taken.
    ends = align_corners and new > 1
    scale = np.float32(old - ends) / np.float32(new - ends)
    pixels, half = np.arange(new, dtype=np.float32), np.float32(0.5 * centred)
    places = (pixels + half) * scale - half
    if method == "NearestNeighbor":
        sources = np.floor(((pixels + half) * scale).astype(np.float64) + 0.5 * align_corners)[None]
        weights = np.ones_like(sources)
    elif method == "Bilinear":
        sources, part = np.stack([np.floor(places), np.ceil(places)]), places - np.floor(places)
        weights = np.stack([1 - part, part])
    elif method == "Bicubic":
        sources, weights = _cubic(places, old, centred)
    else:
        sources = np.floor(places) + np.arange(np.ceil(scale) + 1)[:, None]
        covered = np.minimum(sources + 1, (pixels + 1) * scale) - np.maximum(sources, places)
        weights = covered.clip(0) / scale if scale else covered * np.nan
    return sources.clip(0, old - 1).astype(np.int64), weights.astype(np.float32)


def both_taps(op: Operation, images: Any, old: Any, new: Any) -> list[Taps]:
    if images.ndim != 4 or len(new) != 2 or min(*old, *new) <= 0:
        raise invalid(
            f"input must be 4-dimensional and of non-zero size, and output dimensions must be "
            f"positive; got shape {list(images.shape)} and size {list(new)}"
        )
    corners, centred = op.attrs["align_corners"], op.attrs.get("half_pixel_centers", False)
    if corners and centred:
        raise invalid("If half_pixel_centers is True, align_corners must be False.")
    method = op.type.removeprefix("Resize").removesuffix("Grad")
    found = (taps_along(method, *sizes, corners, centred) for sizes in zip(old, new))
    return [Taps(*(torch.from_numpy(part).to(images.device) for part in taps)) for taps in found]


def _along(weights: Value, axis: int) -> Value:
    return weights.view(-1, *[1] * (3 - axis))


def _take(images: Value, axis: int, sources: Value) -> Value:
    return any_width(torch.index_select, images, axis, sources)


@RESIZE_NEAREST.kernel
def _(images: Value, size: list[int], *, op: Operation) -> Value:
    rows, columns = both_taps(op, images, images.shape[1:3], size)
    if size[0] < images.shape[1]:
        return _take(_take(images, 1, rows.sources[0]), 2, columns.sources[0])
    return _take(_take(images, 2, columns.sources[0]), 1, rows.sources[0])


@RESIZE_BILINEAR.kernel
def _(images: Value, size: list[int], *, op: Operation) -> Value:
    """Blends as `a + (b - a) * t`, across and then down, which leaves flat areas exact."""
    if "_scale" in op.attrs:  # See runtime/postponing.py.
        images = images.float() * op.attrs["_scale"]
    rows, columns = both_taps(op, images, images.shape[1:3], size)

    def blend(first: Value, second: Value, taps: Taps, axis: int) -> Value:
        return second.sub_(first).mul_(_along(taps.weights[1], axis)).add_(first)

    def across(x: Value) -> Value:
        left, right = (_take(x, 2, each).float() for each in columns.sources)
        return blend(left, right, columns, 2)

    if 2 * size[0] < images.shape[1]:
        top, bottom = (across(_take(images, 1, each)) for each in rows.sources)
    else:
        wide = across(images)
        top, bottom = (_take(wide, 1, each) for each in rows.sources)
    return blend(top, bottom, rows, 1)


@RESIZE_AREA.kernel
@RESIZE_BICUBIC.kernel
def _(images: Value, size: list[int], *, op: Operation) -> Value:
    for axis, taps in enumerate(both_taps(op, images, images.shape[1:3], size), 1):
        parts = (_take(images, axis, s).float().mul_(_along(w, axis)) for s, w in zip(*taps))
        images = functools.reduce(torch.Tensor.add_, parts)
    return images


@RESIZE_NEAREST_GRAD.kernel
def _spread_back(grad: Value, size: Any, *, op: Operation) -> Value:
    for axis, taps in enumerate(both_taps(op, grad, size, grad.shape[1:3]), 1):
        total = grad.new_zeros(*grad.shape[:axis], size[axis - 1], *grad.shape[axis + 1 :])
        for sources, weights in zip(*taps):
            part = grad if op.definition is RESIZE_NEAREST_GRAD else grad * _along(weights, axis)
            total.index_add_(axis, sources, part)
        grad = total
    return grad


def resized_shape(images: Tensor, size: Tensor) -> list[Any]:
    batch, _, _, channels = images.shape.with_rank(4)
    size.shape.merge_with([2])
    return [batch, *(static_ints(size) or [None, None]), channels]


def _grid_of(op: Operation) -> dict[str, Any]:
    return {name: op.attrs[name] for name in ("align_corners", "half_pixel_centers")}


def _size_of(images: Tensor) -> Tensor:
    return convert_to_tensor(list(height_and_width(images)))


def _differentiate(forward: OpDef, backward: OpDef) -> None:
    @forward.gradient
    def _(op: Operation, grad: Tensor) -> list[Any]:
        images = op.inputs[0]
        original = _size_of(images) if forward is RESIZE_NEAREST else images
        return [
            backward(grad, original, **_grid_of(op)) if images.dtype.is_floating else None,
            None,
        ]

    @backward.gradient
    def _(op: Operation, grad: Tensor) -> list[Any]:
        return [forward(grad, _size_of(op.inputs[0]), **_grid_of(op)), None]


for _definition in (
    RESIZE_BILINEAR,
    RESIZE_BICUBIC,
    RESIZE_NEAREST,
    RESIZE_AREA,
    RESIZE_NEAREST_GRAD,
):
    _definition.shape(resized_shape)
for _definition in (RESIZE_BILINEAR_GRAD, RESIZE_BICUBIC_GRAD):
    _definition.shape(lambda grad, images: images.shape)
    _definition.kernel(lambda grad, x, *, op: _spread_back(grad, x.shape[1:3], op=op).to(x.dtype))
_differentiate(RESIZE_BILINEAR, RESIZE_BILINEAR_GRAD)
_differentiate(RESIZE_BICUBIC, RESIZE_BICUBIC_GRAD)
_differentiate(RESIZE_NEAREST, RESIZE_NEAREST_GRAD)


class ResizeMethod:
    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


_METHODS: dict[int | str, OpDef] = {
    key: definition
    for number, (word, definition) in enumerate(
        {
            "bilinear": RESIZE_BILINEAR,
            "nearest": RESIZE_NEAREST,
            "bicubic": RESIZE_BICUBIC,
            "area": RESIZE_AREA,
        }.items()
    )
    for key in (number, word)
}


def resize_images(
    images: TensorLike,
    size: Any,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """An image or a batch of them, stretched to `size = [height, width]`."""
    if method not in _METHODS:
        raise ValueError(
            f"Resize method is not implemented: {method!r}. Use a tf.image.ResizeMethod."
        )

    def resize_batch(batch: Tensor, size: Tensor) -> Tensor:
        return _METHODS[method](batch, size, align_corners=align_corners)

    with name_scope(name, "resize", [images, size]):
        return resized_by(resize_batch, images, size, preserve_aspect_ratio, skip_if_same=True)


def resized_by(
    resize_batch: Callable[[Tensor, Tensor], Tensor], images: Any, size: Any,
    preserve_aspect_ratio: bool, skip_if_same: bool = False,
) -> Tensor:  # fmt: skip
    images = convert_to_tensor(images, name="images")
    if not images.shape:
        raise ValueError(
            "'images' contains no shape. Give its rank with set_shape; "
            "tf.image.decode_image leaves it unknown."
        )
    if len(images.shape) not in (3, 4):
        raise ValueError("'images' must have either 3 or 4 dimensions.")
    try:
        size = convert_to_tensor(size, dtypes.int32, "size")
    except (TypeError, ValueError):
        raise ValueError("'size' must be a 1-D int32 Tensor") from None
    if not size.shape.is_compatible_with([2]):
        raise ValueError("'size' must be a 1-D Tensor of 2 elements: new_height, new_width")
    if preserve_aspect_ratio:
        old = ops.cast(_size_of(images), dtypes.float32)
        scale = ops.reduce_min(ops.cast(size, dtypes.float32) / old)
        size = ops.cast(ops.round(scale * old), dtypes.int32)
    if skip_if_same and static_shape(size) == images.shape[-3:-1]:
        return images
    if len(images.shape) == 4:
        return resize_batch(images, size)
    return ops.squeeze(resize_batch(ops.expand_dims(images, 0), size), [0])


def resize_image_with_pad(
    image: TensorLike,
    target_height: Any,
    target_width: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    def fit(images: Tensor, size: Tensor) -> Tensor:
        resized = resize_images(images, size, method, align_corners)
        is_exact = resized is not images or method == ResizeMethod.NEAREST_NEIGHBOR
        return resized if is_exact else ops.cast(resized, dtypes.float32)

    return padded_to_fit(fit, image, target_height, target_width)


def padded_to_fit(
    resize: Callable[[Tensor, Tensor], Tensor], image: Any, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope(None, "resize_image_with_pad", [image]):
        images = as_images(image)
        old = ops.cast(_size_of(images), dtypes.float32)
        target = ops.cast(ops.stack([target_height, target_width]), dtypes.float32)
        fitted = old / ops.reduce_max(old / target)
        size = ops.cast(ops.floor(fitted), dtypes.int32)
        top, left = ops.unstack(ops.cast(ops.maximum((target - fitted) / 2, 0), dtypes.int32))
        return pad_to_bounding_box(resize(images, size), top, left, target_height, target_width)
