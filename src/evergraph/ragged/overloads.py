"""What ordinary ops do when they are given a ragged tensor."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Operators, Tensor, control_dependencies, convert_to_tensor
from evergraph.graph.overloading import ELEMENTWISE_TYPES, OVERLOADS
from evergraph.ragged.making import range as ragged_range
from evergraph.ragged.tensor import RaggedTensor, as_ragged_or_tensor, count_rows, splits_of

ELEMENTWISE_TYPES.update(
    [
        "AsString",
        "CheckNumerics",
        "DecodeBase64",
        "EncodeBase64",
        "RegexFullMatch",
        "RegexReplace",
        "StaticRegexFullMatch",
        "StaticRegexReplace",
        "StringLength",
        "StringLower",
        "StringStrip",
        "StringToHashBucket",
        "StringToHashBucketFast",
        "StringToHashBucketStrong",
        "StringToNumber",
        "StringUpper",
        "Substr",
        "UnicodeTranscode",
    ]
)


def _overload(function: Callable[..., Any]) -> Any:
    OVERLOADS[function.__name__] = function
    return function


def _is_ragged(value: Any) -> bool:
    return isinstance(value, RaggedTensor)


def _ragged(value: Any, ragged_rank: int = 1) -> RaggedTensor:
    """The same values with at least so many ragged axes, split by int64."""
    value = as_ragged_or_tensor(value)
    value = (
        value.with_row_splits_dtype(dtypes.int64)
        if _is_ragged(value)
        else RaggedTensor.from_tensor(value)
    )
    return value.with_values(_ragged(value.values, ragged_rank - 1)) if ragged_rank > 1 else value


def _axis(axis: int, rank: int | None) -> int:
    if rank is None and axis < 0 or rank is not None and not -rank <= axis < rank:
        raise ValueError(f"axis={axis} out of bounds for a ragged tensor of rank {rank}")
    return axis + rank if rank and axis < 0 else axis


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _on_flat_values(op, (args, kwargs), lambda dense, first: dense)


def _on_flat_values(op: Any, arguments: Any, spread: Callable[[Any, RaggedTensor], Any]) -> Any:
    leaves = nest.flatten(arguments)
    if not (found := list(filter(_is_ragged, leaves))):
        return op(*arguments[0], **arguments[1])
    first, problem = found[0], "Inputs must have identical ragged splits"
    if any(each.ragged_rank != first.ragged_rank for each in found):
        raise ValueError(problem)
    checks = [
        ops.assert_equal(own, ops.cast(other, own.dtype), message=problem)
        for each in found[1:]
        for own, other in zip(first.nested_row_splits, each.nested_row_splits)
        if own is not other
    ]
    flat = [x.flat_values if _is_ragged(x) else spread(x, first) for x in leaves]
    args, kwargs = nest.pack_sequence_as(arguments, flat)
    with control_dependencies(checks):
        return first.with_flat_values(op(*args, **kwargs))


def _spread(dense: Any, like: Any) -> Any:
    """A dense operand, as one that broadcasts against the flat values."""
    if not isinstance(dense, Operators) or not _is_ragged(like) or not dense.shape:  # type: ignore[attr-defined]
        return dense
    dense = convert_to_tensor(dense)
    if len(dense.shape) < len(like.shape) - 1:
        return _spread(dense, like.values)
    rows, columns = like.positions()
    dense = dense if len(dense.shape) == len(like.shape) else dense[None]
    sizes = ops.shape(dense, out_type=rows.dtype)
    fits = ops.reduce_all(ops.equal(sizes[1], 1) | ops.equal(sizes[1], like.row_lengths()))
    fits &= ops.equal(sizes[0], 1) | ops.equal(sizes[0], like.nrows())
    with control_dependencies(
        [ops.Assert(fits, ["Unable to broadcast to a ragged tensor:", sizes])]
    ):
        places = ops.stack([rows % sizes[0], columns % sizes[1]], 1)
    return _spread(ops.gather_nd(dense, places), like.values)


@_overload
def elementwise(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    dtype = next(filter(_is_ragged, nest.flatten((args, kwargs)))).dtype

    def operand(value: Any) -> Any:
        is_array = hasattr(value, "__array__") or isinstance(value, list | tuple)
        if not is_array or any(map(_is_ragged, nest.flatten(value))):
            return value
        return convert_to_tensor(value, preferred_dtype=dtype)

    return _on_flat_values(op, (tuple(map(operand, args)), kwargs), _spread)


def _take(value: Any, rows: Tensor) -> Any:
    if not _is_ragged(value):
        return ops.gather(value, rows)
    places = ragged_range(
        ops.gather(value.row_starts(), rows), ops.gather(value.row_limits(), rows)
    )
    return places.with_values(_take(value.values, places.values))


@_overload
def gather(
    params: Any, indices: Any, validate_indices: Any = None, name: Any = None, axis: Any = None,
    batch_dims: int = 0,
) -> Any:  # fmt: skip
    if axis or batch_dims:
        raise ValueError("A ragged gather takes only axis=0 and batch_dims=0.")
    indices = as_ragged_or_tensor(indices)
    if not _is_ragged(indices) and indices.shape.rank in (0, 1):
        return _take(params, indices) if indices.shape.rank else params[indices]
    indices = _ragged(indices)
    return indices.with_values(gather(params, indices.values))


@_overload
def embedding_lookup(params: Any, ids: Any, *args: Any, **kwargs: Any) -> Any:
    return ids.with_flat_values(ops.embedding_lookup(params, ids.flat_values, *args, **kwargs))


def _bound(place: Any, default: Any, lengths: Tensor, lowest: int) -> Tensor:
    if place is None:
        return default
    place = ops.cast(place, lengths.dtype)
    return ops.clip_by_value(
        ops.where_v2(place < 0, place + lengths, place), lowest, lengths + lowest
    )


def _sliced(value: Any, keys: tuple[Any, ...]) -> Any:
    if not keys or not _is_ragged(value):
        return value[keys] if keys else value
    first, rest = keys[0], keys[1:]
    if first is Ellipsis:
        named = sum(each is not None for each in rest)
        return _sliced(value, (slice(None),) * (len(value.shape) - named) + rest)
    if first is None:
        return expand_dims(_sliced(value, rest), 0)
    if not isinstance(first, slice):
        start, limit = value.row_starts()[first], value.row_limits()[first]
        return _sliced(_sliced(value.values, (slice(start, limit),)), rest)
    if first != slice(None):
        value = _take(value, ops.range(value.nrows())[first])
    if not rest or rest[0] is Ellipsis:
        return _sliced(value, (..., *rest[1:])) if rest[1:] else value
    if rest[0] is None:
        return expand_dims(_sliced(value, (slice(None), *rest[1:])), 1)
    if not isinstance(columns := rest[0], slice):
        raise ValueError("Cannot index into an inner ragged dimension.")
    if columns != slice(None):
        lengths, step = value.row_lengths(), columns.step or 1
        lowest = -1 if step < 0 else 0
        ends = (lengths * 0 + lowest, lengths + lowest)[:: -1 if step < 0 else 1]
        bounds = (
            _bound(x, end, lengths, lowest) for x, end in zip((columns.start, columns.stop), ends)
        )
        start, stop = (value.row_starts() + each for each in bounds)
        places = ragged_range(start, stop, step)
        value = places.with_values(_take(value.values, places.values))
    return value.with_values(_sliced(value.values, (slice(None), *rest[1:])))


@_overload
def expand_dims(input: Any, axis: int, name: Any = None) -> Any:
    if not _is_ragged(input):
        return ops.expand_dims(input, axis)
    axis = _axis(axis, input.shape.rank and input.shape.rank + 1)
    if axis > 1:
        return input.with_values(expand_dims(input.values, axis - 1))
    count = input.nrows()
    return RaggedTensor(input, ops.range(count + 1) if axis else ops.pad([count], [[1, 0]]))


@_overload
def concat(values: Any, axis: int, name: Any = None) -> Any:
    if not any(map(_is_ragged, values)):
        return ops.concat(values, axis)
    depth = max(getattr(each, "ragged_rank", 0) for each in values)
    parts = [_ragged(each, depth) for each in values]
    axis = _axis(axis, parts[0].shape.rank)
    if axis > 1:
        return parts[0].with_values(concat([each.values for each in parts], axis - 1))
    lengths = [each.row_lengths() for each in parts]
    joined = RaggedTensor(
        concat([each.values for each in parts], 0), splits_of(ops.concat(lengths, 0))
    )
    if axis == 0:
        return joined
    in_turn = ops.transpose(ops.reshape(ops.range(joined.nrows()), [len(parts), -1]))
    return RaggedTensor(
        _take(joined, ops.reshape(in_turn, [-1])).values, splits_of(ops.add_n(lengths))
    )


@_overload
def stack(values: Any, axis: int = 0, name: Any = None) -> Any:
    parts = [as_ragged_or_tensor(each) for each in values]
    axis = _axis(axis, len(parts[0].shape) + 1)
    if len(parts[0].shape) == 1 and axis == 1:
        return ops.stack(parts, 1)
    wider = [expand_dims(each, axis) for each in parts]
    return concat(
        [_ragged(each, max(len(each.shape) - 1 if axis < 2 else 1, 1)) for each in wider], axis
    )


@_overload
def tile(input: Any, multiples: Any, name: Any = None) -> Any:
    if (counts := ops.constant_value(convert_to_tensor(multiples))) is None:
        raise ValueError("The multiples of a ragged tile must be known when the graph is built.")
    for axis, count in enumerate(counts):
        input = input if count == 1 else concat([input] * count, axis)
    return input


def boolean_mask(data: Any, mask: Any, name: Any = None) -> Any:
    """Unlike `tf.boolean_mask`, it keeps the rows apart."""
    data, mask = as_ragged_or_tensor(data), as_ragged_or_tensor(mask, dtypes.bool)
    if len(mask.shape) == 1:
        return _take(data, ops.where(mask)[:, 0])
    data, mask = _ragged(data), _ragged(mask)
    kept = boolean_mask(data.values, mask.values)
    if len(mask.shape) > 2:
        return data.with_values(kept)
    return RaggedTensor(kept, ops.gather(splits_of(ops.to_int64(mask.values)), mask.row_splits))


def _where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> Any:
    if x is None and y is None:
        sparse = condition.to_sparse()
        return ops.boolean_mask(sparse.indices, sparse.values)
    if len((condition := as_ragged_or_tensor(condition)).shape) > 1:
        return elementwise(ops.where_v2, condition, x, y)
    rows = ops.range(count_rows(x))
    return _take(concat([x, y], 0), ops.where(condition, rows, rows + count_rows(x)))


OVERLOADS["where"] = OVERLOADS["where_v2"] = _where


@_overload
def size(input: Any, name: Any = None, out_type: Any = dtypes.int32) -> Tensor:
    return ops.size(input.flat_values, name, out_type)


@_overload
def rank(input: Any, name: Any = None) -> Tensor:
    return ops.rank(input.flat_values, name) + input.ragged_rank


def _merged(segment: Any, data: Any, ids: Tensor, count: Tensor) -> Any:
    """Merges the rows that share an id. Ragged rows line up at their starts."""
    if not _is_ragged(data):
        return segment(data, ids, count)
    splits = splits_of(ops.maximum(ops.unsorted_segment_max(data.row_lengths(), ids, count), 0))
    rows, columns = data.positions()
    places = ops.gather(splits, ops.gather(ids, rows)) + columns
    return RaggedTensor(_merged(segment, data.values, places, splits[-1]), splits)


def _reduction(dense: Any, segment: Any) -> Callable[..., Any]:
    def reduce(input_tensor: Any, axis: Any = None, keepdims: Any = None, name: Any = None) -> Any:
        data = input_tensor
        if not _is_ragged(data):
            return dense(data, axis)
        if keepdims:
            raise ValueError("keepdims=True is not supported for RaggedTensors.")
        if axis is None:
            return dense(data.flat_values)
        if isinstance(axis, list | tuple):
            for each in sorted((_axis(a, data.shape.rank) for a in axis), reverse=True):
                data = reduce(data, each)
            return data
        if (axis := _axis(axis, data.shape.rank)) > 1:
            return data.with_values(reduce(data.values, axis - 1))
        if axis == 1:
            return _merged(segment, data.values, data.value_rowids(), data.nrows())
        return _merged(segment, data.values, data.positions()[1], data.bounding_shape()[1])

    return reduce


for _kind in ("max", "min", "prod", "sum"):
    OVERLOADS[f"reduce_{_kind}"] = _reduction(
        getattr(ops, f"reduce_{_kind}"), getattr(ops, f"unsorted_segment_{_kind}")
    )


@_overload
def reduce_mean(input_tensor: Any, *args: Any, **kwargs: Any) -> Any:
    ones = ops.ones_like(input_tensor)
    return ops.reduce_sum(input_tensor, *args, **kwargs) / ops.reduce_sum(ones, *args, **kwargs)


@_overload
def reduce_any(input_tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return ops.reduce_sum(ops.cast(input_tensor, dtypes.int32), *args, **kwargs) > 0


@_overload
def reduce_all(input_tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return ~reduce_any(~input_tensor, *args, **kwargs)


@_overload
def reduce_join(
    inputs: Any, axis: Any = None, keep_dims: Any = None, separator: str = "", name: Any = None,
    keepdims: Any = None,
) -> Any:  # fmt: skip
    dense, segment = (
        functools.partial(f, separator=separator)
        for f in (ops.reduce_join, ops.unsorted_segment_join)
    )
    return _reduction(dense, segment)(inputs, axis, keep_dims or keepdims)


def _operator(name: str) -> Callable[..., Any]:
    return lambda *operands: elementwise(getattr(Tensor, name), *operands)


for _name in Tensor.OVERLOADABLE_OPERATORS - {"__getitem__", "__matmul__", "__rmatmul__"}:
    setattr(RaggedTensor, _name, _operator(_name))
OVERLOADS["getitem"] = _sliced
