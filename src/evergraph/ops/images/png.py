"""PNG files, with the pixels that libpng gave TensorFlow. Pillow inflates and unfilters them."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PALETTE = 3
# By the end of the header: eight bits, a colour type, and no interlacing.
_PLAIN_MODES = {
    bytes([8, n, 0, 0, 0]): m for n, m in {0: "L", 4: "LA", 2: "RGB", 6: "RGBA"}.items()
}
_MOST_PIXELS = 2**29
_SRGB_GAMMA = 45455  # PNG counts gamma in 100,000ths.
# The Adler-32 sums, which end their zlib streams, of the ICC's and HP's published sRGB profiles.
_SRGB_PROFILES = "0a3fd9f6 4909e5e1 fd2144a1 209c35d2 a054d762 f784f3fb 0398f3fc"


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each sound chunk's type and whole frame. Only an optional chunk may be damaged."""
    start, view = len(SIGNATURE), memoryview(data)
    while start + 12 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        frame = view[start : start + size + 12]
        if kind == b"IEND":
            return
        if len(frame) == size + 12 and zlib.crc32(frame[4:-4]).to_bytes(4, "big") == frame[-4:]:
            yield kind, frame
        elif not kind[:1].islower():
            raise ValueError(f"its {kind.decode('latin-1')!r} chunk is damaged or cut short")
        start += size + 12


def _framed(kind: bytes, content: bytes = b"") -> bytes:
    chunk = kind + content
    return struct.pack(f">I{len(chunk)}sI", len(content), chunk, zlib.crc32(chunk))


def decode(data: bytes, channels: int, wide: bool) -> np.ndarray:
    """16-bit files give uint16. `wide` says whether the caller keeps all of those bits."""
    kept, notes, colours_began = [], dict[bytes, bytes](), False
    for kind, frame in _chunks(data):
        colours_began |= kind in (b"PLTE", b"IDAT")
        if kind in (b"IHDR", b"PLTE", b"IDAT"):  # Pillow would refuse a file for its metadata.
            kept.append(frame)
        if kind == b"tRNS" or not colours_began:
            notes.setdefault(kind, bytes(frame[8:-4]))
    width, height, depth, colour_type = struct.unpack_from(">IIBB", notes.get(b"IHDR", b""))
    if width * height >= _MOST_PIXELS:
        raise ValueError(f"an image of {height} by {width} pixels is too large")
    clear = notes.get(b"tRNS")
    if notes[b"IHDR"][8:] in _PLAIN_MODES and width and height:
        pixels = _plain_pixels(kept, width, height, _PLAIN_MODES[notes[b"IHDR"][8:]])
    else:
        bare = b"".join([SIGNATURE, *kept, _framed(b"IEND")])
        image = PngImagePlugin.PngImageFile(io.BytesIO(bare))
        if colour_type == _PALETTE:
            if clear:
                image.info["transparency"] = clear
            pixels, clear = np.array(image.convert("RGBA" if clear else "RGB")), None
        else:
            pixels = _wide_pixels(image, bare, colour_type) if depth == 16 else _array(image)
    if channels == 4 and clear and len(clear) == 2 * pixels.shape[2] in (2, 6):
        most = np.iinfo(pixels.dtype).max
        key = np.frombuffer(clear, ">u2") * (most // (2**depth - 1))
        pixels = np.dstack([pixels, ((pixels != key).any(2) * most).astype(pixels.dtype)])
    if 0 < channels <= 2 < pixels.shape[2] and abs((gamma := _gamma(notes)) - 100000) > 5000:
        bits = max(notes.get(b"sBIT", b"")[:3], default=16)
        bits = max(min(bits, 16 if wide else 11), 8) if pixels.itemsize == 2 else 8
        pixels = np.dstack([_grey_of_light(pixels[..., :3], gamma, bits, wide), pixels[..., 3:]])
    if channels == 4 and depth < 8 and pixels.shape[2] % 2:  # TensorFlow's "opaque" for these.
        pixels = np.dstack([pixels, np.full_like(pixels[..., :1], 2**depth - 1)])
    return with_channels(pixels, channels)


def _plain_pixels(frames: list[memoryview], width: int, height: int, mode: str) -> np.ndarray:
    """Opening a small file costs Pillow more than decoding it."""
    packed = b"".join([frame[8:-4] for frame in frames if frame[4:8] == b"IDAT"])
    image = Image.frombytes(mode, (width, height), packed, "zip", mode)
    return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(height, width, -1)


def _array(image: Any) -> np.ndarray:
    return np.atleast_3d(np.array(image.convert("L") if image.mode == "1" else image))


def _wide_pixels(image: Any, data: bytes, colour_type: int) -> np.ndarray:
    """Pillow keeps one byte of each 16-bit colour, so each byte takes a pass."""
    if image.mode.startswith("I"):
        return _array(image).astype(np.uint16)

    def read(layout: str) -> np.ndarray:
        again: Any = PngImagePlugin.PngImageFile(io.BytesIO(data))
        tile = again.tile[0]
        again.tile = [tile._replace(args=layout) if hasattr(tile, "args") else (*tile[:3], layout)]
        return _array(again)

    if colour_type == _COLOUR_TYPES[2]:
        return read("RGBA").view(">u2").astype(np.uint16)
    return _array(image).astype(np.uint16) << 8 | read(f"{image.mode};16L")


def _gamma(notes: dict[bytes, bytes]) -> int:
    stated = int.from_bytes(notes.get(b"gAMA", b""), "big")
    if b"sRGB" in notes or notes.get(b"iCCP", b"")[-4:].hex() in _SRGB_PROFILES.split():
        return _SRGB_GAMMA
    return stated if 16 <= stated <= 625000000 else 100000


def _weighted(colour: np.ndarray, rounded: bool) -> np.ndarray:
    """0.299 red, 0.587 green and 0.114 blue, in 15-bit fixed point."""
    return ((colour @ [[9797], [19234], [3737]] + rounded * 2**14) >> 15).astype(colour.dtype)


def _grey_of_light(colour: np.ndarray, gamma: int, bits: int, wide: bool) -> np.ndarray:
    """Mixes the light that the levels stand for, through tables of `bits` bits."""
    levels, shift = np.linspace(0, 1, 2**bits), 8 * colour.itemsize - bits
    most, inverse = np.iinfo(colour.dtype).max, round(1e10 / gamma)
    to_light, from_light = (
        (most * levels ** (power / 1e5) + 0.5).astype(colour.dtype)
        for power in (inverse, round(1e10 / inverse))
    )
    mixed = from_light[_weighted(to_light[colour >> shift], rounded=True) >> shift]
    unit = 1 if wide else most // 255
    grey = (np.rint(levels * most / unit) * unit).astype(colour.dtype)
    is_grey = (colour == colour[..., :1]).all(2, keepdims=True)
    return np.where(is_grey, grey[colour[..., :1] >> shift], mixed)


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Converts between grey and colour, and adds or drops alpha. 0 keeps what there is."""
    count = pixels.shape[-1]
    if channels in (0, count):
        return pixels
    if channels not in _COLOUR_TYPES:
        raise ValueError(f"channels must be 0, 1, 3, or 4, got {channels}")
    colour, alpha = np.split(pixels, [3 if count > 2 else 1], -1)
    if channels <= 2 < count:
        colour = _weighted(colour, rounded=pixels.itemsize == 2)
    elif count <= 2 < channels:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return np.ascontiguousarray(colour)
    opaque = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, alpha if alpha.size else opaque], -1)


def encode(pixels: np.ndarray, compression: int) -> bytes:
    height, width, channels = pixels.shape
    if pixels.dtype == np.uint8:
        file = io.BytesIO()
        image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels))
        image.save(file, "PNG", compress_level=compression)
        return file.getvalue()
    # Pillow cannot write 16-bit colour. Every row takes filter 4, Paeth's predictor.
    rows = np.ascontiguousarray(pixels, ">u2").view(np.uint8)
    padded = np.pad(rows.astype(np.int16), [(1, 0), (1, 0), (0, 0)])
    left, up, corner = near = np.stack([padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]])
    guesses = np.choose(np.abs(left + up - corner - near).argmin(0), near).astype(np.uint8)
    lines = np.insert((rows - guesses).reshape(height, -1), 0, 4, axis=1)
    header = struct.pack(">IIBB3x", width, height, 16, _COLOUR_TYPES[channels])
    content = zlib.compress(lines.tobytes(), 9 if compression < 0 else compression)
    return SIGNATURE + _framed(b"IHDR", header) + _framed(b"IDAT", content) + _framed(b"IEND")
