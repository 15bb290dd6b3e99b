"""Column: what one tensor holds for each element of a group."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.ops.values import stack_values

FIRST_GROUP, _LARGEST_GROUP = 8, 256
# A group's largest value should stay in a core's cache. Larger elements are better compiled.
_GROUP_BYTES, LARGEST_ELEMENT_BYTES = 1 << 20, 1 << 15
# A larger row is copied out, lest one element in a shuffle's buffer keep its whole group alive.
_LARGEST_VIEW_BYTES = 512


class Column:
    """It has one of three forms at first, and makes the others when they are asked for."""

    __slots__ = ("_flat", "_items", "_stacked", "count")

    def __init__(
        self,
        items: Sequence[Any] | None = None,
        stacked: np.ndarray | None = None,
        flat: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """`flat` has the values joined along their first axis, and the length of each."""
        self._items, self._stacked, self._flat = items, stacked, flat
        self.count = len(flat[1] if flat else stacked if items is None else items)  # type: ignore[arg-type]

    def items(self) -> Sequence[Any]:
        if self._items is None:
            if (stacked := self._stacked) is None:
                values, lengths = self.flat()
                ends = lengths.cumsum().tolist()
                self._items = list(map(values.__getitem__, map(slice, [0, *ends], ends)))
            elif stacked.ndim > 1:
                self._items = list(stacked)
            else:
                self._items = [stacked[row, ...] for row in range(self.count)]
        return self._items

    def parted(self) -> Sequence[Any]:
        """The items, for a stage that may keep some and drop others."""
        is_joined = self._stacked is not None or self._flat
        if is_joined and self.bytes_each() > _LARGEST_VIEW_BYTES:
            return list(map(np.ndarray.copy, self.items()))
        return self.items()

    def first(self) -> Any:
        if self._stacked is not None:
            return self._stacked[0, ...]
        return self._flat[0][: self._flat[1][0]] if self._flat else self.items()[0]

    def is_regular(self) -> bool:
        if self._stacked is not None:
            return True
        if self._flat:
            return bool((self._flat[1] == self._flat[1][0]).all())
        return len({each.shape for each in self.items()}) == 1

    def stacked(self) -> np.ndarray:
        """Raises a ValueError if the shapes differ."""
        if self._stacked is None:
            if self._flat and self.is_regular():
                self._stacked = self._flat[0].reshape(self.count, *self.first().shape)
            else:
                self._stacked = stack_values(self.items())
        return self._stacked

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """Raises a ValueError for scalars, and if the shapes differ after their first axis."""
        if self._flat is None:
            if (stacked := self._stacked) is not None and stacked.ndim > 1:
                joined = stacked.reshape(self.count * stacked.shape[1], *stacked.shape[2:])
                self._flat = joined, np.full(self.count, stacked.shape[1])
            else:
                items = self.items()
                self._flat = np.concatenate(items), np.fromiter(map(len, items), int, self.count)
        return self._flat

    def ranks(self) -> set[int]:
        is_joined = self._stacked is not None or self._flat
        return {self.first().ndim} if is_joined else {each.ndim for each in self.items()}

    def shapes(self) -> np.ndarray:
        """A row for each."""
        if not self._flat:
            sizes = itertools.chain.from_iterable([each.shape for each in self.items()])
            return np.fromiter(sizes, int).reshape(self.count, *self.ranks())
        shapes = np.tile(self._flat[0].shape, (self.count, 1))
        shapes[:, 0] = self._flat[1]
        return shapes

    def where(self, chosen: Sequence[bool]) -> "Column":
        return Column(list(itertools.compress(self.items(), chosen)))

    def bytes_each(self) -> int:
        """An estimate, from the first."""
        if not isinstance(first := self.first(), np.ndarray) or not first.size:
            return 0
        text = first.item(0) if first.dtype == object else None
        return first.nbytes + first.size * len(text) if isinstance(text, bytes) else first.nbytes


def next_group_size(size: int, bytes_each: int) -> int:
    return max(1, min(2 * size, _LARGEST_GROUP, _GROUP_BYTES // (bytes_each + 1)))


def columns_of(elements: Sequence[Sequence[Any]]) -> list[Column]:
    return list(map(Column, zip(*elements)))


def as_column(value: Any, count: int) -> Column:
    """Any other value is the same for every element."""
    return value if type(value) is Column else Column([value] * count)
