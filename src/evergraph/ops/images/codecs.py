"""The ops that read and write JPEG, PNG, GIF and BMP files."""

import io
import struct
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import INDEX32, invalid
from evergraph.ops.images import jpeg, png
from evergraph.ops.static import static_ints

__all__ = [
    "adjust_jpeg_quality", "decode_and_crop_jpeg", "decode_bmp", "decode_gif", "decode_image",
    "decode_jpeg", "decode_png", "encode_jpeg", "encode_png", "extract_jpeg_shape", "is_jpeg",
    "random_jpeg_quality",
]  # fmt: skip

_MAGIC = {"JPEG": b"\xff\xd8\xff", "PNG": png.SIGNATURE, "GIF": b"GIF8", "BMP": b"BM"}
_PNG_TYPE = attr.one_of(dtypes.uint8, dtypes.uint16)(dtypes.uint8)
_BAD_DATA = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)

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
    contents: TensorLike,
    channels: int | None = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG's pixels, as uint8 of the shape [height, width, channels]."""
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
    contents: TensorLike,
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
    contents: TensorLike,
    channels: int | None = 0,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
) -> Tensor:
    return DECODE_PNG(contents, channels=channels, dtype=dtype, name=name)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    return DECODE_GIF(contents, name=name)


def decode_bmp(contents: TensorLike, channels: int | None = 0, name: str | None = None) -> Tensor:
    return DECODE_BMP(contents, channels=channels, name=name)


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    return ops.equal(ops.substr(contents, 0, 3), b"\xff\xd8\xff", name=name)


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    return EXTRACT_JPEG_SHAPE(contents, output_type=output_type, name=name)


def decode_image(
    contents: TensorLike,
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


def _format(contents: np.ndarray, kinds: tuple[str, ...]) -> tuple[str, bytes]:
    if contents.ndim:
        raise invalid(f"contents must be scalar, got shape {list(contents.shape)}")
    data = contents.item()
    for kind in kinds:
        if data.startswith(_MAGIC[kind]):
            return kind, data
    found = f"unknown format starting with {data[:16]!r}" if data else "empty file"
    raise invalid(f"Expected image ({', '.join(kinds)}), got {found}")


def _jpeg_pixels(data: bytes, channels: int, attrs: dict[str, Any]) -> np.ndarray:
    options = {name: attrs.get(name, kind.default) for name, kind in _JPEG_ATTRS.items()}
    if channels not in (0, 1, 3) or options["ratio"] not in (1, 2, 4, 8):
        raise invalid(
            f"For JPEG, channels must be 0, 1, or 3 and ratio 1, 2, 4, or 8; got {channels} and "
            f"{options['ratio']}"
        )
    options["channels"] = channels
    decoder = jpeg.Decoder(**options)
    return png.with_channels(decoder.decode(data), channels)


def _gif_frames(data: bytes, channels: int, op: Operation) -> np.ndarray:
    image = Image.open(io.BytesIO(data), formats=["GIF"])
    frames = np.stack([np.array(each.convert("RGB")) for each in ImageSequence.Iterator(image)])
    if channels not in (0, 3) or (
        len(frames) > 1 and op.definition not in (DECODE_GIF, DECODE_IMAGE)
    ):
        raise invalid(
            f"Got a GIF of {len(frames)} frames and 3 channels, which only "
            "tf.image.decode_gif or tf.image.decode_image can decode"
        )
    return frames


def _bmp_pixels(data: bytes, channels: int) -> np.ndarray:
    """As in TensorFlow, a fourth byte is alpha, and one byte is a level whatever the palette."""
    start, _, width, height, _, bits, packing = struct.unpack_from("<IIiiHHI", data, 10)
    if bits == 32 and packing == 0:  # Pillow drops the fourth byte.
        rows = np.frombuffer(data, np.uint8, abs(height) * width * 4, start)
        pixels = rows.reshape(abs(height), width, 4)[:: -1 if height > 0 else 1, :, [2, 1, 0, 3]]
    else:
        image: Image.Image = Image.open(io.BytesIO(data), formats=["BMP"])
        as_stored = image.mode in ("L", "RGBA") or (bits == 8 and channels < 3)
        pixels = np.atleast_3d(np.array(image if as_stored else image.convert("RGB")))
    return png.with_channels(np.ascontiguousarray(pixels), channels)


def _decode(contents: np.ndarray, *, op: Operation) -> np.ndarray:
    """JPEG, PNG and GIF ops each take all three formats, as files are often misnamed."""
    kinds = {DECODE_BMP: ("BMP",), DECODE_IMAGE: tuple(_MAGIC)}
    kind, data = _format(contents, kinds.get(op.definition, ("JPEG", "PNG", "GIF")))
    wants_frames = op.definition is DECODE_GIF or (
        kind == "GIF" and op.attrs.get("expand_animations")
    )
    channels, itemsize = op.attrs.get("channels", 3), op.outputs[0].dtype.size
    try:
        if kind == "JPEG":
            pixels = _jpeg_pixels(data, channels, op.attrs)
        elif kind == "PNG":
            pixels = png.decode(data, channels, wide=itemsize == 2)
        elif kind == "GIF":
            frames = _gif_frames(data, channels, op)
            pixels = frames if wants_frames else frames[0]
        else:
            pixels = _bmp_pixels(data, channels)
    except _BAD_DATA as error:
        raise invalid(f"Invalid {kind} data, size {len(data)}: {error}") from None
    if pixels.itemsize != itemsize:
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
    _, data = _format(contents, ("JPEG",))
    try:
        file = jpeg.JpegFile(data)
        return [file.height, file.width, file.components]
    except _BAD_DATA as error:
        raise invalid(f"Invalid JPEG data, size {len(data)}: {error}") from None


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
    image: TensorLike,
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


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    if getattr(image, "dtype", None) == np.uint16:
        image = convert_to_tensor(image)
    return ENCODE_PNG(image, compression=compression, name=name)


def _check_pixels(pixels: np.ndarray, channels: tuple[int, ...]) -> None:
    if pixels.ndim != 3 or pixels.shape[2] not in channels or not pixels.size:
        raise invalid(
            f"image must be 3-dimensional, not empty, with a number of channels in {channels}; "
            f"got shape {list(pixels.shape)}"
        )


@ENCODE_JPEG.kernel
@ENCODE_JPEG_VARIABLE_QUALITY.kernel
def _(pixels: np.ndarray, *given: int, op: Operation) -> bytes:
    attrs = {name: op.attrs.get(name, kind.default) for name, kind in _ENCODING_ATTRS.items()}
    _check_pixels(pixels, {"grayscale": (1,), "rgb": (3,), "": (1, 3)}[attrs["format"]])
    quality = given[0] if given else attrs["quality"]
    if not 0 <= quality <= 100:
        raise invalid(f"quality must be in [0,100], got {quality}")
    inches = 2.54 if attrs["density_unit"] == "cm" else 1
    file, plane = io.BytesIO(), pixels[..., 0] if pixels.shape[2] == 1 else pixels
    Image.fromarray(np.ascontiguousarray(plane)).save(
        file,
        "JPEG",
        quality=quality,
        progressive=attrs["progressive"],
        optimize=attrs["optimize_size"],
        subsampling=2 if attrs["chroma_downsampling"] else 0,
        dpi=(attrs["x_density"] * inches, attrs["y_density"] * inches),
        xmp=attr.encode(attrs["xmp_metadata"]),
    )
    return file.getvalue()


@ENCODE_PNG.kernel
def _(pixels: np.ndarray, *, compression: int) -> bytes:
    _check_pixels(pixels, (1, 2, 3, 4))
    if not -1 <= compression <= 9:
        raise invalid(f"compression should be in [-1,9], got {compression}")
    return png.encode(pixels, compression)


def adjust_jpeg_quality(image: TensorLike, jpeg_quality: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = convert_to_tensor(image, name="image")
        pixels = ops.convert_image_dtype(image, dtypes.uint8)
        decoded = decode_jpeg(ENCODE_JPEG_VARIABLE_QUALITY(pixels, jpeg_quality))
        return ops.convert_image_dtype(decoded, image.dtype)


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError("Need 0 <= min_jpeg_quality < max_jpeg_quality <= 100.")
    quality = ops.random_uniform([], min_jpeg_quality, max_jpeg_quality, dtypes.int32, seed)
    return adjust_jpeg_quality(image, quality)
