"""Metrics of yes-or-no predictions, made of true and false positives and negatives."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, control_dependencies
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

TP, FN, TN, FP = "true_positives", "false_negatives", "true_negatives", "false_positives"
_LABEL_AND_PREDICTION = {TP: (True, True), FN: (True, False), TN: (False, False), FP: (False, True)}
EPSILON = 1e-7


def _hits(outcome: str, labels: Tensor, predictions: Tensor) -> Tensor:
    label, prediction = _LABEL_AND_PREDICTION[outcome]
    return ops.to_float(ops.equal(labels, label) & ops.equal(predictions, prediction))


def _count(outcome: str, labels: Any, predictions: Any, weights: Any, name: Any = None) -> Metric:
    with variable_scope(name, outcome, [labels, predictions, weights]):
        hits = _hits(outcome, *aligned(*(ops.cast(x, dtypes.bool) for x in (labels, predictions))))
        total, update = accumulated(ops.reduce_sum(hits * weights_like(hits, weights)), "count")
        return ops.identity(total), update


def counts_at(
    thresholds: Sequence[float], outcomes: Sequence[str], labels: Any, scores: Any, weights: Any
) -> dict[str, Metric]:
    """For each outcome, a count for each threshold."""
    scores, message = ops.to_float(scores), "predictions must be in [0, 1]"
    checks = [
        ops.assert_greater_equal(scores, 0.0, message=message),
        ops.assert_less_equal(scores, 1.0, message=message),
    ]
    with control_dependencies(checks):
        labels, scores = aligned(ops.cast(labels, dtypes.bool), ops.identity(scores))
    weights = ops.reshape(weights_like(scores, weights), [-1])
    labels = ops.reshape(labels, [-1])
    above = ops.reshape(scores, [-1]) > [[float(each)] for each in thresholds]
    return {
        key: accumulated(
            ops.reduce_sum(_hits(key, labels, above) * weights, 1), key, [len(thresholds)]
        )
        for key in _LABEL_AND_PREDICTION
        if key in outcomes
    }


def share(default_name: str, part: str, rest: str | None = None) -> Callable[..., Metric]:
    """The metric that counts one outcome or, given a second, its share of the two."""

    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        if rest is None:
            result = _count(part, labels, predictions, weights, name)
        else:
            with variable_scope(name, default_name, [labels, predictions, weights]):
                counts = [_count(key, labels, predictions, weights) for key in (part, rest)]
                result = combined(lambda a, b, name: ratio(a, a + b, name), *counts)
        return published(result, metrics_collections, updates_collections)

    return metric


def share_at(default_name: str, part: str, rest: str | None = None) -> Callable[..., Metric]:
    """As `share`, at each of some thresholds."""

    def metric(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, default_name, [labels, predictions, weights]):
            counts = counts_at(thresholds, [part, rest or part], labels, predictions, weights)
            if rest is None:
                result = ops.identity(counts[part][0]), counts[part][1]
            else:
                result = combined(_soft_share, counts[part], counts[rest])
            return published(result, metrics_collections, updates_collections)

    return metric


def _soft_share(part: Tensor, rest: Tensor, name: str | None = None) -> Tensor:
    return ops.realdiv(part, EPSILON + part + rest, name)


true_positives, false_negatives, true_negatives, false_positives = (
    share(key, key) for key in (TP, FN, TN, FP)
)
precision = share("precision", TP, FP)
recall = share("recall", TP, FN)
true_positives_at_thresholds = share_at(TP, TP)
false_negatives_at_thresholds = share_at(FN, FN)
true_negatives_at_thresholds = share_at(TN, TN)
false_positives_at_thresholds = share_at(FP, FP)
precision_at_thresholds = share_at("precision_at_thresholds", TP, FP)
recall_at_thresholds = share_at("recall_at_thresholds", TP, FN)


def even_thresholds(count: int, last: float = 1 + EPSILON) -> list[float]:
    return [-EPSILON, *(index / (count - 1) for index in range(1, count - 1)), last]


def _interpolated_pr_area(tp: Tensor, fn: Tensor, fp: Tensor, name: str) -> Tensor:
    """The exact area if true positives grow linearly with positives (Davis and Goadrich, 2006)."""
    positives = tp + fp
    more, fewer, gained = positives[:-1], positives[1:], tp[:-1] - tp[1:]
    slope = ratio(gained, more - fewer)
    growth = ops.where_v2((more > 0) & (fewer > 0), ratio(more, fewer), 1.0)
    areas = slope * (gained + (tp[1:] - slope * fewer) * ops.log(growth))
    return ops.reduce_sum(ratio(areas, tp[1:] + fn[1:]), name=name)


_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda a, b: (a + b) / 2,
    "careful_interpolation": lambda a, b: (a + b) / 2,
    "minoring": ops.minimum,
    "majoring": ops.maximum,
}


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be either ROC or PR, {curve} unknown")
    if summation_method not in _HEIGHTS:
        raise ValueError(
            f"Invalid summation_method: {summation_method}. Use one of {list(_HEIGHTS)}."
        )

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        if curve == "PR" and summation_method == "careful_interpolation":
            return _interpolated_pr_area(tp, fn, fp, name)
        tiny = 1e-6
        found = (tp + tiny) / (tp + fn + tiny)
        if curve == "ROC":
            x, y = fp / (fp + tn + tiny), found
        else:
            x, y = found, (tp + tiny) / (tp + fp + tiny)
        return ops.reduce_sum(
            (x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]), name=name
        )

    with variable_scope(name, "auc", [labels, predictions, weights]):
        if thresholds is None:
            cuts = even_thresholds(num_thresholds)
        else:
            cuts = [-EPSILON, *sorted(thresholds), 1 + EPSILON]
        counts = counts_at(cuts, [TP, FN, TN, FP], labels, predictions, weights)
        return published(combined(area, *counts.values()), metrics_collections, updates_collections)


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    if not 0 <= specificity <= 1:
        raise ValueError("`specificity` must be in the range [0, 1].")

    def at_nearest(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        place = ops.argmin(abs(_soft_share(tn, fp) - specificity))
        return ops.gather(_soft_share(tp, fn), place, name=name)

    with variable_scope(name, "sensitivity_at_specificity", [labels, predictions, weights]):
        cuts = even_thresholds(num_thresholds)
        counts = counts_at(cuts, [TP, FN, TN, FP], labels, predictions, weights).values()
        return published(combined(at_nearest, *counts), metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    if not 0 <= sensitivity <= 1:
        raise ValueError("`sensitivity` must be in the range [0, 1].")

    def at_nearest(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor, name: str) -> Tensor:
        # Among equally near thresholds the highest wins.
        place = ops.argmin(abs(_soft_share(tp, fn) - sensitivity)[::-1])
        return ops.gather(_soft_share(tn, fp)[::-1], place, name=name)

    with variable_scope(name, "specificity_at_sensitivity", [labels, predictions, weights]):
        cuts = even_thresholds(num_thresholds, last=1 - EPSILON)
        counts = counts_at(cuts, [TP, FN, TN, FP], labels, predictions, weights).values()
        return published(combined(at_nearest, *counts), metrics_collections, updates_collections)
