"""The array kernel for projective transforms of images, such as rotations."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, require
from evergraph.backends.cpu.host.language import along, as_single, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel


@native
def _pixel(image: Array, y: int, x: int, channel: int) -> Any:
    if 0 <= y < image.shape[0] and 0 <= x < image.shape[1]:
        return as_single(image[y, x, channel])
    return 0


@native(short_rows=True)
def _transform(images: Array, transforms: Array, out: Array, is_nearest: bool) -> None:
    for n in along(images, transforms, out):
        image, t = images[n], [transforms[n, k] for k in (0, 1, 2, 3, 4, 5, 6, 7)]
        for i in along(out[n]):
            for j in along(out[n, i]):
                scale, pixel = t[6] * j + t[7] * i + 1, out[n, i, j]
                x, y = (t[0] * j + t[1] * i + t[2]) / scale, (t[3] * j + t[4] * i + t[5]) / scale
                if not (-1 < y < image.shape[0] and -1 < x < image.shape[1]):
                    continue
                top, left = int(np.floor(y)), int(np.floor(x))
                down, across = y - top, x - left
                for k in along(pixel):
                    if is_nearest:
                        pixel[k] = _pixel(image, *[int(z + 0.5 * np.sign(z)) for z in (y, x)], k)
                    else:
                        upper, lower = [
                            (1 - across) * _pixel(image, row, left, k)
                            + across * _pixel(image, row, left + 1, k)
                            for row in (top, top + 1)
                        ]
                        pixel[k] = (1 - down) * upper + down * lower


@array_kernel("ImageProjectiveTransform", "ImageProjectiveTransformV2", always=True)
def _projective(op: Operation, known: list[Any]) -> Any:
    def transform(images: Array, transforms: Array, size: Array | None = None) -> Array:
        require(images.ndim == 4 and transforms.shape[1:] == (8,))
        height, width = images.shape[1:3] if size is None else size.tolist()
        out = np.zeros((len(images), height, width, images.shape[3]), images.dtype)
        rows = [images, np.broadcast_to(transforms, (len(images), 8)), out]
        share_rows(_transform, 4 * out.size, rows, op.attrs["interpolation"] == "NEAREST")
        return out

    return transform if op.inputs[0].dtype.name in ("float32", "uint8") else None
