"""The loops that pooling and depthwise convolution share: a window over NHWC images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, thread_count
from evergraph.backends.cpu.kernels.copies import TASK_ELEMENTS, zero_floats
from evergraph.backends.cpu.kernels.jit import Kernel
from evergraph.backends.cpu.kernels.writer import INT_VECTOR, KernelWriter, Value
from evergraph.ir.sizes import (
    hint,
)

Pads = Sequence[Sequence[int]]
_SLICE_MULTIPLE = 32


class Geometry(NamedTuple):
    window: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]  # Top and left.


class _Args(NamedTuple):
    x: View
    y: View
    other: View
    height: int
    width: int
    channels: int
    output_height: int
    output_width: int
    window_height: int
    window_width: int
    stride_down: int
    stride_across: int
    dilation_down: int
    dilation_across: int
    top: int
    left: int
    pieces: int  # Tasks for each image.
    piece_size: int  # Rows of output, or channels where windows write over each other.


def check(
    x: View,
    y: View,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Pads,
) -> Geometry:
    """Refuses images that a window of this geometry does not join."""
    if any(n < 1 for n in (*window, *strides, *dilations)) or any(
        pad < 0 for pad in (*pads[0], *pads[1])
    ):
        raise ValueError(f"Bad window {window}, strides {strides}, dilations {dilations} or pads.")
    sizes = [
        max(0, (size + sum(pad) - (taps - 1) * gap - 1) // step + 1)
        for size, pad, taps, gap, step in zip(x.shape[1:], pads, window, dilations, strides)
    ]
    if y.shape[:3] != (x.shape[0], *sizes):
        raise ValueError(f"A window of {window} over {x.shape} gives {sizes}, not {y.shape}.")
    if not (x.is_contiguous and y.is_contiguous):
        raise ValueError("Images must be contiguous.")
    return Geometry(window, strides, dilations, (pads[0][0], pads[1][0]))


def gather(kernel: Kernel, x: View, y: View, g: Geometry, other: View | None = None) -> list[Call]:
    """Runs a kernel that writes each pixel of y from a window of x."""
    if not y.size:
        return []
    row_work = hint(y.shape[2] * y.shape[3] * g.window[0] * g.window[1])
    rows = -(-4 * TASK_ELEMENTS // row_work)
    return [_call(kernel, x, y, other or x, g, -(-y.shape[1] // rows), rows, y)]


def scatter(
    kernel: Kernel, x: View, y: View, g: Geometry, other: View | None = None, to_other: bool = False
) -> list[Call]:
    """Runs a kernel that adds to x, or to `other`, from each pixel of y."""
    written = other if to_other and other else x
    if not written.size:
        return []
    slices = -(-thread_count() // hint(x.shape[0]))
    channels = -(-x.shape[3] // (slices * _SLICE_MULTIPLE)) * _SLICE_MULTIPLE
    return [_call(kernel, x, y, other or y, g, -(-x.shape[3] // channels), channels, written)]


def _call(
    kernel: Kernel, x: View, y: View, other: View, g: Geometry, pieces: int, size: int, out: View
) -> Call:
    sizes = (*x.shape[1:], *y.shape[1:3], *g.window, *g.strides, *g.dilations, *g.pads)
    reads = [view.buffer for view in (x, y, other) if view is not out]
    threads = int(hint(x.size + y.size) < 2 * TASK_ELEMENTS)
    args = _Args._make((x, y, other, *sizes, pieces, size))
    return Call(kernel, args, x.shape[0] * pieces, reads, [out.buffer], threads)


class Walk:
    """Writes the loops of a kernel for `gather` or `scatter`. Pixels count over the batch."""

    def __init__(
        self, f: KernelWriter, scatters: bool = False, dilated: bool = False, clears: bool = True
    ) -> None:
        self.f, self.dilated = f, dilated
        self.args = p = f.arguments(_Args)
        self.image, start = f.parameters[1] // p.pieces, f.parameters[1] % p.pieces * p.piece_size
        stop = f.minimum(start + p.piece_size, p.channels if scatters else p.output_height)
        self.first_channel: Any = start if scatters else 0
        self.channel_stop: Value = stop if scatters else p.channels
        self._rows = (0, p.output_height) if scatters else (start, stop)
        if scatters and clears:
            self.clear(p.x, p.height * p.width)

    def clear(self, images: Value, pixels: Value) -> None:
        """Zeroes this task's channels of its image."""
        f, p = self.f, self.args
        image = images + self.image * pixels * p.channels
        for whole in f.either(p.pieces.equals(1)):
            if whole:
                zero_floats(f, image, pixels * p.channels)
                continue
            with f.loop(0, pixels) as pixel:
                start = image + (pixel * p.channels + self.first_channel)
                zero_floats(f, start, self.channel_stop - self.first_channel)

    @contextmanager
    def outputs(self) -> Iterator[Value]:
        f, p = self.f, self.args
        with f.loop(*self._rows) as row:
            self._y = row * p.stride_down - p.top
            self._down = self._inside(self._y, p.height, p.window_height, p.dilation_down)
            with f.loop(0, p.output_width) as column:
                self._x = column * p.stride_across - p.left
                self._across = self._inside(self._x, p.width, p.window_width, p.dilation_across)
                yield (self.image * p.output_height + row) * p.output_width + column

    @contextmanager
    def tap_rows(self) -> Iterator[tuple[Value, Value, Value]]:
        """Each row of the window inside the image: its first pixel, first tap and tap count."""
        f, p, (first, stop) = self.f, self.args, self._across
        column = self._x + (first * p.dilation_across if self.dilated else first)
        with f.loop(*self._down) as i:
            row = self._y + (i * p.dilation_down if self.dilated else i)
            pixel = (self.image * p.height + row) * p.width + column
            yield pixel, i * p.window_width + first, stop - first

    @contextmanager
    def taps(self) -> Iterator[tuple[Value, Value]]:
        """Each pixel of the current window that is inside the image, with its tap number."""
        with self.tap_rows() as (pixel, tap, count), self.f.loop(0, count) as j:
            yield pixel + (j * self.args.dilation_across if self.dilated else j), tap + j

    def first_tap(self) -> Value:
        tap = self._down[0] * self.args.window_width + self._across[0]
        return self.f.cast(self.f.convert("trunc", tap, "i32"), INT_VECTOR)

    def tap_count(self) -> Value:
        return (self._down[1] - self._down[0]) * (self._across[1] - self._across[0])

    def _inside(self, start: Value, size: Value, taps: Value, dilation: Value) -> list[Any]:
        f = self.f
        ends = [f.maximum(0 - start, 0), f.maximum(size - start, 0)]
        if self.dilated:
            ends = [f.quotient(end + dilation - 1, dilation) for end in ends]
        return [f.minimum(end, taps) for end in ends]
