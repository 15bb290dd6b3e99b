"""Python 2's pipes, temporary files and compressed files, which took and gave text."""

import bz2
import gzip
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.legacy.python2.files import as_bytes, as_text


class _Lines:
    """A binary file that takes text, and whose legible lines are text."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    @property
    def buffer(self) -> Any:
        """What pickles and arrays are read from."""
        return self._file

    def __enter__(self) -> "_Lines":
        return self

    def __exit__(self, *exception: Any) -> None:
        self._file.close()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> Any:
        if not (line := self.readline()):
            raise StopIteration
        return line

    def readline(self, size: int = -1) -> Any:
        return as_text(self._file.readline(size))

    def readlines(self, hint: int = -1) -> list[Any]:
        return list(map(as_text, self._file.readlines(hint)))

    def write(self, data: Any) -> int:
        return self._file.write(as_bytes(data))

    def writelines(self, lines: Iterable[Any]) -> None:
        self._file.writelines(map(as_bytes, lines))


def _lenient(file: Any) -> Any:
    return file if file is None or hasattr(file, "encoding") else _Lines(file)


def _opener(open_file: Any) -> Callable[..., Any]:
    return lambda *args, **options: _lenient(open_file(*args, **options))


open_gzip, GzipFile, BZ2File = map(_opener, (gzip.open, gzip.GzipFile, bz2.BZ2File))
TemporaryFile, NamedTemporaryFile = map(
    _opener, (tempfile.TemporaryFile, tempfile.NamedTemporaryFile)
)


class Popen(subprocess.Popen):
    """Unbuffered unless asked, as it was."""

    def __init__(self, args: Any, bufsize: int = 0, *others: Any, **options: Any) -> None:
        super().__init__(args, bufsize, *others, **options)
        self.stdin, self.stdout, self.stderr = map(_lenient, (self.stdin, self.stdout, self.stderr))

    def communicate(self, input: Any = None, timeout: float | None = None) -> Any:
        data = input if self.universal_newlines else as_bytes(input)
        return tuple(map(as_text, super().communicate(data, timeout)))


def check_output(*args: Any, **options: Any) -> Any:
    return as_text(subprocess.check_output(*args, **options))
