"""Measuring, cutting and rewriting strings."""

import functools
import re
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.graph import Tensor, TensorLike, attr, broadcast_shape
from evergraph.ops.strings.common import each, elementwise_op, host_op, shown

__all__ = [
    "regex_full_match",
    "regex_replace",
    "string_length",
    "string_lower",
    "string_strip",
    "string_upper",
    "substr",
]

_UNIT = attr.one_of("BYTE", "UTF8_CHAR")("BYTE")
_ENCODING = attr.one_of("", "utf-8")("")

LENGTH = elementwise_op("StringLength(input: string) -> int32", unit=_UNIT)
LOWER = elementwise_op("StringLower(input: string) -> string", encoding=_ENCODING)
UPPER = elementwise_op("StringUpper(input: string) -> string", encoding=_ENCODING)
STRIP = elementwise_op("StringStrip(input: string) -> string")
SUBSTR = host_op("Substr(input: string, pos: T, len: T) -> string", T=attr.INDEX, unit=_UNIT)


def string_length(input: TensorLike, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return LENGTH(input, unit=unit, name=name)


def string_lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return LOWER(input, encoding=encoding, name=name)


def string_upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return UPPER(input, encoding=encoding, name=name)


def string_strip(input: TensorLike, name: str | None = None) -> Tensor:
    return STRIP(input, name=name)


def substr(
    input: TensorLike, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE"
) -> Tensor:
    return SUBSTR(input, pos, len, unit=unit, name=name)


def _text(item: bytes) -> str:
    return item.decode(errors="surrogateescape")


@LENGTH.kernel
def _(strings: np.ndarray, *, unit: str) -> np.ndarray:
    return each(len if unit == "BYTE" else lambda item: len(_text(item)), strings, np.int32)


@LOWER.kernel
def _(strings: np.ndarray, *, encoding: str) -> np.ndarray:
    return each((lambda s: attr.encode(_text(s).lower())) if encoding else bytes.lower, strings)


@UPPER.kernel
def _(strings: np.ndarray, *, encoding: str) -> np.ndarray:
    return each((lambda s: attr.encode(_text(s).upper())) if encoding else bytes.upper, strings)


STRIP.kernel(lambda strings: each(bytes.strip, strings))


@SUBSTR.shape
def _(strings: Tensor, pos: Tensor, length: Tensor) -> Any:
    return broadcast_shape(strings.shape, pos.shape.merge_with(length.shape))


@SUBSTR.kernel
def _(strings: np.ndarray, pos: np.ndarray, length: np.ndarray, *, unit: str) -> np.ndarray:
    arrays = np.broadcast_arrays(strings, pos, length)
    pieces = []
    for index, (item, start, count) in enumerate(zip(*(a.ravel().tolist() for a in arrays))):
        whole = item if unit == "BYTE" else _text(item)
        if abs(start) > len(whole):
            raise errors.InvalidArgumentError.of(
                f"pos {start} out of range for string {item!r} at index {index}"
            )
        piece = whole[start:] if count < 0 else whole[start:][:count]
        pieces.append(piece if unit == "BYTE" else attr.encode(piece))
    return np.array(pieces, object).reshape(arrays[0].shape)


REPLACE = elementwise_op(
    "RegexReplace(input: string, pattern: string, rewrite: string) -> string",
    replace_global=attr.BOOL(True),
)
STATIC_REPLACE = elementwise_op(
    "StaticRegexReplace(input: string) -> string",
    pattern=attr.STRING,
    rewrite=attr.STRING,
    replace_global=attr.BOOL(True),
)
FULL_MATCH = elementwise_op("RegexFullMatch(input: string, pattern: string) -> bool")
STATIC_FULL_MATCH = elementwise_op(
    "StaticRegexFullMatch(input: string) -> bool", pattern=attr.STRING
)
# Patterns that mean the same to Python's engine, match no empty string, and backtrack little.
_LETTER = rb"(?:[\w !\"#%',/:;<=>@`]|\\[dDsSwWnt!-/:-@\[-^`{-~])"
_ATOM = rb"(?:%b|[-&~]|\[\^?(?:\w-\w|%b|[$()*+.?{}])+-?\])\+?" % (_LETTER, _LETTER)
_BRANCH = rb"(?:%b|\((?:%b)+\))+" % (_ATOM, _ATOM)
_SIMPLE = re.compile(rb"%b(?:\|%b)*" % (_BRANCH, _BRANCH))
_ESCAPE = re.compile(rb"\\([\d\\])")


def regex_replace(
    input: TensorLike,
    pattern: Any,
    rewrite: Any,
    replace_global: bool = True,
    name: str | None = None,
) -> Tensor:
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return STATIC_REPLACE(
            input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name
        )
    return REPLACE(input, pattern, rewrite, replace_global=replace_global, name=name)


def regex_full_match(input: TensorLike, pattern: Any, name: str | None = None) -> Tensor:
    if isinstance(pattern, str | bytes):
        return STATIC_FULL_MATCH(input, pattern=pattern, name=name)
    return FULL_MATCH(input, pattern, name=name)


@functools.lru_cache(256)
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise errors.InvalidArgumentError.of(
            f"Invalid pattern: {shown(pattern)}, error: {error}"
        ) from None


@functools.lru_cache(256)
def _in_pythons_engine(pattern: bytes) -> "re.Pattern[bytes] | None":
    """It takes one call for a text, where RE2's binding takes several for each match."""
    return re.compile(pattern) if _SIMPLE.fullmatch(pattern) and pattern.count(b"+") < 2 else None


def _suits_both_engines(text: bytes) -> bool:
    return text.isascii() and b"\v" not in text  # RE2's \s leaves that one out.


def _replaced(strings: np.ndarray, pattern: bytes, rewrite: bytes, everywhere: bool) -> np.ndarray:
    regex = _compiled(pattern)
    parts = _ESCAPE.split(rewrite)  # Literal text and escapes, in turn.
    if any(part.isdigit() and int(part) > regex.groups for part in parts[1::2]):
        return strings

    quick = _in_pythons_engine(pattern)
    template = b"".join(
        rb"\g<%b>" % part if place % 2 and part.isdigit() else part.replace(b"\\", b"\\\\")
        for place, part in enumerate(parts)
    )

    def replace(text: bytes) -> bytes:
        if quick and _suits_both_engines(text):
            return quick.sub(template, text, not everywhere)
        pieces, done = [], None
        for match in regex.finditer(text):
            start, end = match.span()
            # RE2 takes no empty match next to another match, or inside a character.
            if start == end and (start == done or b"\x80" <= text[start : start + 1] < b"\xc0"):
                continue
            pieces.append(text[done or 0 : start])
            for place, part in enumerate(parts):
                is_group = place % 2 and part.isdigit()
                pieces.append((match.group(int(part)) or b"") if is_group else part)
            done = end
            if not everywhere:
                break
        return b"".join(pieces) + text[done or 0 :]

    return each(replace, strings)


@REPLACE.kernel
def _(strings: np.ndarray, pattern: Any, rewrite: Any, *, replace_global: bool) -> np.ndarray:
    return _replaced(strings, pattern.item(), rewrite.item(), replace_global)


@STATIC_REPLACE.kernel
def _(strings: np.ndarray, *, pattern: str, rewrite: str, replace_global: bool) -> np.ndarray:
    return _replaced(strings, attr.encode(pattern), attr.encode(rewrite), replace_global)


def _matched(strings: np.ndarray, pattern: bytes) -> np.ndarray:
    regex, quick = _compiled(pattern), _in_pythons_engine(pattern)

    def matches(text: bytes) -> bool:
        return bool((quick if quick and _suits_both_engines(text) else regex).fullmatch(text))

    return each(matches, strings, bool)


FULL_MATCH.kernel(lambda strings, pattern: _matched(strings, pattern.item()))
STATIC_FULL_MATCH.kernel(lambda strings, *, pattern: _matched(strings, attr.encode(pattern)))
