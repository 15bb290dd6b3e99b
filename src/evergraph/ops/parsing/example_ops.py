"""The ops that parse Example and SequenceExample protos. `backends/cpu/host` has the kernels."""

from typing import Any

from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, TensorShape, attr
from evergraph.ops.strings.common import host_op

KINDS = {dtypes.int64, dtypes.float32, dtypes.string}


def _sparse_outputs(prefix: str, count: str) -> str:
    return (
        f"{prefix}sparse_indices: {count}*int64, {prefix}sparse_values: *{prefix}sparse_types, "
        f"{prefix}sparse_shapes: {count}*int64"
    )


PARSE_EXAMPLE = host_op(
    "ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string, "
    "dense_keys: Ndense*string, dense_defaults: *Tdense) -> "
    f"{_sparse_outputs('', 'Nsparse')}, dense_values: *Tdense",
    dense_shapes=attr.SHAPES,
)
PARSE_SINGLE_EXAMPLE = host_op(
    "ParseSingleExample(serialized: string, dense_defaults: *Tdense) -> "
    f"{_sparse_outputs('', 'num_sparse')}, dense_values: *Tdense",
    sparse_keys=attr.STRINGS,
    dense_keys=attr.STRINGS,
    sparse_types=attr.TYPES,
    dense_shapes=attr.SHAPES,
)
_SEQUENCE_OUTPUTS = (
    f"{_sparse_outputs('context_', 'Ncontext_sparse')}, context_dense_values: *Tcontext_dense, "
    f"{_sparse_outputs('feature_list_', 'Nfeature_list_sparse')}, "
    "feature_list_dense_values: *feature_list_dense_types"
)
GROUPS = "context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense"
_SEQUENCE_ATTRS: dict[str, Any] = {
    **{f"N{group}": attr.INT(0) for group in GROUPS},
    **{f"{group}_types": attr.TYPES([]) for group in GROUPS if group != "context_dense"},
    "Tcontext_dense": attr.TYPES([]),
    "context_dense_shapes": attr.SHAPES([]),
    "feature_list_dense_shapes": attr.SHAPES([]),
}
PARSE_SINGLE_SEQUENCE = host_op(
    "ParseSingleSequenceExample(serialized: string, feature_list_dense_missing_assumed_empty: "
    f"string, {', '.join(f'{group}_keys: N{group}*string' for group in GROUPS)}, "
    f"context_dense_defaults: *Tcontext_dense, debug_name: string) -> {_SEQUENCE_OUTPUTS}",
    **_SEQUENCE_ATTRS,
)
PARSE_SEQUENCES = host_op(
    "ParseSequenceExample(serialized: string, debug_name: string, context_dense_defaults: "
    f"*Tcontext_dense) -> {_SEQUENCE_OUTPUTS}, feature_list_dense_lengths: "
    "Nfeature_list_dense*int64",
    feature_list_dense_missing_assumed_empty=attr.STRINGS,
    **{f"{group}_keys": attr.STRINGS for group in GROUPS},
    **_SEQUENCE_ATTRS,
)


def _shapes(rank: int, sparse: int, lead: list[Any], dense: list[TensorShape]) -> list[Any]:
    sparse_shapes: list[Any] = [[None, rank]] * sparse + [[None]] * sparse + [[rank]] * sparse
    return sparse_shapes + [TensorShape(lead).concatenate(shape) for shape in dense]


def _sequence_shapes(lead: list[Any], attrs: dict[str, Any]) -> list[Any]:
    rank, lists = len(lead), attrs["feature_list_dense_shapes"]
    context = _shapes(rank + 1, attrs["Ncontext_sparse"], lead, attrs["context_dense_shapes"])
    return context + _shapes(rank + 2, attrs["Nfeature_list_sparse"], [*lead, None], lists)


@PARSE_EXAMPLE.shape
def _(serialized: Tensor, *others: Any, Nsparse: int, dense_shapes: Any) -> Any:
    return _shapes(2, Nsparse, serialized.shape.with_rank(1).as_list(), dense_shapes)


@PARSE_SINGLE_EXAMPLE.shape
def _(serialized: Tensor, defaults: Any, *, num_sparse: int, dense_shapes: Any) -> Any:
    return _shapes(1, num_sparse, serialized.shape.with_rank(0).as_list(), dense_shapes)


@PARSE_SINGLE_SEQUENCE.shape
def _(serialized: Tensor, *others: Any, op: Operation) -> Any:
    return _sequence_shapes(serialized.shape.with_rank(0).as_list(), op.attrs)


@PARSE_SEQUENCES.shape
def _(serialized: Tensor, *others: Any, op: Operation, Nfeature_list_dense: int) -> Any:
    lead = serialized.shape.with_rank(1).as_list()
    return _sequence_shapes(lead, op.attrs) + [lead] * Nfeature_list_dense
