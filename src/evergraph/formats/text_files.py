"""Text as editors save it. A byte order mark names the encoding; other bytes stay as they are."""

import codecs
import io
from collections.abc import Iterator
from typing import Any

from evergraph.base import errors
from evergraph.formats import files

_ENCODING_OF_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def wide_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _ENCODING_OF_MARK.items() if head.startswith(mark)), None)


def lines_of(file: Any, path: str) -> Iterator[bytes]:
    """The lines of a buffered binary file, with their ends; as UTF-8 if it has a mark."""
    head = file.peek(4)
    if encoding := wide_encoding(head):
        return _recoded(file, encoding, path)
    if head.startswith(codecs.BOM_UTF8):
        file.read(len(codecs.BOM_UTF8))
    return file


def _recoded(file: Any, encoding: str, path: str) -> Iterator[bytes]:
    try:
        with io.TextIOWrapper(file, encoding, newline="\n") as text:
            yield from map(str.encode, text)
    except UnicodeError as error:
        raise errors.DataLossError.of(f"{path} starts as {encoding} text, but {error}") from None


def read_vocabulary(path: Any) -> list[bytes]:
    """The lines of a file that has one entry on each, without their ends."""
    path = files.as_path(path)
    with files.op_errors(path), open(path, "rb") as file:
        lines = list(lines_of(file, path))
    if len(lines) == 1:
        lines = lines[0].splitlines()  # Classic Mac OS and Excel for Mac end lines with CR alone.
    words = [line.replace(b"\r", b"").removesuffix(b"\n") for line in lines]
    if words and len(words[0]) > 1 and b"\0" in words[0]:
        raise errors.InvalidArgumentError.of(
            f"The first line of {path} has NUL bytes, so it is not text, or is UTF-16 with no "
            "byte order mark. Save the vocabulary as UTF-8."
        )
    return words
