"""Array kernels for the largest few of each row."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, as_matrix, require, result_type
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel

_FEW = 8  # Up to here, inserting into a sorted list beats NumPy's vectorized partition.
_ROWS_OF_KEYS = 1 << 16  # Elements whose keys are made at once, so that they stay in the cache.


@native
def _insert_best(x: Array, values: Array, places: Array) -> None:
    for i in along(x, values, places):
        row, best, at = x[i], values[i], places[i]
        least = row[0]
        for j in along(row):
            if j < len(best) or not row[j] <= least:
                assert row[j] == row[j]
                k = min(j, len(best) - 1)
                while k > 0 and best[k - 1] < row[j]:
                    best[k], at[k] = best[k - 1], at[k - 1]
                    k -= 1
                best[k], at[k] = row[j], j
                least = best[len(best) - 1]


@native
def _make_keys(bits: Array, is_real: bool, keys: Array) -> int:
    """Keys rise as values fall, and among equal values with the place. Counts the NaNs."""
    odd = 0
    for i in along(bits, keys):
        row, target = bits[i], keys[i]
        for j in along(row, target):
            size = row[j] & 0x7FFFFFFF
            odd += is_real and size > 0x7F800000
            target[j] = (-1 - (-size if is_real and row[j] < 0 else row[j])) << 32 | j
    return odd


def _sort_best(x: Array, values: Array, places: Array) -> None:
    count, step = values.shape[1], -(-_ROWS_OF_KEYS // x.shape[1])
    for start in range(0, len(x), step):
        rows = x[start : start + step]
        keys = np.empty(rows.shape, np.int64)
        require(not _make_keys(rows.view(np.int32), x.dtype.kind == "f", keys))
        if 2 * count < x.shape[1]:
            keys.partition(count - 1)
            keys = keys[:, :count]
        best = np.sort(keys)[:, :count] & 0x7FFFFFFF
        places[start : start + step] = best
        values[start : start + step] = rows[np.arange(len(rows))[:, None], best]


@array_kernel("TopKV2", always=True)
def _top_k(op: Operation, known: list[Any]) -> Any:
    def top(x: Array, count: Array) -> tuple[Array, Array]:
        k = count.tolist()
        require(0 < k <= x.shape[-1])
        results = np.empty((*x.shape[:-1], k), x.dtype), np.empty((*x.shape[:-1], k), np.int32)
        rows = [as_matrix(each, x.ndim - 1) for each in (np.ascontiguousarray(x), *results)]
        share_rows(_insert_best if k <= _FEW or 200 * k < x.shape[-1] else _sort_best, x.size, rows)
        return results

    return top if result_type(op) in (np.float32, np.int32) else None


@array_kernel("ArgMax", "ArgMin", always=True)
def _extreme(op: Operation, known: list[Any]) -> Any:
    find, dtype = np.argmax if op.definition.type == "ArgMax" else np.argmin, result_type(op)

    def places_of(x: Array, axis: Array) -> Array:
        require(x.ndim and axis.item() in (-1, x.ndim - 1) and x.size)
        rows = as_matrix(x, x.ndim - 1)
        places = np.empty(len(rows), np.intp)
        share_rows(lambda part, out: find(part, 1, out), x.size // 4, [rows, places])
        return places.astype(dtype, copy=False).reshape(x.shape[:-1])

    return places_of if op.inputs[0].dtype.kind != "s" else None
