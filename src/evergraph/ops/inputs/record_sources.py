"""A reader at run time, and the ways to cut a file into records."""

import contextlib
import io
import itertools
import re
import threading
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.base.threads import in_turn
from evergraph.formats import files, records
from evergraph.formats.text_files import lines_of
from evergraph.ops.context import Context
from evergraph.ops.inputs.files import WINDOW_BITS, contents_of
from evergraph.ops.inputs.queue_ops import Queue

# Each record, with the end of its key: the key starts with the name of its file.
Records = Generator[tuple[bytes, bytes], None, None]

_BUFFER_BYTES = 1 << 18


@contextlib.contextmanager
def opened(path: str, compression: str = "") -> Iterator[Any]:
    with files.op_errors(path), open(files.as_path(path), "rb", _BUFFER_BYTES) as file:
        if not compression:
            yield file
            return
        try:
            yield io.BufferedReader(records.Inflater(file, path, WINDOW_BITS[compression]))
        except zlib.error as error:
            raise errors.DataLossError.of(f"inflate() failed in {path}: {error}") from None


def text_lines(path: str, skip_header_lines: int, compression: str = "") -> Records:
    with opened(path, compression) as file:
        lines = enumerate(lines_of(file, path), 1)
        for number, line in itertools.islice(lines, skip_header_lines, None):
            if line := line.replace(b"\r", b""):
                yield b":%d" % number, line.removesuffix(b"\n")


def csv_records(
    path: str, compression: str, delimiter: bytes, quotes: bool
) -> Iterator[tuple[str, int, bytes]]:
    """Each record, after its file and first line. It ends at a line break outside a quoted field.

    Only a quote that starts a field opens it, and only one that ends the field closes it.
    """
    comma = re.escape(delimiter)
    field = rb'(?:"[^"]*(?:"[^%b][^"]*)*"|(?!")[^%b]*)' % (comma, comma)
    is_closed = re.compile(b"%b(?:%b%b)*" % (field, comma, field)).fullmatch
    with opened(path, compression) as file:
        lines = (line for each in lines_of(file, path) for line in each.splitlines(True))
        for number, line in (numbered := enumerate(lines, 1)):
            parts, rest = [line], line
            while quotes and b'"' in rest and not is_closed(rest.rstrip(b"\r\n")):
                if not (more := next(numbered, (0, b""))[1]):
                    raise errors.InvalidArgumentError.of(
                        "Reached end of file without closing quoted field in record (line "
                        f"{number} of {path})"
                    )
                parts.append(more)
                rest = b'"' + more
            yield path, number, b"".join(parts)


def fixed_length_records(
    path: str,
    record_bytes: int,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    encoding: str = "",
) -> Records:
    hop, span = hop_bytes or record_bytes, record_bytes + footer_bytes
    with opened(path, encoding) as file:
        file.read(header_bytes)
        # The window runs a footer's length ahead, so that the file's size need not be known.
        window = file.read(span)
        for number in itertools.count():
            if len(window) < span:
                return
            yield b":%d" % number, window[:record_bytes]
            window = (window + file.read(hop))[hop:]


def tf_records(path: str, compression_type: str) -> Records:
    offset = 0
    for record in records.read_records(path, compression_type):
        yield b":%d" % offset, record
        offset += len(record) + 16


def whole_file(path: str) -> Records:
    yield b"", contents_of(path)


def _failing(error: errors.OpError) -> Records:
    yield from ()
    raise error


class Reader:
    """Takes names from a queue, and gives the records of each in turn.

    With no `cut`, a name is its own record. A `whole` reader makes one record of each name.
    """

    def __init__(self, cut: Callable[[str], Records] | None, whole: bool) -> None:
        self._cut, self.whole = cut, whole
        self._lock = threading.RLock()
        self._current: Records | None = None
        self._work = b""
        self.produced = self.completed = 0

    def read(
        self, context: Context, queue: Queue, count: int, keeps_error: bool = False
    ) -> list[tuple[bytes, bytes]]:
        """Up to `count` keys and records, all from one file.

        With `keeps_error`, those before a bad one are given, and the next call raises.
        """
        arguments = context, queue, count, keeps_error
        return in_turn(self._lock, context.check_not_cancelled, self._read, *arguments)

    def _read(
        self, context: Context, queue: Queue, count: int, keeps_error: bool
    ) -> list[tuple[bytes, bytes]]:
        found: list[tuple[bytes, bytes]] = []
        while count and not found:
            current = self._current or self._begin(context, queue)
            self._current = None  # Stays so if the file turns out to be bad.
            try:
                found.extend((self._work + k, data) for k, data in itertools.islice(current, count))
            except errors.OpError as error:
                if not (keeps_error and found):
                    raise
                self._current = _failing(error)
                break
            if self.whole or len(found) < count:
                self.completed += 1
            else:
                self._current = current
        self.produced += len(found)
        return found

    def _begin(self, context: Context, queue: Queue) -> Records:
        if queue.dtypes != [dtypes.string]:
            raise errors.InvalidArgumentError.of(
                f"Expected queue with single string component, but {queue.label} holds "
                f"{queue.dtypes}"
            )
        work = queue.take(context, 1)[0][0]
        if work.size != 1:
            raise errors.InvalidArgumentError.of(
                f"Expected to dequeue a one-element string tensor, not shape {list(work.shape)}"
            )
        self._work = work.item()
        if self._cut is None:
            return ((b"", name) for name in [self._work])
        return self._cut(context.checked_path(self._work))

    def reset(self, context: Context, produced: int = 0, completed: int = 0) -> None:
        def forget() -> None:
            self._current, self.produced, self.completed = None, produced, completed

        in_turn(self._lock, context.check_not_cancelled, forget)

    def release(self) -> None:
        self._current = None
