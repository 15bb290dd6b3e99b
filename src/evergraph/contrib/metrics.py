"""tf.contrib.metrics: the streaming metrics, which take predictions before labels."""

import inspect
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, Tensor, control_dependencies, convert_to_tensor, name_scope
from evergraph.nn.metrics import binary, means, ranking
from evergraph.nn.metrics.accumulators import (
    Metric,
    accumulated,
    aligned,
    combined,
    metric_variable,
    published,
    ratio,
    weights_like,
)
from evergraph.nn.metrics.binary import FN, FP, TN, TP
from evergraph.variables import Variable, variable_scope


def _predictions_first(metric: Callable[..., Metric]) -> Callable[..., Metric]:
    def streaming(predictions: Any, labels: Any, *arguments: Any, **keywords: Any) -> Metric:
        return metric(labels, predictions, *arguments, **keywords)

    signature = inspect.signature(metric)
    first, second, *rest = signature.parameters.values()
    streaming.__signature__ = signature.replace(parameters=[second, first, *rest])  # type: ignore[attr-defined]
    return streaming


streaming_accuracy = _predictions_first(means.accuracy)
streaming_mean_absolute_error = _predictions_first(means.mean_absolute_error)
streaming_mean_cosine_distance = _predictions_first(means.mean_cosine_distance)
streaming_mean_iou = _predictions_first(means.mean_iou)
streaming_mean_relative_error = _predictions_first(means.mean_relative_error)
streaming_mean_squared_error = _predictions_first(means.mean_squared_error)
streaming_root_mean_squared_error = _predictions_first(means.root_mean_squared_error)
streaming_auc = _predictions_first(binary.auc)
streaming_precision = _predictions_first(binary.precision)
streaming_recall = _predictions_first(binary.recall)
streaming_true_positives = _predictions_first(binary.true_positives)
streaming_true_negatives = _predictions_first(binary.true_negatives)
streaming_false_positives = _predictions_first(binary.false_positives)
streaming_false_negatives = _predictions_first(binary.false_negatives)
streaming_precision_at_thresholds = _predictions_first(binary.precision_at_thresholds)
streaming_recall_at_thresholds = _predictions_first(binary.recall_at_thresholds)
streaming_sensitivity_at_specificity = _predictions_first(binary.sensitivity_at_specificity)
streaming_specificity_at_sensitivity = _predictions_first(binary.specificity_at_sensitivity)
streaming_false_negative_rate = _predictions_first(binary.share("false_negative_rate", FN, TP))
streaming_false_positive_rate = _predictions_first(binary.share("false_positive_rate", FP, TN))
streaming_false_negative_rate_at_thresholds = _predictions_first(
    binary.share_at("false_negative_rate_at_thresholds", FN, TP)
)
streaming_false_positive_rate_at_thresholds = _predictions_first(
    binary.share_at("false_positive_rate_at_thresholds", FP, TN)
)
streaming_sparse_precision_at_k = _predictions_first(ranking.precision_at_k)
streaming_sparse_recall_at_k = _predictions_first(ranking.recall_at_k)
streaming_sparse_average_precision_at_k = _predictions_first(ranking.average_precision_at_k)


def _count_at(outcome: str) -> Callable[..., Metric]:
    def streaming(predictions: Any, labels: Any, thresholds: Any, weights: Any = None) -> Metric:
        return binary.counts_at(thresholds, [outcome], labels, predictions, weights)[outcome]

    return streaming


streaming_true_positives_at_thresholds = _count_at(TP)
streaming_true_negatives_at_thresholds = _count_at(TN)
streaming_false_positives_at_thresholds = _count_at(FP)
streaming_false_negatives_at_thresholds = _count_at(FN)


def streaming_sparse_precision_at_top_k(
    top_k_predictions: Any, labels: Any, *arguments: Any, **keywords: Any
) -> Metric:
    return ranking.precision_at_top_k(labels, top_k_predictions, None, *arguments, **keywords)


def sparse_recall_at_top_k(
    labels: Any, top_k_predictions: Any, *arguments: Any, **keywords: Any
) -> Metric:
    return ranking.recall_at_top_k(labels, top_k_predictions, None, *arguments, **keywords)


def streaming_sparse_average_precision_at_top_k(
    top_k_predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with name_scope(name, "average_precision_at_top_k", [top_k_predictions, labels]) as scope:
        result = ranking.average_precision_at_top_k(labels, top_k_predictions, weights, scope)
        return published(result, metrics_collections, updates_collections)


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    found, name = ops.in_top_k(predictions, labels, k), name or f"recall_at_{k}"
    return means.mean(found, weights, metrics_collections, updates_collections, name)


def count(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "count", [values, weights]):
        amount = ops.reduce_sum(weights_like(convert_to_tensor(values), weights))
        total, update = accumulated(amount, "count")
        return published((ops.identity(total), update), metrics_collections, updates_collections)


def f1_score(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    def best(tp: Tensor, fn: Tensor, fp: Tensor, name: str) -> Tensor:
        return ops.reduce_max(ratio(2 * tp, 2 * tp + fn + fp), name=name)

    with variable_scope(name, "f1", [labels, predictions, weights]):
        cuts = binary.even_thresholds(num_thresholds)
        counts = binary.counts_at(cuts, [TP, FN, FP], labels, predictions, weights).values()
        return published(combined(best, *counts), metrics_collections, updates_collections)


def streaming_covariance(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    def unbiased(comoment: Tensor, count: Tensor, name: str) -> Tensor:
        return ops.where(count > 1, comoment / (count - 1), float("nan"), name)

    with variable_scope(name, "covariance", [predictions, labels, weights]):
        y, x = map(ops.to_float, aligned(labels, predictions))
        weights = weights_like(x, weights)
        added = ops.reduce_sum(weights)
        count = accumulated(added, "count")
        shifts, centred, moves = [], [], []
        # Merges the batch's moments with those so far (Chan, Golub and LeVeque, 1979).
        for key, values in (("mean_prediction", x), ("mean_label", y)):
            running = metric_variable([], dtypes.float32, key)
            batch = ratio(ops.reduce_sum(values * weights), added)
            shifts.append(batch - running)
            centred.append(values - batch)
            moves.append(ops.assign_add(running, ratio(shifts[-1] * added, count[1])))
        between = shifts[0] * shifts[1] * ratio((count[1] - added) * added, count[1])
        with control_dependencies(moves):
            gain = ops.reduce_sum(centred[0] * centred[1] * weights) + between
        result = combined(unbiased, accumulated(gain, "comoment"), count)
        return published(result, metrics_collections, updates_collections)


def streaming_pearson_correlation(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "pearson_r", [predictions, labels, weights]):
        result = combined(
            lambda both, x, y, name: ops.realdiv(both, ops.sqrt(x) * ops.sqrt(y), name),
            streaming_covariance(predictions, labels, weights, name="covariance"),
            streaming_covariance(predictions, predictions, weights, name="variance_predictions"),
            streaming_covariance(labels, labels, weights, name="variance_labels"),
        )
        return published(result, metrics_collections, updates_collections)


def streaming_concat(
    values: Any,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """All the values so far. The update gives how many there are."""
    with variable_scope(name, "streaming_concat", [values]):
        values = convert_to_tensor(values)
        if not values.shape or not -len(values.shape) <= axis < len(values.shape):
            raise ValueError(f"`values` must have a known rank that includes axis {axis}")
        sizes = values.shape.as_list()
        sizes[axis] = 0
        if None in sizes:
            raise ValueError(
                "all dimensions of `values` other than `axis` must be statically known"
            )
        array = Variable(
            lambda: ops.zeros(sizes, values.dtype.base_dtype),
            trainable=False,
            collections=[GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES],
            validate_shape=False,
            name="array",
        )
        joined = ops.concat([array, values], axis)
        joined = joined[(slice(None),) * (axis % len(sizes)) + (slice(max_size),)]
        update = ops.shape(ops.assign(array, joined, validate_shape=False))[axis]
        value = ops.identity(array)
        value.set_shape([None if n == axis % len(sizes) else size for n, size in enumerate(sizes)])
        return published((value, update), metrics_collections, updates_collections)


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> Tensor:
    """Of this batch alone."""
    with name_scope(name, "accuracy", [predictions, labels]):
        predictions, labels = convert_to_tensor(predictions), convert_to_tensor(labels)
        if (
            labels.dtype.kind not in "iubs"
            or labels.dtype.base_dtype != predictions.dtype.base_dtype
        ):
            raise ValueError(
                "Labels and predictions should have one bool, integer, or string dtype, not "
                f"{labels.dtype!r} and {predictions.dtype!r}"
            )
        right = ops.to_float(ops.equal(predictions, labels))
        weights = ops.ones_like(right) * (1.0 if weights is None else weights)
        return ops.reduce_sum(right * weights) / ops.reduce_sum(weights)


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[Any], list[Any]]:
    if not value_update_tuples:
        raise ValueError("Expected at least one value_tensor/update_op pair")
    values, updates = zip(*value_update_tuples)
    return list(values), list(updates)


def aggregate_metric_map(
    names_to_tuples: dict[str, Metric],
) -> tuple[dict[str, Any], dict[str, Any]]:
    pairs = names_to_tuples.items()
    return {key: pair[0] for key, pair in pairs}, {key: pair[1] for key, pair in pairs}
