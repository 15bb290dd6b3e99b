"""Rotations and other projective transforms: tf.contrib.image.

A transform is eight numbers, a 3x3 matrix less its last 1, and maps an output pixel to its source.
"""

import functools
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import OpDef, Operation, Tensor, attr, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import invalid
from evergraph.ops.images.framing import height_and_width
from evergraph.ops.images.resizing import resized_shape
from evergraph.ops.values import Value

_OPTIONS: dict[str, Any] = {"dtype": attr.REAL, "interpolation": attr.one_of("NEAREST", "BILINEAR")}
_INPUTS = "images: dtype, transforms: float32"
TRANSFORM = OpDef(f"ImageProjectiveTransform({_INPUTS}) -> dtype", **_OPTIONS)
TRANSFORM_V2 = OpDef(
    f"ImageProjectiveTransformV2({_INPUTS}, #output_shape: int32) -> dtype", **_OPTIONS
)
TRANSFORM.shape(lambda images, transforms: images.shape.with_rank(4))
TRANSFORM_V2.shape(lambda images, transforms, size: resized_shape(images, size))


@TRANSFORM.kernel
@TRANSFORM_V2.kernel
def _(images: Value, transforms: Value, size: Any = None, *, interpolation: str) -> Value:
    batch, height, width, _ = images.shape
    if transforms.shape not in ((1, 8), (batch, 8)):
        raise invalid("Input transform should be num_images x 8 or 1 x 8")
    rows, columns = (torch.arange(count).to(transforms) for count in size or (height, width))
    t, rows = transforms.T[..., None, None], rows[:, None]
    scale = t[6] * columns + t[7] * rows + 1
    x = ((t[0] * columns + t[1] * rows + t[2]) / scale).nan_to_num(-2).clamp(-2, width + 1)
    y = ((t[3] * columns + t[4] * rows + t[5]) / scale).nan_to_num(-2).clamp(-2, height + 1)
    first = torch.arange(batch, device=images.device).view(-1, 1, 1) * (height * width)

    def read(y: Value, x: Value) -> Value:
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        pixels = torch.embedding(
            images.flatten(0, 2), first + (y.long() * width + x.long()) * inside
        )
        return pixels.masked_fill_(~inside[..., None], 0)

    if interpolation == "NEAREST":
        return read(*((z + 0.5 * z.sign()).trunc() for z in (y, x)))
    top, left = y.floor(), x.floor()
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (
        (1 - across) * read(row, left) + across * read(row, left + 1) for row in (top, top + 1)
    )
    return ((1 - down) * upper + down * lower).to(images.dtype)


@TRANSFORM.gradient
@TRANSFORM_V2.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    """TensorFlow's rule: the inverse transform, which is exact only where areas are kept."""
    images, transforms, *size = op.inputs
    inverse = matrices_to_flat_transforms(
        ops.matrix_inverse(flat_transforms_to_matrices(transforms))
    )
    back = TRANSFORM_V2(
        grad, inverse, list(height_and_width(images)), interpolation=op.attrs["interpolation"]
    )
    return [back, None] + [None] * len(size)


def _as_batch(images: Tensor) -> Tensor:
    if images.shape.rank not in (2, 3, 4):
        raise TypeError(
            f"Images should have a known rank between 2 and 4, not shape {images.shape}."
        )
    if len(images.shape) == 4:
        return images
    return images[None] if len(images.shape) == 3 else images[None, :, :, None]


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "transform", [images, transforms]):
        images = convert_to_tensor(images, name="images")
        batch, rows = _as_batch(images), _rows(transforms, 8)
        size = list(height_and_width(batch)) if output_shape is None else output_shape
        result = TRANSFORM_V2(batch, rows, size, interpolation=interpolation.upper())
        if len(images.shape) == 4:
            return result
        return result[0] if len(images.shape) == 3 else result[0, :, :, 0]


def _rows(values: Any, width: int) -> Tensor:
    values = convert_to_tensor(values, dtypes.float32)
    if values.shape.rank not in (1, 2) or not values.shape[-1].is_compatible_with(width):
        raise TypeError(
            f"Expected {width} numbers, or a matrix of such rows, not shape {values.shape}."
        )
    return ops.reshape(values, [-1, width])


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> Tensor:
    with name_scope(name, "angles_to_projective_transforms", [angles]):
        angles = convert_to_tensor(angles, dtypes.float32, "angles")
        if angles.shape.rank not in (0, 1, None):
            raise TypeError("Angles should have rank 0 or 1.")
        angles = ops.reshape(angles, [-1])
        y, x = (
            ops.reshape(ops.cast(size, dtypes.float32), []) - 1
            for size in (image_height, image_width)
        )
        cos, sin, zero = ops.cos(angles), ops.sin(angles), ops.zeros_like(angles)
        across, down = (x - (cos * x - sin * y)) / 2, (y - (sin * x + cos * y)) / 2
        return ops.stack([cos, -sin, across, sin, cos, down, zero, zero], 1)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "translations_to_projective_transforms", [translations]):
        across, down = ops.unstack(_rows(translations, 2), axis=1)
        zero, one = ops.zeros_like(down), ops.ones_like(down)
        return ops.stack([one, zero, -across, zero, one, -down, zero, zero], 1)


def rotate(
    images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None
) -> Tensor:
    with name_scope(name, "rotate", [images, angles]):
        images = convert_to_tensor(images)
        turns = angles_to_projective_transforms(angles, *height_and_width(_as_batch(images)))
        return transform(images, turns, interpolation)


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None
) -> Tensor:
    with name_scope(name, "translate", [images, translations]):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def flat_transforms_to_matrices(transforms: Any) -> Tensor:
    return ops.reshape(
        ops.pad(_rows(transforms, 8), [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3]
    )


def matrices_to_flat_transforms(transform_matrices: Any) -> Tensor:
    rows = ops.reshape(transform_matrices, [-1, 9])
    return rows[:, :8] / rows[:, 8:]


def compose_transforms(*transforms: Any) -> Tensor:
    matrices = map(flat_transforms_to_matrices, transforms)
    return matrices_to_flat_transforms(functools.reduce(ops.matmul, matrices))


def dense_image_warp(image: Any, flow: Any, name: str | None = "dense_image_warp") -> Tensor:
    with name_scope(name, "dense_image_warp", [image, flow]):
        image, flow = convert_to_tensor(image), convert_to_tensor(flow)
        sizes = height_and_width(image)
        grid = ops.stack(ops.meshgrid(*map(ops.range, sizes), indexing="ij"), -1)
        places = ops.cast(grid, flow.dtype) - flow
        corner = ops.clip_by_value(ops.floor(places), 0, ops.cast(list(sizes), flow.dtype) - 2)
        down, across = ops.split(
            ops.cast(ops.clip_by_value(places - corner, 0, 1), image.dtype), 2, -1
        )
        a, b, c, d = (
            ops.gather_nd(image, ops.cast(corner, dtypes.int32) + step, batch_dims=1)
            for step in ([0, 0], [0, 1], [1, 0], [1, 1])
        )
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return upper + (lower - upper) * down
