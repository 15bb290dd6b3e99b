"""Hashing strings into buckets, and crossing features. Most kernels are in `backends/cpu/host`."""

import struct
from typing import Any

import numpy as np
import siphash24

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import SparseTensor, Tensor, TensorLike, attr, convert_to_tensor
from evergraph.ops.sparse.common import part_shapes
from evergraph.ops.strings.common import each, elementwise_op, host_op

__all__ = [
    "sparse_cross",
    "sparse_cross_hashed",
    "string_to_hash_bucket",
    "string_to_hash_bucket_fast",
    "string_to_hash_bucket_strong",
]

_MASK = 2**64 - 1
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
    string_tensor: TensorLike | None = None,
    num_buckets: Any = None,
    name: str | None = None,
    input: TensorLike | None = None,
) -> Tensor:
    strings = renamed("input", input, "string_tensor", string_tensor)
    return BUCKET(strings, num_buckets=_positive(num_buckets), name=name)


def string_to_hash_bucket_fast(
    input: TensorLike, num_buckets: int, name: str | None = None
) -> Tensor:
    return FAST(input, num_buckets=_positive(num_buckets), name=name)


def string_to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    return STRONG(input, num_buckets=_positive(num_buckets), key=key, name=name)


@STRONG.kernel
def _(strings: np.ndarray, *, num_buckets: int, key: list[int]) -> np.ndarray:
    if len(key) != 2:
        raise ValueError("Key must have 2 elements")
    secret = struct.pack("<2Q", *(part & _MASK for part in key))
    hashes = each(lambda x: siphash24.siphash24(x, key=secret).intdigest() & _MASK, strings, "u8")
    return hashes % np.uint64(num_buckets)


CROSS = host_op(
    "SparseCross(indices: N*int64, values: *sparse_types, shapes: N*int64, "
    "dense_inputs: *dense_types) -> output_indices: int64, output_values: out_type, "
    "output_shape: int64",
    hashed_output=attr.BOOL,
    num_buckets=attr.INT,
    hash_key=attr.INT,
    out_type=attr.TYPE,
    internal_type=attr.TYPE,
)
# contrib's first cross, which mixes its hashes less well. Its crossed columns still default to it.
EARLY_CROSS = host_op(
    "SparseFeatureCross(indices: N*int64, values: *sparse_types, shapes: N*int64, "
    "dense: *dense_types) -> output_indices: int64, output_values: out_type, output_shape: int64",
    hashed_output=attr.BOOL,
    num_buckets=attr.INT,
    internal_type=attr.TYPE,
)
EARLY_HASH_KEY: Any = "early"
for _definition in CROSS, EARLY_CROSS:
    _definition.shape(lambda *inputs: part_shapes(2))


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
    parts = (EARLY_CROSS if key == EARLY_HASH_KEY else CROSS)(
        [item.indices for item in sparse],
        values,
        [item.dense_shape for item in sparse],
        dense,
        hashed_output=hashed,
        num_buckets=buckets,
        hash_key=None if key == EARLY_HASH_KEY else key or _SEED,
        out_type=dtypes.int64 if hashed else dtypes.string,
        internal_type=dtypes.string if textual and not hashed else dtypes.int64,
        name=name,
    )
    return SparseTensor(*parts)
