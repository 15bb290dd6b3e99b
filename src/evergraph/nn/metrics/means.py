"""Metrics that are weighted means."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.docstrings import documented
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.nn.metrics.accumulators import (
    Metric,
    accumulated,
    aligned,
    combined,
    published,
    ratio,
    weights_like,
)
from evergraph.variables import variable_scope


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean", [values, weights]):
        values = ops.to_float(values)
        weights = weights_like(values, weights)
        total = accumulated(ops.reduce_sum(values * weights), "total")
        count = accumulated(ops.reduce_sum(weights), "count")
        return published(combined(ratio, total, count), metrics_collections, updates_collections)


def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean", [values, weights]):
        values = ops.to_float(values)
        weights = weights_like(values, weights)
        total = accumulated(values * weights, "total_tensor", values.shape)
        count = accumulated(weights, "count_tensor", values.shape)
        return published(combined(ratio, total, count), metrics_collections, updates_collections)


def _mean_of(
    default_name: str, measure: Callable[[Tensor, Tensor], Tensor], finish: Any = None
) -> Callable[..., Metric]:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        value, update = mean(
            measure(*aligned(labels, predictions)), weights, name=name or default_name
        )
        result = (finish(value), finish(update)) if finish else (value, update)
        return published(result, metrics_collections, updates_collections)

    return metric


accuracy = documented(
    _mean_of("accuracy", lambda y, p: ops.equal(y, ops.cast(p, y.dtype))),
    "The share of right predictions so far, and the op that counts a batch in local variables.",
)
mean_absolute_error = _mean_of("mean_absolute_error", lambda y, p: abs(p - y))
mean_squared_error = _mean_of("mean_squared_error", ops.squared_difference)
root_mean_squared_error = _mean_of("root_mean_squared_error", ops.squared_difference, ops.sqrt)


def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    cosines = ops.reduce_sum(ops.multiply(*aligned(labels, predictions)), [dim], keepdims=True)
    value, update = mean(cosines, weights, name=name or "mean_cosine_distance")
    return published((1 - value, 1 - update), metrics_collections, updates_collections)


def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    labels, predictions = aligned(labels, predictions)
    normalizer, predictions = aligned(normalizer, predictions)
    errors = ops.div_no_nan(abs(labels - predictions), normalizer)
    name = name or "mean_relative_error"
    return mean(errors, weights, metrics_collections, updates_collections, name)


def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    name = name or "percentage_below_threshold"
    return mean(
        ops.less(values, threshold), weights, metrics_collections, updates_collections, name
    )


def _flat_classes(labels: Any, predictions: Any, weights: Any, dtype: Any) -> list[Tensor]:
    labels, predictions = (ops.to_int64(ops.reshape(x, [-1])) for x in (labels, predictions))
    predictions.shape.assert_is_compatible_with(labels.shape)
    weights = 1 if weights is None else ops.reshape(convert_to_tensor(weights), [-1])
    return [labels, predictions, ops.cast(weights, dtype) * ops.ones_like(labels, dtype)]


def running_confusion(
    labels: Any, predictions: Any, num_classes: int, weights: Any = None
) -> Metric:
    *pair, weights = _flat_classes(labels, predictions, weights, dtypes.float64)
    batch = ops.confusion_matrix(pair[0], pair[1], num_classes, dtypes.float64, weights=weights)
    return accumulated(batch, "total_confusion_matrix", [num_classes] * 2)


def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean_iou", [labels, predictions, weights]):
        total, update = running_confusion(labels, predictions, num_classes, weights)
        shared = ops.to_float(ops.diag_part(total))
        union = ops.to_float(ops.reduce_sum(total, 0) + ops.reduce_sum(total, 1)) - shared
        seen = ops.count_nonzero(union, dtype=dtypes.float32)
        value = ratio(ops.reduce_sum(ratio(shared, union)), seen, "mean_iou")
        return published((value, update), metrics_collections, updates_collections)


def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean_accuracy", [labels, predictions, weights]):
        labels, predictions, weights = _flat_classes(labels, predictions, weights, dtypes.float32)
        right = weights * ops.to_float(ops.equal(labels, predictions))
        total, count = (
            accumulated(ops.unsorted_segment_sum(x, labels, num_classes), key, [num_classes])
            for key, x in (("total", weights), ("count", right))
        )
        each, update = combined(ratio, count, total)
        value = ops.reduce_mean(each, name="mean_accuracy")
        return published((value, update), metrics_collections, updates_collections)
