"""Sparse tensors parked under numbers, which is how TensorFlow's batching queues carry them."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import Effect, OpDef, attr
from evergraph.ops.context import Context
from evergraph.ops.sparse.converting import PARTS, boxed, boxed_rows, unboxed

_OPTIONS: dict[str, Any] = {
    "effect": Effect.STATE,
    "on_host": True,
    "container": attr.STRING(""),
    "shared_name": attr.STRING(""),
}
PARK = OpDef(f"AddSparseToTensorsMap({PARTS.format('T')}) -> int64", **_OPTIONS)
PARK_ROWS = OpDef(f"AddManySparseToTensorsMap({PARTS.format('T')}) -> int64", **_OPTIONS)
TAKE = OpDef(
    f"TakeManySparseFromTensorsMap(sparse_handles: int64) -> {PARTS.format('dtype')}", **_OPTIONS
)
PARK.shape(lambda *parts: [])
PARK_ROWS.shape(lambda *parts: [None])
TAKE.shape(lambda handles: [[None, None], [None], [None]])


class _Lot:
    """One for a session. Numbers are never used twice, so all its maps can share it."""

    def __init__(self) -> None:
        self.parked: dict[int, np.ndarray] = {}
        self._numbers = itertools.count()

    def park(self, boxes: Iterable[np.ndarray]) -> list[int]:
        numbered = {next(self._numbers): box for box in boxes}
        self.parked.update(numbered)
        return list(numbered)


@PARK.kernel
def _(*parts: np.ndarray, T: DType, context: Context) -> int:
    box = boxed(*(each.copy() for each in parts), T=T, out_type=dtypes.variant)
    return context.private(_Lot, _Lot).park([box])[0]


@PARK_ROWS.kernel
def _(*parts: Any, T: DType, context: Context) -> list[int]:
    boxes = boxed_rows(*(each.copy() for each in parts), T=T, out_type=dtypes.variant)
    return context.private(_Lot, _Lot).park(boxes)


@TAKE.kernel
def _(handles: np.ndarray, *, dtype: DType, context: Context) -> Any:
    parked = context.private(_Lot, _Lot).parked
    try:
        boxes = np.stack([parked.pop(number) for number in handles.tolist()])
    except KeyError as error:
        raise errors.InvalidArgumentError.of(f"Unable to find SparseTensor: {error}") from None
    return unboxed(boxes, dtype=dtype)
