"""Static shapes: sizes and ranks that may be unknown while a graph is built."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from evergraph.formats import protos

Size = int | None


def _error(message: str, in_an_op: str) -> ValueError:
    """TensorFlow words it in another way when an op's shape rule meets it."""
    error = ValueError(message)
    vars(error)["in_an_op"] = in_an_op
    return error


def _wrong_rank(shape: "TensorShape", bound: str, rank: int) -> ValueError:
    return _error(
        f"Shape {shape} must have rank {bound}{rank}",
        f"Shape must be {bound}rank {rank} but is rank {shape.rank}",
    )


def _mismatch(first: "TensorShape", second: "TensorShape", verdict: str) -> ValueError:
    reason = f"Shapes must be equal rank, but are {first.rank} and {second.rank}"
    if first.rank == second.rank:
        pairs = enumerate(zip(first.as_list(), second.as_list()))
        axis, (a, b) = next((i, p) for i, p in pairs if None not in p and p[0] != p[1])
        reason = f"Dimension {axis} in both shapes must be equal, but are {a} and {b}"
    message = f"Shapes {first} and {second} are {verdict}"
    return _error(message, f"{reason}. {message}")


def _as_size(value: Any) -> Size:
    if value is None or (type(value) is int and value >= 0):
        return value
    if isinstance(value, Dimension):
        return value.value
    if isinstance(value, str | bytes) or hasattr(value, "as_datatype_enum"):
        raise TypeError(f"Cannot convert {value!r} to a Dimension")
    size = int(value)
    if size != value:
        raise ValueError(f"Ambiguous dimension: {value}")
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0")
    return size


def merge_sizes(first: Size, second: Size) -> Size:
    """The size that both describe; a ValueError if they disagree."""
    if first is not None and second is not None and first != second:
        raise ValueError(f"Dimensions must be equal, but are {first} and {second}")
    return second if first is None else first


def _arithmetic(function: Callable[[int, int], int], swap: bool = False) -> Callable[..., Any]:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            sizes = self.value, _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        left, right = sizes[::-1] if swap else sizes
        return Dimension(None if left is None or right is None else function(left, right))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Callable[..., Any]:
    def method(self: "Dimension", other: Any) -> Any:
        try:
            size = _as_size(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or size is None else function(self.value, size)

    return method


class Dimension:
    """One size of a shape. Comparing with an unknown size gives None."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = _as_size(value)

    _value = property(lambda self: self.value)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(operator.sub, swap=True)
    __floordiv__ = __div__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, swap=True)
    __mod__ = _arithmetic(operator.mod)
    __rmod__ = _arithmetic(operator.mod, swap=True)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self.value)

    def __int__(self) -> int:
        if self.value is None:
            raise TypeError(
                "__int__ returned non-int (type NoneType): this size is unknown until the graph "
                "runs. Use tf.shape(x)[i] for it, or give it with x.set_shape(...)."
            )
        return self.value

    __index__ = __int__

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        size = _as_size(other)
        return self.value is None or size is None or self.value == size

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {Dimension(other)} are not compatible")

    def merge_with(self, other: Any) -> "Dimension":
        self.assert_is_compatible_with(other)
        return Dimension(merge_sizes(self.value, _as_size(other)))


class TensorShape:
    """A shape that may be partly known. `sizes` holds plain ints and Nones, or is None itself."""

    __slots__ = ("sizes",)
    sizes: tuple[Size, ...] | None

    def __init__(self, dims: Any) -> None:
        if dims is None:
            self.sizes = None
        elif isinstance(dims, list | tuple):
            self.sizes = tuple(map(_as_size, dims))
        elif isinstance(dims, TensorShape):
            self.sizes = dims.sizes
        elif hasattr(dims, "unknown_rank"):
            sizes = tuple(None if dim.size == -1 else _as_size(dim.size) for dim in dims.dim)
            self.sizes = None if dims.unknown_rank else sizes
        else:
            try:
                items = iter(dims)
            except TypeError:
                items = iter([dims])
            self.sizes = tuple(map(_as_size, items))

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> Any:
        return None if self.sizes is None else [Dimension(size) for size in self.sizes]

    _dims = dims

    def _known_sizes(self, action: str) -> tuple[Any, ...]:
        if self.sizes is None:
            raise ValueError(f"{action} an unknown TensorShape.")
        return self.sizes

    def as_list(self) -> list[Any]:
        """The sizes as ints, with None for each that is unknown."""
        return list(self._known_sizes("as_list() is not defined on"))

    def __len__(self) -> int:
        return len(self._known_sizes("Cannot take the length of"))

    def __iter__(self) -> Iterator[Dimension]:
        return map(Dimension, self._known_sizes("Cannot iterate over"))

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return Dimension(None if self.sizes is None else self.sizes[key])
        if self.sizes is not None:
            return TensorShape(self.sizes[key])
        if key.step is not None:
            raise ValueError("Steps not yet handled")
        start = key.start or 0
        return unknown_shape(
            None if key.stop is None or min(start, key.stop) < 0 else key.stop - start
        )

    def __eq__(self, other: Any) -> bool:
        try:
            sizes = as_shape(other).sizes
        except (TypeError, ValueError):
            return NotImplemented
        # Unknown sizes are never equal to each other, though a shape equals itself.
        return sizes is self.sizes or (self.sizes == sizes and None not in (sizes or ()))

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __add__(self, other: Any) -> "TensorShape":
        return self.concatenate(other)

    def __radd__(self, other: Any) -> "TensorShape":
        return as_shape(other).concatenate(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.sizes,)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        if self.sizes is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' * (len(self.sizes) == 1)})"

    def bracketed(self) -> str:
        """The form that op errors use, such as [?,3]."""
        return "?" if self.sizes is None else f"[{','.join(map(str, self))}]"

    def as_proto(self) -> Any:
        if self.sizes is None:
            return protos.TensorShapeProto(unknown_rank=True)
        return protos.TensorShapeProto(dim=[{"size": -1 if n is None else n} for n in self.sizes])

    def is_fully_defined(self) -> bool:
        return self.sizes is not None and None not in self.sizes

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def concatenate(self, other: Any) -> "TensorShape":
        sizes = as_shape(other).sizes
        return TensorShape(None if self.sizes is None or sizes is None else self.sizes + sizes)

    def is_compatible_with(self, other: Any) -> bool:
        sizes = as_shape(other).sizes
        if self.sizes is None or sizes is None or self.sizes == sizes:
            return True
        return len(self.sizes) == len(sizes) and all(
            a is None or b is None or a == b for a, b in zip(self.sizes, sizes)
        )

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise _mismatch(self, as_shape(other), "incompatible")

    def merge_with(self, other: Any) -> "TensorShape":
        other = as_shape(other)
        if self.sizes is None or other.sizes is None:
            return other if self.sizes is None else self
        if not self.is_compatible_with(other):
            raise _mismatch(self, other, "not compatible")
        return TensorShape(tuple(map(merge_sizes, self.sizes, other.sizes)))

    def most_specific_compatible_shape(self, other: Any) -> "TensorShape":
        sizes = as_shape(other).sizes
        if self.sizes is None or sizes is None or len(self.sizes) != len(sizes):
            return unknown_shape()
        return TensorShape([a if a == b else None for a, b in zip(self.sizes, sizes)])

    def assert_same_rank(self, other: Any) -> None:
        other = as_shape(other)
        if self and other and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise _wrong_rank(self, "", rank)

    def with_rank(self, rank: int) -> "TensorShape":
        self.assert_has_rank(rank)
        return self if self else unknown_shape(rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        if self.sizes is not None and len(self.sizes) < rank:
            raise _wrong_rank(self, "at least ", rank)
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        if self.sizes is not None and len(self.sizes) > rank:
            raise _wrong_rank(self, "at most ", rank)
        return self


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def as_dimension(value: Any) -> Dimension:
    return value if isinstance(value, Dimension) else Dimension(value)


def dimension_value(dimension: Any) -> Size:
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return shape[index]


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    rank = ndims if rank is None else rank
    return TensorShape(None if rank is None else [None] * rank)


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])


def broadcast_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    """The shape that NumPy's broadcasting gives; a ValueError if there is none."""
    x, y = shape_x.sizes, shape_y.sizes
    if x is None or y is None:
        return unknown_shape()
    if x == y or not y:
        return shape_x
    x, y = (1,) * (len(y) - len(x)) + x, (1,) * (len(x) - len(y)) + y
    return TensorShape([b if a == 1 else a if b == 1 else merge_sizes(a, b) for a, b in zip(x, y)])
