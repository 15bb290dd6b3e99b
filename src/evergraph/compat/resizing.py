"""TensorFlow 2's `image.resize`, which samples at the centres of pixels and can antialias."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, name_scope
from evergraph.ops.images.resizing import padded_to_fit, resized_by, resized_shape


class ResizeMethod:
    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


Kernel = Callable[[Tensor], Tensor]


def _within(radius: float, x: Tensor, value: Any) -> Tensor:
    return ops.where_v2(x < radius, value, 0.0)


def _lanczos(radius: int) -> Kernel:
    def kernel(x: Tensor) -> Tensor:
        angle = math.pi * ops.maximum(x, 1e-4)
        return _within(radius, x, radius * ops.sin(angle) * ops.sin(angle / radius) / angle**2)

    return kernel


def _cubic(b: float, c: float) -> Kernel:
    """Of Mitchell and Netravali's family."""

    def kernel(x: Tensor) -> Tensor:
        near = ((12 - 9 * b - 6 * c) * x + (12 * b + 6 * c - 18)) * x * x + 6 - 2 * b
        far = (((-b - 6 * c) * x + 6 * b + 30 * c) * x - 12 * b - 48 * c) * x + 8 * b + 24 * c
        return ops.where_v2(x < 1, near, _within(2, x, far)) / 6

    return kernel


_KERNELS: dict[str, Kernel] = {
    "bilinear": lambda x: ops.maximum(1 - x, 0.0),
    "bicubic": _cubic(0, 0.5),
    "mitchellcubic": _cubic(1 / 3, 1 / 3),
    "gaussian": lambda x: _within(1.5, x, ops.exp(-2 * x * x)),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}
_CENTRED = {
    "bilinear": ops.resize_bilinear,
    "bicubic": ops.resize_bicubic,
    "nearest": ops.resize_nearest_neighbor,
}


def _weights(kernel: Kernel, old: Tensor, new: Tensor, antialias: bool) -> Tensor:
    """How much each old pixel of an axis gives to each new one."""
    sources, pixels = (ops.cast(ops.range(count), dtypes.float32) + 0.5 for count in (old, new))
    step = ops.cast(old, dtypes.float32) / ops.cast(new, dtypes.float32)
    distances = ops.abs(sources[:, None] - pixels * step)
    weights = kernel(distances / ops.maximum(step, 1.0) if antialias else distances)
    return weights / ops.reduce_sum(weights, 0)


def resize(
    images: Any, size: Any, method: str = "bilinear", preserve_aspect_ratio: bool = False,
    antialias: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    if method not in (*_KERNELS, "area", "nearest"):
        raise ValueError(
            f"Resize method is not implemented: {method!r}. Use a tf.image.ResizeMethod."
        )

    def resize_batch(batch: Tensor, size: Tensor) -> Tensor:
        if method == "area":
            return ops.resize_area(batch, size)
        if method == "nearest" or (method in _CENTRED and not antialias):
            return _CENTRED[method](batch, size, half_pixel_centers=True)
        result = ops.cast(batch, dtypes.float32)
        for axis in (0, 1):  # Each product moves the resized axis to the end.
            weights = _weights(_KERNELS[method], ops.shape(batch)[axis + 1], size[axis], antialias)
            result = ops.tensordot(result, weights, [[1], [0]])
        result = ops.transpose(result, [0, 2, 3, 1])
        result.set_shape(resized_shape(batch, size))
        return result

    with name_scope(name, "resize", [images, size]):
        return resized_by(resize_batch, images, size, preserve_aspect_ratio)


def resize_with_pad(
    image: Any, target_height: Any, target_width: Any, method: str = "bilinear",
    antialias: bool = False,
) -> Tensor:  # fmt: skip
    def fit(images: Tensor, size: Tensor) -> Tensor:
        return resize(images, size, method, antialias=antialias)

    return padded_to_fit(fit, image, target_height, target_width)
