"""tf.contrib.metrics: points of the precision-recall and ROC curves, and Cohen's kappa."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor
from evergraph.nn.metrics.accumulators import (
    Metric,
    accumulated,
    aligned,
    combined,
    published,
    weights_like,
)
from evergraph.nn.metrics.binary import EPSILON, FN, FP, TN, TP, counts_at, even_thresholds
from evergraph.variables import variable_scope


def _check_share(label: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"`{label}` must be in the range [0, 1], but is {value}.")


def _on_curve(
    pick: Callable[[Tensor, Tensor], Tensor], count: int, labels: Any, scores: Any, weights: Any
) -> Metric:
    """`pick(precisions, recalls)` over evenly spaced thresholds."""

    def formula(tp: Tensor, fn: Tensor, fp: Tensor, name: str) -> Tensor:
        return ops.identity(pick(tp / (tp + fp + EPSILON), tp / (tp + fn + EPSILON)), name)

    counts = counts_at(even_thresholds(count), [TP, FN, FP], labels, scores, weights)
    return combined(formula, *counts.values())


def precision_at_recall(
    labels: Any, predictions: Any, target_recall: float, weights: Any = None,
    num_thresholds: int = 200, metrics_collections: Any = None, updates_collections: Any = None,
    name: str | None = None,
) -> Metric:  # fmt: skip
    def pick(precisions: Tensor, recalls: Tensor) -> Tensor:
        enough = ops.count_nonzero(recalls >= target_recall - EPSILON)
        # The last threshold predicts nothing, and so makes no mistake.
        return ops.concat([precisions[:-1], [1.0]], 0)[ops.maximum(enough - 1, 0)]

    _check_share("target_recall", target_recall)
    with variable_scope(name, "precision_at_recall", [labels, predictions, weights]):
        metric = _on_curve(pick, num_thresholds, labels, predictions, weights)
        return published(metric, metrics_collections, updates_collections)


def recall_at_precision(
    labels: Any, predictions: Any, precision: float, weights: Any = None, num_thresholds: int = 200,
    metrics_collections: Any = None, updates_collections: Any = None, name: str | None = None,
    strict_mode: bool = False,
) -> Metric:  # fmt: skip
    def pick(precisions: Tensor, recalls: Tensor) -> Tensor:
        if strict_mode:
            is_enough = precisions >= precision
            nearest = ops.argmin(ops.where_v2(is_enough, precisions, math.inf))
            return ops.where_v2(ops.reduce_any(is_enough), recalls[nearest], 0)
        return recalls[ops.argmin(abs(precisions - precision))]

    _check_share("precision", precision)
    with variable_scope(name, "recall_at_precision", [labels, predictions, weights]):
        metric = _on_curve(pick, num_thresholds, labels, predictions, weights)
        return published(metric, metrics_collections, updates_collections)


def streaming_curve_points(
    labels: Any = None, predictions: Any = None, weights: Any = None, num_thresholds: int = 200,
    metrics_collections: Any = None, updates_collections: Any = None, curve: str = "ROC",
    name: str | None = None,
) -> Metric:  # fmt: skip
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be either ROC or PR, {curve} unknown")
    with variable_scope(name, "curve_points", [labels, predictions, weights]):
        cuts = even_thresholds(num_thresholds)
        counts = counts_at(cuts, [TP, FN, TN, FP], labels, predictions, weights).values()
        (tp, fn, tn, fp), updates = zip(*counts)
        slack = 1e-6
        recall = (tp + slack) / (tp + fn + slack)
        if curve == "ROC":
            points = [fp / (fp + tn + slack), recall]
        else:
            points = [recall, (tp + slack) / (tp + fp + slack)]
        metric = ops.stack(points, 1), ops.group(*updates)
        return published(metric, metrics_collections, updates_collections)


def cohen_kappa(
    labels: Any, predictions_idx: Any, num_classes: int, weights: Any = None,
    metrics_collections: Any = None, updates_collections: Any = None, name: str | None = None,
) -> Metric:  # fmt: skip
    def kappa(agreed: Tensor, rows: Tensor, columns: Tensor, name: str) -> Tensor:
        agreed, rows, columns = (ops.to_double(each) for each in (agreed, rows, columns))
        total = ops.reduce_sum(rows)
        by_chance = ops.div_no_nan(ops.reduce_sum(rows * columns), total)
        return ops.div_no_nan(ops.reduce_sum(agreed) - by_chance, total - by_chance, name)

    if num_classes < 2:
        raise ValueError(f"`num_classes` must be >= 2. Found: {num_classes}")
    with variable_scope(name, "cohen_kappa", [labels, predictions_idx, weights]):
        labels, predictions = aligned(labels, predictions_idx)
        dtype = dtypes.int64 if weights is None else dtypes.float32
        weights = weights_like(labels, weights, dtype)
        table = ops.confusion_matrix(labels, predictions, num_classes, dtype, weights=weights)
        sums = ops.diag_part(table), ops.reduce_sum(table, 1), ops.reduce_sum(table, 0)
        parts = [
            accumulated(x, key, [num_classes]) for x, key in zip(sums, ("po", "pe_row", "pe_col"))
        ]
        return published(combined(kappa, *parts), metrics_collections, updates_collections)
