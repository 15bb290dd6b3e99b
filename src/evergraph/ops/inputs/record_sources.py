"""A reader at run time, and the ways to cut a file into records."""

import contextlib
import io
import itertools
import threading
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.formats import files, records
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
        for number, line in itertools.islice(enumerate(file, 1), skip_header_lines, None):
            if line := line.replace(b"\r", b""):
                yield b":%d" % number, line.removesuffix(b"\n")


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


class Reader:
    """Takes names from a queue, and gives the records of each in turn.

    With no `cut`, a name is its own record. A `whole` reader makes one record of each name.
    """

    def __init__(self, cut: Callable[[str], Records] | None, whole: bool) -> None:
        self._cut, self.whole = cut, whole
        self._condition = threading.Condition(threading.Lock())
        self._busy = False
        self._current: Records | None = None
        self._work = b""
        self.produced = self.completed = 0

    @contextlib.contextmanager
    def _turn(self, context: Context) -> Iterator[None]:
        """A lock that a timeout or a closing session can give up waiting for."""
        with self._condition:
            if self._busy:
                context.wait(self._condition, lambda: not self._busy)
            self._busy = True
        try:
            yield
        finally:
            with self._condition:
                self._busy = False
                self._condition.notify()

    def read(self, context: Context, queue: Queue, count: int) -> list[tuple[bytes, bytes]]:
        """Up to `count` keys and records, all from one file."""
        found: list[tuple[bytes, bytes]] = []
        with self._turn(context):
            while count and not found:
                current = self._current or self._begin(context, queue)
                self._current = None  # Stays so if the file turns out to be bad.
                found = [(self._work + key, data) for key, data in itertools.islice(current, count)]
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
        with self._turn(context):
            self._current, self.produced, self.completed = None, produced, completed

    def release(self) -> None:
        self._current = None
