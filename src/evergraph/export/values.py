"""What a graph's tensor has become: an expression, and what is known about it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.export.program import DEVICE, Sizes
from evergraph.graph import TensorShape
from evergraph.ops.values import torch_dtype

Order = tuple[int, ...]
# An integer, a bool, or the variable that holds one.
Number = Any


class Unsupported(Exception):
    """An op has no translation. The message, if any, ends the phrase "the op ..."."""


def literal(value: Any) -> str:
    """Source for a number, or for nested lists of numbers and variables."""
    if isinstance(value, np.ndarray):
        return literal(list(value)) if value.ndim else literal(value[()])
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return "torch.nan" if math.isnan(value) else "torch.inf" if value > 0 else "(-torch.inf)"
    return f"({value!s})" if str(value).startswith("-") else str(value)


def listed(items: Iterable[Any]) -> str:
    return ", ".join(map(literal, items))


def attribute(number: float) -> float:
    """A float attribute, in the fewest digits that give the same 32 bits."""
    return float(str(np.float32(number)))


def type_text(dtype: DType) -> str:
    return str(torch_dtype(dtype))


def made(dtype: DType) -> str:
    """The last arguments of a call that makes a tensor."""
    return f"dtype={type_text(dtype)}, " * (dtype is not dtypes.float32) + f"device={DEVICE}"


def permutation(axes: Sequence[int]) -> str:
    moved = [place for place, axis in enumerate(axes) if axis != place]
    if len(moved) == 2:
        return ".T" if len(axes) == 2 else f".transpose({listed(moved)})"
    return f".permute({listed(axes)})" if moved else ""


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1))


@dataclass(frozen=True, eq=False)
class Value:
    """In a format string, it is an expression for the tensor as the graph has it.

    `text` holds the graph's axes in `order`, so an image stays channels-first from one convolution
    to the next. Sizes and counters are Python `numbers`, which `text` makes a tensor of.
    """

    text: str
    dtype: DType
    sizes: Sizes | None = None
    order: Order | None = None
    constant: np.ndarray | None = None
    numbers: np.ndarray | None = None
    # What a branch gives in place of a value that only the other one has.
    is_filler: bool = False
    # For a product or a convolution: computes it again, with a bias along its last or given axis.
    biased: Callable[["Value", int], "Value | None"] | None = None

    def __post_init__(self) -> None:
        if self.order is not None and list(self.order) == sorted(self.order):
            object.__setattr__(self, "order", None)

    def __format__(self, spec: str) -> str:
        return self.ordered(None)

    def __repr__(self) -> str:
        return self.ordered(None)

    def ordered(self, order: Order | None) -> str:
        count = len(order or self.order or ())
        held = self.order or range(count)
        return self.text + permutation([held.index(axis) for axis in order or range(count)])

    def axis(self, axis: int) -> int:
        """Where `text` holds that axis of the graph's tensor."""
        return self.order.index(axis % len(self.order)) if self.order else axis

    def held(self, items: Sequence[Any]) -> list[Any]:
        """One item for each axis of the graph's tensor, in the order of `text`."""
        return [items[axis] for axis in self.order] if self.order else list(items)

    def size(self, axis: int) -> int | None:
        return None if self.sizes is None else self.sizes[axis]

    @property
    def rank(self) -> int | None:
        return len(self.order) if self.order else None if self.sizes is None else len(self.sizes)

    @property
    def count(self) -> int | None:
        return TensorShape(self.sizes).num_elements()

    @property
    def known_rank(self) -> int:
        if self.rank is None:
            raise Unsupported("has an input of unknown rank")
        return self.rank

    @property
    def is_weight(self) -> bool:
        return self.text.startswith("_w") and self.text[2:].isdigit()

    @property
    def scalar(self) -> str | None:
        """A Python number, if it is one."""
        plain = self.constant if self.numbers is None else self.numbers
        return None if plain is None or plain.ndim or self.dtype.is_complex else literal(plain)

    @property
    def operand(self) -> str:
        """For where PyTorch takes a number or a tensor."""
        return self.scalar or f"{self}"

    @property
    def fixed(self) -> Any:
        """Python values, for an argument such as an axis."""
        if self.constant is None:
            raise Unsupported("has an argument, such as an axis, that is not a constant")
        return self.constant.tolist()

    @property
    def fixed_list(self) -> list[Any]:
        return np.reshape(self.fixed, -1).tolist()

    def with_sizes(self, sizes: Sizes | None) -> "Value":
        if sizes is None or sizes == self.sizes:
            return self
        if self.sizes is not None and len(sizes) == len(self.sizes):
            sizes = tuple(new if old is None else old for old, new in zip(self.sizes, sizes))
        return replace(self, sizes=sizes)


def of_numbers(items: Any, dtype: DType) -> Value:
    numbers = np.array(items, object)
    is_known = not any(isinstance(each, str) for each in numbers.flat)
    text = f"torch.tensor({literal(numbers)}, dtype={type_text(dtype)}, device={DEVICE})"
    if not numbers.size:
        text = f"torch.zeros({literal(numbers.shape)}, {made(dtype)})"
    constant = numbers.astype(dtype.as_numpy_dtype) if is_known else None
    return Value(text, dtype, numbers.shape, constant=constant, numbers=numbers)
