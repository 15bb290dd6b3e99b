"""V1 checkpoints, the default up to TensorFlow 0.11: tables that hold the tensors themselves."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import errors
from evergraph.formats import files, limits, protos, recognise, tensors
from evergraph.formats.checkpoint_base import CheckpointReader, Saved, ToSave, encode_name
from evergraph.formats.slices import Slice
from evergraph.formats.table import Table, write_table

# No file holds more elements for each of its bytes: a byte an element, then Snappy's best.
_MOST_ELEMENTS_PER_BYTE = 22


@contextlib.contextmanager
def _table_errors(path: str) -> Iterator[None]:
    try:
        with files.op_errors(path):
            yield
    except (ValueError, DecodeError) as error:
        raise errors.DataLossError.of(
            f"Unable to open table file {path}: Data loss: {error}."
            + (recognise.checkpoint_hint(path) or " It is damaged, or it is no checkpoint.")
        ) from None


class V1Reader(CheckpointReader):
    version = 1

    def __init__(self, pattern: str, paths: Sequence[str]) -> None:
        super().__init__(pattern)
        self._files: list[BinaryIO] = []
        self._homes: dict[tuple[str, Slice], tuple[str, Table]] = {}
        self._bytes = 0
        self.shard_count = len(paths)
        for path in paths:
            self._files.append(files.open_regular(path))
            with _table_errors(path):
                self._bytes += files.size_of(self._files[-1])
                self._list(path, Table(self._files[-1]))

    def _list(self, path: str, table: Table) -> None:
        header = table.get(b"")
        if header is None:
            raise ValueError("the list of tensors is missing")
        # A V2 index is a table too, and its header starts with a count, not with a message.
        if header.startswith(b"\x08"):
            raise errors.NotFoundError.of(
                f"No tensor is found in checkpoint files {path}, which is a V2 checkpoint's index."
                + recognise.checkpoint_hint(path)
            )
        for listed in protos.SavedTensorSlices.FromString(header).meta.tensor:
            found = Saved.from_protos(listed.type, listed.shape)
            saved = self.tensors.setdefault(listed.name, found)
            if (saved.dtype, saved.shape) != (found.dtype, found.shape):
                raise ValueError(f"the shards disagree on the dtype or shape of {listed.name}")
            parts = [Slice.from_proto(part) for part in listed.slice]
            saved.add_parts(parts)
            self._homes.update({(listed.name, part): (path, table) for part in parts})

    def close(self) -> None:
        while self._files:
            self._files.pop().close()

    def _missing(self, name: str) -> str:
        return f'Tensor name "{name}" not found in checkpoint files'

    def _check_stored(self, name: str, parts: list[Slice]) -> None:
        count = sum(part.size_in(self.tensors[name].shape) for part in parts)
        if count > _MOST_ELEMENTS_PER_BYTE * self._bytes:
            raise errors.DataLossError.of(
                f"{self.path} has {self._bytes} bytes, too few for the {count} elements of {name}."
            )

    def _read_part(self, name: str, part: Slice) -> np.ndarray:
        saved, (path, table) = self.tensors[name], self._homes[name, part]
        shape = part.shape_in(saved.shape)
        with _table_errors(path):
            stored = table.get(part.key(encode_name(name)))
            if stored is None:
                raise ValueError(f"the values of {name} are missing")
            proto = protos.SavedTensorSlices.FromString(stored).data.data
            values = tensors.typed_values(proto, saved.dtype)
            if values.size != math.prod(shape):
                raise ValueError(f"{name} has {values.size} values for the shape {list(shape)}")
        return values.reshape(shape)


def write_v1(path: str, items: Iterable[ToSave]) -> None:
    listed: dict[str, Any] = {}
    parts: dict[bytes, tuple[ToSave, Slice]] = {}
    for item in items:
        shape, part = item.placement()
        own = protos.SavedSliceMeta(
            name=item.name, shape=tensors.shape_to_proto(shape), type=item.dtype.as_datatype_enum
        )
        meta = listed.setdefault(item.name, own)
        key = part.key(encode_name(item.name))
        if key in parts or (meta.shape, meta.type) != (own.shape, own.type):
            raise errors.InvalidArgumentError.of(f"Two tensors to save are named {item.name}.")
        # An integer takes up to ten bytes as a varint.
        if item.value.size * (10 if item.dtype.is_integer else item.dtype.size) >= (
            limits.MESSAGE_BYTES - limits.KEY_BYTES
        ):
            raise errors.InvalidArgumentError.of(
                f"Tensor slice is too large to serialize: {item.name}. Use the V2 format."
            )
        meta.slice.append(part.to_proto())
        parts[key] = item, part

    def entries() -> Iterator[tuple[bytes, bytes]]:
        header = {"tensor": list(listed.values()), "versions": {"producer": 1}}
        yield b"", protos.SavedTensorSlices(meta=header).SerializeToString()
        for key, (item, part) in sorted(parts.items()):
            proto = protos.SavedTensorSlices(data={"name": item.name, "slice": part.to_proto()})
            proto.data.data.SetInParent()
            tensors.set_typed_values(proto.data.data, item.value, item.dtype)
            yield key, proto.SerializeToString()

    files.sweep(files.folder_of(path))
    with files.atomic_file(path) as file:
        write_table(file, entries())
