"""Array kernels that change each pixel's colour."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, require
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel


@native
def _hexagon(red: Any, green: Any, blue: Any) -> tuple[Any, ...]:
    """The hue in sixths of a turn, the largest channel, and its distance from the smallest."""
    top = max(red, green, blue)
    spread = top - min(red, green, blue)
    side = green - blue if red == top else blue - red if green == top else red - green
    hue = side / spread + (0 if red == top else 2 if green == top else 4)
    return (hue + 6 if hue < 0 else hue) if spread > 0 else 0, top, spread


@native
def _from_hexagon(hue: Any, top: Any, spread: Any) -> list[Any]:
    dips = (2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1)
    return [top - spread * min(max(dip, 0), 1) for dip in dips]


@native
def _to_hsv(red: Any, green: Any, blue: Any) -> Any:
    hue, top, spread = _hexagon(red, green, blue)
    return hue / 6, spread / top if top > 0 else 0, top


@native
def _to_rgb(hue: Any, saturation: Any, top: Any) -> Any:
    return _from_hexagon(hue * 6, top, saturation * top)


@native
def _turned(red: Any, green: Any, blue: Any, delta: Any) -> Any:
    hue, top, spread = _hexagon(red, green, blue)
    turned = hue + 6 * delta
    return _from_hexagon(turned - 6 * np.floor(turned / 6), top, spread)


@native
def _saturated(red: Any, green: Any, blue: Any, scale: Any) -> Any:
    """The hue stays, so each channel's distance from the largest grows in the same proportion."""
    top = max(red, green, blue)
    spread = top - min(red, green, blue)
    growth = min(max(scale, 0), top / spread) if top > 0 and spread > 0 else 0
    return [top - (top - channel) * growth for channel in (red, green, blue)]


_CHANGES = {
    "RGBToHSV": _to_hsv, "HSVToRGB": _to_rgb, "AdjustHue": _turned, "AdjustSaturation": _saturated,
}  # fmt: skip


@native(short_rows=True)
def _each_pixel(pixels: Array, out: Array, change: Any, *amounts: Array) -> None:
    settings = [each[()] for each in amounts]
    for i in along(pixels, out):
        out[i, 0], out[i, 1], out[i, 2] = change(
            pixels[i, 0], pixels[i, 1], pixels[i, 2], *settings
        )


@array_kernel(*_CHANGES, always=True)
def _recolour(op: Operation, known: list[Any]) -> Any:
    def recolour(images: Array, *amounts: Array) -> Array:
        require(images.shape[-1] == 3 and not any(each.ndim for each in amounts))
        out = np.empty(images.shape, images.dtype)
        rows = [images.reshape(-1, 3), out.reshape(-1, 3)]
        share_rows(_each_pixel, out.size // 2, rows, _CHANGES[op.definition.type], *amounts)
        return out

    return recolour


@native(short_rows=True)
def _stretch(images: Array, out: Array, factor: Array) -> None:
    for n in along(images, out):
        image, target = images[n], out[n]
        for k in range(image.shape[1]):
            total = 0.0
            for i in along(image):
                total += image[i, k]
            target[0, k] = total / len(image)
            mean = target[0, k]
            for i in along(image, target):
                target[i, k] = (image[i, k] - mean) * factor[()] + mean


@array_kernel("AdjustContrastv2", always=True)
def _contrast(op: Operation, known: list[Any]) -> Any:
    def stretch(images: Array, factor: Array) -> Array:
        height, width, channels = images.shape[-3:]
        require(channels <= 4 and not factor.ndim)
        pixels = images.reshape(-1, height * width, channels)
        out = np.empty(pixels.shape, pixels.dtype)
        share_rows(_stretch, out.size, [pixels, out], factor)
        return out.reshape(images.shape)

    return stretch
