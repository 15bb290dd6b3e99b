"""What string ops share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.graph import OpDef


def host_op(signature: str, **attrs: Any) -> OpDef:
    """An op on NumPy arrays that has no gradient."""
    definition = OpDef(signature, on_host=True, **attrs)
    definition.no_gradient()
    return definition


def elementwise_op(signature: str, **attrs: Any) -> OpDef:
    definition = host_op(signature, **attrs)
    definition.shape(lambda first, *others: first.shape)
    return definition


def each(function: Callable[[Any], Any], array: np.ndarray, dtype: Any = object) -> np.ndarray:
    items = [function(item) for item in array.ravel().tolist()]
    return np.array(items, dtype).reshape(array.shape)


def shown(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def sparse_rows(lengths: list[int]) -> tuple[np.ndarray, list[int]]:
    """The indices and dense shape of a sparse matrix whose rows have those lengths."""
    indices = np.zeros((sum(lengths), 2), np.int64)
    if len(lengths) == 1:
        indices[:, 1] = np.arange(lengths[0])
        return indices, [1, lengths[0]]
    counts = np.array(lengths, np.int64)
    indices[:, 0] = np.arange(len(lengths)).repeat(counts)
    indices[:, 1] = np.arange(len(indices)) - (counts.cumsum() - counts).repeat(counts)
    return indices, [len(lengths), max(lengths, default=0)]
