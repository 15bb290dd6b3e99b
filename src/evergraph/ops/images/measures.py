"""Edges in an image, and how alike two images are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorLike, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import size_along, sizes_of

__all__ = ["image_gradients", "psnr", "sobel_edges", "ssim", "ssim_multiscale", "total_variation"]


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "total_variation", [images]):
        x = convert_to_tensor(images)
        if x.shape.rank not in (3, 4):
            raise ValueError("'images' must be either 3 or 4-dimensional.")
        down, across = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
        return ops.reduce_sum(abs(down), [-3, -2, -1]) + ops.reduce_sum(abs(across), [-3, -2, -1])


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    x = convert_to_tensor(image)
    if x.shape.rank != 4:
        raise ValueError(
            f"image_gradients expects a 4D tensor [batch_size, h, w, d], not {x.shape}."
        )
    down = ops.pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]])
    return down, ops.pad(x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]])


def _filtered(images: Tensor, weights: np.ndarray) -> Tensor:
    """Each channel under each of the filters in `weights`, which is [height, width, filters]."""
    filters = ops.constant(weights[:, :, None], images.dtype)
    filters = ops.tile(filters, [1, 1, size_along(images, -1), 1])
    return ops.depthwise_conv2d_native(images, filters, [1, 1, 1, 1], "VALID")


def sobel_edges(image: TensorLike) -> Tensor:
    x = convert_to_tensor(image)
    down = np.outer([-1.0, 0, 1], [1, 2, 1])
    padded = ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    return ops.reshape(_filtered(padded, np.stack([down, down.T], -1)), [*sizes_of(x), 2])


def _comparable(first: Any, second: Any, max_val: Any) -> list[Tensor]:
    """Both images and their range, as floats."""
    first, second = convert_to_tensor(first), convert_to_tensor(second)
    first.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(
        second.shape.with_rank_at_least(3)[-3:]
    )
    parts = first, second, ops.cast(max_val, first.dtype)
    return [ops.convert_image_dtype(each, dtypes.float32) for each in parts]


def psnr(a: TensorLike, b: TensorLike, max_val: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "PSNR", [a, b]):
        a, b, peak = _comparable(a, b, max_val)
        error = ops.reduce_mean(ops.squared_difference(a, b), [-3, -2, -1])
        return (2 * ops.log(peak) - ops.log(error)) * (10 / np.log(10))


def _as_batch(x: Tensor) -> Tensor:
    return ops.reshape(x, [-1, *(size_along(x, axis) for axis in (-3, -2, -1))])


def _with_batch_of(x: Tensor, batch: Tensor) -> Tensor:
    sizes = [size_along(batch, axis) for axis in (1, 2, 3)]
    return ops.reshape(batch, ops.concat([ops.shape(x)[:-3], sizes], 0))


def _similarities(
    x: Tensor, y: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each channel: SSIM (Wang et al., 2004), and its contrast and structure terms alone."""
    bell = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    bell /= bell.sum()

    def local(z: Tensor) -> Tensor:
        blurred = _filtered(_filtered(_as_batch(z), bell[:, None, None]), bell[None, :, None])
        return _with_batch_of(z, blurred)

    c1, c2 = ops.square(k1 * peak), ops.square(k2 * peak)
    mean_x, mean_y = local(x), local(y)
    product, squares = 2 * mean_x * mean_y, ops.square(mean_x) + ops.square(mean_y)
    structure = (2 * local(x * y) - product + c2) / (local(x * x + y * y) - squares + c2)
    whole = (product + c1) / (squares + c1) * structure
    return ops.reduce_mean(whole, [-3, -2]), ops.reduce_mean(structure, [-3, -2])


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    x, y, peak = _comparable(img1, img2, max_val)
    return ops.reduce_mean(_similarities(x, y, peak, filter_size, filter_sigma, k1, k2)[0], -1)


def _halved(x: Tensor) -> Tensor:
    # An odd last row or column is averaged alone, which is as if it were mirrored.
    return _with_batch_of(x, ops.avg_pool(_as_batch(x), [1, 2, 2, 1], [1, 2, 2, 1], "SAME"))


def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    with name_scope(None, "MS-SSIM", [img1, img2]):
        x, y, peak = _comparable(img1, img2, max_val)
        terms = []
        for scale in range(len(power_factors)):
            if scale:
                x, y = _halved(x), _halved(y)
            whole, structure = _similarities(x, y, peak, filter_size, filter_sigma, k1, k2)
            terms.append(whole if scale == len(power_factors) - 1 else structure)
        return ops.reduce_mean(
            ops.reduce_prod(ops.relu(ops.stack(terms, -1)) ** list(power_factors), -1), -1
        )
