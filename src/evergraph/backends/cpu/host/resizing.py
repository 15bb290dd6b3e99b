"""Array kernels that resize images, or cut resized boxes out of them."""

from collections.abc import Callable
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


def _between(left: Any, right: Any, k: Any, across: Any, scale: Any = 1) -> Any:
    return _blend(as_single(left[k]) * scale, as_single(right[k]) * scale, across)


@native
def _resize_row(row: Array, out: Array, scale: Any, inner: int, *taps: Array) -> None:
    """Four numbers make a vector, so each `inner` pixel spills into the next, which is then set."""
    lefts, rights, acrosses = [each[:inner] for each in taps]
    for x in along(lefts, rights, acrosses):
        left, right = [four_at(row.ravel(), 3 * each[x]) for each in (lefts, rights)]
        pixel = four_at(out.ravel(), 3 * x)
        pixel[0], pixel[1], pixel[2], pixel[3] = [
            _between(left, right, k, acrosses[x], scale) for k in (0, 1, 2, 3)
        ]
    for x in range(inner, len(out)):
        first, second, target, across = row[taps[0][x]], row[taps[1][x]], out[x], taps[2][x]
        for k in along(target, first):
            target[k] = _between(first, second, k, across, scale)


@native(short_rows=True)
def _bilinear(images: Array, out: Array, pairs: Array, factor: Array, *taps: Array) -> None:
    """Across and then down, as TensorFlow rounds. A pair holds the last even and odd rows read."""
    rows, downs, columns, acrosses = taps
    sideways = columns[0], columns[1], acrosses[1]
    inner = out.shape[2] - 1 if out.shape[3] == 3 else 0  # The pixels that another follows.
    while inner > 0 and columns[1, inner - 1] + 1 >= images.shape[2]:
        inner -= 1
    for n in along(images, out):
        newest = -1
        for y in along(out[n]):
            for side in range(2):
                if rows[side, y] > newest:
                    newest = rows[side, y]
                    _resize_row(
                        images[n, newest], pairs[0, newest & 1], factor[()], inner, *sideways
                    )
            upper, lower = [pairs[0, rows[side, y] & 1].ravel() for side in (0, 1)]
            row, down = out[n, y].ravel(), downs[1, y]
            for i in along(row, upper, lower):
                row[i] = _blend(upper[i], lower[i], down)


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


def _taps_of(op: Operation) -> Callable[..., tuple[Array, ...]]:
    """The sources and weights of the rows, and then of the columns, for given sizes."""
    corners, centred = op.attrs["align_corners"], op.attrs.get("half_pixel_centers", False)
    method = op.definition.type.removeprefix("Resize").removesuffix("Grad")

    def taps(height: int, width: int, new_height: int, new_width: int) -> tuple[Array, ...]:
        require(min(height, width, new_height, new_width) > 0 and not (corners and centred))
        down = taps_along(method, height, new_height, corners, centred)
        return down + taps_along(method, width, new_width, corners, centred)

    return taps


@array_kernel("ResizeBilinear", "ResizeBicubic", "ResizeArea", "ResizeNearestNeighbor", always=True)
def _resize(op: Operation, known: list[Any]) -> Any:
    scale, taps_for = np.array(op.attrs.get("_scale", 1), np.float32), _taps_of(op)
    kind = op.definition.type

    def resize(images: Array, size: Array) -> Array:
        (count, height, width, channels), (new_height, new_width) = images.shape, size.tolist()
        rows, downs, columns, acrosses = taps = taps_for(height, width, new_height, new_width)
        shape = count, new_height, new_width, channels
        if kind == "ResizeNearestNeighbor":
            return images.take(columns[0], 2).take(rows[0], 1)
        if kind == "ResizeBilinear":
            images, out = np.ascontiguousarray(images), np.empty(shape, np.float32)
            pairs = np.empty((count, 2, new_width, channels), np.float32)
            share_rows(_bilinear, out.size, [images, out, pairs], scale, *taps)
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
    taps_for = _taps_of(op)

    def spread(grad: Array, original: Array) -> Array:
        size = original.tolist() if "Nearest" in op.definition.type else original.shape[1:-1]
        require(len(size) == 2 and grad.ndim == 4)
        taps = taps_for(*size, *grad.shape[1:-1])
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
                    sides = [(line[left], line[right]) for line in (upper, lower)]
                    for k in along(pixel, sides[0][0]):
                        above, below = [_between(*each, k, across) for each in sides]
                        pixel[k] = _blend(above, below, down)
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
