"""The functions of `tf.ragged` that make a ragged tensor from something else."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.ops.strings.characters import DECODE, ENCODE
from evergraph.ragged.tensor import RaggedTensor, RaggedTensorSpec, RaggedTensorValue, splits_of


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _taken_apart(pylist: Any, ragged_rank: int | None, inner_shape: Any) -> tuple[Any, list[Any]]:
    """The flat values, and the row splits from the outermost in."""
    if isinstance(pylist, Tensor | RaggedTensor):
        raise TypeError("pylist may not be a RaggedTensor or Tensor.")
    levels = [list(pylist)] if _is_row(pylist) else []
    while levels and any(map(_is_row, levels[-1])):
        if not all(map(_is_row, levels[-1])):
            raise ValueError("all scalar values must have the same nesting depth")
        levels.append([item for row in levels[-1] for item in row])
    if ragged_rank is None:
        ragged_rank = max(len(levels) - 1 - len(inner_shape or ()), 0)
    if not ragged_rank:
        return pylist, []
    if ragged_rank >= len(levels) and (not levels or levels[-1]):
        raise ValueError(f"Invalid pylist={pylist!r:.200} for ragged_rank={ragged_rank}")
    levels += [[]] * (ragged_rank + 1 - len(levels))
    splits = [[0, *itertools.accumulate(map(len, rows))] for rows in levels[:ragged_rank]]
    return levels[ragged_rank], splits


def constant(
    pylist: Any, dtype: Any = None, ragged_rank: int | None = None, inner_shape: Any = None,
    name: str | None = None, row_splits_dtype: Any = dtypes.int64,
) -> Any:  # fmt: skip
    values, splits = _taken_apart(pylist, ragged_rank, inner_shape)
    with name_scope(name, "RaggedConstant"):
        shape = [len(values), *inner_shape] if splits and inner_shape else None
        parts = [ops.constant(each, row_splits_dtype) for each in splits]
        return RaggedTensor._with_components([ops.constant(values, dtype, shape, "values"), *parts])


def constant_value(
    pylist: Any, dtype: Any = None, ragged_rank: int | None = None, inner_shape: Any = None,
    row_splits_dtype: Any = "int64",
) -> Any:  # fmt: skip
    values, splits = _taken_apart(pylist, ragged_rank, inner_shape)
    flat = np.array(values, getattr(dtype, "as_numpy_dtype", dtype))
    flat = flat.reshape(len(values), *inner_shape) if splits and inner_shape else flat
    kind = dtypes.as_dtype(row_splits_dtype).as_numpy_dtype
    return RaggedTensorValue._with_components([flat, *(np.array(each, kind) for each in splits)])


def placeholder(dtype: Any, ragged_rank: int, value_shape: Any = None, name: Any = None) -> Any:
    if not ragged_rank:
        return ops.placeholder(dtype, value_shape, name)
    shape = TensorShape([None] * (ragged_rank + 1)).concatenate(value_shape)
    with name_scope(name, "RaggedPlaceholder"):
        spec = RaggedTensorSpec(shape, dtype, ragged_rank)
        return spec.built(lambda _, kind, sizes: ops.placeholder(kind, sizes))


def range(
    starts: Any, limits: Any = None, deltas: Any = 1, dtype: Any = None, name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:  # fmt: skip
    starts, limits = (0, starts) if limits is None else (starts, limits)
    with name_scope(name, "RaggedRange", [starts, limits, deltas]):
        given = [convert_to_tensor(each) for each in (starts, limits, deltas)]
        widest = max((each.dtype for each in given), key=lambda d: (d.is_floating, d.size))
        starts, limits, deltas = (ops.reshape(ops.cast(x, dtype or widest), [-1]) for x in given)
        counts = ops.ceil(ops.to_double(limits - starts) / ops.to_double(deltas))
        splits = splits_of(ops.cast(ops.maximum(counts, 0), row_splits_dtype))
        rows, columns = RaggedTensor(None, splits).positions()
        starts, deltas = (
            ops.gather(ops.broadcast_to(x, ops.shape(counts)), rows) for x in (starts, deltas)
        )
        return RaggedTensor(starts + deltas * ops.cast(columns, starts.dtype), splits)


def _over_strings(input: Any, parts: Callable[[Tensor], RaggedTensor]) -> Any:
    """Gives strings of any rank one more axis, by `parts`, which does that for a vector."""
    if isinstance(input, RaggedTensor):
        return input.with_flat_values(_over_strings(input.flat_values, parts))
    strings = convert_to_tensor(input, dtypes.string)
    if strings.shape.rank == 0:
        return parts(strings[None]).values
    if strings.shape.rank in (None, 1):
        return parts(strings)
    return _over_strings(RaggedTensor.from_tensor(strings), parts)


def _is_ragged(result_type: str) -> bool:
    if result_type not in ("RaggedTensor", "SparseTensor"):
        raise ValueError(f"result_type must be 'RaggedTensor' or 'SparseTensor': {result_type!r}")
    return result_type == "RaggedTensor"


def string_split(
    source: Any, sep: Any = None, skip_empty: bool = True, delimiter: Any = None,
    result_type: str = "SparseTensor", name: str | None = None,
) -> Any:  # fmt: skip
    tokens = ops.string_split(source, sep, skip_empty, delimiter, name=name)
    return RaggedTensor.from_sparse(tokens) if _is_ragged(result_type) else tokens


def split(
    input: Any = None, sep: Any = None, maxsplit: int = -1, result_type: str = "SparseTensor",
    source: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    def tokens(strings: Any) -> Any:
        return ops.string_split_v2(strings, sep, maxsplit, name=name)

    source = source if input is None else input
    if _is_ragged(result_type):
        return _over_strings(source, lambda strings: RaggedTensor.from_sparse(tokens(strings)))
    return tokens(source)


def bytes_split(input: Any, name: str | None = None) -> Any:
    return _over_strings(
        input, lambda x: string_split(x, "", result_type="RaggedTensor", name=name)
    )


def unicode_decode(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    def points(strings: Tensor) -> RaggedTensor:
        splits, values = DECODE(
            strings, input_encoding=input_encoding, errors=errors, name=name,
            replacement_char=replacement_char,
            replace_control_characters=replace_control_characters,
        )  # fmt: skip
        return RaggedTensor(values, splits)

    return _over_strings(input, points)


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:  # fmt: skip
    if not isinstance(input, RaggedTensor):
        return ops.unicode_encode(input, output_encoding, errors, replacement_char, name)
    if input.values.shape.rank != 1:
        return input.with_values(
            unicode_encode(input.values, output_encoding, errors, replacement_char, name)
        )
    return ENCODE(
        input.values, input.row_splits, output_encoding=output_encoding, errors=errors,
        replacement_char=replacement_char, name=name,
    )  # fmt: skip


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:  # fmt: skip
    def letters(strings: Tensor) -> RaggedTensor:
        points = unicode_decode(strings, input_encoding, errors, replacement_char)
        return points.with_values(
            unicode_encode(points.values[:, None], input_encoding, errors, replacement_char)
        )

    with name_scope(name, "UnicodeSplit"):
        return _over_strings(input, letters)
