"""contrib's helpers for sparse features."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import SparseTensor, Tensor, convert_to_tensor, name_scope
from evergraph.ops.strings.hashing import EARLY_HASH_KEY


def _marks(tensor: Tensor, ignore_value: Any) -> Tensor:
    """Where the tensor does not hold the value, which by default is zero or empty text."""
    return ops.not_equal(
        tensor, ops.zeros([], tensor.dtype) if ignore_value is None else ignore_value
    )


def dense_to_sparse_tensor(dense_tensor: Any, ignore_value: Any = None) -> SparseTensor:
    with name_scope("DenseToSparseTensor"):
        dense = convert_to_tensor(dense_tensor)
        indices = ops.where(_marks(dense, ignore_value))
        return SparseTensor(
            indices, ops.gather_nd(dense, indices), ops.shape(dense, out_type=dtypes.int64)
        )


def indicators_to_sparse_ids(
    indicators: Any, ignore_value: Any = None, dtype: Any = dtypes.int64
) -> SparseTensor:
    """For each row, the places of its marks, from the left."""
    if not dtypes.as_dtype(dtype).is_integer:
        raise ValueError(f"Invalid dtype {dtype} not integer.")
    with name_scope(None, "indicators_to_sparse_ids", [indicators]):
        marks = _marks(convert_to_tensor(indicators), ignore_value)
        found, counts = ops.where(marks), ops.cumsum(ops.cast(marks, dtypes.int64), -1)
        indices = ops.concat([found[:, :-1], ops.gather_nd(counts, found)[:, None] - 1], 1)
        shape = ops.concat(
            [ops.shape(marks, out_type=dtypes.int64)[:-1], [ops.reduce_max(counts)]], 0
        )
        return SparseTensor(indices, ops.cast(found[:, -1], dtype), shape)


def sparse_row_envelope(
    sparse_input: Any, row_axis: int = 0, col_axis: int = 1, name: str | None = None
) -> Tensor:
    """The length of each row, up to its last element."""
    with name_scope(name, "sparse_row_envelope", [sparse_input]):
        rows, columns = sparse_input.indices[:, row_axis], sparse_input.indices[:, col_axis]
        ends = ops.unsorted_segment_max(columns + 1, rows, sparse_input.dense_shape[row_axis])
        return ops.maximum(ends, 0)


def sparse_feature_cross(
    inputs: Any, hashed_output: bool = False, num_buckets: int = 0, name: str | None = None,
    hash_key: int | None = None,
) -> SparseTensor:  # fmt: skip
    if not hashed_output:
        return ops.sparse_cross(inputs, name)
    return ops.sparse_cross_hashed(inputs, num_buckets, hash_key or EARLY_HASH_KEY, name)
