"""The kernels that parse Example and SequenceExample protos."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.host import wire
from evergraph.backends.cpu.host.common import Array, ragged_indices, require
from evergraph.backends.cpu.host.grouped import ragged_rows
from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.datasets.columns import Column
from evergraph.ops.parsing import example_ops as ops
from evergraph.ops.strings.common import shown
from evergraph.ops.values import type_name
from evergraph.runtime.groups import Call, group_rule

_KINDS = {dtypes.string: wire.BYTES, dtypes.float32: wire.FLOATS, dtypes.int64: wire.INTEGERS}
_FEATURES, _FEATURE_LISTS = 1, 2  # Fields of the protos.
_NO_DEFAULT = np.empty(0)


class _Column(NamedTuple):
    """One feature of many records, or of many steps."""

    key: Any
    dtype: DType
    counts: Array  # ABSENT where it is missing.
    values: Array


@functools.lru_cache(256)
def _encoded(keys: tuple[Any, ...]) -> tuple[Array, Array]:
    texts = [key if isinstance(key, bytes) else attr.encode(key) for key in keys]
    return np.fromiter(texts, object, len(texts)), np.array(list(map(len, texts)), np.int64)


def _spans(records: Array, field: int, keys: Sequence[Any]) -> Array:
    spans = np.empty((len(keys), len(records), 3), np.int64)
    wire.find_keys(records, field, *_encoded(tuple(keys)), spans)
    return spans


def _name(key: Any) -> str:
    return shown(key) if isinstance(key, bytes) else key


def _column(records: Array, spans: Array, key: Any, dtype: DType) -> _Column:
    counts, kind = np.empty(len(spans), np.int64), _KINDS[dtype]
    total = wire.read_features(records, spans, kind, counts, None)
    if total < 0:
        raise invalid(
            f"Key: {_name(key)}.  Data types don't match. Data type: "
            f"{('bytes', 'float', 'int64')[-1 - total]} but expected type: {type_name(dtype)}"
        )
    values = np.empty(total, dtype.as_numpy_dtype)
    wire.read_features(records, spans, kind, counts, values)
    return _Column(key, dtype, counts, values)


def _require_counts(column: _Column, is_wrong: Array, shape: Any) -> None:
    for index in np.flatnonzero(is_wrong)[:1]:
        raise invalid(
            f"Key: {_name(column.key)}, Index: {index}.  Can't parse serialized Example. Number of "
            f"values != expected.  Values size: {column.counts[index]} but output shape: "
            f"{list(shape)}"
        )


def _padded(values: Array, counts: Array, padding: Any) -> Array:
    longest = counts.max(initial=0)
    padded = np.empty((len(counts), longest, *values.shape[1:]), values.dtype)
    padded.fill(padding)
    padded[np.arange(longest) < counts[:, None]] = values
    return padded


def _dense(column: _Column, shape: Any, default: Array) -> Array:
    _, dtype, counts, values = column
    if shape and shape[0] is None:
        counts, stride = np.maximum(counts, 0), math.prod(shape[1:])
        _require_counts(column, counts % stride, shape)
        return _padded(values.reshape(-1, *shape[1:]), counts // stride, default.item())
    size = math.prod(shape)
    if counts.tolist().count(size) == len(counts):
        return values.reshape(len(counts), *shape)
    is_present = counts != wire.ABSENT
    _require_counts(column, is_present & (counts != size), shape)
    if not default.size:
        raise invalid(
            f"Feature: {_name(column.key)} (data type: {type_name(dtype)}) is required but could "
            "not be found."
        )
    dense = np.tile(default.ravel(), (len(counts), 1))
    dense[is_present] = values.reshape(-1, size)
    return dense.reshape(len(counts), *shape)


def _sparse(column: _Column, single: bool = False) -> tuple[Any, ...]:
    if single:
        return np.arange(len(column.values))[:, None], column.values, column.values.shape
    indices, shape = ragged_indices(column.counts, len(column.values))
    return indices, column.values, shape


def _parts(sparse: Sequence[Sequence[Any]]) -> list[Any]:
    """Indices, values and shapes as three lists."""
    return list(zip(*sparse)) or [(), (), ()]


def _features(
    records: Array, single: bool, sparse_keys: Any, sparse_types: Any, *dense: Sequence[Any]
) -> list[Any]:
    """`dense` has the keys, types, shapes and defaults."""
    spans = iter(_spans(records, _FEATURES, [*sparse_keys, *dense[0]]))
    sparse = [
        _sparse(_column(records, next(spans), key, dtype), single)
        for key, dtype in zip(sparse_keys, sparse_types)
    ]
    arrays = [
        _dense(_column(records, next(spans), key, dtype), shape.sizes, default)
        for key, dtype, shape, default in zip(*dense)
    ]
    return [*_parts(sparse), [each[0, ...] for each in arrays] if single else arrays]


def _parsed(parse: Any, serialized: Array, single: bool, *settings: Any) -> list[Any]:
    if serialized.ndim != (not single):
        wanted = "scalar" if single else "vector"
        raise invalid(f"Expected serialized to be a {wanted}, got shape: {list(serialized.shape)}")
    records = serialized.ravel()
    try:
        return parse(records, single, *settings)
    except ValueError:
        for place in range(len(records) if len(records) > 1 else 0):
            _parsed(parse, records[place : place + 1], False, *settings)  # To name the bad one.
        raise invalid(
            f"Could not parse example input, value: '{shown(records[0][:100])}'"
        ) from None


def _examples(serialized: Array, single: bool, keys: Any, defaults: Any, attrs: Any) -> list[Any]:
    dense = keys[1], attrs["Tdense"], attrs["dense_shapes"], defaults
    return _parsed(_features, serialized, single, keys[0], attrs["sparse_types"], *dense)


def _keys(arrays: Any) -> list[bytes]:
    return [key for array in arrays for key in array.flat]


@ops.PARSE_EXAMPLE.kernel
def _(serialized: Any, names: Any, sparse: Any, dense: Any, defaults: Any, *, op: Operation) -> Any:
    return _examples(serialized, False, (_keys(sparse), _keys(dense)), defaults, op.attrs)


@ops.PARSE_SINGLE_EXAMPLE.kernel
def _(serialized: Any, defaults: Any, *, op: Operation, sparse_keys: Any, dense_keys: Any) -> Any:
    return _examples(serialized, True, (sparse_keys, dense_keys), defaults, op.attrs)


def _feature_columns(
    records: Array, sparse_keys: Any, sparse_types: Any, keys: Any, types: Any, *forms: Any
) -> list[Column]:
    """As `_features` gives for each record alone. `forms` are the dense shapes and defaults."""
    require(records.ndim == 1)
    named = [*sparse_keys, *keys]
    features = zip(_spans(records, _FEATURES, named), named, [*sparse_types, *types])
    found = [_column(records, *feature) for feature in features]
    sparse = [ragged_rows(x.values, x.counts.clip(0)) for x in found[: len(sparse_keys)]]
    results = [column for part in _parts(sparse) for column in part]
    for column, shape, default in zip(found[len(sparse) :], *forms):
        if shape.is_fully_defined():
            results.append(Column(stacked=_dense(column, shape.sizes, default)))
        else:
            lengths, rests = np.divmod(column.counts.clip(0), max(math.prod(shape.sizes[1:]), 1))
            require(not rests.any())
            results.append(Column(flat=(column.values.reshape(-1, *shape.sizes[1:]), lengths)))
    return results


@group_rule("ParseSingleExample", varying=[0])
def _examples_of_group(call: Call, serialized: Column, *defaults: Array) -> list[Column]:
    names = "sparse_keys", "sparse_types", "dense_keys", "Tdense", "dense_shapes"
    return _feature_columns(serialized.stacked(), *map(call.op.attrs.get, names), defaults)


def _steps(records: Array, lists: Array, key: Any, dtype: DType) -> tuple[Array, _Column]:
    """How many steps each record has, and all the steps."""
    lengths = np.empty(len(records), np.int64)
    steps = np.empty((wire.find_steps(records, lists, lengths, None), 3), np.int64)
    wire.find_steps(records, lists, lengths, steps)
    column = _column(records, steps, key, dtype)
    return lengths, column._replace(counts=np.maximum(column.counts, 0))


def _sparse_list(lengths: Array, column: _Column, single: bool) -> tuple[Any, ...]:
    steps, outer = ragged_indices(lengths, len(column.counts))
    inner, values, shape = _sparse(column)
    indices = np.hstack([steps[inner[:, 0]], inner[:, 1:]])
    return indices[:, int(single) :], values, [*outer, shape[1]][single:]


def _sequences(
    records: Array, single: bool, keys: Sequence[Any], optional: Any, defaults: Any, attrs: Any
) -> list[Any]:
    dense = keys[1], attrs["Tcontext_dense"], attrs["context_dense_shapes"], defaults
    results = _features(records, single, keys[0], attrs["context_sparse_types"], *dense)
    spans = iter(_spans(records, _FEATURE_LISTS, [*keys[2], *keys[3]]))
    listed = zip(keys[2], attrs["feature_list_sparse_types"])
    results += _parts([_sparse_list(*_steps(records, next(spans), *x), single) for x in listed])
    arrays, lengths = [], []
    types, shapes = attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"]
    for lists, key, dtype, shape in zip(spans, keys[3], types, shapes):
        if key not in optional and (lists[:, 1] == wire.ABSENT).any():
            raise errors.InvalidArgumentError.of(
                f"Feature list '{_name(key)}' is required but could not be found. Give it "
                "allow_missing=True if it may be absent."
            )
        counts, column = _steps(records, lists, key, dtype)
        steps = _dense(column, shape.sizes, _NO_DEFAULT)
        arrays.append(steps if single else _padded(steps, counts, b"" if dtype.kind == "s" else 0))
        lengths.append(counts)
    return [*results, arrays] if single else [*results, arrays, lengths]


@ops.PARSE_SINGLE_SEQUENCE.kernel
def _(serialized: Any, optional: Any, *others: Any, op: Operation) -> Any:
    *keys, defaults, _debug_name = others
    named = [_keys(group) for group in keys]
    return _parsed(_sequences, serialized, True, named, _keys([optional]), defaults, op.attrs)


@ops.PARSE_SEQUENCES.kernel
def _(serialized: Any, names: Any, defaults: Any, *, op: Operation) -> Any:
    keys = [op.attrs[f"{group}_keys"] for group in ops.GROUPS]
    optional = op.attrs["feature_list_dense_missing_assumed_empty"]
    return _parsed(_sequences, serialized, False, keys, optional, defaults, op.attrs)


@group_rule("ParseSingleSequenceExample", varying=[0])
def _sequences_of_group(call: Call, *inputs: Any) -> list[Column]:
    attrs = call.op.attrs
    serialized, optional, *groups, defaults, _ = call.op.definition.group_inputs(attrs, inputs)
    records, (sparse, dense, sparse_lists, lists) = serialized.stacked(), map(_keys, groups)
    require(not sparse_lists)
    context = dense, attrs["Tcontext_dense"], attrs["context_dense_shapes"], defaults
    results = _feature_columns(records, sparse, attrs["context_sparse_types"], *context)
    forms = attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"]
    for spans, key, dtype, shape in zip(_spans(records, _FEATURE_LISTS, lists), lists, *forms):
        require(key in _keys([optional]) or (spans[:, 1] != wire.ABSENT).all())
        counts, column = _steps(records, spans, key, dtype)
        results.append(Column(flat=(_dense(column, shape.sizes, _NO_DEFAULT), counts)))
    return results
