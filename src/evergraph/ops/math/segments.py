"""Reducing the rows that share a segment id."""

from collections.abc import Callable
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import INDEX32, invalid
from evergraph.ops.math.formulas import widened
from evergraph.ops.static import static_int
from evergraph.ops.values import Value

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "sparse_segment_mean", "sparse_segment_sqrt_n", "sparse_segment_sum", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod",
    "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip

_TORCH_REDUCTIONS = {"Prod": "prod", "Max": "amax", "Min": "amin"}


def _column(values: Value, like: Value) -> Value:
    return values.reshape(-1, *[1] * (like.ndim - 1))


@widened
def _reduce_rows(rows: Value, ids: Value, *, count: int, kind: str, empty: Any = 0) -> Value:
    result = rows.new_full((count, *rows.shape[1:]), 1 if kind == "Prod" else empty)
    if kind in _TORCH_REDUCTIONS:
        places = _column(ids.long(), rows).expand_as(rows)
        return result.scatter_reduce_(0, places, rows, _TORCH_REDUCTIONS[kind], include_self=False)
    result.index_add_(0, ids, rows)
    if kind == "Sum":
        return result
    sizes = _column(torch.bincount(ids, minlength=count).clamp(min=1), rows)
    if kind == "SqrtN":
        return result / sizes.to(rows.dtype).sqrt()
    is_integer = not (rows.is_floating_point() or rows.is_complex())
    return torch.div(result, sizes, rounding_mode="trunc" if is_integer else None).to(rows.dtype)


def _reduce_bags(data: Value, indices: Value, ids: Value, count: int, kind: str) -> Value:
    """Sums the picked rows without first copying them out."""
    sizes = torch.bincount(ids, minlength=count)
    starts = sizes.cumsum(0) - sizes
    sums = torch.nn.functional.embedding_bag(indices.long(), data, starts, mode="sum")
    sizes = sizes.clamp(min=1).to(data.dtype).unsqueeze(1)
    return sums if kind == "Sum" else sums.div_(sizes.sqrt() if kind == "SqrtN" else sizes)


def _sorted_count(ids: Value, rows: Value) -> int:
    if ids.ndim != 1 or ids.shape != rows.shape[:1]:
        raise invalid(
            "segment_ids should be the same size as dimension 0 of input, and a vector, but the "
            f"shapes are {list(ids.shape)} and {list(rows.shape)}"
        )
    if len(ids) and ids[-1] < 0:
        raise invalid("segment ids must be >= 0")
    if bool((ids[1:] < ids[:-1]).any()):
        raise invalid("segment ids are not increasing. Use the tf.unsorted_segment_* functions.")
    if len(ids) and ids[0] < 0:
        raise invalid("segment ids must be >= 0")
    return int(ids[-1]) + 1 if len(ids) else 0


def _check_range(name: str, values: Value, limit: int, lowest: int | None = 0) -> None:
    outside = values >= limit if lowest is None else (values >= limit) | (values < lowest)
    if bool(outside.any()):
        place = int(outside.nonzero()[0])
        raise invalid(f"{name}[{place}] = {int(values[place])} is out of range [0, {limit})")


def _padded_like(values: Tensor, like: Tensor) -> Tensor:
    """`values` with axes of size one added at the end, up to the rank of `like`."""
    if None not in (values.shape.rank, like.shape.rank):
        for _ in range(len(like.shape) - len(values.shape)):
            values = ops.expand_dims(values, -1)
        return values
    ones = ops.ones([ops.rank(like) - ops.rank(values)], dtypes.int32)
    return ops.reshape(values, ops.concat([ops.shape(values), ones], 0))


def _divisors(kind: str, ids: Any, count: Any, like: Tensor) -> Tensor:
    sizes = ops.maximum(unsorted_segment_sum(ops.ones_like(ids, like.dtype), ids, count), 1)
    return _padded_like(ops.sqrt(sizes) if kind == "SqrtN" else sizes, like)


def _rows_gradient(kind: str, grad: Tensor, ids: Tensor, op: Operation) -> Tensor:
    """The gradient of each row. Those with negative ids get zero."""
    rows, result = op.inputs[0], op.outputs[0]

    def per_row(values: Tensor) -> Tensor:
        if not op.type.startswith("Unsorted"):
            return ops.gather(values, ids)
        picked = ops.gather(values, ops.maximum(ids, 0))
        return ops.where_v2(_padded_like(ids >= 0, picked), picked, 0)

    if kind == "Sum":
        return per_row(grad)
    count = ops.shape(result)[0]
    if kind in ("Mean", "SqrtN"):
        return per_row(grad / _divisors(kind, ids, count, grad))
    if kind == "Prod":
        is_zero = ops.cast(ops.equal(rows, 0), rows.dtype)
        nonzero = rows + is_zero
        other_zeros = per_row(unsorted_segment_sum(is_zero, ids, count)) - is_zero
        others = per_row(grad * unsorted_segment_prod(nonzero, ids, count)) / nonzero
        return ops.where_v2(ops.equal(other_zeros, 0), others, 0)
    chosen = ops.cast(ops.equal(rows, per_row(result)), grad.dtype)
    return chosen * per_row(grad / ops.maximum(unsorted_segment_sum(chosen, ids, count), 1))


def _sorted(kind: str) -> Callable[..., Tensor]:
    definition = OpDef(
        f"Segment{kind}(data: T, segment_ids: Tindices) -> T", T=attr.NUMERIC, Tindices=attr.INDEX
    )

    @definition.shape
    def _(data: Tensor, ids: Tensor) -> TensorShape:
        ids.shape.assert_has_rank(1)
        return [None] + data.shape.with_rank_at_least(1)[1:]

    definition.kernel(lambda x, ids: _reduce_rows(x, ids, count=_sorted_count(ids, x), kind=kind))
    definition.gradient(lambda op, grad: [_rows_gradient(kind, grad, op.inputs[1], op), None])
    return lambda data, segment_ids, name=None: definition(data, segment_ids, name=name)


def _unsorted(kind: str) -> Callable[..., Tensor]:
    definition = OpDef(
        f"UnsortedSegment{kind}(data: T, segment_ids: Tindices, #num_segments: Tnumsegments) -> T",
        T=attr.NUMERIC,
        Tindices=attr.INDEX,
        Tnumsegments=INDEX32,
    )

    @definition.shape
    def _(data: Tensor, ids: Tensor, count: Tensor) -> Any:
        count.shape.assert_has_rank(0)
        if ids.shape.rank is None:
            return None
        data.shape[: ids.shape.rank].assert_is_compatible_with(ids.shape)
        return [static_int(count)] + data.shape[ids.shape.rank :]

    @definition.kernel
    def _(data: Value, ids: Value, count: int, *, T: dtypes.DType) -> Value:
        if data.shape[: ids.ndim] != ids.shape:
            raise invalid(
                f"data.shape = {list(data.shape)} does not start with segment_ids.shape = "
                f"{list(ids.shape)}"
            )
        rows, ids = data.reshape(ids.numel(), *data.shape[ids.ndim :]), ids.reshape(-1)
        lowest, highest = map(int, ids.aminmax()) if len(ids) else (0, -1)
        if highest >= count:
            _check_range("segment_ids", ids, count, lowest=None)
        if lowest < 0:
            rows, ids = rows[ids >= 0], ids[ids >= 0]
        empty = T.min if kind == "Max" else T.max if kind == "Min" else 0
        empty = float(empty) if T.is_floating else empty
        return _reduce_rows(rows, ids, count=count, kind=kind, empty=empty)

    definition.gradient(lambda op, g: [_rows_gradient(kind, g, op.inputs[1], op), None, None])

    def build(
        data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
    ) -> Tensor:
        return definition(data, segment_ids, num_segments, name=name)

    return build


def _averaged(kind: str) -> Callable[..., Tensor]:
    def build(
        data: TensorLike, segment_ids: TensorLike, num_segments: Any, name: str | None = None
    ) -> Tensor:
        with name_scope(name, f"UnsortedSegment{kind}", [data, segment_ids]):
            ids = convert_to_tensor(segment_ids)
            sums = unsorted_segment_sum(data, ids, num_segments)
            return sums / _divisors(kind, ids, num_segments, sums)

    return build


def _sparse(kind: str) -> Callable[..., Tensor]:
    inputs = "data: T, indices: Tidx, segment_ids: int32"
    plain = OpDef(f"SparseSegment{kind}({inputs}) -> T", T=attr.REAL, Tidx=INDEX32)
    counted = OpDef(
        f"SparseSegment{kind}WithNumSegments({inputs}, #num_segments: Tnumsegments) -> T",
        T=attr.REAL,
        Tidx=INDEX32,
        Tnumsegments=INDEX32,
    )

    def shape(data: Tensor, indices: Tensor, ids: Tensor, count: Tensor | None = None) -> Any:
        indices.shape.with_rank(1).assert_is_compatible_with(ids.shape)
        return [None if count is None else static_int(count)] + data.shape.with_rank_at_least(1)[1:]

    def kernel(data: Value, indices: Value, ids: Value, count: int | None = None) -> Value:
        _check_range("indices", indices, len(data))
        needed = _sorted_count(ids, indices)
        if count is not None and needed > count:
            raise invalid("segment ids must be < num_segments")
        count = needed if count is None else count
        if data.dtype is torch.float32 and data.ndim == 2 and data.numel() and count:
            return _reduce_bags(data, indices, ids, count, kind)
        return _reduce_rows(data.index_select(0, indices), ids, count=count, kind=kind)

    def gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        data, indices, ids = op.inputs[:3]
        if kind == "Sum":
            total = unsorted_segment_sum(ops.gather(grad, ids), indices, ops.shape(data)[0])
        else:
            total = backward(grad, indices, ids, ops.shape(data)[0])
        return [total, *[None] * len(op.inputs[1:])]

    if kind != "Sum":
        backward = _averages_gradient(kind, counted)

    for definition in (plain, counted):
        definition.shape(shape)
        definition.kernel(kernel)
        definition.gradient(gradient)

    def build(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        name: str | None = None,
        num_segments: Any = None,
    ) -> Tensor:
        if num_segments is None:
            return plain(data, indices, segment_ids, name=name)
        return counted(data, indices, segment_ids, num_segments, name=name)

    return build


def _averages_gradient(kind: str, forward: OpDef) -> OpDef:
    definition = OpDef(
        f"SparseSegment{kind}Grad(grad: T, indices: Tidx, segment_ids: int32, #output_dim0: int32)"
        " -> T",
        Tidx=INDEX32,
    )
    definition.shape(lambda grad, indices, ids, count: [static_int(count)] + grad.shape[1:])

    @definition.kernel
    def _(grad: Value, indices: Value, ids: Value, count: int) -> Value:
        _check_range("indices", indices, count)
        _check_range("segment_ids", ids, len(grad))
        sizes = _column(torch.bincount(ids)[ids], grad).to(grad.dtype)
        rows = grad[ids] / (sizes.sqrt() if kind == "SqrtN" else sizes)
        return _reduce_rows(rows, indices, count=count, kind="Sum")

    @definition.gradient
    def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
        given, indices, ids, _ = op.inputs
        return [forward(grad, indices, ids, ops.shape(given)[0]), None, None, None]

    return definition


segment_sum = _sorted("Sum")
segment_mean = _sorted("Mean")
segment_prod = _sorted("Prod")
segment_max = _sorted("Max")
segment_min = _sorted("Min")
unsorted_segment_sum = _unsorted("Sum")
unsorted_segment_prod = _unsorted("Prod")
unsorted_segment_max = _unsorted("Max")
unsorted_segment_min = _unsorted("Min")
unsorted_segment_mean = _averaged("Mean")
unsorted_segment_sqrt_n = _averaged("SqrtN")
sparse_segment_sum = _sparse("Sum")
sparse_segment_mean = _sparse("Mean")
sparse_segment_sqrt_n = _sparse("SqrtN")
