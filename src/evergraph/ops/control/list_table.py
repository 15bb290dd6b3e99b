"""A TensorList laid out as the rows of one array, where native code can index it."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from evergraph.ops.control.list_value import TensorList

ABSENT, IN_TABLE, ODD = range(3)


class TableList(TensorList):
    """`states[i]` says whether element i is unwritten, is `rows[i]`, or is `odd[i]`.

    Both arrays may be longer than the list. `rows` is None while no element has given it a shape.
    """

    __slots__ = ("odd", "rows", "states")

    def __init__(
        self, length: int, rows: torch.Tensor | None, states: np.ndarray, odd: dict[int, Any]
    ) -> None:
        self._length, self.rows, self.states, self.odd = length, rows, states, odd

    @classmethod
    def of_rows(cls, rows: torch.Tensor) -> "TableList":
        return cls(len(rows), rows.contiguous(), np.full(len(rows), IN_TABLE, np.uint8), {})

    def _holds_only(self, *states: int) -> bool:
        return not self.states[: self._length].tobytes().strip(bytes(states))

    def all_rows(self, blank_shape: Any = None) -> torch.Tensor | None:
        """The elements, stacked, if each is a row; or is unwritten, where those have that shape."""
        if self.rows is None:
            return None
        if self._holds_only(IN_TABLE):
            return self.rows[: self._length]
        if not (self._holds_only(IN_TABLE, ABSENT) and blank_shape == list(self.rows.shape[1:])):
            return None
        absent = torch.from_numpy(np.flatnonzero(self.states[: self._length] == ABSENT))
        return self.rows[: self._length].index_fill(0, absent, 0)

    def resized(self, length: int) -> TensorList:
        if 0 <= length <= self._length:
            return TableList(length, self.rows, self.states, self.odd)
        return super().resized(length)

    def __getattr__(self, name: str) -> Any:
        """Splits the rows only when a kernel asks: most tables go straight to another loop."""
        if name not in TensorList.__slots__:
            raise AttributeError(name)
        rows = () if self.rows is None else self.rows[: self._length].unbind()
        states = enumerate(self.states[: self._length].tolist())
        plain = TensorList().with_items(
            {i: rows[i] if state == IN_TABLE else self.odd[i] for i, state in states if state}
        )
        self._seen, self._log = plain._seen, plain._log
        return getattr(self, name)

    @property
    def element_shape(self) -> torch.Size | None:
        return None if self.rows is None else self.rows.shape[1:]

    def with_room(
        self, length: int, capacity: int, shape: tuple[int, ...], dtype: torch.dtype
    ) -> "TableList":
        """A copy of the first `length` elements that has rows for `capacity`."""
        rows, states = torch.empty((capacity, *shape), dtype=dtype), np.zeros(capacity, np.uint8)
        if self.rows is not None and length:
            rows[:length] = self.rows[:length]
        states[:length] = self.states[:length]
        return TableList(length, rows, states, self.odd)

    def last_row(self) -> torch.Tensor | None:
        place = self.states[: self._length].tobytes().rfind(IN_TABLE)
        return self.rows[place] if place >= 0 and self.rows is not None else None

    def states_given(self, value: torch.Tensor) -> np.ndarray:
        """The states, were every row that differs from `value` odd."""
        assert self.rows is not None
        rows, states = self.rows.numpy()[: self._length], self.states[: self._length]
        if rows.tobytes() == value.numpy().tobytes() * len(rows):
            return self.states
        differs = (rows != value.numpy()).reshape(len(rows), value.numel()).any(1)
        return np.where(differs & (states == IN_TABLE), np.uint8(ODD), states)


def tabulated(items: TensorList) -> TableList:
    """The elements of the commonest shape become rows."""
    if isinstance(items, TableList):
        return items
    states, odd = np.zeros(len(items), np.uint8), items.written()
    if not odd:
        return TableList(len(items), None, states, odd)
    states[list(odd)] = ODD
    tensors = {index: item for index, item in odd.items() if isinstance(item, torch.Tensor)}
    if not tensors:
        return TableList(len(items), None, states, odd)
    counts = Counter(item.shape for item in tensors.values())
    shape = max(counts, key=lambda each: (counts[each], len(each)))
    regular = {index: odd.pop(index) for index, item in tensors.items() if item.shape == shape}
    spare = next(iter(regular.values()))
    states[list(regular)] = IN_TABLE
    rows = torch.stack([regular.get(index, spare) for index in range(len(items))])
    return TableList(len(items), rows, states, odd)
