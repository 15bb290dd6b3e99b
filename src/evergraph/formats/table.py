"""The sorted key-value table that is a V2 checkpoint's index, or a whole V1 checkpoint.

A damaged table raises ValueError; the caller knows the file's name and role, and says them.
"""

import bisect
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import cramjam

from evergraph.formats import files, limits
from evergraph.formats.coding import crc, mask, read_varint, read_varints, varint
from evergraph.formats.recognise import TABLE_MAGIC

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_BLOCK_BYTES = 256 << 10
_RESTART_INTERVAL = 16
_PLAIN, _SNAPPY = b"\0", b"\1"
# Snappy's densest code makes 64 bytes of 3, and TensorFlow shares a key among 16 entries at most.
_MOST_SNAPPY_GROWTH = 22
_MOST_KEY_GROWTH = 256

Handle = tuple[int, int]


class _BlockBuilder:
    def __init__(self, restart_interval: int) -> None:
        self.restart_interval = restart_interval
        self.data = bytearray()
        self.restarts = [0]
        self.count = 0
        self.last_key = b""

    def add(self, key: bytes, value: bytes) -> None:
        shared = 0
        if self.count % self.restart_interval:
            shared = len(os.path.commonprefix([self.last_key, key]))
        elif self.count:
            self.restarts.append(len(self.data))
        self.data += varint(shared) + varint(len(key) - shared) + varint(len(value)) + key[shared:]
        self.data += value
        self.last_key = key
        self.count += 1

    def write(self, file: BinaryIO) -> bytes:
        """Appends the block to a file, and returns its encoded handle."""
        self.data += struct.pack(f"<{len(self.restarts) + 1}I", *self.restarts, len(self.restarts))
        handle = varint(file.tell()) + varint(len(self.data))
        block = bytes(self.data)
        file.write(block)
        file.write(_PLAIN + struct.pack("<I", mask(crc(_PLAIN, crc(block)))))
        return handle


def write_table(file: BinaryIO, items: Iterable[tuple[bytes, bytes]]) -> None:
    """Writes items, whose keys must ascend."""
    index, block = _BlockBuilder(1), _BlockBuilder(_RESTART_INTERVAL)
    for key, value in items:
        if len(key) > limits.KEY_BYTES:
            raise ValueError(f"a name of {len(key)} bytes is past the limit of {limits.KEY_BYTES}")
        block.add(key, value)
        if len(block.data) >= _BLOCK_BYTES:
            index.add(key, block.write(file))
            block = _BlockBuilder(_RESTART_INTERVAL)
    if block.count:
        index.add(block.last_key, block.write(file))
    handles = _BlockBuilder(1).write(file) + index.write(file)
    file.write(handles.ljust(_FOOTER_BYTES - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC)


def parse_block(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise ValueError("bad block contents")
    position, key, key_budget = 0, b"", _MOST_KEY_GROWTH * len(block)
    while position < end:
        (shared, unshared, value_size), position = read_varints(block, 3, position)
        value_start = position + unshared
        key_budget -= shared + unshared
        if shared > len(key) or value_start + value_size > end:
            raise ValueError("bad entry in block")
        if shared + unshared > limits.KEY_BYTES or key_budget < 0:
            raise ValueError("keys past the size limit in block")
        key = key[:shared] + block[position:value_start]
        position = value_start + value_size
        yield key, block[value_start:position]


def _handle(data: bytes, position: int = 0) -> tuple[Handle, int]:
    offset, position = read_varint(data, position)
    size, position = read_varint(data, position)
    return (offset, size), position


class Table:
    """Reads blocks as they are asked for. One thread at a time may use it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = files.size_of(file) - _FOOTER_BYTES
        if self._end < 0:
            raise ValueError("file is too short to be an sstable")
        file.seek(self._end)
        footer = file.read(_FOOTER_BYTES)
        if not footer.endswith(TABLE_MAGIC):
            raise ValueError("not an sstable (bad magic number)")
        _, position = _handle(footer)
        index = self._entries(_handle(footer, position)[0])
        self._last_keys = [key for key, _ in index]
        self._handles = [_handle(value)[0] for _, value in index]
        for (offset, size), (following, _) in zip(self._handles, self._handles[1:]):
            if offset + size > following:
                raise ValueError(f"blocks overlap at byte {following}")
        self._cached: tuple[int, dict[bytes, bytes]] = -1, {}

    def _entries(self, handle: Handle) -> list[tuple[bytes, bytes]]:
        try:
            return list(parse_block(self._block(*handle)))
        except ValueError as error:
            raise ValueError(f"{error} at byte {handle[0]}") from None

    def _block(self, offset: int, size: int) -> bytes:
        if offset + size + _TRAILER_BYTES > self._end or size > limits.MESSAGE_BYTES:
            raise ValueError("truncated block read")
        self._file.seek(offset)
        block, trailer = self._file.read(size), self._file.read(_TRAILER_BYTES)
        kind = trailer[:1]
        if mask(crc(kind, crc(block))) != int.from_bytes(trailer[1:], "little"):
            raise ValueError("block checksum mismatch")
        if kind == _PLAIN:
            return block
        if kind != _SNAPPY:
            raise ValueError("bad block type")
        if read_varint(block, 0)[0] > min(_MOST_SNAPPY_GROWTH * size, limits.MESSAGE_BYTES):
            raise ValueError("impossible size of compressed block")
        try:
            return bytes(cramjam.snappy.decompress_raw(block))
        except cramjam.DecompressionError:
            raise ValueError("corrupted compressed block contents") from None

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for handle in self._handles:
            yield from self._entries(handle)

    def get(self, key: bytes) -> bytes | None:
        number = bisect.bisect_left(self._last_keys, key)
        if number == len(self._handles):
            return None
        if self._cached[0] == number:
            return self._cached[1].get(key)
        entries = dict(self._entries(self._handles[number]))
        # A V1 block can hold a whole large tensor, which must not stay in memory.
        if self._handles[number][1] <= 4 * _BLOCK_BYTES:
            self._cached = number, entries
        return entries.get(key)
