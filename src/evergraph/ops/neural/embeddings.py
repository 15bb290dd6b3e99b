"""Looking up rows in a table that may be split into shards."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    SparseTensor,
    Tensor,
    colocate_with,
    convert_to_tensor,
    is_tensor,
    name_scope,
)
from evergraph.graph.overloading import overloadable

__all__ = ["embedding_lookup", "embedding_lookup_sparse", "safe_embedding_lookup_sparse"]

Name = str | None


def _shards(params: Any) -> list[Any]:
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("Need at least one param")
    whole = is_tensor(params) or isinstance(params, np.ndarray) or not hasattr(params, "__iter__")
    return [params] if whole else list(params)


def _rows(shard: Tensor, ids: Tensor, max_norm: Any, name: Name = None) -> Tensor:
    with colocate_with(shard):
        rows = ops.gather(shard, ids, name=name)
        if max_norm is None:
            return rows
        known = ids.shape.rank, rows.shape.rank
        axes = ops.range(ops.rank(ids), ops.rank(rows)) if None in known else list(range(*known))  # type: ignore[arg-type]
        squares = ops.reduce_sum(rows * rows, axes, keepdims=True)
        # Clamping before the root keeps the gradient of a row of zeros finite.
        limit = convert_to_tensor(max_norm, rows.dtype)
        return rows * limit * ops.rsqrt(ops.maximum(squares, limit * limit))


def _locate(ids: Tensor, shards: list[Tensor], strategy: str) -> tuple[Tensor, Tensor]:
    """Each id's shard, and its row there."""
    count = len(shards)
    if strategy == "mod":
        return ids % count, ids // count
    if strategy != "div":
        raise ValueError(f"Unrecognized partition strategy: {strategy}")
    lengths = []
    for shard in shards:
        with colocate_with(shard):
            lengths.append(shard.shape[0].value or ops.shape(shard)[0])
    total = ops.cast(sum(lengths), ids.dtype)
    least, longer = total // count, total % count
    owners = ops.maximum(ids // (least + 1), (ids - longer) // ops.maximum(least, 1))
    return owners, ids - owners * least - ops.minimum(owners, longer)


@overloadable
def embedding_lookup(
    params: Any, ids: Any, partition_strategy: str = "mod", name: Name = None,
    validate_indices: bool = True, max_norm: Any = None,
) -> Tensor:  # fmt: skip
    """The rows of `params` at `ids`. A list of tensors is one table in shards."""
    given = _shards(params)
    with name_scope(name, "embedding_lookup", [*given, ids]) as scope:
        shards = [convert_to_tensor(each, name=f"params_{n}") for n, each in enumerate(given)]
        ids = convert_to_tensor(ids, name="ids")
        if len(shards) == 1:
            return ops.identity(_rows(shards[0], ids, max_norm, scope))
        flat = ops.reshape(ids, [-1])
        owners, rows = _locate(flat, shards, partition_strategy)
        owners = ops.cast(owners, dtypes.int32)
        wanted = ops.dynamic_partition(rows, owners, len(shards))
        places = ops.dynamic_partition(ops.range(ops.size(flat)), owners, len(shards))
        found = [_rows(shard, each, max_norm) for shard, each in zip(shards, wanted)]
        joined = ops.dynamic_stitch(places, found, name=scope)
        row_shape = shards[0].shape[1:]
        for shard in shards[1:]:
            row_shape = row_shape.merge_with(shard.shape[1:])
        row_sizes = row_shape.as_list() if row_shape.is_fully_defined() else ops.shape(joined)[1:]
        sizes = ops.concat([ops.shape(ids), convert_to_tensor(row_sizes, dtypes.int32)], 0)
        result = ops.reshape(joined, sizes)
        result.set_shape(ids.shape.concatenate(row_shape))
        return result


def _against_rows(vector: Tensor, rows: Tensor) -> Tensor:
    if rows.shape.rank is not None:
        return ops.reshape(vector, [-1] + [1] * (rows.shape.rank - 1))
    return ops.reshape(vector, ops.concat([[-1], ops.fill([ops.rank(rows) - 1], 1)], 0))


def embedding_lookup_sparse(
    params: Any, sp_ids: Any, sp_weights: Any, partition_strategy: str = "mod", name: Name = None,
    combiner: str | None = None, max_norm: Any = None,
) -> Tensor:  # fmt: skip
    combiner = combiner or "mean"
    if combiner not in ("mean", "sqrtn", "sum"):
        raise ValueError("combiner must be one of 'mean', 'sqrtn' or 'sum'")
    if not isinstance(sp_ids, SparseTensor):
        raise TypeError("sp_ids must be SparseTensor")
    if not isinstance(sp_weights, SparseTensor | None):
        raise TypeError("sp_weights must be either None or SparseTensor")
    with name_scope(name, "embedding_lookup_sparse", [*_shards(params), sp_ids]) as scope:
        segments = ops.cast(sp_ids.indices[:, 0], dtypes.int32)
        ids, places = ops.unique(sp_ids.values)
        rows = embedding_lookup(params, ids, partition_strategy, max_norm=max_norm)
        if rows.dtype in (dtypes.float16, dtypes.bfloat16):
            rows = ops.cast(rows, dtypes.float32)
        if sp_weights is None:
            reduce = getattr(ops, f"sparse_segment_{combiner.replace('sqrtn', 'sqrt_n')}")
            return reduce(rows, places, segments, name=scope)
        sp_ids.values.shape.assert_is_compatible_with(sp_weights.values.shape)
        weights = _against_rows(ops.cast(sp_weights.values, rows.dtype), rows)
        weighted = ops.gather(rows, places) * weights
        if combiner == "sum":
            return ops.segment_sum(weighted, segments, name=scope)
        if combiner == "mean":
            divisor = ops.segment_sum(weights, segments)
        else:
            divisor = ops.sqrt(ops.segment_sum(weights * weights, segments))
        return ops.divide(ops.segment_sum(weighted, segments), divisor, name=scope)


def _are_buckets(ids: Tensor) -> bool:
    """Those of a hash or a cross, which are never negative."""
    return ids.op.attrs.get("num_buckets", 0) > 0


def safe_embedding_lookup_sparse(
    embedding_weights: Any, sparse_ids: Any, sparse_weights: Any = None, combiner: Any = "mean",
    default_id: Any = None, name: Name = None, partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:  # fmt: skip
    """Drops negative ids and weights. A row left empty gives row `default_id`, or zeros."""
    shards = _shards(embedding_weights)
    with name_scope(name, "embedding_lookup", [*shards, sparse_ids, sparse_weights]) as scope:
        ids, rank = sparse_ids, sparse_ids.dense_shape.shape[0].value
        if rank != 2:
            outer = ids.dense_shape[:-1]
            ids = ops.sparse_reshape(ids, [ops.reduce_prod(outer), ids.dense_shape[-1]])
        valid, weights = ids.values >= 0, None
        if sparse_weights is not None:
            weights = SparseTensor(ids.indices, sparse_weights.values, ids.dense_shape)
            if combiner != "sum":
                valid &= weights.values > 0
            weights, _ = ops.sparse_fill_empty_rows(ops.sparse_retain(weights, valid), 1.0)
        if weights is not None or not _are_buckets(ids.values):
            ids = ops.sparse_retain(ids, valid)
        ids, empty = ops.sparse_fill_empty_rows(ids, default_id or 0)
        rows = embedding_lookup_sparse(
            shards, ids, weights, partition_strategy, combiner=combiner, max_norm=max_norm
        )
        if default_id is None:
            rows = ops.where(empty, ops.zeros_like(rows), rows)
        if rank == 2:
            return ops.identity(rows, scope)
        sizes = ops.concat([ops.cast(outer, dtypes.int32), ops.shape(rows)[1:]], 0)
        result = ops.reshape(rows, sizes, name=scope)
        if rank is not None:
            result.set_shape([None] * (rank - 1) + rows.shape[1:])
        return result
