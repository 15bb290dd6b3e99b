"""Metrics that compare the k best-scored classes with a set of labels."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import SparseTensor, Tensor, convert_to_tensor_or_sparse_tensor, name_scope
from evergraph.nn.metrics.accumulators import Metric, accumulated, published, weights_like


def _label_rows(labels: Any, guesses: Tensor) -> tuple[Tensor, Tensor]:
    """A dense row of labels for each row of guesses, and which of its entries are present."""
    labels = convert_to_tensor_or_sparse_tensor(labels)
    if isinstance(labels, SparseTensor):
        rows, present = (
            ops.scatter_nd(labels.indices, ops.to_int64(x), labels.dense_shape)
            for x in (labels.values, ops.ones_like(labels.values))
        )
    else:
        rows, present = ops.to_int64(labels), ops.ones_like(labels)
    shape = ops.concat([ops.shape(guesses)[:-1], [-1]], 0)
    return ops.reshape(rows, shape), ops.reshape(present, shape) > 0


def _among(classes: Tensor, others: Tensor, counted: Tensor) -> Tensor:
    same = ops.equal(ops.expand_dims(classes, -1), ops.expand_dims(others, -2))
    return ops.reduce_any(same & counted, -1)


def _first_occurrences(classes: Tensor, present: Tensor) -> Tensor:
    places = ops.range(ops.shape(classes)[-1])
    earlier = (places < ops.expand_dims(places, -1)) & ops.expand_dims(present, -2)
    return present & ~_among(classes, classes, earlier)


def _row_counts(mask: Tensor) -> Tensor:
    return ops.reduce_sum(ops.to_double(mask), -1)


def _weighted_total(values: Tensor, weights: Any, name: str) -> Metric:
    return accumulated(ops.reduce_sum(values * weights_like(values, weights, dtypes.float64)), name)


def _named(base: str, k: int | None, class_id: int | None = None) -> str:
    return f"{base}_at_{'k' if k is None else k}" + (
        "" if class_id is None else f"_class{class_id}"
    )


def _share_of_hits(kind: str, misses_name: str) -> tuple[Callable[..., Metric], ...]:
    def at_top_k(
        labels: Any,
        predictions_idx: Any,
        k: int | None = None,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with name_scope(name, _named(kind, k, class_id), [labels, predictions_idx]) as scope:
            guesses = ops.to_int64(predictions_idx)
            labels, present = _label_rows(labels, guesses)
            guessed = _first_occurrences(guesses, ops.ones_like(guesses, dtypes.bool))
            wanted = _first_occurrences(labels, present)
            if class_id is not None:
                guessed &= ops.equal(guesses, class_id)
                wanted &= ops.equal(labels, class_id)
            hits = _row_counts(guessed & _among(guesses, labels, ops.expand_dims(wanted, -2)))
            misses = _row_counts(guessed if kind == "precision" else wanted) - hits
            right = _weighted_total(hits, weights, _named("true_positive", k, class_id))
            wrong = _weighted_total(misses, weights, _named(misses_name, k, class_id))
            value, update = (
                ops.realdiv(a, a + b, key) for a, b, key in zip(right, wrong, (scope, "update"))
            )
            return published((value, update), metrics_collections, updates_collections)

    def at_k(
        labels: Any,
        predictions: Any,
        k: int,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with name_scope(name, _named(kind, k, class_id), [labels, predictions]) as scope:
            collections = metrics_collections, updates_collections
            return at_top_k(
                labels, ops.top_k(predictions, k)[1], k, class_id, weights, *collections, scope
            )

    return at_k, at_top_k


precision_at_k, precision_at_top_k = _share_of_hits("precision", "false_positive")
recall_at_k, recall_at_top_k = _share_of_hits("recall", "false_negative")


def average_precision_at_top_k(
    labels: Any, guesses: Any, weights: Any, scope: str, classes: Any = None
) -> Metric:
    """Dense labels that are negative, or not below `classes`, are padding."""
    guesses = ops.to_int64(guesses)
    is_sparse = isinstance(convert_to_tensor_or_sparse_tensor(labels), SparseTensor)
    labels, present = _label_rows(labels, guesses)
    if classes is not None:
        labels = ops.where_v2(labels < ops.to_int64(classes), labels, -1)
    right = ops.to_double(_among(guesses, labels, ops.expand_dims(present, -2)))
    precisions = ops.cumsum(right, -1) / ops.cumsum(ops.ones_like(right), -1)
    wanted = _row_counts(_first_occurrences(labels, present) if is_sparse else labels >= 0)
    each = ops.reduce_sum(precisions * right, -1) / ops.minimum(
        wanted, ops.to_double(ops.shape(guesses)[-1])
    )
    most = _weighted_total(ops.ones_like(each), weights, "max" if classes is None else "max_1")
    total = _weighted_total(each, weights, "total")
    return ops.div_no_nan(total[0], most[0], "mean"), ops.div_no_nan(total[1], most[1], scope)


def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    if k < 1:
        raise ValueError(f"Invalid k={k}.")
    with name_scope(name, _named("average_precision", k), [labels, predictions]) as scope:
        guesses, classes = ops.top_k(predictions, k)[1], ops.shape(predictions)[-1]
        result = average_precision_at_top_k(labels, guesses, weights, scope, classes)
        return published(result, metrics_collections, updates_collections)
