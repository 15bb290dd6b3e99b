"""Strings as Unicode characters. `ragged/` builds the ops whose results are ragged."""

import codecs
import re
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, attr, convert_to_tensor, name_scope
from evergraph.ops.strings.common import each, elementwise_op, host_op

__all__ = ["unicode_encode", "unicode_transcode"]

_ON_ERROR: dict[str, Any] = {
    "errors": attr.one_of("strict", "replace", "ignore")("replace"),
    "replacement_char": attr.INT(0xFFFD),
}
_READING = _ON_ERROR | {
    "input_encoding": attr.STRING,
    "replace_control_characters": attr.BOOL(False),
}
_OUTPUT = attr.one_of("UTF-8", "UTF-16-BE", "UTF-32-BE")
_SPLITS = attr.INDEX(dtypes.int64)

TRANSCODE = elementwise_op(
    "UnicodeTranscode(input: string) -> string",
    **{"input_encoding": attr.STRING, "output_encoding": _OUTPUT} | _READING,
)
DECODE = host_op(
    "UnicodeDecode(input: string) -> row_splits: Tsplits, char_values: int32",
    **_READING,
    Tsplits=_SPLITS,
)
ENCODE = host_op(
    "UnicodeEncode(#input_values: int32, #input_splits: Tsplits) -> string",
    output_encoding=_OUTPUT,
    Tsplits=_SPLITS,
    **_ON_ERROR,
)
DECODE.shape(lambda strings: [[None], [None]])
ENCODE.shape(lambda values, splits: [None])


def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    settings = errors, replacement_char, input_encoding, replace_control_characters
    return TRANSCODE(
        input, output_encoding=output_encoding, name=name, **dict(zip(_READING, settings))
    )


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "UnicodeEncode", [input]):
        points = convert_to_tensor(input, dtypes.int32)
        shape = ops.shape(points)
        strings = ENCODE(
            ops.reshape(points, [-1]),
            ops.range(ops.reduce_prod(shape[:-1]) + 1) * shape[-1],
            output_encoding=output_encoding,
            errors=errors,
            replacement_char=replacement_char,
        )
        return ops.reshape(strings, shape[:-1])


# A lone surrogate, which no valid text holds, marks each malformed sequence.
_MALFORMED = "\ud800"
_CONTROLS = re.compile("[\x00-\x1f]")
codecs.register_error("evergraph.mark", lambda error: (_MALFORMED, error.end))  # type: ignore[attr-defined]


def _mended(text: str, attrs: dict[str, Any]) -> str:
    if attrs["errors"] == "strict" and _MALFORMED in text:
        raise ValueError("Invalid formatting on input string")
    if attrs.get("replace_control_characters"):
        text = _CONTROLS.sub(_MALFORMED, text)
    stand_in = "" if attrs["errors"] == "ignore" else chr(attrs["replacement_char"])
    return text.replace(_MALFORMED, stand_in)


def _decoded(item: bytes, attrs: dict[str, Any]) -> str:
    try:
        encoding = codecs.lookup(attrs["input_encoding"]).name
        # Without a mark of their order the bytes are big-endian, where Python takes the machine's.
        if encoding in ("utf-16", "utf-32") and not item.startswith(
            ("".encode(encoding), "\ufeff".encode(f"{encoding}-be"))
        ):
            encoding += "-be"
        return _mended(item.decode(encoding, "evergraph.mark"), attrs)
    except LookupError:
        raise ValueError(f"Unknown input encoding {attrs['input_encoding']}") from None


@TRANSCODE.kernel
def _(strings: np.ndarray, *, op: Operation, output_encoding: str) -> np.ndarray:
    return each(lambda item: _decoded(item, op.attrs).encode(output_encoding), strings)


@DECODE.kernel
def _(strings: np.ndarray, *, op: Operation) -> tuple[Any, Any]:
    texts = [_decoded(item, op.attrs) for item in strings.flat]
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    return np.cumsum([0, *map(len, texts)]), points.copy()


@ENCODE.kernel
def _(points: list[int], splits: list[int], *, op: Operation, output_encoding: str) -> list[bytes]:
    text = "".join(
        chr(point) if 0 <= point < 0xD800 or 0xE000 <= point <= 0x10FFFF else _MALFORMED
        for point in points
    )
    return [
        _mended(text[a:b], op.attrs).encode(output_encoding) for a, b in zip(splits, splits[1:])
    ]
