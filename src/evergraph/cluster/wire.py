"""Messages between tasks: a JSON header, then the bytes of the run-time values that it lists.

A message is cut into frames, so its size is limited only by the receiver's setting. Large tensors
are only announced here if the two ends have a gloo pair.
"""

import json
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.base import dtypes, errors
from evergraph.cluster.gloo_pairs import GlooPair
from evergraph.cluster.settings import PREFIX
from evergraph.cluster.shortcut import Shortcut
from evergraph.ops.control.list_value import TensorList
from evergraph.ops.values import torch_dtype

FRAME_BYTES = 4 << 20
LARGE_BYTES = 2 << 20

_MAGIC = b"EVG1"
_START = struct.Struct("<4sQQ")  # The magic, the header's size, and the whole message's size.
_ALIGNMENT = 16
_TYPES = {
    str(kind).removeprefix("torch."): kind
    for kind in (torch_dtype(each) for each in dtypes.ALL if each.kind not in "so")
}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

Header = dict[str, Any]


class Handle(NamedTuple):
    """Stands for a queue, a table or the like, which stays in its task."""

    task: str
    site: str
    number: int


class Malformed(Exception):
    """The stream holds something that is not a message, so nothing after it can be trusted."""


def check_size(size: int, most_bytes: int, who: str = "this task") -> None:
    if size > most_bytes:
        raise errors.ResourceExhaustedError.of(
            f"A message of {size} bytes is larger than the {most_bytes} that {who} accepts. Raise "
            f"{PREFIX}MAX_MESSAGE_MB there, or partition the variable."
        )


def _room(size: int) -> memoryview:
    """Unlike torch, NumPy asks for huge pages, so filling a large buffer takes few faults."""
    return np.empty(size, np.uint8).data


class _Writer:
    def __init__(self, paired: bool) -> None:
        self.parts: list[Any] = []
        self.size = 0
        self.large: list[torch.Tensor] = []
        self.has_large = False
        self._paired = paired

    def _add(self, data: Any, size: int) -> None:
        self.parts.append(data)
        if padding := -size % _ALIGNMENT:
            self.parts.append(bytes(padding))
        self.size += size + padding

    def write(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, np.ndarray):
            strings = value.reshape(-1).tolist()
            self._add(np.array([len(each) for each in strings], "<i8"), 8 * len(strings))
            self._add(text := b"".join(strings), len(text))
            return "strings", value.shape
        if isinstance(value, TensorList):
            return "list", len(value), [(i, self.write(x)) for i, x in value.written().items()]
        return ("none",) if value is None else ("handle", *value)

    def _tensor(self, value: torch.Tensor) -> Any:
        name, size = _NAMES[value.dtype], value.nbytes
        value = value.contiguous()
        if size >= LARGE_BYTES:
            self.has_large = True
            if self._paired:
                self.large.append(value.cpu().resolve_conj().resolve_neg())
                return "announced", name, value.shape
        if size:
            plain = value.view(torch.int16) if name == "bfloat16" else value
            self._add(plain.numpy(force=True), size)
        return "tensor", name, value.shape


class _Reader:
    def __init__(self, data: memoryview, offset: int, most_bytes: int) -> None:
        self._data, self._offset, self._most_bytes = data, offset, most_bytes
        self.size = len(data)
        self.large: list[torch.Tensor] = []
        self.has_large = False

    def _take(self, size: int) -> int:
        start = self._offset
        if size < 0 or start + size > len(self._data):
            raise ValueError("a value runs past the end")
        self._offset += size + -size % _ALIGNMENT
        return start

    def read(self, entry: list[Any]) -> Any:
        kind = entry[0]
        if kind == "tensor" or kind == "announced":
            return self._tensor(_TYPES[entry[1]], entry[2], kind == "announced")
        if kind == "strings":
            return self._strings(entry[1])
        if kind == "list":
            items = {int(index): self.read(item) for index, item in entry[2]}
            return TensorList().with_items(items, int(entry[1]))
        return None if kind == "none" else Handle(str(entry[1]), str(entry[2]), int(entry[3]))

    def _tensor(self, dtype: torch.dtype, shape: list[int], announced: bool) -> torch.Tensor:
        count = math.prod(shape)
        size = count * dtype.itemsize
        self.has_large |= size >= LARGE_BYTES
        if not count:
            return torch.empty(shape, dtype=dtype)
        if announced:
            self.size += size
            check_size(self.size, self._most_bytes)
            self.large.append(torch.frombuffer(_room(size), dtype=dtype).view(shape))
            return self.large[-1]
        flat = torch.frombuffer(self._data, dtype=dtype, count=count, offset=self._take(size))
        return flat if len(shape) == 1 else flat.view(shape)

    def _strings(self, shape: list[int]) -> np.ndarray:
        count = math.prod(shape)
        lengths = np.frombuffer(self._data, "<i8", count, self._take(8 * count)).tolist()
        start = self._take(sum(lengths))
        strings = np.empty(count, object)
        for index, length in enumerate(lengths):
            strings[index] = bytes(self._data[start : start + length])
            start += length
        return strings.reshape(shape)


class Line:
    """One end of a conversation in which the two sides take turns."""

    def __init__(self, incoming: Iterator[bytes], call: Any, most_bytes: int) -> None:
        self._incoming, self._call, self._most_bytes = incoming, call, most_bytes
        self.pair: GlooPair | None = None
        self.shortcut: Shortcut | None = None
        self.messages = self.large_messages = self.bytes_moved = 0

    def take(self, shortcut: Shortcut) -> None:
        self.shortcut = shortcut
        if not self._call.add_callback(shortcut.cut):
            shortcut.cut()

    def frames(
        self,
        header: Header,
        values: Sequence[Any] = (),
        check: Callable[[int], None] | None = None,
    ) -> list[bytes]:
        """What is left for gRPC to send. Nothing starts on its way if `check(size)` raises."""
        writer = _Writer(self.pair is not None)
        text = _to_json((header, [writer.write(value) for value in values])).encode()
        text += b" " * (-(_START.size + len(text)) % _ALIGNMENT)
        size = _START.size + len(text) + writer.size
        total = size + sum(tensor.nbytes for tensor in writer.large)
        if check:
            check(total)
        parts = [_START.pack(_MAGIC, len(text), size) + text, *writer.parts]
        if self.pair and writer.large:
            self.pair.send(writer.large)
        self.large_messages += writer.has_large
        self.bytes_moved += total
        self.messages += 1
        if self.shortcut:
            self.shortcut.send(parts, size)
            return []
        data = b"".join(parts)
        return [data[start : start + FRAME_BYTES] for start in range(0, size, FRAME_BYTES)]

    def receive(self) -> tuple[Header, list[Any]]:
        """Raises EOFError once the other side has finished."""
        data, header_size = self._whole_message()
        reader = _Reader(data, _START.size + header_size, self._most_bytes)
        try:
            header, entries = json.loads(
                str(data[_START.size : _START.size + header_size], "utf-8")
            )
            header, values = dict(header), [reader.read(entry) for entry in entries]
        except (LookupError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise Malformed(f"{type(error).__name__}: {error}") from None
        if reader.large:
            if self.pair is None:
                raise Malformed("it announces tensors, and there is no pair to carry them")
            self.pair.receive(reader.large)
        self.large_messages += reader.has_large
        self.bytes_moved += reader.size
        return header, values

    def _whole_message(self) -> tuple[memoryview, int]:
        if self.shortcut:
            self.shortcut.fill(start := bytearray(_START.size))
            header_size, size = self._sizes(start)
            data = _room(size)
            self.shortcut.fill(data[_START.size :])
            return data, header_size
        header_size, size = self._sizes(frame := self._next_frame())
        data, filled = _room(size), 0
        while filled + len(frame) <= size:
            data[filled : filled + len(frame)] = frame
            if (filled := filled + len(frame)) == size:
                return data, header_size
            frame = self._next_frame()
        raise Malformed("it is longer than it says")

    def _sizes(self, data: bytes | bytearray) -> tuple[int, int]:
        if len(data) < _START.size or not data.startswith(_MAGIC):
            raise Malformed("it does not start as Evergraph's messages do")
        _, header_size, size = _START.unpack_from(data)
        check_size(size, self._most_bytes)
        return header_size, size

    def _next_frame(self) -> bytes:
        if (frame := next(self._incoming, None)) is None:
            raise EOFError
        return frame

    def finish_sending(self) -> None:
        if self.pair:
            self.pair.finish_sending()
