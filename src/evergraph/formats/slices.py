"""Rectangular parts of a tensor, as partitioned variables are saved in."""

import math
from dataclasses import dataclass
from typing import Any

from evergraph.base import errors
from evergraph.formats import protos

WHOLE = -1
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Slice:
    """A (start, length) for each dimension. A length of WHOLE takes all of its dimension."""

    extents: tuple[tuple[int, int], ...]

    @classmethod
    def whole(cls, rank: int) -> "Slice":
        return cls(((0, WHOLE),) * rank)

    @classmethod
    def from_proto(cls, proto: Any) -> "Slice":
        return cls(
            tuple((e.start, e.length if e.HasField("length") else WHOLE) for e in proto.extent)
        )

    def to_proto(self) -> Any:
        proto = protos.TensorSliceProto()
        for start, length in self.extents:
            proto.extent.add(start=start, length=None if length == WHOLE else length)
        return proto

    @property
    def is_whole(self) -> bool:
        return all(length == WHOLE for _, length in self.extents)

    def bounds(self, shape: Shape) -> list[tuple[int, int]]:
        """The start and stop in each dimension; ValueError if they are outside the shape."""
        bounds = [
            (start, size if length == WHOLE else start + length)
            for (start, length), size in zip(self.extents, shape)
        ]
        inside = all(0 <= start <= stop <= size for (start, stop), size in zip(bounds, shape))
        if len(self.extents) != len(shape) or not inside:
            raise ValueError(f"the slice {self} does not fit in the shape {list(shape)}")
        return bounds

    def shape_in(self, shape: Shape) -> Shape:
        return tuple(stop - start for start, stop in self.bounds(shape))

    def size_in(self, shape: Shape) -> int:
        return math.prod(self.shape_in(shape))

    def key(self, name: bytes) -> bytes:
        """The table key under which this slice of a tensor is stored."""
        escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
        rank = len(self.extents)
        numbers = b"".join(_signed(number) for extent in self.extents for number in extent)
        return b"\0" + escaped + b"\0\1" + (bytes([1, rank]) if rank else b"\0") + numbers

    def __str__(self) -> str:
        return ":".join("-" if n == WHOLE else f"{start},{n}" for start, n in self.extents)


def _signed(number: int) -> bytes:
    """An encoding whose bytes sort as the numbers do."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    header = ((1 << size) - 1) << 7 * size
    return ((number & ((1 << 8 * size) - 1)) ^ header).to_bytes(size, "big")


def parse_spec(spec: str) -> tuple[Shape, Slice]:
    """The full shape and the slice that text such as "10 4 0,5:-" names."""
    try:
        *sizes, cuts = spec.split()
        shape = tuple(int(size) for size in sizes)
        extents = []
        for cut in cuts.split(":"):
            start, length = (0, WHOLE) if cut == "-" else map(int, cut.split(","))
            extents.append((start, length))
        part = Slice(tuple(extents))
        part.bounds(shape)
    except ValueError as error:
        raise errors.InvalidArgumentError.of(
            f"Bad shape_and_slice specification {spec!r} ({error}). It should give the full "
            'shape, then "start,length" or "-" for each dimension, as in "10 4 0,5:-".'
        ) from None
    return shape, part
