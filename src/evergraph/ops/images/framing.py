"""Cropping, padding, flipping and turning an image, or a batch of them."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorLike, convert_to_tensor, has_dtype, name_scope
from evergraph.ops.arrays.common import size_along

__all__ = [
    "central_crop", "crop_to_bounding_box", "flip_left_right", "flip_up_down",
    "pad_to_bounding_box", "random_flip_left_right", "random_flip_up_down",
    "resize_image_with_crop_or_pad", "rot90", "transpose_image",
]  # fmt: skip


def as_images(image: Any) -> Tensor:
    """A tensor of rank 3 or 4. One of unknown rank is taken to be a single image."""
    image = convert_to_tensor(image, name="image")
    if not image.shape:
        return ops.ensure_shape(image, [None] * 3)
    if len(image.shape) not in (3, 4):
        raise ValueError(
            f"'image' must have either 3 or 4 dimensions. Its shape is {image.shape}: it must be "
            "at least three-dimensional, with the channels last."
        )
    if 0 in image.shape.as_list()[-3:]:
        raise ValueError(f"all dims of 'image.shape' must be > 0: {image.shape}")
    return image


def height_and_width(images: Tensor) -> tuple[Any, Any]:
    return size_along(images, -3), size_along(images, -2)


def _required(images: Tensor, conditions: dict[str, Any]) -> Tensor:
    """Checks now what is known now, and the rest when the graph runs."""
    checks = []
    if not images.shape[-3:].is_fully_defined():
        filled = ops.reduce_all(ops.shape(images)[-3:] > 0)
        conditions = {"all dims of 'image.shape' must be > 0.": filled} | conditions
    for message, holds in conditions.items():
        if has_dtype(holds):
            checks.append(ops.Assert(holds, [message]))
        elif not holds:
            raise ValueError(message)
    return ops.with_dependencies(checks, images) if checks else images


def _number(value: Any) -> Any:
    return value if has_dtype(value) else int(value)


def _maximum(value: Any, least: int) -> Any:
    return ops.maximum(value, least) if has_dtype(value) else max(value, least)


def _cropped(images: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    batch = len(images.shape) - 3
    return ops.slice(images, [0] * batch + [top, left, 0], [-1] * batch + [height, width, -1])


def _padded(images: Tensor, rows: list[Any], columns: list[Any], sizes: list[Any]) -> Tensor:
    batch = len(images.shape) - 3
    result = ops.pad(images, [[0, 0]] * batch + [rows, columns, [0, 0]])
    known = [ops.constant_value(size) for size in sizes]
    result.set_shape(images.shape[:batch] + known + images.shape[-1:])
    return result


def crop_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope(None, "crop_to_bounding_box", [image]):
        images = as_images(image)
        top, left, rows, columns = map(
            _number, (offset_height, offset_width, target_height, target_width)
        )
        height, width = height_and_width(images)
        conditions = {
            "offset_width must be >= 0.": left >= 0,
            "offset_height must be >= 0.": top >= 0,
            "target_width must be > 0.": columns > 0,
            "target_height must be > 0.": rows > 0,
            "width must be >= target + offset.": width >= columns + left,
            "height must be >= target + offset.": height >= rows + top,
        }
        return _cropped(_required(images, conditions), top, left, rows, columns)


def pad_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope(None, "pad_to_bounding_box", [image]):
        images = as_images(image)
        top, left, rows, columns = map(
            _number, (offset_height, offset_width, target_height, target_width)
        )
        height, width = height_and_width(images)
        bottom, right = rows - top - height, columns - left - width
        conditions = {
            "offset_height must be >= 0": top >= 0,
            "offset_width must be >= 0": left >= 0,
            "width must be <= target - offset": right >= 0,
            "height must be <= target - offset": bottom >= 0,
        }
        return _padded(_required(images, conditions), [top, bottom], [left, right], [rows, columns])


def resize_image_with_crop_or_pad(
    image: TensorLike, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope(None, "resize_image_with_crop_or_pad", [image]):
        rows, columns = _number(target_height), _number(target_width)
        conditions = {
            "target_width must be > 0.": columns > 0,
            "target_height must be > 0.": rows > 0,
        }
        images = _required(as_images(image), conditions)
        height, width = height_and_width(images)
        tall, wide = _maximum(height - rows, 0), _maximum(width - columns, 0)
        short, narrow = _maximum(rows - height, 0), _maximum(columns - width, 0)
        images = _cropped(images, tall // 2, wide // 2, height - tall, width - wide)
        if not any(has_dtype(gap) or gap for gap in (short, narrow)):
            return images
        margins = ([gap // 2, gap - gap // 2] for gap in (short, narrow))
        return _padded(images, next(margins), next(margins), [rows, columns])


def central_crop(image: TensorLike, central_fraction: float) -> Tensor:
    with name_scope(None, "central_crop", [image]):
        if not 0 < central_fraction <= 1:
            raise ValueError("central_fraction must be within (0, 1]")
        if central_fraction == 1:
            return convert_to_tensor(image, name="image")

        def margin(size: Any) -> Any:
            real = ops.cast(size, dtypes.float64) if has_dtype(size) else size
            half = (real - real * central_fraction) / 2
            return ops.cast(half, dtypes.int32) if has_dtype(half) else int(half)

        images = as_images(image)
        height, width = height_and_width(images)
        top, left = margin(height), margin(width)
        return _cropped(images, top, left, height - 2 * top, width - 2 * left)


def _flipped(images: Tensor, *axes: int) -> Tensor:
    return ops.reverse(images, [len(images.shape) + axis for axis in axes])


def flip_up_down(image: TensorLike) -> Tensor:
    with name_scope(None, "flip_up_down", [image]):
        return _flipped(as_images(image), -3)


def flip_left_right(image: TensorLike) -> Tensor:
    with name_scope(None, "flip_left_right", [image]):
        return _flipped(as_images(image), -2)


def _randomly_flipped(image: Any, axis: int, seed: int | None, name: str) -> Tensor:
    with name_scope(None, name, [image]):
        images = as_images(image)
        if len(images.shape) == 3:
            flips, block = ops.random_uniform([1], seed=seed) < 0.5, images.graph.state.block
            if block and block.is_loop:  # Compiled turns need to know the axes.
                return ops.where(flips[0], _flipped(images, axis), images)
            count = ops.cast(flips, dtypes.int32)
            return ops.reverse(images, ops.slice([3 + axis], [0], count))  # One axis, or none.
        chosen = ops.random_uniform([size_along(images, 0)], seed=seed) > 0.5
        return ops.where(chosen, _flipped(images, axis), images)


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    return _randomly_flipped(image, -3, seed, "random_flip_up_down")


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    return _randomly_flipped(image, -2, seed, "random_flip_left_right")


def transpose_image(image: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "transpose", [image]):
        images = as_images(image)
        return ops.transpose(images, [1, 0, 2] if len(images.shape) == 3 else [0, 2, 1, 3])


def rot90(image: TensorLike, k: Any = 1, name: str | None = None) -> Tensor:
    with name_scope(name, "rot90", [image, k]):
        images, k = as_images(image), convert_to_tensor(k, dtypes.int32, "k")
        k.shape.assert_has_rank(0)
        turns = [
            lambda: ops.identity(images),
            lambda: transpose_image(_flipped(images, -2)),
            lambda: _flipped(images, -3, -2),
            lambda: _flipped(transpose_image(images), -2),
        ]
        if (known := ops.constant_value(k)) is not None:
            return turns[int(np.mod(known, 4))]()
        k %= 4
        return ops.cond(
            k < 2,
            lambda: ops.cond(k < 1, turns[0], turns[1]),
            lambda: ops.cond(k < 3, turns[2], turns[3]),
        )
