"""The IR's maps and reductions in torch. A result is converted as it is stored."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from evergraph.ir import primitives


def _quotient(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    traps = (y == 0) | (y == -1) if y.dtype.is_signed else y == 0
    return torch.div(x, torch.where(traps, 1, y), rounding_mode="trunc")


def _product(x: torch.Tensor, axes: list[int]) -> torch.Tensor:
    return functools.reduce(lambda x, axis: x.prod(axis, keepdim=True, dtype=x.dtype), axes, x)


MAPS: dict[str, Callable[..., Any]] = {
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "negate": torch.neg,
    "equal": torch.eq,
    "select": torch.where,
    "quotient": _quotient,
    "copy": lambda x: x,
    "convert": lambda x: x,
    "bfloat16": lambda x: x.bfloat16(),
}
MAPS |= {name: getattr(torch, name) for name in set(primitives.MAPS) - MAPS.keys() - {"pair"}}

REDUCTIONS: dict[str, Callable[[torch.Tensor, list[int]], torch.Tensor]] = {
    "add": lambda x, axes: x.sum(axes, keepdim=True, dtype=x.dtype),
    "multiply": _product,
    "maximum": lambda x, axes: x.amax(axes, keepdim=True),
    "minimum": lambda x, axes: x.amin(axes, keepdim=True),
}
