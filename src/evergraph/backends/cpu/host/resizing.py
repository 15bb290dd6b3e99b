"""Array kernels that resize images, or cut resized boxes out of them."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, require, result_type
from evergraph.backends.cpu.host.language import along, as_single, four_at, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.graph import Operation
from evergraph.ops.images.resizing import taps_along
from evergraph.runtime.array_kernels import array_kernel


def _blend(a: Any, b: Any, part: Any) -> Any:
    return a + (b - a) * part


def _between(corners: Any, k: Any, down: Any, across: Any, scale: Any) -> Any:
    """Across and then down, as TensorFlow rounds."""
    a, b, c, d = [as_single(each[k]) * scale for each in corners]
    return _blend(_blend(a, b, across), _blend(c, d, across), down)


@native
def _interpolate(
    upper: Array, lower: Array, left: int, right: int, out: Array, *weights: Any
) -> None:
    corners = upper[left], upper[right], lower[left], lower[right]
    for k in along(out, corners[0]):
        out[k] = _between(corners, k, *weights)


@native
def _colours(upper: Array, lower: Array, out: Array, down: Any, scale: Any, *taps: Array) -> None:
    """Four numbers make a vector, so each pixel is written over the last of the one before."""
    lefts, rights, acrosses = taps
    for x in along(lefts, rights, acrosses):
        left, right, pixel = 3 * lefts[x], 3 * rights[x], four_at(out, 3 * x)
        corners = [four_at(row, start) for row in (upper, lower) for start in (left, right)]
        pixel[0], pixel[1], pixel[2], pixel[3] = [
            _between(corners, k, down, acrosses[x], scale) for k in (0, 1, 2, 3)
        ]


@native(short_rows=True)
def _bilinear(images: Array, out: Array, factor: Array, *taps: Array) -> None:
    tops, bottoms, downs, lefts, rights, acrosses = taps
    scale = factor[()]
    inner = len(rights) - 1 if out.shape[3] == 3 else 0  # The pixels that another follows.
    while inner > 0 and rights[inner - 1] + 1 >= images.shape[2]:
        inner -= 1
    first_taps = [each[:inner] for each in taps[3:]]
    for n in along(images, out):
        for y in along(out[n], tops, bottoms, downs):
            upper, lower, row = images[n, tops[y]], images[n, bottoms[y]], out[n, y]
            _colours(upper.ravel(), lower.ravel(), row.ravel(), downs[y], scale, *first_taps)
            for x in range(inner, len(row)):
                _interpolate(
                    upper, lower, lefts[x], rights[x], row[x], downs[y], acrosses[x], scale
                )


@native(short_rows=True)
def _weighted(small: Array, large: Array, backward: bool, *taps: Array) -> None:
    """Each pixel of `large` is a weighted sum of `small`'s; `backward`, it is spread over them."""
    rows, row_weights, columns, column_weights = taps
    for n in along(small, large):
        for y in along(large[n]):
            for i in along(rows):
                line, row = small[n, rows[i, y]], large[n, y]
                for j in along(columns):
                    sources, weights = columns[j], column_weights[j]
                    for x in along(row, sources, weights):
                        source, pixel, weight = (
                            line[sources[x]],
                            row[x],
                            weights[x] * row_weights[i, y],
                        )
                        for k in along(source, pixel):
                            if backward:
                                source[k] += pixel[k] * weight
                            else:
                                pixel[k] += source[k] * weight


def _both_taps(op: Operation, old: Any, new: Any) -> list[Array]:
    corners, centred = op.attrs["align_corners"], op.attrs.get("half_pixel_centers", False)
    require(len(old) == len(new) == 2 and min(*old, *new) > 0 and not (corners and centred))
    method = op.definition.type.removeprefix("Resize").removesuffix("Grad")
    return [
        part for sizes in zip(old, new) for part in taps_along(method, *sizes, corners, centred)
    ]


@array_kernel("ResizeBilinear", "ResizeBicubic", "ResizeArea", "ResizeNearestNeighbor", always=True)
def _resize(op: Operation, known: list[Any]) -> Any:
    scale = np.array(op.attrs.get("_scale", 1), np.float32)

    def resize(images: Array, size: Array) -> Array:
        rows, downs, columns, acrosses = _both_taps(op, images.shape[1:-1], size.tolist())
        shape = len(images), *size.tolist(), images.shape[3]
        if op.definition.type == "ResizeNearestNeighbor":
            return images.take(columns[0], 2).take(rows[0], 1)
        if op.definition.type == "ResizeBilinear":
            images, out = np.ascontiguousarray(images), np.empty(shape, np.float32)
            share_rows(
                _bilinear, out.size, [images, out], scale, *rows, downs[1], *columns, acrosses[1]
            )
        else:
            wide = np.zeros((*images.shape[:2], *shape[2:]), np.float32)
            each_row = np.arange(images.shape[1])[None], np.ones((1, images.shape[1]), np.float32)
            share_rows(
                _weighted,
                wide.size * len(columns),
                [images, wide],
                False,
                *each_row,
                columns,
                acrosses,
            )
            out = np.zeros(shape, np.float32)
            whole_rows = [each.reshape(*each.shape[:2], 1, -1) for each in (wide, out)]
            share_rows(
                _weighted, out.size, whole_rows, False, rows, downs, *(x[:, :1] for x in each_row)
            )
        return out

    return resize


@array_kernel("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad", always=True)
def _resize_gradient(op: Operation, known: list[Any]) -> Any:
    def spread(grad: Array, original: Array) -> Array:
        size = original.tolist() if "Nearest" in op.definition.type else original.shape[1:-1]
        taps = _both_taps(op, size, grad.shape[1:-1])
        out = np.zeros((len(grad), *size, grad.shape[3]), np.float32)
        share_rows(_weighted, grad.size * len(taps[0]) ** 2, [out, grad], True, *taps)
        return out

    return spread if result_type(op) == np.float32 else None


@native
def _place_in(start: Any, end: Any, old: int, new: int, index: int) -> Any:
    step = (end - start) * (old - 1) / (new - 1)
    return start * (old - 1) + index * step if new > 1 else 0.5 * (start + end) * (old - 1)


@native(short_rows=True)
def _crop(crops: Array, boxes: Array, owners: Array, images: Array, backward: bool) -> None:
    """Leaves the pixels that fall outside. `backward`, it adds the crops into the images."""
    height, width = images.shape[1:3]
    for n in along(crops, boxes, owners):
        box, image = boxes[n], images[owners[n]]
        for i in along(crops[n]):
            y = _place_in(box[0], box[2], height, crops.shape[1], i)
            for j in along(crops[n, i]):
                x = _place_in(box[1], box[3], width, crops.shape[2], j)
                if not (0 <= y <= height - 1 and 0 <= x <= width - 1):
                    continue
                upper, lower, left, right = (
                    image[int(y)],
                    image[int(np.ceil(y))],
                    int(x),
                    int(np.ceil(x)),
                )
                down, across, pixel = y - np.floor(y), x - np.floor(x), crops[n, i, j]
                if not backward:
                    _interpolate(upper, lower, left, right, pixel, down, across, 1)
                else:
                    for line, part in ((upper, 1 - down), (lower, down)):
                        for target, share in ((line[left], 1 - across), (line[right], across)):
                            for k in along(target, pixel):
                                target[k] += pixel[k] * (part * share)


@array_kernel("CropAndResize", always=True)
def _crop_and_resize(op: Operation, known: list[Any]) -> Any:
    def crop(images: Array, boxes: Array, owners: Array, size: Array) -> Array:
        require(images.ndim == 4 and images.size and size.shape == (2,) and size.min() > 0)
        require(boxes.shape == (*owners.shape, 4) and owners.ndim == 1)
        shape = len(boxes), *size.tolist(), images.shape[3]
        crops = np.full(shape, op.attrs["extrapolation_value"], np.float32)
        share_rows(_crop, crops.size, [crops, boxes, owners], np.ascontiguousarray(images), False)
        return crops

    return crop if op.attrs["method"] == "bilinear" else None


@array_kernel("CropAndResizeGradImage", always=True)
def _crop_gradient(op: Operation, known: list[Any]) -> Any:
    def spread(grad: Array, boxes: Array, owners: Array, shape: Array) -> Array:
        images = np.zeros(shape.tolist(), np.float32)
        require(grad.ndim == images.ndim == 4 and images.size and grad.size)
        require(boxes.shape == (*owners.shape, 4) and owners.ndim == 1)
        _crop(grad, boxes, owners, images, True)
        return images

    return spread if op.attrs["method"] == "bilinear" and result_type(op) == np.float32 else None
