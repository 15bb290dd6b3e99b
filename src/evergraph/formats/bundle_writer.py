"""Writes and merges V2 checkpoints. At every moment the prefix names one whole checkpoint."""

import contextlib
import glob
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.formats import files, protos, tensors
from evergraph.formats.bundle_reader import (
    CHUNK_BYTES,
    VERSION,
    data_path,
    lengths_crc,
    read_index,
)
from evergraph.formats.checkpoint_base import ToSave, decode_name, encode_name
from evergraph.formats.coding import crc, mask, varint
from evergraph.formats.streaming import StreamedFile
from evergraph.formats.table import write_table

Entries = dict[bytes, Any]


def write_bundle(prefix: str, items: Iterable[ToSave]) -> None:
    """Writes a checkpoint with one data file, making the last folder of `prefix` if need be."""
    with new_bundle(prefix) as add:
        for item in items:
            add(item)


@contextlib.contextmanager
def new_bundle(prefix: str) -> Iterator[Callable[[ToSave], None]]:
    """Gives what adds a tensor. The checkpoint appears only if the block ends without an error."""
    entries: Entries = {}
    staged = files.staged_name(prefix)
    with files.op_errors(prefix):
        _make_folder(files.folder_of(prefix))
        try:
            with StreamedFile(staged) as data:
                yield lambda item: _add(entries, item, data)
            _commit(prefix, [staged], entries)
        finally:
            files.remove(staged)


def _make_folder(folder: str) -> None:
    if os.path.isdir(folder):
        files.sweep(folder)
        return
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder)
    files.sync_folder(files.folder_of(folder.rstrip("/")))


def _chunks(item: ToSave) -> Iterator[np.ndarray]:
    """A numeric tensor's bytes in row-major order, with no copy of the whole in any layout."""
    pieces: Any = np.nditer(
        item.value,
        ["external_loop", "buffered", "zerosize_ok"],
        order="C",
        buffersize=CHUNK_BYTES // item.value.itemsize,
    )
    for piece in pieces:
        yield np.ascontiguousarray(tensors.to_stored(piece, item.dtype)).view(np.uint8)


def _write_tensor(item: ToSave, data: StreamedFile) -> Any:
    offset, checksum = data.size, 0
    if item.dtype is dtypes.string:
        strings = tensors.string_array(item.value.flat).tolist()
        lengths = [len(string) for string in strings]
        checksum = lengths_crc(lengths)
        data.write(b"".join(map(varint, lengths)))
        chunks: Iterable[Any] = [mask(checksum).to_bytes(4, "little"), *strings]
    else:
        chunks = _chunks(item)
    for chunk in chunks:
        checksum = crc(chunk, checksum)
        data.write(chunk)
    return protos.BundleEntryProto(
        dtype=item.dtype.as_datatype_enum,
        shape=tensors.shape_to_proto(item.value.shape),
        offset=offset,
        size=data.size - offset,
        crc32c=mask(checksum),
    )


def _add(entries: Entries, item: ToSave, data: StreamedFile) -> None:
    shape, part = item.placement()
    key = encode_name(item.name)
    if not part.is_whole:
        listing = protos.BundleEntryProto(
            dtype=item.dtype.as_datatype_enum,
            shape=tensors.shape_to_proto(shape),
            slices=[part.to_proto()],
        )
        _insert(entries, key, listing)
        key = part.key(key)
    _insert(entries, key, _write_tensor(item, data))


def _insert(entries: Entries, key: bytes, entry: Any) -> None:
    """Adds an entry. The entries of one partitioned tensor pool their lists of slices."""
    known: Any = entries.setdefault(key, entry)
    if known is entry:
        return
    if not (known.slices and entry.slices):
        raise errors.InvalidArgumentError.of(f"Adding duplicate key: {decode_name(key)!r}")
    if (known.dtype, known.shape) != (entry.dtype, entry.shape):
        raise errors.InvalidArgumentError.of(
            f"The slices of {decode_name(key)} disagree on its dtype or its full shape."
        )
    known.slices.extend(entry.slices)


def _write_index(prefix: str, shard_count: int, entries: Entries) -> None:
    header = protos.BundleHeaderProto(num_shards=shard_count, version={"producer": VERSION})
    items = [(b"", header), *sorted(entries.items())]
    with files.atomic_file(f"{prefix}.index") as file:
        try:
            write_table(file, ((key, entry.SerializeToString()) for key, entry in items))
        except ValueError as error:
            raise errors.InvalidArgumentError.of(f"Cannot save {prefix}: {error}.") from None


def _second_name(source: str, path: str) -> None:
    files.remove(path)
    try:
        os.link(source, path)
    except OSError:  # Not every file system has hard links.
        with open(source, "rb") as original, files.atomic_file(path) as copy:
            shutil.copyfileobj(original, copy)


def _current_shard_count(prefix: str) -> int | None:
    path = f"{prefix}.index"
    try:
        with files.open_regular(path) as file:
            return read_index(file, path)[0]
    except (errors.NotFoundError, errors.DataLossError):
        return None


def _commit(prefix: str, shards: Sequence[str], entries: Entries) -> None:
    """Moves synced data files into place, then the index, whose rename is the commit.

    A checkpoint already at the prefix uses the same names for its data, and two renames are not
    one step. But those names hold the count of data files. So the new checkpoint first goes in
    under a count one higher, which frees the usual names, and then once more under those.
    """
    count, folder = len(shards), files.folder_of(prefix)
    try:
        if _current_shard_count(prefix) == count:
            for number, shard in enumerate(shards):
                _second_name(shard, data_path(prefix, number, count + 1))
            files.sync_folder(folder)
            _write_index(prefix, count + 1, entries)
        for number, shard in enumerate(shards):
            os.replace(shard, data_path(prefix, number, count))
        files.sync_folder(folder)
        _write_index(prefix, count, entries)
    finally:
        _remove_unused_data(prefix)


def data_files(prefix: str) -> list[str]:
    digits = "[0-9]" * 5
    return glob.glob(f"{glob.escape(prefix)}.data-{digits}-of-{digits}")


def _remove_unused_data(prefix: str) -> None:
    if (count := _current_shard_count(prefix)) is not None:
        for path in data_files(prefix):
            if int(path[-5:]) != count:
                files.remove(path)


def merge_bundles(sources: Sequence[str], prefix: str, delete_old_dirs: bool = True) -> None:
    """Makes one checkpoint of several, moving their data files."""
    entries: Entries = {}
    shards: list[str] = []
    if len(set(sources)) < len(sources) or prefix in sources:
        raise errors.InvalidArgumentError.of(
            f"Checkpoints to merge must differ from each other and from the result, {prefix}."
        )
    for source in sources:
        with files.open_regular(f"{source}.index") as file:
            count, found = read_index(file, f"{source}.index")
        for key, entry in found.items():
            if not entry.slices:
                entry.shard_id += len(shards)
            _insert(entries, key, entry)
        shards += [data_path(source, number, count) for number in range(count)]
    for shard in shards:
        files.open_regular(shard).close()
    with files.op_errors(prefix):
        _make_folder(files.folder_of(prefix))
        _commit(prefix, shards, entries)
        for source in sources:
            files.remove(f"{source}.index")
            if delete_old_dirs:
                with contextlib.suppress(OSError):  # It goes only once it is empty.
                    os.rmdir(os.path.dirname(source))
