"""Large files at the disk's own speed: several blocks at a time, past the page cache.

A write's final sync then has nothing to wait for, and a read does not fill memory with a copy.
"""

import contextlib
import errno
import mmap
import os
import secrets
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

BLOCK_BYTES = 8 << 20
_BLOCKS_IN_FLIGHT = 4
_PAGE_BYTES = 4096


class StreamedFile:
    """A new file. Other threads write its full blocks, past the page cache where that is possible.

    Leaving the `with` block without an error writes the rest and syncs.
    """

    def __init__(self, path: str) -> None:
        self.size = 0
        self._path = path
        self._block: mmap.mmap | None = None
        self._in_flight: deque[Future[mmap.mmap]] = deque()
        self._direct: int | None = None
        with contextlib.ExitStack() as opened:
            self._file = opened.enter_context(open(path, "xb", buffering=0))
            with contextlib.suppress(AttributeError, OSError):
                self._direct = os.open(path, os.O_WRONLY | os.O_DIRECT)
                opened.callback(os.close, self._direct)
            workers = 1 if self._direct is None else _BLOCKS_IN_FLIGHT
            self._writers = opened.enter_context(ThreadPoolExecutor(workers))
            self._opened = opened.pop_all()

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            if self._block is None:
                self._block = self._free_block()
            held = self.size % BLOCK_BYTES
            count = min(len(rest), BLOCK_BYTES - held)
            self._block[held : held + count] = rest[:count]
            self.size, rest = self.size + count, rest[count:]
            if held + count == BLOCK_BYTES:
                self._send(self._block, self.size - BLOCK_BYTES)
                self._block = None

    def _free_block(self) -> mmap.mmap:
        if len(self._in_flight) < _BLOCKS_IN_FLIGHT:
            return mmap.mmap(-1, BLOCK_BYTES)  # Direct writes need memory that starts a page.
        return self._in_flight.popleft().result()

    def _send(self, block: mmap.mmap, offset: int) -> None:
        try:
            self._in_flight.append(self._writers.submit(self._write_block, block, offset))
        except RuntimeError:  # No thread starts once Python is exiting, and programs save then.
            self._write_block(block, offset)

    def _write_block(self, block: mmap.mmap, offset: int) -> mmap.mmap:
        done = 0
        try:
            if self._direct is not None:
                done = os.pwrite(self._direct, block, offset)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some file systems refuse only when written to.
                raise
        self._write_cached(memoryview(block)[done:], offset + done)
        return block

    def _write_cached(self, data: memoryview, offset: int) -> None:
        if data:
            with open(self._path, "r+b") as file:
                file.seek(offset)
                file.write(data)

    def __enter__(self) -> "StreamedFile":
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        with self._opened:
            if error_type is not None:
                return
            for write in self._in_flight:
                write.result()
            if self._block is not None:
                held = self.size % BLOCK_BYTES
                self._write_cached(memoryview(self._block)[:held], self.size - held)
            os.fsync(self._file.fileno())


class DirectReader:
    """Reads long runs of bytes, where the system allows and they are not in the cache already."""

    def __init__(self) -> None:
        self._blocks: list[mmap.mmap] = []

    def pieces(self, file: BinaryIO, offset: int, size: int) -> Iterator[memoryview]:
        """The bytes in order, each piece valid until the next. It may stop short, or give none."""
        if size < 2 * BLOCK_BYTES:
            return
        with contextlib.suppress(AttributeError, OSError, RuntimeError):
            # Asking about a byte brings it into the cache, so the next question is about another.
            if not _is_cached(file, offset + secrets.randbelow(size)):
                # By its descriptor, since a newer checkpoint may have taken the file's name.
                direct = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY | os.O_DIRECT)
                try:
                    yield from self._read_ahead(direct, offset, offset + size)
                finally:
                    os.close(direct)

    def _read_ahead(self, direct: int, start: int, stop: int) -> Iterator[memoryview]:
        self._blocks = self._blocks or [
            mmap.mmap(-1, BLOCK_BYTES) for _ in range(_BLOCKS_IN_FLIGHT)
        ]
        offsets = range(start - start % _PAGE_BYTES, stop, BLOCK_BYTES)

        def read(number: int) -> memoryview:
            block, offset = self._blocks[number % _BLOCKS_IN_FLIGHT], offsets[number]
            count = os.preadv(direct, [block], offset)
            if count < min(BLOCK_BYTES, stop - offset):
                raise OSError("The file ends early.")
            return memoryview(block)[max(start - offset, 0) : stop - offset]

        with ThreadPoolExecutor(_BLOCKS_IN_FLIGHT) as readers:
            in_flight: deque[Future[memoryview]] = deque()
            for number in range(len(offsets)):
                if len(in_flight) == _BLOCKS_IN_FLIGHT:
                    yield in_flight.popleft().result()
                in_flight.append(readers.submit(read, number))
            for each in in_flight:
                yield each.result()


def _is_cached(file: BinaryIO, offset: int) -> bool:
    try:
        return bool(os.preadv(file.fileno(), [bytearray(1)], offset, os.RWF_NOWAIT))
    except BlockingIOError:
        return False
