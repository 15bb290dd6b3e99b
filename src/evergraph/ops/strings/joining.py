"""Joining and splitting strings."""

import math
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.old_signatures import renamed
from evergraph.graph import SparseTensor, Tensor, TensorShape, attr, convert_to_tensor, name_scope
from evergraph.graph.overloading import overloadable
from evergraph.ops.sparse.common import part_shapes
from evergraph.ops.static import static_int, static_value
from evergraph.ops.strings.common import host_op, sparse_rows

__all__ = ["reduce_join", "string_join", "string_split", "string_split_v2", "unsorted_segment_join"]

STRING_JOIN = host_op("StringJoin(inputs: N*string) -> string", separator=attr.STRING(""))


@overloadable
def string_join(inputs: Any, separator: Any = "", name: str | None = None) -> Tensor:
    return STRING_JOIN(inputs, separator=separator, name=name)


@STRING_JOIN.shape
def _(inputs: list[Tensor]) -> Any:
    known = [each.shape for each in inputs if each.shape.ndims]
    if not known:
        return [] if all(each.shape.ndims == 0 for each in inputs) else None
    shape = known[0]
    for other in known:
        shape = shape.merge_with(other)
    return shape


@STRING_JOIN.kernel
def _(inputs: list[np.ndarray], *, separator: str) -> np.ndarray:
    shapes = {each.shape for each in inputs} - {()}
    if len(shapes) > 1:
        raise errors.InvalidArgumentError.of(f"Input shapes do not match: {sorted(shapes)}")
    shape = shapes.pop() if shapes else ()
    columns = [np.broadcast_to(each, shape).ravel().tolist() for each in inputs]
    return np.array(list(map(attr.encode(separator).join, zip(*columns))), object).reshape(shape)


REDUCE_JOIN = host_op(
    "ReduceJoin(inputs: string, reduction_indices: int32) -> string",
    keep_dims=attr.BOOL(False),
    separator=attr.STRING(""),
)


@overloadable
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: Any = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    axis = renamed("axis", axis, "reduction_indices", reduction_indices)
    inputs = convert_to_tensor(inputs, dtypes.string)
    if axis is None:
        rank = inputs.shape.ndims
        axis = ops.range(ops.rank(inputs) - 1, -1, -1) if rank is None else list(range(rank))[::-1]
    keep = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
    return REDUCE_JOIN(inputs, axis, keep_dims=keep, separator=separator, name=name)


def _joined_axes(axes: np.ndarray, rank: int) -> list[int]:
    found: list[int] = []
    for axis in axes.ravel().tolist():
        if not -rank <= axis < rank:
            raise ValueError(f"Invalid reduction dimension {axis} for input with {rank} dimensions")
        if axis % rank in found:
            raise ValueError(f"Duplicate reduction dimension {axis}")
        found.append(axis % rank)
    return found


def _joined_shape(shape: Any, axes: list[int], keep_dims: bool) -> list[Any]:
    return [1 if a in axes else size for a, size in enumerate(shape) if keep_dims or a not in axes]


@REDUCE_JOIN.shape
def _(inputs: Tensor, axes: Tensor, *, keep_dims: bool) -> Any:
    known, rank = static_value(axes), inputs.shape.ndims
    if known is None or rank is None:
        return None
    return _joined_shape(inputs.shape.as_list(), _joined_axes(np.asarray(known), rank), keep_dims)


@REDUCE_JOIN.kernel
def _(inputs: np.ndarray, given: np.ndarray, *, keep_dims: bool, separator: str) -> np.ndarray:
    axes = _joined_axes(given, inputs.ndim)
    shape = _joined_shape(inputs.shape, axes, keep_dims)
    # The axis that is listed first is joined first, so it varies fastest.
    order = [axis for axis in range(inputs.ndim) if axis not in axes] + axes[::-1]
    width = math.prod(inputs.shape[axis] for axis in axes)
    rows = inputs.transpose(order).reshape(math.prod(shape), width).tolist()
    return np.array(list(map(attr.encode(separator).join, rows)), object).reshape(shape)


SEGMENT_JOIN = host_op(
    "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, #num_segments: Tnumsegments)"
    " -> string",
    separator=attr.STRING(""),
    Tindices=attr.INDEX,
    Tnumsegments=attr.INDEX(dtypes.int32),
)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: Any = "", name: str | None = None
) -> Tensor:
    return SEGMENT_JOIN(inputs, segment_ids, num_segments, separator=separator, name=name)


@SEGMENT_JOIN.shape
def _(inputs: Tensor, ids: Tensor, count: Tensor) -> Any:
    if ids.shape.ndims is None:
        return None
    return TensorShape([static_int(count)]).concatenate(inputs.shape[ids.shape.ndims :])


@SEGMENT_JOIN.kernel
def _(inputs: np.ndarray, ids: np.ndarray, count: int, *, separator: str) -> np.ndarray:
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        raise ValueError(f"segment_ids must lie in [0, {count})")
    tail = inputs.shape[ids.ndim :]
    rows = inputs.reshape(ids.size, math.prod(tail))
    join = attr.encode(separator).join
    joined = [join(column) for i in range(count) for column in rows[ids.ravel() == i].T.tolist()]
    return np.array(joined, object).reshape(count, *tail)


_SPARSE = "indices: int64, values: string, shape: int64"
SPLIT = host_op(
    f"StringSplit(input: string, delimiter: string) -> {_SPARSE}", skip_empty=attr.BOOL(True)
)
SPLIT_V2 = host_op(f"StringSplitV2(input: string, sep: string) -> {_SPARSE}", maxsplit=attr.INT(-1))


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    name: str | None = None,
) -> SparseTensor:
    sep = renamed("sep", sep, "delimiter", delimiter)
    with name_scope(name, "StringSplit", [source]):
        return SparseTensor(*SPLIT(source, " " if sep is None else sep, skip_empty=skip_empty))


def string_split_v2(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    source: Any = None,
    name: str | None = None,
) -> SparseTensor:
    source = source if input is None else input
    with name_scope(name, "StringSplit", [source]):
        return SparseTensor(*SPLIT_V2(source, "" if sep is None else sep, maxsplit=maxsplit))


@SPLIT.shape
@SPLIT_V2.shape
def _(source: Tensor, separator: Tensor) -> Any:
    source.shape.with_rank(1)
    separator.shape.with_rank(0)
    return part_shapes(2)


def _lines(source: np.ndarray) -> list[bytes]:
    if source.ndim != 1:
        raise ValueError(f"input must be a vector, got shape: {list(source.shape)}")
    return source.tolist()


def _as_sparse(rows: list[list[bytes]]) -> tuple[Any, ...]:
    indices, shape = sparse_rows([len(row) for row in rows])
    return indices, [token for row in rows for token in row], shape


@SPLIT_V2.kernel
def _(source: np.ndarray, sep: np.ndarray, *, maxsplit: int) -> tuple[Any, ...]:
    return _as_sparse([line.split(sep.item() or None, maxsplit or -1) for line in _lines(source)])
