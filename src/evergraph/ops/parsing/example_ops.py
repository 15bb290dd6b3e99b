"""The ops that parse Example and SequenceExample protos."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import protos
from evergraph.graph import Operation, Tensor, TensorShape, attr
from evergraph.ops.strings.common import host_op, shown, sparse_rows
from evergraph.ops.values import type_name

KINDS = {dtypes.int64: "int64_list", dtypes.float32: "float_list", dtypes.string: "bytes_list"}
_MANY_FLOATS = 32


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


def _messages(kind: Any, serialized: np.ndarray, rank: int) -> list[Any]:
    if serialized.ndim != rank:
        wanted = "vector" if rank else "scalar"
        raise errors.InvalidArgumentError.of(
            f"Expected serialized to be a {wanted}, got shape: {list(serialized.shape)}"
        )
    messages = []
    for record in serialized.flat:
        try:
            messages.append(kind.FromString(record))
        except DecodeError:
            raise errors.InvalidArgumentError.of(
                f"Could not parse example input, value: '{shown(record[:100])}'"
            ) from None
    return messages


def _values(feature: Any, key: str, dtype: DType) -> Any:
    """A feature's values as a sequence; None if it is absent or holds no list."""
    kind = None if feature is None else feature.WhichOneof("kind")
    if kind is None:
        return None
    if kind != KINDS[dtype]:
        raise errors.InvalidArgumentError.of(
            f"Key: {key}.  Data types don't match. Data type: {kind.removesuffix('_list')} but "
            f"expected type: {type_name(dtype)}"
        )
    listed = getattr(feature, kind)
    if kind == "float_list" and (count := len(listed.value)) > _MANY_FLOATS:
        # The packed form ends in the floats' own bytes, which saves making an object of each.
        listed.DiscardUnknownFields()
        packed = listed.SerializeToString()
        return np.frombuffer(packed, "<f4", offset=len(packed) - 4 * count)
    return listed.value[:]


def _wrong_count(key: str, index: int, found: int, shape: Any) -> errors.OpError:
    return errors.InvalidArgumentError.of(
        f"Key: {key}, Index: {index}.  Can't parse serialized Example. Number of values != "
        f"expected.  Values size: {found} but output shape: {list(shape)}"
    )


def _padding(dtype: DType) -> Any:
    return b"" if dtype is dtypes.string else 0


def _dense(rows: list[Any], key: str, dtype: DType, shape: Any, default: np.ndarray) -> np.ndarray:
    if shape and shape[0] is None:
        stride = math.prod(shape[1:])
        rows = [() if row is None else row for row in rows]
        longest = max(map(len, rows), default=0)
        padded = np.empty((len(rows), longest), dtype.as_numpy_dtype)
        padded.fill(default.item())
        for index, row in enumerate(rows):
            if len(row) % stride:
                raise _wrong_count(key, index, len(row), shape)
            padded[index, : len(row)] = row
        return padded.reshape(len(rows), longest // stride, *shape[1:])
    size = math.prod(shape)
    for index, row in enumerate(rows):
        if row is None:
            if not default.size:
                raise errors.InvalidArgumentError.of(
                    f"Feature: {key} (data type: {type_name(dtype)}) is required but could not "
                    "be found."
                )
            rows[index] = default.ravel()
        elif len(row) != size:
            raise _wrong_count(key, index, len(row), shape)
    return np.array(rows, dtype.as_numpy_dtype).reshape(len(rows), *shape)


def _sparse(rows: list[Any], dtype: DType) -> tuple[np.ndarray, np.ndarray, list[int]]:
    arrays = [np.array(() if row is None else row, dtype.as_numpy_dtype) for row in rows]
    indices, shape = sparse_rows([len(array) for array in arrays])
    return (
        indices,
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0)]),
        shape,
    )


def _columns(sparse: Sequence[tuple[Any, ...]], single: bool) -> list[list[Any]]:
    """Indices, values and shapes as three lists, with no batch axis for a single record."""
    if single:
        sparse = [(indices[:, 1:], values, shape[1:]) for indices, values, shape in sparse]
    return [[parts[place] for parts in sparse] for place in range(3)]


def _features(maps: list[Any], sparse: Any, dense: Any, single: bool) -> list[list[Any]]:
    """`sparse` gives each key and type; `dense` each key, type, shape and default."""

    def rows(key: str, dtype: DType) -> list[Any]:
        return [_values(features.get(key), key, dtype) for features in maps]

    arrays = [
        _dense(rows(key, dtype), key, dtype, shape.sizes, default)
        for key, dtype, shape, default in dense
    ]
    parts = _columns([_sparse(rows(key, dtype), dtype) for key, dtype in sparse], single)
    return [*parts, [array[0, ...] for array in arrays] if single else arrays]


def _keys(arrays: Any) -> list[str]:
    return [key.decode() for array in arrays for key in array.flat]


def _examples(serialized: Any, keys: Any, defaults: Any, attrs: Any, single: bool) -> list[Any]:
    maps = [m.features.feature for m in _messages(protos.Example, serialized, int(not single))]
    dense = zip(keys[1], attrs["Tdense"], attrs["dense_shapes"], defaults)
    return _features(maps, zip(keys[0], attrs["sparse_types"]), dense, single)


@PARSE_EXAMPLE.kernel
def _(serialized: Any, names: Any, sparse: Any, dense: Any, defaults: Any, *, op: Operation) -> Any:
    return _examples(serialized, (_keys(sparse), _keys(dense)), defaults, op.attrs, False)


@PARSE_SINGLE_EXAMPLE.kernel
def _(serialized: Any, defaults: Any, *, op: Operation, sparse_keys: Any, dense_keys: Any) -> Any:
    return _examples(serialized, (sparse_keys, dense_keys), defaults, op.attrs, True)


def parsed_batch(serialized: np.ndarray, defaults: Any, attrs: dict[str, Any]) -> list[np.ndarray]:
    """The dense features that a ParseSingleExample with those attributes gives, for a vector."""
    return _examples(serialized, ((), attrs["dense_keys"]), defaults, attrs, False)[-1]


def _steps(message: Any, key: str, dtype: DType, required: bool) -> list[Any]:
    found = message.feature_lists.feature_list.get(key)
    if found is None and required:
        raise errors.InvalidArgumentError.of(
            f"Feature list '{key}' is required but could not be found. Give it allow_missing=True "
            "if it may be absent."
        )
    steps = [_values(feature, key, dtype) for feature in (() if found is None else found.feature)]
    return [() if step is None else step for step in steps]


def _sparse_list(messages: list[Any], key: str, dtype: DType) -> tuple[Any, ...]:
    sequences = [_steps(message, key, dtype, False) for message in messages]
    steps, outer = sparse_rows([len(each) for each in sequences])
    inner, values, shape = _sparse([step for each in sequences for step in each], dtype)
    return np.hstack([steps[inner[:, 0]], inner[:, 1:]]), values, [*outer, shape[1]]


def _sequences(
    serialized: Any, keys: Sequence[Any], optional: Any, defaults: Any, attrs: Any, single: bool
) -> list[Any]:
    messages = _messages(protos.SequenceExample, serialized, int(not single))
    results = _features(
        [message.context.feature for message in messages],
        zip(keys[0], attrs["context_sparse_types"]),
        zip(keys[1], attrs["Tcontext_dense"], attrs["context_dense_shapes"], defaults),
        single,
    )
    listed = zip(keys[2], attrs["feature_list_sparse_types"])
    results += _columns([_sparse_list(messages, key, dtype) for key, dtype in listed], single)
    arrays, lengths = [], []
    types, shapes = attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"]
    for key, dtype, shape in zip(keys[3], types, shapes):
        sequences = [_steps(message, key, dtype, key not in optional) for message in messages]
        lengths.append([len(each) for each in sequences])
        sizes = (len(messages), max(lengths[-1], default=0), *shape.sizes)
        array = np.full(sizes, _padding(dtype), dtype.as_numpy_dtype)
        for index, steps in enumerate(sequences):
            array[index, : len(steps)] = _dense(steps, key, dtype, shape.sizes, np.empty(0))
        arrays.append(array[0] if single else array)
    return [*results, arrays] if single else [*results, arrays, lengths]


@PARSE_SINGLE_SEQUENCE.kernel
def _(serialized: Any, optional: Any, *others: Any, op: Operation) -> Any:
    *keys, defaults, _name = others
    named = [_keys(group) for group in keys]
    return _sequences(serialized, named, _keys([optional]), defaults, op.attrs, True)


@PARSE_SEQUENCES.kernel
def _(serialized: Any, names: Any, defaults: Any, *, op: Operation) -> Any:
    keys = [op.attrs[f"{group}_keys"] for group in GROUPS]
    optional = op.attrs["feature_list_dense_missing_assumed_empty"]
    return _sequences(serialized, keys, optional, defaults, op.attrs, False)
