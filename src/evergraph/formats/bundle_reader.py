"""Reads V2 checkpoints: PREFIX.index, and the data files that it points into."""

import contextlib
import functools
import io
import math
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import dtypes, errors
from evergraph.formats import files, limits, protos, recognise, tensors
from evergraph.formats.checkpoint_base import CheckpointReader, Saved, decode_name, encode_name
from evergraph.formats.coding import crc, mask, read_varints
from evergraph.formats.slices import Slice
from evergraph.formats.streaming import DirectReader
from evergraph.formats.table import Table

# Small enough to be still in the cache when its checksum is taken.
CHUNK_BYTES = 512 << 10
VERSION = 1
_FILES_KEPT_OPEN = 64


def data_path(prefix: str, shard: int, shard_count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shard_count:05d}"


def lengths_crc(lengths: list[int]) -> int:
    return crc(np.array(lengths, np.uint64).astype("<u4").tobytes())


@contextlib.contextmanager
def _index_errors(path: str) -> Iterator[None]:
    try:
        with files.op_errors(path):
            yield
    except (ValueError, DecodeError) as error:
        raise errors.DataLossError.of(
            f"Unable to read file ({path}): {error}. It is damaged or cut short."
            + recognise.hint(path)
        ) from None


def read_index(file: BinaryIO, path: str) -> tuple[int, dict[bytes, Any]]:
    """The number of data files, and the BundleEntryProto under each key."""
    with _index_errors(path):
        items = dict(Table(file).items())
        if b"" not in items:
            raise ValueError("the header entry is missing")
        header = protos.BundleHeaderProto.FromString(items.pop(b""))
        if not 0 <= header.num_shards <= limits.SHARDS:
            raise ValueError(f"the header counts {header.num_shards} data files")
        entries = {key: protos.BundleEntryProto.FromString(value) for key, value in items.items()}
    if header.endianness != header.LITTLE:
        raise errors.UnimplementedError.of(f"{path} was written with a different endianness.")
    if header.version.min_consumer > VERSION:
        raise errors.InvalidArgumentError.of(
            f"Checkpoint min consumer version {header.version.min_consumer} above current version "
            f"{VERSION}: {path} is in a newer format."
        )
    return header.num_shards, entries


# Cached, since a graph may open one checkpoint once for each of its variables.
@functools.lru_cache(maxsize=1)
def _parse(index: bytes, path: str) -> tuple[int, dict[bytes, Any], dict[str, Saved]]:
    shard_count, entries = read_index(io.BytesIO(index), path)
    listed = {}
    for key, entry in entries.items():
        if not key.startswith(b"\0"):
            listed[decode_name(key)] = saved = Saved.from_protos(entry.dtype, entry.shape)
            parts = [Slice.from_proto(part) for part in entry.slices]
            saved.add_parts(parts or [Slice.whole(len(saved.shape))])
    return shard_count, entries, listed


class BundleReader(CheckpointReader):
    version = 2

    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self._direct = DirectReader()
        self._files: dict[int, BinaryIO] = {}
        index_path = f"{prefix}.index"
        # Open files outlive a later save or deletion. If a save replaced the index while they
        # were being opened, they may not be the ones that it describes, so start again.
        for _ in range(10):
            self.close()
            with files.open_regular(index_path) as file:
                with _index_errors(index_path):
                    if files.size_of(file) > limits.MESSAGE_BYTES:
                        raise ValueError("it is past the limit of 2 GiB")
                    file.seek(0)
                    self.shard_count, self._entries, self.tensors = _parse(file.read(), index_path)
                for shard in range(min(self.shard_count, _FILES_KEPT_OPEN)):
                    with contextlib.suppress(errors.OpError):
                        self._file(shard)
                with files.op_errors(index_path):
                    if os.path.samestat(os.fstat(file.fileno()), os.stat(index_path)):
                        break

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _path(self, shard: int) -> str:
        return data_path(self.path, shard, self.shard_count)

    def _file(self, shard: int) -> BinaryIO:
        if shard not in self._files:
            if len(self._files) > _FILES_KEPT_OPEN:
                self._files.popitem()[1].close()
            self._files[shard] = files.open_regular(self._path(shard))
        return self._files[shard]

    def _entry(self, name: str, part: Slice) -> Any:
        """The entry of a stored slice, once it is known to describe bytes that are there."""
        key, saved = encode_name(name), self.tensors[name]
        entry = self._entries.get(part.key(key) if self._entries[key].slices else key)
        where = f"{name} in {self.path}.index"
        if entry is None:
            raise errors.DataLossError.of(f"The slice {part} of {where} has no entry.")
        count = part.size_in(saved.shape)
        is_string = saved.dtype is dtypes.string
        if entry.size < count + 4 if is_string else entry.size != count * saved.dtype.size:
            raise errors.DataLossError.of(
                f"Invalid size in bundle entry: {entry.size} bytes for the {count} "
                f"{saved.dtype.name} elements of {where}."
            )
        if entry.offset < 0 or not 0 <= entry.shard_id < self.shard_count:
            raise errors.DataLossError.of(f"The entry of {where} points outside the data files.")
        if entry.size and entry.offset + entry.size > files.size_of(self._file(entry.shard_id)):
            raise self._cut_short(name, entry)
        return entry

    def _cut_short(self, name: str, entry: Any) -> errors.OpError:
        path = self._path(entry.shard_id)
        return errors.OutOfRangeError.of(
            f"Read less bytes than requested: {name} lies at bytes {entry.offset} to "
            f"{entry.offset + entry.size} of {path}, which has only "
            f"{files.size_of(self._file(entry.shard_id))}." + recognise.hint(path)
        )

    def _damaged(self, name: str, entry: Any, what: str) -> errors.OpError:
        path = self._path(entry.shard_id)
        return errors.DataLossError.of(
            f"{what}: {name}, at bytes {entry.offset} to {entry.offset + entry.size} of {path}, is "
            "damaged, or that file belongs to another checkpoint." + recognise.hint(path)
        )

    def _check_crc(self, name: str, entry: Any, checksum: int) -> None:
        if mask(checksum) != entry.crc32c:
            what = (
                f"Checksum does not match: stored {entry.crc32c} vs. calculated on the restored "
                f"bytes {mask(checksum)}"
            )
            raise self._damaged(name, entry, what)

    def _check_stored(self, name: str, parts: list[Slice]) -> None:
        entries = [self._entry(name, part) for part in parts]
        spans = sorted((e.shard_id, e.offset, e.offset + e.size) for e in entries)
        for (shard, _, stop), (next_shard, start, _) in zip(spans, spans[1:]):
            if shard == next_shard and start < stop:
                raise errors.DataLossError.of(
                    f"Two slices of {name} claim byte {start} of {self._path(shard)}."
                )

    def _stream(self, name: str, entry: Any, into: np.ndarray) -> int:
        """Reads an entry's bytes and returns their CRC. Too small a buffer is used over again."""
        if not entry.size:
            return 0
        file, checksum, taken = self._file(entry.shard_id), 0, 0
        is_kept = into.size >= entry.size
        for piece in self._direct.pieces(file, entry.offset, entry.size):
            chunk = np.frombuffer(piece, np.uint8)
            if is_kept:
                into[taken : taken + chunk.size] = chunk
            checksum, taken = crc(chunk, checksum), taken + chunk.size
        with files.op_errors(self._path(entry.shard_id)):
            file.seek(entry.offset + taken)
            for done in range(taken, entry.size, CHUNK_BYTES):
                start = done if is_kept else 0
                chunk = into[start : start + min(CHUNK_BYTES, entry.size - done)]
                if file.readinto(chunk) != chunk.size:  # type: ignore[attr-defined]
                    raise self._cut_short(name, entry)
                checksum = crc(chunk, checksum)
        return checksum

    def _verify_part(self, name: str, part: Slice) -> None:
        if self.tensors[name].dtype is dtypes.string:
            self._read_part(name, part)
        else:
            entry = self._entry(name, part)
            self._check_crc(name, entry, self._stream(name, entry, np.empty(CHUNK_BYTES, np.uint8)))

    def _read_part(self, name: str, part: Slice) -> np.ndarray:
        saved, entry = self.tensors[name], self._entry(name, part)
        shape = part.shape_in(saved.shape)
        raw = _aligned_bytes(entry.size)
        checksum = self._stream(name, entry, raw)
        if saved.dtype is dtypes.string:
            return self._strings(name, entry, raw.tobytes(), math.prod(shape)).reshape(shape)
        self._check_crc(name, entry, checksum)
        stored = raw.view(tensors.stored_type(saved.dtype))
        return tensors.from_stored(stored, saved.dtype).reshape(shape)

    def _fill_part(self, name: str, part: Slice, into: np.ndarray) -> None:
        entry = self._entry(name, part)
        self._check_crc(name, entry, self._stream(name, entry, into.reshape(-1).view(np.uint8)))

    def _strings(self, name: str, entry: Any, raw: bytes, count: int) -> np.ndarray:
        try:
            lengths, position = read_varints(raw, count)
            strings = tensors.split_strings(raw[position + 4 :], lengths)
        except ValueError as error:
            raise self._damaged(name, entry, f"Bad string tensor ({error})") from None
        self._check_crc(name, entry, crc(raw[position:], lengths_crc(lengths)))
        return strings


def _aligned_bytes(size: int) -> np.ndarray:
    """A buffer on a cache line's boundary, so that a variable can keep it as its own."""
    padded = np.empty(size + 64, np.uint8)
    start = -padded.ctypes.data % 64
    return padded[start : start + size]
