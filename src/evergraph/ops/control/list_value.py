"""TensorList: the run-time value of a list of tensors."""

import bisect
import operator
import threading
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.ops.values import together

_SLACK = 16


class _Log:
    """Writes in order. Many versions of a list share one, and each sees a prefix of it."""

    __slots__ = ("lock", "places", "values")

    def __init__(self, elements: dict[int, Any]) -> None:
        self.values = list(elements.values())
        self.places = {index: [place] for place, index in enumerate(elements)}
        self.lock = threading.Lock()


class TensorList:
    """An immutable list in which None stands for an element that is unwritten, or zero.

    Writing to the newest version only appends to the shared log, so a loop's writes cost O(1)
    each. Writing to an older one copies. Elements are stored and never looked into.
    """

    __slots__ = ("_length", "_log", "_seen")

    def __init__(self, length: int = 0, log: _Log | None = None, seen: int = 0) -> None:
        self._length, self._log, self._seen = length, log, seen

    @classmethod
    def of(cls, elements: Iterable[Any]) -> "TensorList":
        log = _Log(dict(enumerate(elements)))
        return cls(len(log.values), log, len(log.values))

    def __len__(self) -> int:
        return self._length

    @property
    def is_blank(self) -> bool:
        return not self._seen

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < self._length:
            raise IndexError(index)
        return self.get(index)

    def get(self, index: int) -> Any:
        """The element, or None, even past the end."""
        if self._log is None or not (places := self._log.places.get(index)):
            return None
        before = bisect.bisect_left(places, self._seen)
        return self._log.values[places[before - 1]] if before else None

    def written(self) -> dict[int, Any]:
        """The elements that are not None, by index."""
        indices = list(self._log.places) if self._log else []
        return {index: value for index in indices if (value := self.get(index)) is not None}

    def with_items(self, items: dict[int, Any], length: int | None = None) -> "TensorList":
        """A list with these elements replaced, long enough for them unless `length` is given."""
        if length is None:
            length = max(self._length, max(items, default=-1) + 1)
        if (log := self._log) is not None:
            with log.lock:
                # A log that is mostly overwritten values is dropped, which frees them.
                if self._seen == len(log.values) < 2 * len(log.places) + _SLACK:
                    for index, value in items.items():
                        log.places.setdefault(index, []).append(len(log.values))
                        log.values.append(value)
                    return TensorList(length, log, len(log.values))
        log = _Log(self.written() | items)
        return TensorList(length, log, len(log.values))

    def with_item(self, index: int, value: Any) -> "TensorList":
        log, seen = self._log, self._seen
        if log is not None and index not in log.places:  # What a loop does on every turn.
            with log.lock:
                if seen == len(log.values):
                    log.places[index] = [seen]
                    log.values.append(value)
                    return TensorList(max(self._length, index + 1), log, seen + 1)
        return self.with_items({index: value})

    def resized(self, length: int) -> "TensorList":
        dropped = [index for index in range(length, self._length) if self.get(index) is not None]
        if not dropped:
            return TensorList(length, self._log, self._seen)
        return self.with_items(dict.fromkeys(dropped), length)

    def zeros_like(self) -> "TensorList":
        return TensorList(self._length)

    def added(self, other: "TensorList", add: Callable[[Any, Any], Any]) -> "TensorList":
        """The elementwise sum, in time that follows the sparser list."""
        dense, sparse = (self, other) if self._seen >= other._seen else (other, self)
        sums = {
            index: value if (held := dense.get(index)) is None else add(held, value)
            for index, value in sparse.written().items()
        }
        return dense.with_items(sums, max(self._length, other._length))

    def __add__(self, other: "TensorList") -> "TensorList":
        return self.added(other, lambda *pair: operator.add(*together(pair)))

    def __repr__(self) -> str:
        return f"<TensorList of {self._length}>"
