"""JPEG, PNG, GIF and BMP, through Pillow."""

import io
import struct
import zlib
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import OpDef, Operation, Tensor, attr, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import INDEX32, invalid
from evergraph.ops.static import static_ints

__all__ = [
    "adjust_jpeg_quality", "decode_and_crop_jpeg", "decode_bmp", "decode_gif", "decode_image",
    "decode_jpeg", "decode_png", "encode_jpeg", "encode_png", "extract_jpeg_shape", "is_jpeg",
    "random_jpeg_quality",
]  # fmt: skip

_MAGIC = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_TYPE = attr.one_of(dtypes.uint8, dtypes.uint16)(dtypes.uint8)
_BAD_DATA = (OSError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)

_JPEG_ATTRS: dict[str, Any] = {
    "channels": attr.INT(0),
    "ratio": attr.INT(1),
    "fancy_upscaling": attr.BOOL(True),
    "try_recover_truncated": attr.BOOL(False),
    "acceptable_fraction": attr.FLOAT(1),
    "dct_method": attr.one_of("", "INTEGER_FAST", "INTEGER_ACCURATE")(""),
}
DECODE_JPEG = OpDef("DecodeJpeg(contents: string) -> uint8", on_host=True, **_JPEG_ATTRS)
DECODE_AND_CROP_JPEG = OpDef(
    "DecodeAndCropJpeg(contents: string, #crop_window: int32) -> uint8", on_host=True, **_JPEG_ATTRS
)
DECODE_PNG = OpDef(
    "DecodePng(contents: string) -> dtype", on_host=True, channels=attr.INT(0), dtype=_PNG_TYPE
)
DECODE_GIF = OpDef("DecodeGif(contents: string) -> uint8", on_host=True)
DECODE_BMP = OpDef("DecodeBmp(contents: string) -> uint8", on_host=True, channels=attr.INT(0))
DECODE_IMAGE = OpDef(
    "DecodeImage(contents: string) -> dtype",
    on_host=True,
    channels=attr.INT(0),
    dtype=_PNG_TYPE,
    expand_animations=attr.BOOL(True),
)
EXTRACT_JPEG_SHAPE = OpDef(
    "ExtractJpegShape(contents: string) -> output_type", on_host=True, output_type=INDEX32
)


def decode_jpeg(
    contents: Any,
    channels: int | None = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    options = (
        channels,
        ratio,
        fancy_upscaling,
        try_recover_truncated,
        acceptable_fraction,
        dct_method,
    )
    return DECODE_JPEG(contents, name=name, **dict(zip(_JPEG_ATTRS, options)))


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int | None = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    options = (
        channels,
        ratio,
        fancy_upscaling,
        try_recover_truncated,
        acceptable_fraction,
        dct_method,
    )
    return DECODE_AND_CROP_JPEG(contents, crop_window, name=name, **dict(zip(_JPEG_ATTRS, options)))


def decode_png(
    contents: Any, channels: int | None = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    return DECODE_PNG(contents, channels=channels, dtype=dtype, name=name)


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    return DECODE_GIF(contents, name=name)


def decode_bmp(contents: Any, channels: int | None = 0, name: str | None = None) -> Tensor:
    return DECODE_BMP(contents, channels=channels, name=name)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    return ops.equal(ops.substr(contents, 0, 3), b"\xff\xd8\xff", name=name)


def extract_jpeg_shape(
    contents: Any, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    return EXTRACT_JPEG_SHAPE(contents, output_type=output_type, name=name)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError("channels must be in (None, 0, 1, 3, 4)")
    with name_scope(name, "decode_image", [contents]):
        depth = dtypes.uint8 if dtypes.as_dtype(dtype) is dtypes.uint8 else dtypes.uint16
        pixels = DECODE_IMAGE(
            contents, channels=channels, dtype=depth, expand_animations=expand_animations
        )
        return ops.convert_image_dtype(pixels, dtype)


def _decoded_shape(contents: Tensor, *window: Tensor, op: Operation) -> Any:
    contents.shape.with_rank(0)
    if op.definition is DECODE_GIF:
        return [None, None, None, 3]
    if op.attrs.get("expand_animations"):
        return None
    sizes = (window and static_ints(window[0])) or [None, None]
    return [*sizes[-2:], op.attrs["channels"] or None]


def _opened(contents: np.ndarray, kinds: tuple[str, ...]) -> tuple[Any, bytes]:
    if contents.ndim:
        raise invalid(f"contents must be scalar, got shape {list(contents.shape)}")
    data = contents.item()
    kind = next((kind for kind in kinds if data.startswith(_MAGIC[kind])), None)
    if kind is None:
        found = f"unknown format starting with {data[:16]!r}" if data else "empty file"
        raise invalid(f"Expected image ({', '.join(kinds)}), got {found}")
    try:
        return Image.open(io.BytesIO(data), formats=[kind]), data
    except _BAD_DATA as error:
        raise invalid(f"Invalid {kind} header, data size {len(data)}: {error}") from None


def _array(image: Any) -> np.ndarray:
    return np.atleast_3d(np.array(image))


def _jpeg_pixels(image: Any, channels: int, attrs: dict[str, Any]) -> np.ndarray:
    ratio = attrs.get("ratio", 1)
    if channels not in (0, 1, 3) or ratio not in (1, 2, 4, 8):
        raise invalid(
            f"For JPEG, channels must be 0, 1, or 3 and ratio 1, 2, 4, or 8; got {channels} and "
            f"{ratio}"
        )
    mode = "L" if channels == 1 or (not channels and image.mode == "L") else "RGB"
    size = tuple(-(-side // ratio) for side in image.size)
    image.draft(mode, tuple(max(side // ratio, 1) for side in image.size))
    if not attrs.get("fancy_upscaling", True):
        image.decoderconfig = (image.decoderconfig[0], 1)
    image = image if image.mode == mode else image.convert(mode)
    return _array(image if image.size == size else image.resize(size, Image.Resampling.BOX))


def _recovered_jpeg(data: bytes, channels: int, attrs: dict[str, Any]) -> np.ndarray:
    """Ends a truncated file, after which the decoder fills in the rest with mid grey."""
    pixels = _jpeg_pixels(Image.open(io.BytesIO(data + b"\xff\xd9")), channels, attrs)
    read = np.flatnonzero((pixels[:, -1] != 128).any(1)).max(initial=-1) + 1
    if read < attrs["acceptable_fraction"] * len(pixels):
        raise OSError(f"only {read} of {len(pixels)} rows are there")
    return pixels


def _wide_png(image: Any, data: bytes) -> np.ndarray:
    """Pillow keeps one byte of each 16-bit colour, so each byte takes a pass."""
    if image.mode.startswith("I"):
        return _array(image).astype(np.uint16)

    def read(layout: str) -> np.ndarray:
        again: Any = Image.open(io.BytesIO(data))
        tile = again.tile[0]
        again.tile = [tile._replace(args=layout) if hasattr(tile, "args") else (*tile[:3], layout)]
        return _array(again)

    if data[25] == _PNG_COLOUR_TYPES[2]:
        return read("RGBA").view(">u2").astype(np.uint16)
    return _array(image).astype(np.uint16) << 8 | read(f"{image.mode};16L")


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    count = pixels.shape[-1]
    if channels in (0, count):
        return pixels
    if channels not in _MODES:
        raise invalid(f"channels must be 0, 1, 3, or 4, got {channels}")
    colour, alpha = np.split(pixels, [3 if count > 2 else 1], -1)
    if channels <= 2 < count:
        rounding = 2**14 * (pixels.itemsize - 1)
        colour = ((colour @ [[9797], [19234], [3737]] + rounding) >> 15).astype(pixels.dtype)
    elif count <= 2 < channels:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return np.ascontiguousarray(colour)
    opaque = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, alpha if alpha.size else opaque], -1)


def _png_pixels(image: Any, data: bytes, channels: int) -> np.ndarray:
    if data[24] == 16:
        return _with_channels(_wide_png(image, data), channels)
    mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)
    if "transparency" in image.info and (channels == 4 or image.mode == "P"):
        mode += "A"
    pixels = _array(image if image.mode == mode else image.convert(mode))
    return _with_channels(pixels, channels)


def _decode(contents: np.ndarray, *, op: Operation) -> np.ndarray:
    """JPEG, PNG and GIF ops each take all three formats, as files are often misnamed."""
    kinds = {DECODE_BMP: ("BMP",), DECODE_IMAGE: tuple(_MAGIC)}
    image, data = _opened(contents, kinds.get(op.definition, ("JPEG", "PNG", "GIF")))
    wants_frames = op.definition is DECODE_GIF or (
        image.format == "GIF" and op.attrs.get("expand_animations")
    )
    channels, kind = op.attrs.get("channels", 3), image.format
    try:
        if kind == "GIF":
            frames = np.stack(
                [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(image)]
            )
            if channels not in (0, 3) or (
                len(frames) > 1 and op.definition not in (DECODE_GIF, DECODE_IMAGE)
            ):
                raise invalid(
                    f"Got a GIF of {len(frames)} frames and 3 channels, which only "
                    "tf.image.decode_gif or tf.image.decode_image can decode"
                )
            pixels = frames if wants_frames else frames[0]
        elif kind == "BMP":
            pixels = _with_channels(
                _array(image if image.mode in ("L", "RGBA") else image.convert("RGB")), channels
            )
        elif kind == "PNG":
            pixels = _png_pixels(image, data, channels)
        elif op.attrs.get("try_recover_truncated") and b"\xff\xd9" not in data[-16:]:
            pixels = _recovered_jpeg(data, channels, op.attrs)
        else:
            pixels = _jpeg_pixels(image, channels, op.attrs)
    except _BAD_DATA as error:
        raise invalid(f"Invalid {kind} data, size {len(data)}: {error}") from None
    if pixels.itemsize != op.outputs[0].dtype.size:
        pixels = pixels >> 8 if pixels.itemsize == 2 else pixels.astype(np.uint16) * 257
    return pixels[None] if wants_frames and pixels.ndim == 3 else pixels


for _definition in (
    DECODE_JPEG,
    DECODE_AND_CROP_JPEG,
    DECODE_PNG,
    DECODE_GIF,
    DECODE_BMP,
    DECODE_IMAGE,
):
    _definition.shape(_decoded_shape)
    _definition.kernel(_decode)


@DECODE_AND_CROP_JPEG.kernel
def _(contents: np.ndarray, window: list[int], *, op: Operation) -> np.ndarray:
    top, left, height, width = window
    pixels = _decode(contents, op=op)
    crop = pixels[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or crop.shape[:2] != (height, width):
        raise invalid(f"Invalid JPEG data or crop window: {window} in an image of {pixels.shape}")
    return crop


EXTRACT_JPEG_SHAPE.shape(lambda contents: [3])


@EXTRACT_JPEG_SHAPE.kernel
def _(contents: np.ndarray) -> list[int]:
    image, _ = _opened(contents, ("JPEG",))
    return [image.height, image.width, len(image.getbands())]


_ENCODING_ATTRS: dict[str, Any] = {
    "format": attr.one_of("", "grayscale", "rgb")(""),
    "quality": attr.INT(95),
    "progressive": attr.BOOL(False),
    "optimize_size": attr.BOOL(False),
    "chroma_downsampling": attr.BOOL(True),
    "density_unit": attr.one_of("in", "cm")("in"),
    "x_density": attr.INT(300),
    "y_density": attr.INT(300),
    "xmp_metadata": attr.STRING(""),
}
ENCODE_JPEG = OpDef("EncodeJpeg(image: uint8) -> string", on_host=True, **_ENCODING_ATTRS)
ENCODE_JPEG_VARIABLE_QUALITY = OpDef(
    "EncodeJpegVariableQuality(images: uint8, #quality: int32) -> string", on_host=True
)
ENCODE_PNG = OpDef(
    "EncodePng(image: T) -> string", on_host=True, compression=attr.INT(-1), T=_PNG_TYPE
)
for _definition in (ENCODE_JPEG, ENCODE_JPEG_VARIABLE_QUALITY, ENCODE_PNG):
    _definition.shape(lambda image, *quality: image.shape.with_rank(3)[:0])


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    options = [format, quality, progressive, optimize_size, chroma_downsampling]
    options += [density_unit, x_density, y_density, xmp_metadata]
    return ENCODE_JPEG(image, name=name, **dict(zip(_ENCODING_ATTRS, options)))


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    if getattr(image, "dtype", None) == np.uint16:
        image = convert_to_tensor(image)
    return ENCODE_PNG(image, compression=compression, name=name)


def _check_pixels(pixels: np.ndarray, channels: tuple[int, ...]) -> None:
    if pixels.ndim != 3 or pixels.shape[2] not in channels or not pixels.size:
        raise invalid(
            f"image must be 3-dimensional, not empty, with a number of channels in {channels}; "
            f"got shape {list(pixels.shape)}"
        )


def _saved(pixels: np.ndarray, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


@ENCODE_JPEG.kernel
@ENCODE_JPEG_VARIABLE_QUALITY.kernel
def _(pixels: np.ndarray, *given: int, op: Operation) -> bytes:
    attrs = {name: op.attrs.get(name, kind.default) for name, kind in _ENCODING_ATTRS.items()}
    _check_pixels(pixels, {"grayscale": (1,), "rgb": (3,), "": (1, 3)}[attrs["format"]])
    quality = given[0] if given else attrs["quality"]
    if not 0 <= quality <= 100:
        raise invalid(f"quality must be in [0,100], got {quality}")
    inches = 2.54 if attrs["density_unit"] == "cm" else 1
    return _saved(
        pixels,
        "JPEG",
        quality=quality,
        progressive=attrs["progressive"],
        optimize=attrs["optimize_size"],
        subsampling=2 if attrs["chroma_downsampling"] else 0,
        dpi=(attrs["x_density"] * inches, attrs["y_density"] * inches),
        xmp=attr.encode(attrs["xmp_metadata"]),
    )


@ENCODE_PNG.kernel
def _(pixels: np.ndarray, *, compression: int) -> bytes:
    _check_pixels(pixels, tuple(_MODES))
    if not -1 <= compression <= 9:
        raise invalid(f"compression should be in [-1,9], got {compression}")
    if pixels.dtype == np.uint8:
        return _saved(pixels, "PNG", compress_level=compression)
    # Pillow cannot write 16-bit colour.
    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">IIBB3x", width, height, 16, _PNG_COLOUR_TYPES[channels])
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows, compression), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return _MAGIC["PNG"] + b"".join(framed)


def adjust_jpeg_quality(image: Any, jpeg_quality: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = convert_to_tensor(image, name="image")
        pixels = ops.convert_image_dtype(image, dtypes.uint8)
        decoded = decode_jpeg(ENCODE_JPEG_VARIABLE_QUALITY(pixels, jpeg_quality))
        return ops.convert_image_dtype(decoded, image.dtype)


def random_jpeg_quality(
    image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError("Need 0 <= min_jpeg_quality < max_jpeg_quality <= 100.")
    quality = ops.random_uniform([], min_jpeg_quality, max_jpeg_quality, dtypes.int32, seed)
    return adjust_jpeg_quality(image, quality)
