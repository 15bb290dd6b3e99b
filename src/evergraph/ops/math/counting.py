"""Histograms and other tallies."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Tensor,
    TensorLike,
    attr,
    control_dependencies,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import INDEX32, invalid
from evergraph.ops.static import static_int
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "bincount", "bucketize", "confusion_matrix", "histogram_fixed_width",
    "histogram_fixed_width_bins", "remove_squeezable_dimensions",
]  # fmt: skip

BINCOUNT = OpDef("Bincount(arr: int32, #size: int32, weights: T) -> T", T=attr.REAL)
BINCOUNT.shape(lambda arr, size, weights: [static_int(size)])
BINCOUNT.no_gradient()


@BINCOUNT.kernel
def _(arr: Value, size: int, weights: Value) -> Value:
    if bool((arr < 0).any()):
        raise invalid("Input arr must be non-negative!")
    weights = weights if weights.numel() else weights.new_ones(arr.shape)
    if size < 0 or weights.shape != arr.shape:
        raise invalid(
            f"size must be non-negative, and weights empty or of arr's shape {list(arr.shape)}; "
            f"got {size} and {list(weights.shape)}"
        )
    bins = arr.clamp(max=size).reshape(-1)  # One more takes what is too large.
    return weights.new_zeros(size + 1).index_add_(0, bins, weights.reshape(-1))[:size]


def bincount(
    arr: Any,
    weights: TensorLike | None = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    arr = convert_to_tensor(arr, dtypes.int32, "arr")
    size = ops.maximum(ops.reduce_max(arr), -1) + 1
    size = size if minlength is None else ops.maximum(size, minlength)
    size = size if maxlength is None else ops.minimum(size, maxlength)
    if weights is None:
        return BINCOUNT(arr, size, ops.constant([], dtype))
    return ops.unsorted_segment_sum(weights, ops.where_v2(arr < size, arr, -1), size)


HISTOGRAM = OpDef(
    "HistogramFixedWidth(values: T, #value_range: T, #nbins: int32) -> dtype",
    T=attr.REAL,
    dtype=INDEX32,
)
HISTOGRAM.no_gradient()


@HISTOGRAM.shape
def _(values: Tensor, value_range: Tensor, nbins: Tensor) -> Any:
    value_range.shape.assert_is_compatible_with([2])
    if (count := static_int(nbins)) is not None and count <= 0:
        raise ValueError(f"Requires nbins > 0: {count}")
    return [count]


@HISTOGRAM.kernel
def _(values: Value, value_range: list[float], nbins: int, *, dtype: dtypes.DType) -> Value:
    low, high = value_range
    if not low < high or nbins <= 0:
        raise invalid(
            "value_range should satisfy value_range[0] < value_range[1], and nbins > 0, but "
            f"got {value_range} and {nbins}"
        )
    places = ((values.double().reshape(-1) - low) / ((high - low) / nbins)).nan_to_num()
    return places.clamp(0, nbins - 1).long().bincount(minlength=nbins).to(torch_dtype(dtype))


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: Any = None
) -> Tensor:
    return HISTOGRAM(values, value_range, nbins, dtype=dtype, name=name or "histogram_fixed_width")


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: Any = None
) -> Tensor:
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert_to_tensor(values, name="values")
        low, high = ops.unstack(convert_to_tensor(value_range, values.dtype), 2)
        scaled = (values - low) / (high - low)
        count = ops.cast(nbins, scaled.dtype)
        return ops.cast(ops.clip_by_value(ops.floor(count * scaled), 0, count - 1), dtype)


BUCKETIZE = OpDef("Bucketize(input: T) -> int32", boundaries=attr.FLOATS, T=attr.REAL)
BUCKETIZE.shape(lambda x: x.shape)
BUCKETIZE.no_gradient()


@BUCKETIZE.kernel
def _(x: Value, *, boundaries: list[float]) -> Value:
    if boundaries != sorted(boundaries):
        raise invalid("Expected sorted boundaries")
    edges = torch.tensor(boundaries, dtype=torch.float64, device=x.device)
    return torch.bucketize(x.double().contiguous(), edges, right=True, out_int32=True)


def bucketize(input: TensorLike, boundaries: Any, name: str | None = None) -> Tensor:
    return BUCKETIZE(input, boundaries=boundaries, name=name)


def remove_squeezable_dimensions(
    labels: TensorLike,
    predictions: TensorLike,
    expected_rank_diff: int = 0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Drops a last axis of size one from whichever has one axis more than is expected."""
    with name_scope(name, "remove_squeezable_dimensions", [labels, predictions]):
        labels, predictions = convert_to_tensor(labels), convert_to_tensor(predictions)
        excess = rank_difference(predictions, labels) - expected_rank_diff
        return squeezed_if(excess, -1, labels), squeezed_if(excess, 1, predictions)


def rank_difference(x: Tensor, y: Tensor) -> Any:
    """An int if both ranks are known, and otherwise a tensor."""
    return len(x.shape) - len(y.shape) if x.shape and y.shape else ops.rank(x) - ops.rank(y)


def squeezed_if(difference: Any, trigger: int, x: Tensor) -> Tensor:
    """`x` without its last axis, if that can have size one and `difference` equals `trigger`."""
    if x.shape.rank == 0 or not x.shape[-1].is_compatible_with(1):
        return x
    if isinstance(difference, int):
        return ops.squeeze(x, [-1]) if difference == trigger else x
    kept = ops.rank(x) - ops.cast(ops.equal(difference, trigger), dtypes.int32)
    return ops.reshape(x, ops.shape(x)[:kept])


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: TensorLike | None = None,
) -> Tensor:
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        pair = [
            ops.cast(x, dtypes.int64) for x in remove_squeezable_dimensions(labels, predictions)
        ]
        if num_classes is None:
            num_classes = ops.maximum(*map(ops.reduce_max, pair)) + 1
        count = ops.cast(num_classes, dtypes.int64)
        checks = []
        for what, x in zip(("labels", "predictions"), pair):
            checks.append(ops.assert_non_negative(x, message=f"`{what}` contains negative values"))
            checks.append(ops.assert_less(x, count, message=f"`{what}` out of bound"))
        pair[0].shape.assert_is_compatible_with(pair[1].shape)
        with control_dependencies(checks):
            cells = pair[0] * count + pair[1]
        amounts = ops.ones_like(cells, dtype) if weights is None else ops.cast(weights, dtype)
        return ops.reshape(ops.unsorted_segment_sum(amounts, cells, count * count), [count, count])
