"""Reads JPEG files with libjpeg-turbo, as TensorFlow did. Decoding releases the GIL."""

import contextlib
import functools
import io
import re
import struct
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin

_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])(..)", re.DOTALL)
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_SCAN, _ADOBE, _START, _END = 0xDA, 0xEE, b"\xff\xd8", b"\xff\xd9"
_MOST_BYTES = 2**29


class JpegFile:
    """A file whose header has been read."""

    def __init__(self, data: bytes) -> None:
        self.data, self.segments, self.inverted_inks = data, [], False
        position, frame = len(_START), b""
        while (segment := _SEGMENT.search(data, position)) and (kind := segment[1][0]) != _SCAN:
            start, end = segment.span()
            position = end + max(256 * data[end - 2] + data[end - 1] - 2, 0)
            if kind not in _METADATA:
                self.segments.append(data[start:position])
            if kind in _FRAMES:
                frame = data[end:position]
            elif kind == _ADOBE:  # Adobe's programs store CMYK inverted, and mark the file.
                self.inverted_inks |= data.startswith(b"Adobe", end)
        if not (segment and frame):
            raise ValueError("the file ends before its pixels begin")
        self.scan_start = segment.start()
        self.height, self.width, self.components = struct.unpack_from(">xHHB", frame)
        self.block_height = 8 * max((factors & 15 for factors in frame[7::3]), default=1)

    def bare(self, stop: int | None = None) -> bytes:
        """The file without metadata or stray bytes in its header."""
        return b"".join([_START, *self.segments, self.data[self.scan_start : stop], _END])


class Decoder(NamedTuple):
    """The attributes of DecodeJpeg."""

    channels: int
    ratio: int
    fancy_upscaling: bool
    try_recover_truncated: bool
    acceptable_fraction: float
    dct_method: str

    def decode(self, data: bytes) -> np.ndarray:
        file = JpegFile(data)
        is_whole = data.rfind(_END) > file.scan_start
        pixels = self._samples(file, data) if is_whole else self._what_there_is(file)
        if file.components != 4:
            return pixels
        light = (pixels if file.inverted_inks else ~pixels).astype(np.uint16)
        return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)

    def _samples(self, file: JpegFile, data: bytes) -> np.ndarray:
        height, width = -(-file.height // self.ratio), -(-file.width // self.ratio)
        if height * width * file.components >= _MOST_BYTES:
            raise ValueError(f"an image of {height} by {width} pixels is too large")
        is_grey = (self.channels or file.components) == 1
        space = "CMYK" if file.components == 4 else "GRAY" if is_grey else "RGB"
        turbo = functools.partial(
            simplejpeg.decode_jpeg,
            colorspace=space,
            fastdct=self.dct_method != "INTEGER_ACCURATE",
            fastupsample=not self.fancy_upscaling,
            min_height=height,
            min_width=width,
        )
        with contextlib.suppress(ValueError):
            return turbo(data)
        # Told to pass over small flaws, simplejpeg hides fatal ones too, so Pillow is the judge.
        # Its pixels serve for the unusual kinds of subsampling that TurboJPEG's interface refuses.
        data = JpegFile(data).bare()
        pixels = self._through_pillow(data, "L" if space == "GRAY" else space)
        with contextlib.suppress(ValueError):
            pixels = turbo(data, strict=False)
        return pixels

    def _through_pillow(self, data: bytes, mode: str) -> np.ndarray:
        image: Any = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        image.draft(mode, tuple(max(side // self.ratio, 1) for side in image.size))
        image.decoderconfig = (image.decoderconfig[0], int(not self.fancy_upscaling))
        pixels = np.atleast_3d(np.array(image.convert(mode)))
        return ~pixels if mode == "CMYK" else pixels

    def _what_there_is(self, file: JpegFile) -> np.ndarray:
        """A file that is cut short: the rest is grey if it is recovered, and otherwise black."""
        pixels = self._samples(file, file.bare())
        if self.try_recover_truncated:
            return pixels
        # The rows that are there do not depend on the last few bytes, which libjpeg reads ahead.
        without = self._samples(file, file.bare(-8))
        first = int(np.append((pixels != without).any((1, 2)), True).argmax())
        block = max(file.block_height // self.ratio, 1)
        context = 2 * (self.fancy_upscaling and block > 8 and pixels.shape[2] > 1)
        rows = max((first + context // 2) // block * block - context, 0)
        if self.acceptable_fraction >= 1 or rows < self.acceptable_fraction * len(pixels):
            raise ValueError(
                f"the file is cut short, with {rows} of {len(pixels)} rows. "
                "try_recover_truncated=True reads what is there"
            )
        pixels[rows:] = 0
        return pixels
