"""Python 2's files, in which text and bytes were one thing, whatever the mode."""

import io
from collections.abc import Iterable
from typing import Any, cast

File = io.IOBase

_LOSSLESS = ("utf-8", "surrogateescape")
_BINARY_STARTS = (b"\x80", b"\x93NUMPY", b"\x89PNG", b"\xff\xd8", b"\x1f\x8b")  # Pickles first.


def as_bytes(data: Any) -> Any:
    return data.encode(*_LOSSLESS) if isinstance(data, str) else data


def as_text(data: Any) -> Any:
    """Text where the bytes are text; otherwise as they are."""
    try:
        return data.decode() if isinstance(data, bytes) and b"\0" not in data else data
    except UnicodeDecodeError:
        return data


class _BinaryReader(io.BufferedReader):
    """Lines are text, as for `csv.reader(open(path, "rb"))`."""

    def __next__(self) -> Any:
        line = self.readline()
        if not line:
            raise StopIteration
        return as_text(line)


class _TakesText:
    def write(self, data: Any) -> int:
        return super().write(as_bytes(data))  # type: ignore[misc]


class _BinaryWriter(_TakesText, io.BufferedWriter):
    pass


class _BinaryRandom(_TakesText, io.BufferedRandom):
    pass


class _Text(io.TextIOWrapper):
    def write(self, data: Any) -> int:
        if isinstance(data, str):
            return super().write(data)
        self.flush()
        return cast(int, self.buffer.write(data))

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)


class StringIO(io.BytesIO):
    """`StringIO.StringIO` held images as often as text."""

    def __init__(self, initial: Any = b"") -> None:
        super().__init__(as_bytes(initial))
        self._holds_text = isinstance(initial, str)

    def write(self, data: Any) -> int:
        self._holds_text |= isinstance(data, str)
        return super().write(as_bytes(data))

    def _as_given(self, data: bytes) -> Any:
        return data.decode(*_LOSSLESS) if self._holds_text else data

    def getvalue(self) -> Any:
        return self._as_given(super().getvalue())

    def read(self, size: int | None = -1) -> Any:
        return self._as_given(super().read(size))

    def readline(self, size: int | None = -1) -> Any:
        return self._as_given(super().readline(size))

    def readlines(self, hint: int | None = -1) -> list[Any]:
        return list(self)

    def __next__(self) -> Any:
        return self._as_given(super().__next__())


def open_file(name: Any, mode: str = "r", buffering: int = -1, **python3_options: Any) -> Any:
    if python3_options:
        return open(name, mode, buffering, **python3_options)
    raw = io.FileIO(name, "".join(c for c in mode if c in "rwa+") or "r")
    kind: Any = _BinaryRandom if "+" in mode else _BinaryWriter if raw.writable() else _BinaryReader
    binary = kind(raw)
    if "b" in mode or (kind is _BinaryReader and raw.seekable() and _looks_binary(binary.peek())):
        return binary
    text = _Text(binary, *_LOSSLESS, None if "U" in mode else "\n", buffering in (0, 1))
    text.mode = mode  # type: ignore[misc]
    return text


def _looks_binary(start: bytes) -> bool:
    return start.startswith(_BINARY_STARTS) or b"\0" in start
