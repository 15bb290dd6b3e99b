"""Between strings and numbers, and base64."""

import base64
import binascii
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.base.old_signatures import renamed
from evergraph.graph import Tensor, TensorLike, attr
from evergraph.ops.strings.common import each, elementwise_op, shown

__all__ = ["as_string", "decode_base64", "encode_base64", "string_to_number"]

AS_STRING = elementwise_op(
    "AsString(input: T) -> string",
    T=attr.one_of(*(dtype for dtype in dtypes.ALL if dtype.kind in "bifc")),
    precision=attr.INT(-1),
    scientific=attr.BOOL(False),
    shortest=attr.BOOL(False),
    width=attr.INT(-1),
    fill=attr.STRING(""),
)


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    style = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return AS_STRING(input, width=width, fill=fill, name=name, **style)


@AS_STRING.kernel
def _(
    x: np.ndarray, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> np.ndarray:
    kind = x.dtype.kind
    if kind not in "fc" and (scientific or shortest or precision >= 0):
        raise ValueError(f"precision, scientific and shortest are not supported for {x.dtype}")
    if scientific and shortest:
        raise ValueError("Cannot select both scientific and shortest notation")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise ValueError(f"Fill string must be one of the characters ' +-0#', not {fill!r}")
    if kind == "b":
        return each(lambda item: b"true" if item else b"false", x)
    letter = "d" if kind == "i" else "g" if shortest else "e" if scientific else "f"
    spec = (
        f"%{f'{fill}{width}' * (width >= 0)}{f'.{precision}' * (precision >= 0)}{letter}".encode()
    )
    if kind == "c":
        return each(lambda item: b"(%s,%s)" % (spec % item.real, spec % item.imag), x)
    return each(spec.__mod__, x)


NUMBER_TYPES = dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64
TO_NUMBER = elementwise_op(
    "StringToNumber(string_tensor: string) -> out_type",
    out_type=attr.one_of(*NUMBER_TYPES)(dtypes.float32),
)
_HEXADECIMAL = re.compile(rb"\s*-?0[xX][0-9a-fA-F]+\s*")


def string_to_number(
    string_tensor: TensorLike | None = None,
    out_type: Any = dtypes.float32,
    name: str | None = None,
    input: TensorLike | None = None,
) -> Tensor:
    strings = renamed("input", input, "string_tensor", string_tensor)
    return TO_NUMBER(strings, out_type=out_type, name=name)


def number_reader(dtype: DType) -> Callable[[bytes], Any]:
    """A function that reads one number of the type, or raises ValueError."""
    limit = 2 ** (8 * dtype.size - 1)

    def integer(text: bytes) -> int:
        if b"_" in text or b"+" in text or not -limit <= (value := int(text)) < limit:
            raise ValueError
        return value

    def real(text: bytes) -> float:
        if b"_" in text:
            raise ValueError
        try:
            return float(text)
        except ValueError:
            if not _HEXADECIMAL.fullmatch(text):
                raise
            return float(int(text, 16))

    return real if dtype.is_floating else integer


def plain_numbers(texts: Sequence[bytes], dtype: DType) -> np.ndarray | None:
    """All at once, if they are written in the way that Python and TensorFlow read alike."""
    joined, read = b"".join(texts), float if dtype.is_floating else int
    if b"_" not in joined and b"+" not in joined:
        with contextlib.suppress(ValueError, OverflowError), np.errstate(all="ignore"):
            wide = np.fromiter(map(read, texts), "f8" if dtype.is_floating else "i8", len(texts))
            numbers = wide.astype(dtype.as_numpy_dtype)
            return numbers if dtype.is_floating or (numbers == wide).all() else None
    return None


@TO_NUMBER.kernel
def _(strings: np.ndarray, *, out_type: DType) -> np.ndarray:
    read = number_reader(out_type)

    def number(text: bytes) -> Any:
        try:
            return read(text)
        except ValueError:
            raise errors.InvalidArgumentError.of(
                f"StringToNumberOp could not correctly convert string: {shown(text)}"
            ) from None

    if (numbers := plain_numbers(strings.ravel().tolist(), out_type)) is not None:
        return numbers.reshape(strings.shape)
    with np.errstate(all="ignore"):
        return each(number, strings, out_type.as_numpy_dtype)


ENCODE_BASE64 = elementwise_op("EncodeBase64(input: string) -> string", pad=attr.BOOL(False))
DECODE_BASE64 = elementwise_op("DecodeBase64(input: string) -> string")


def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    return ENCODE_BASE64(input, pad=pad, name=name)


def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    return DECODE_BASE64(input, name=name)


@ENCODE_BASE64.kernel
def _(strings: np.ndarray, *, pad: bool) -> np.ndarray:
    return each(lambda item: base64.urlsafe_b64encode(item).rstrip(b"" if pad else b"="), strings)


@DECODE_BASE64.kernel
def _(strings: np.ndarray) -> np.ndarray:
    def decode(text: bytes) -> bytes:
        try:
            if b"+" in text or b"/" in text:
                raise binascii.Error("only the web-safe alphabet, with - and _, is read")
            bare = text.rstrip(b"=")
            padded = bare + b"=" * (-len(bare) % 4)
            if text not in (bare, padded):
                raise binascii.Error("the padding must be whole, or left out")
            return base64.b64decode(padded, b"-_", validate=True)
        except binascii.Error as error:
            raise ValueError(f"Invalid character found in base64: {error}") from None

    return each(decode, strings)
