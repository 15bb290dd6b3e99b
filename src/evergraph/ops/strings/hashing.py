"""Hashing strings into buckets, and crossing features."""

import functools
import itertools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import siphash24
from farmhash import fingerprint64

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import SparseTensor, Tensor, attr, convert_to_tensor
from evergraph.ops.arrays.common import renamed
from evergraph.ops.sparse.common import part_shapes
from evergraph.ops.strings.common import each, elementwise_op, host_op, sparse_rows

__all__ = [
    "sparse_cross",
    "sparse_cross_hashed",
    "string_to_hash_bucket",
    "string_to_hash_bucket_fast",
    "string_to_hash_bucket_strong",
]

_MASK = 2**64 - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_SEED = 0xDECAFCAFFE

BUCKET = elementwise_op("StringToHashBucket(string_tensor: string) -> int64", num_buckets=attr.INT)
FAST = elementwise_op("StringToHashBucketFast(input: string) -> int64", num_buckets=attr.INT)
STRONG = elementwise_op(
    "StringToHashBucketStrong(input: string) -> int64", num_buckets=attr.INT, key=attr.INTS
)


def _positive(num_buckets: Any) -> int:
    if num_buckets is None or num_buckets < 1:
        raise ValueError(f"num_buckets must be at least 1, not {num_buckets}")
    return num_buckets


def string_to_hash_bucket(
    string_tensor: Any = None, num_buckets: Any = None, name: str | None = None, input: Any = None
) -> Tensor:
    strings = renamed("input", input, "string_tensor", string_tensor)
    return BUCKET(strings, num_buckets=_positive(num_buckets), name=name)


def string_to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    return FAST(input, num_buckets=_positive(num_buckets), name=name)


def string_to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    return STRONG(input, num_buckets=_positive(num_buckets), key=key, name=name)


def murmur(data: bytes) -> int:
    """Appleby's MurmurHash64A, which the hashing libraries leave out."""
    state = _SEED ^ (len(data) * _MULTIPLIER & _MASK)
    words, rest = divmod(len(data), 8)
    for word in struct.unpack_from(f"<{words}Q", data):
        word = word * _MULTIPLIER & _MASK
        state = (state ^ (word ^ word >> 47) * _MULTIPLIER) * _MULTIPLIER & _MASK
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MULTIPLIER & _MASK
    state = (state ^ state >> 47) * _MULTIPLIER & _MASK
    return state ^ state >> 47


def _buckets(hashed: Callable[[bytes], int], strings: np.ndarray, count: int) -> np.ndarray:
    return each(hashed, strings, np.uint64) % np.uint64(count)


BUCKET.kernel(lambda strings, *, num_buckets: _buckets(murmur, strings, num_buckets))
FAST.kernel(lambda strings, *, num_buckets: _buckets(fingerprint64, strings, num_buckets))


@STRONG.kernel
def _(strings: np.ndarray, *, num_buckets: int, key: list[int]) -> np.ndarray:
    if len(key) != 2:
        raise ValueError("Key must have 2 elements")
    secret = struct.pack("<2Q", *(part & _MASK for part in key))
    return _buckets(
        lambda item: siphash24.siphash24(item, key=secret).intdigest() & _MASK, strings, num_buckets
    )


CROSS = host_op(
    "SparseCross(indices: N*int64, values: *sparse_types, shapes: N*int64, "
    "dense_inputs: *dense_types) -> output_indices: int64, output_values: out_type, "
    "output_shape: int64",
    hashed_output=attr.BOOL,
    num_buckets=attr.INT,
    hash_key=attr.INT,
    internal_type=attr.TYPE,
)
CROSS.shape(lambda *inputs: part_shapes(2))


def sparse_cross(inputs: Any, name: str | None = None) -> SparseTensor:
    return _cross(inputs, False, 0, None, name)


def sparse_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    return _cross(inputs, True, num_buckets, hash_key, name)


def _cross(inputs: Any, hashed: bool, buckets: int, key: int | None, name: Any) -> SparseTensor:
    if not isinstance(inputs, list | tuple):
        raise TypeError("Inputs must be a list")

    def wide(tensor: Tensor) -> Tensor:
        return tensor if tensor.dtype == dtypes.string else ops.cast(tensor, dtypes.int64)

    sparse = [item for item in inputs if isinstance(item, SparseTensor)]
    values = [wide(item.values) for item in sparse]
    dense = [wide(convert_to_tensor(x)) for x in inputs if not isinstance(x, SparseTensor)]
    textual = all(item.dtype == dtypes.string for item in values + dense)
    parts = CROSS(
        [item.indices for item in sparse],
        values,
        [item.dense_shape for item in sparse],
        dense,
        hashed_output=hashed,
        num_buckets=buckets,
        hash_key=key or _SEED,
        out_type=dtypes.int64 if hashed else dtypes.string,
        internal_type=dtypes.string if textual and not hashed else dtypes.int64,
        name=name,
    )
    return SparseTensor(*parts)


def _combined(first: int, second: int) -> int:
    mixed = second * _MULTIPLIER & _MASK
    state = (first ^ _MULTIPLIER ^ (mixed ^ mixed >> 47) * _MULTIPLIER) * _MULTIPLIER & _MASK
    state = (state ^ state >> 47) * _MULTIPLIER & _MASK
    return state ^ state >> 47


@CROSS.kernel
def _(
    indices: list[np.ndarray],
    values: list[np.ndarray],
    shapes: list[np.ndarray],
    dense: list[np.ndarray],
    *,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
) -> tuple[Any, ...]:
    def token(item: Any) -> Any:
        if hashed_output:
            return fingerprint64(item) if isinstance(item, bytes) else item & _MASK
        return item if isinstance(item, bytes) else b"%d" % item

    def cross(tokens: tuple[Any, ...]) -> Any:
        if hashed_output:
            return functools.reduce(_combined, tokens, hash_key & _MASK) % (
                num_buckets or 2**63 - 1
            )
        return b"_X_".join(tokens)

    if any(len(shape) != 2 for shape in shapes) or any(matrix.ndim != 2 for matrix in dense):
        raise ValueError("The inputs of a cross must be matrices")
    columns = []
    for places, items, shape in zip(indices, values, shapes):
        rows: list[list[Any]] = [[] for _ in range(shape[0])]
        for row, item in zip(places[:, 0].tolist(), items.tolist()):
            rows[row].append(token(item))
        columns.append(rows)
    columns += [each(token, matrix).tolist() for matrix in dense]
    if len({len(rows) for rows in columns}) > 1:
        raise ValueError(f"Expected one batch size, got {[len(rows) for rows in columns]}")
    crossed = [list(map(cross, itertools.product(*row))) for row in zip(*columns)]
    places, size = sparse_rows([len(row) for row in crossed])
    return places, [item for row in crossed for item in row], size
