"""Sums, means, extremes and the like over axes."""

import math
from collections.abc import Callable
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.docstrings import documented
from evergraph.base.dtypes import DType
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    attr,
    convert_to_tensor,
    name_scope,
    unknown_shape,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.math.formulas import WIDE_UNSIGNED, ordered, widened
from evergraph.ops.static import static_int, static_value
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "arg_max", "arg_min", "argmax", "argmin", "count_nonzero", "reduce_all", "reduce_any",
    "reduce_euclidean_norm", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "reduced_shape",
]  # fmt: skip

Reducer = Callable[[Value, list[int], bool], Value]


def reduced_axes(axes: Any, rank: int) -> list[int]:
    """An axis or a list of them, as sorted and distinct numbers from zero up."""
    axes = [axes] if isinstance(axes, int) else axes
    for axis in axes:
        if not isinstance(axis, int):
            raise ValueError(f"The axes must be a scalar or a vector, not {axes}")
        if not -rank <= axis < rank:
            raise ValueError(f"Invalid reduction dimension {axis} for input with {rank} dimensions")
    return sorted({axis % rank for axis in axes})


def _all_axes(x: Tensor, axes: Tensor) -> bool:
    """Whether `axes` is what `_reduce` builds to mean every axis of a tensor of unknown rank."""
    if axes.op.type != "Range":
        return False
    start, limit, delta = axes.op.inputs
    is_rank = limit.op.type == "Rank" and limit.op.inputs[0] is x
    return is_rank and static_int(start) == 0 and static_int(delta) == 1


def _reduced_sizes(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Any:
    axes.shape.with_rank_at_most(1)
    if not keep_dims and _all_axes(x, axes):
        return []
    known = static_value(axes)
    if known is None or x.shape.sizes is None:
        return unknown_shape(x.shape.rank if keep_dims else None)
    gone = reduced_axes(known.tolist(), len(x.shape))
    sizes = enumerate(x.shape.sizes)
    return [1 if axis in gone else n for axis, n in sizes if keep_dims or axis not in gone]


def _reduction(op_type: str, reducer: Reducer, types: Any = attr.NUMERIC) -> OpDef:
    element, attrs = ("bool", {}) if types is None else ("T", {"T": types})
    definition = OpDef(
        f"{op_type}(input: {element}, #reduction_indices: Tidx) -> {element}",
        keep_dims=attr.BOOL(False),
        Tidx=attr.INDEX(dtypes.int32),
        **attrs,
    )
    definition.shape(_reduced_sizes)
    definition.no_gradient()

    @definition.kernel
    def _(x: Value, axes: Any, *, keep_dims: bool) -> Value:
        try:
            axes = reduced_axes(axes, x.ndim)
        except ValueError as error:
            raise errors.InvalidArgumentError.of(str(error)) from None
        return reducer(x, axes, keep_dims) if axes else x

    return definition


def _sum(x: Value, axes: list[int], keep: bool) -> Value:
    return x.sum(axes, keep, dtype=x.dtype)


def _mean(x: Value, axes: list[int], keep: bool) -> Value:
    if x.is_floating_point() or x.is_complex():
        return x.mean(axes, keep)
    count = max(1, math.prod(x.shape[axis] for axis in axes))
    return torch.div(x.sum(axes, keep), count, rounding_mode="trunc").to(x.dtype)


def _prod(x: Value, axes: list[int], keep: bool) -> Value:
    for axis in reversed(axes):
        x = x.prod(axis, keep, dtype=x.dtype)
    return x


def _extreme(reducer: Reducer, largest: bool) -> Reducer:
    def reduce(x: Value, axes: list[int], keep: bool) -> Value:
        if not x.numel():
            if x.is_floating_point():
                start = -math.inf if largest else math.inf
            else:
                start = torch.iinfo(x.dtype).min if largest else torch.iinfo(x.dtype).max
            return torch.full(x.bool().any(axes, keep).shape, start, dtype=x.dtype, device=x.device)
        if x.dtype in WIDE_UNSIGNED:
            return (reducer(ordered(x), axes, keep) ^ dtypes.int64.min).to(x.dtype)
        return reducer(x, axes, keep)

    return reduce


SUM = _reduction("Sum", widened(_sum))
MEAN = _reduction("Mean", widened(_mean))
PROD = _reduction("Prod", widened(_prod))
MAX = _reduction("Max", _extreme(torch.amax, True), attr.REAL)
MIN = _reduction("Min", _extreme(torch.amin, False), attr.REAL)
ALL = _reduction("All", torch.all, None)
ANY = _reduction("Any", torch.any, None)
EUCLIDEAN_NORM = _reduction(
    "EuclideanNorm", lambda x, axes, keep: (x * x.conj()).sum(axes, keep).sqrt().to(x.dtype)
)


def reduced_shape(input_shape: Any, axes: Any) -> Tensor:
    """The shape with ones at the axes."""
    shape = ops.cast(input_shape, dtypes.int32)
    rank = ops.size(shape)
    axes = ops.reshape(ops.cast(axes, dtypes.int32), [-1, 1]) % ops.maximum(rank, 1)
    return ops.where_v2(reduce_any(ops.equal(axes, ops.range(rank)), 0), 1, shape)


def _aligned(op: Operation, reduced: Tensor) -> Tensor:
    """Something shaped like the op's result, made to broadcast against its input."""
    x, axes = op.inputs
    if op.attrs["keep_dims"] or op.outputs[0].shape.rank == 0:
        return reduced
    known = static_value(axes)
    if known is None or x.shape.rank is None:
        return ops.reshape(reduced, reduced_shape(ops.shape(x), axes))
    gone = reduced_axes(known.tolist(), x.shape.rank)
    if gone == list(range(len(gone))):
        return reduced
    if op.outputs[0].shape.is_fully_defined():
        return ops.reshape(reduced, _reduced_sizes(x, axes, keep_dims=True))
    for axis in gone:
        reduced = ops.expand_dims(reduced, axis)
    return reduced


def _spread(op: Operation, grad: Tensor) -> Tensor:
    return ops.broadcast_to(_aligned(op, grad), ops.shape(op.inputs[0]))


SUM.gradient(lambda op, grad: [_spread(op, grad), None])


@MEAN.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, axes = op.inputs
    known, count = static_value(axes), None
    if known is not None and x.shape.sizes is not None:
        sizes = x.shape.as_list()
        sizes = [sizes[axis] for axis in reduced_axes(known.tolist(), len(sizes))]
        count = None if None in sizes else max(1, math.prod(sizes))
    if count is None:
        results = op.outputs[0].shape.num_elements()
        total = ops.size(x)
        if results != 1:
            total //= ops.maximum(ops.size(op.outputs[0]), 1)
        count = ops.cast(total, grad.dtype)
    return [_spread(op, ops.realdiv(grad, count)), None]


def _shared_among_ties(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, axes = op.inputs
    chosen = ops.cast(ops.equal(x, _aligned(op, op.outputs[0])), grad.dtype)
    return [chosen / reduce_sum(chosen, axes, keepdims=True) * _aligned(op, grad), None]


MAX.gradient(_shared_among_ties)
MIN.gradient(_shared_among_ties)
EUCLIDEAN_NORM.gradient(lambda op, g: [op.inputs[0] * _aligned(op, g / op.outputs[0]), None])


@PROD.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    # Each element's gradient is the product of the others; dividing would fail at zeros.
    x, axes = op.inputs
    rank, shape = ops.rank(x), ops.shape(x)
    axes = ops.reshape(ops.cast(axes, dtypes.int32), [-1, 1]) % ops.maximum(rank, 1)
    is_reduced = reduce_any(ops.equal(axes, ops.range(rank)), 0)
    gone, kept = (ops.reshape(ops.where(mask), [-1]) for mask in (is_reduced, ~is_reduced))
    order = ops.cast(ops.concat([gone, kept], 0), dtypes.int32)
    moved = ops.transpose(x, order)
    rows = ops.reshape(moved, [reduce_prod(ops.gather(shape, each)) for each in (gone, kept)])
    others = ops.cumprod(rows, exclusive=True) * ops.cumprod(rows, exclusive=True, reverse=True)
    others = ops.transpose(ops.reshape(others, ops.shape(moved)), ops.invert_permutation(order))
    return [ops.reshape(ops.conj(others), shape) * _aligned(op, grad), None]


def _reduce(definition: OpDef, x: Any, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    if axis is None:
        rank = x.shape.rank if isinstance(x, Tensor) else None
        if rank is None:
            x = convert_to_tensor(x, dtypes.bool if definition in (ALL, ANY) else None)
            rank = x.shape.rank
        with x.graph.as_default():
            every = ops.range(0, ops.rank(x)) if rank is None else list(range(rank))
            axis = convert_to_tensor(every, dtypes.int32)
    return definition(x, axis, keep_dims=bool(keepdims), name=name)


def _builder(reduce: Any, public_name: str) -> Callable[..., Tensor]:
    def build(
        input_tensor: Any,
        axis: Any = None,
        keepdims: Any = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: Any = None,
    ) -> Tensor:
        axis = renamed("axis", axis, "reduction_indices", reduction_indices)
        keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
        if isinstance(reduce, OpDef):
            return _reduce(reduce, input_tensor, axis, keepdims, name)
        return reduce(input_tensor, axis, keepdims, name)

    build.__name__ = build.__qualname__ = public_name
    return overloadable(build)


def _logsumexp(x: Any, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    with name_scope(name, "ReduceLogSumExp", [x]):
        x = convert_to_tensor(x)
        top = reduce_max(x, axis, keepdims=True)
        top = ops.stop_gradient(ops.where_v2(ops.is_finite(top), top, 0))
        result = ops.log(reduce_sum(ops.exp(x - top), axis, keepdims))
        return ops.add(result, top if keepdims else ops.reshape(top, ops.shape(result)))


reduce_sum = documented(
    _builder(SUM, "reduce_sum"), "The sum along the axes in `axis`, or of everything."
)
reduce_mean = documented(
    _builder(MEAN, "reduce_mean"),
    "The mean along the axes in `axis`, or of everything. That of integers is an integer.",
)
reduce_prod = documented(
    _builder(PROD, "reduce_prod"), "The product along the axes in `axis`, or of everything."
)
reduce_max = documented(
    _builder(MAX, "reduce_max"), "The largest element along the axes in `axis`, or of all."
)
reduce_min = documented(
    _builder(MIN, "reduce_min"), "The smallest element along the axes in `axis`, or of all."
)
reduce_all = documented(
    _builder(ALL, "reduce_all"),
    "Whether every element is true, along the axes in `axis` or throughout.",
)
reduce_any = documented(
    _builder(ANY, "reduce_any"), "Whether any element is true, along the axes in `axis` or at all."
)
reduce_euclidean_norm = _builder(EUCLIDEAN_NORM, "reduce_euclidean_norm")
reduce_logsumexp = _builder(_logsumexp, "reduce_logsumexp")


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "reduce_variance", [input_tensor]):
        x = convert_to_tensor(input_tensor)
        return reduce_mean(ops.square(x - reduce_mean(x, axis, True)), axis, keepdims)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "reduce_std", [input_tensor]):
        return ops.sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: Any = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: Any = None,
    input: Any = None,
) -> Tensor:
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert_to_tensor(x, name="input")
        ones = ops.cast(ops.not_equal(x, ops.zeros([], x.dtype.base_dtype)), dtypes.int64)
        return ops.cast(reduce_sum(ones, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def _position_of_extreme(op_type: str, find: Callable[[Value, int], Value]) -> OpDef:
    definition = OpDef(
        f"{op_type}(input: T, #dimension: Tidx) -> output_type",
        T=attr.REAL,
        Tidx=attr.INDEX(dtypes.int32),
        output_type=attr.INDEX(dtypes.int64),
    )
    definition.no_gradient()

    @definition.shape
    def _(x: Tensor, dimension: Tensor) -> Any:
        dimension.shape.assert_has_rank(0)
        axis, sizes = static_int(dimension), x.shape.sizes
        if sizes is None or len(sizes) <= 1:
            return None if sizes is None else []
        if axis is None:
            return unknown_shape(len(sizes) - 1)
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(
                f"Dimension ({axis}) must be in the range [{-len(sizes)}, {len(sizes)})"
            )
        return [n for index, n in enumerate(sizes) if index != axis % len(sizes)]

    @definition.kernel
    def _(x: Value, axis: int, *, output_type: DType) -> Value:
        if not -x.ndim <= axis < x.ndim:
            raise errors.InvalidArgumentError.of(
                f"Expected dimension in the range [{-x.ndim}, {x.ndim}), but got {axis}"
            )
        if not x.shape[axis]:
            raise errors.InvalidArgumentError.of(
                f"Reduction axis {axis} is empty in shape {list(x.shape)}"
            )
        return find(ordered(x), axis).to(torch_dtype(output_type))

    return definition


ARG_MAX = _position_of_extreme("ArgMax", torch.argmax)
ARG_MIN = _position_of_extreme("ArgMin", torch.argmin)


def argmax(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The place of the largest element along an axis, which is 0 unless it is given."""
    axis = renamed("axis", axis, "dimension", dimension)
    return ARG_MAX(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: Any,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The place of the smallest element along an axis, which is 0 unless it is given."""
    axis = renamed("axis", axis, "dimension", dimension)
    return ARG_MIN(input, 0 if axis is None else axis, output_type=output_type, name=name)


def arg_max(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return ARG_MAX(input, dimension, output_type=output_type, name=name)


def arg_min(
    input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return ARG_MIN(input, dimension, output_type=output_type, name=name)
