"""tf.contrib.metrics: curves from every score so far, or from histograms of the scores."""

from statistics import NormalDist
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.contrib.metrics import streaming_concat
from evergraph.graph import GraphKeys, Tensor, control_dependencies, convert_to_tensor
from evergraph.nn.metrics.accumulators import Metric, accumulated, aligned, published, weights_like
from evergraph.variables import Variable, variable_scope


class AucData(NamedTuple):
    auc: Tensor
    lower: Tensor
    upper: Tensor


class PrecisionRecallData(NamedTuple):
    tp: Tensor
    fp: Tensor
    tn: Tensor
    fn: Tensor
    precision: Tensor
    recall: Tensor
    thresholds: Tensor


def _weights_by_score(labels: Any, predictions: Any, weights: Any) -> tuple[Tensor, Tensor, Any]:
    """The weight of the positives and of the negatives at each score, highest first; an update."""
    labels, scores = aligned(ops.to_int64(labels), ops.to_double(predictions))
    checks = [
        ops.Assert(ops.reduce_all(holds), [f"labels must be 0 or 1, at least one is {fault}"])
        for holds, fault in ((labels >= 0, "<0"), (labels <= 1, ">1"))
    ]
    with control_dependencies(checks):
        columns = [ops.to_double(labels), scores, weights_like(scores, weights, dtypes.float64)]
        rows = ops.stack([ops.reshape(each, [-1]) for each in columns], 1)
    seen, update = streaming_concat(rows)
    labels, scores, weights = ops.unstack(ops.gather(seen, ops.argsort(-seen[:, 1])), 3, 1)
    places = ops.unique(scores)[1]
    positives = ops.segment_sum(weights * labels, places)
    return positives, ops.segment_sum(weights, places) - positives, update.op


def _placements(others: Tensor) -> Tensor:
    """For each score, the share of `others` that rank after it. A tie counts half."""
    return ops.div_no_nan(ops.cumsum(others, reverse=True) - others / 2, ops.reduce_sum(others))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return ops.div_no_nan(ops.reduce_sum(values * weights), ops.reduce_sum(weights))


def streaming_dynamic_auc(
    labels: Any, predictions: Any, curve: str = "ROC", metrics_collections: Any = (),
    updates_collections: Any = (), name: str | None = None, weights: Any = None,
) -> Metric:  # fmt: skip
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be either ROC or PR, {curve} unknown")
    with variable_scope(name, "dynamic_auc", [labels, predictions, weights]):
        positives, negatives, update = _weights_by_score(labels, predictions, weights)
        if curve == "ROC":
            heights = _placements(negatives)
        else:
            precisions = ops.div_no_nan(ops.cumsum(positives), ops.cumsum(positives + negatives))
            heights = (precisions + ops.concat([[1.0], precisions], 0)[:-1]) / 2
        area = _mean(heights, positives) * ops.sign(ops.reduce_sum(negatives))
        return published((area, update), metrics_collections, updates_collections)


def auc_with_confidence_intervals(
    labels: Any, predictions: Any, weights: Any = None, alpha: float = 0.95,
    logit_transformation: bool = True, metrics_collections: Any = (),
    updates_collections: Any = (), name: str | None = None,
) -> Metric:  # fmt: skip
    """The interval is DeLong's."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1; currently {alpha:.02f}")
    with variable_scope(name, "auc_with_confidence_intervals", [labels, predictions, weights]):
        positives, negatives, update = _weights_by_score(labels, predictions, weights)
        # Weights are counts here, and less than one example says nothing.
        positives *= ops.to_double(ops.reduce_sum(positives + negatives) >= 1)
        area = _mean(_placements(negatives), positives)
        variance = sum(
            ops.div_no_nan(_mean(ops.square(places - area), own), ops.reduce_sum(own) - 1)
            for own, places in (
                (positives, _placements(negatives)),
                (negatives, 1 - _placements(positives)),
            )
        )
        reach = NormalDist().inv_cdf((1 + alpha) / 2) * ops.sqrt(variance) * [-1, 1]
        if logit_transformation:
            logit = ops.log(area) - ops.log1p(-area)
            bounds = ops.sigmoid(logit + ops.div_no_nan(reach, area * (1 - area)))
        else:
            bounds = ops.clip_by_value(area + reach, 0, 1)
        metric = AucData(area, *ops.unstack(bounds, 2)), update
        return published(metric, metrics_collections, updates_collections)


def precision_recall_at_equal_thresholds(
    labels: Any, predictions: Any, weights: Any = None, num_thresholds: int | None = None,
    use_locking: Any = None, name: str | None = None,
) -> Metric:  # fmt: skip
    count = 201 if num_thresholds is None else num_thresholds
    with variable_scope(name, "precision_recall_at_equal_thresholds", [labels, predictions]):
        labels, scores = aligned(convert_to_tensor(labels, dtypes.bool), predictions)
        dtype, message = scores.dtype.base_dtype, "predictions must be in [0, 1]"
        with control_dependencies(
            [ops.Assert(ops.reduce_all(abs(scores - 0.5) <= 0.5), [message])]
        ):
            weights = weights_like(scores, weights, dtypes.float64)
        places = ops.to_int32(ops.floor(scores * (count - 1)))

        def buckets(chosen: Tensor, key: str) -> Metric:
            added = ops.unsorted_segment_sum(weights * ops.to_double(chosen), places, count)
            return accumulated(added, key, [count])

        sums, updates = zip(buckets(labels, "tp_buckets"), buckets(~labels, "fp_buckets"))
        tp, fp = (ops.cumsum(each, reverse=True) for each in sums)
        tn, fn = fp[0] - fp, tp[0] - tp
        rates = ops.div_no_nan(tp, tp + fp), ops.div_no_nan(tp, tp + fn)
        fields = tp, fp, tn, fn, *rates, ops.linspace(0.0, 1.0, count)
        return PrecisionRecallData(*(ops.cast(x, dtype) for x in fields)), ops.group(*updates)


def auc_using_histogram(
    boolean_labels: Any, scores: Any, score_range: Any, nbins: int = 100, collections: Any = None,
    check_shape: bool = True, name: str | None = None,
) -> Metric:  # fmt: skip
    with variable_scope(name, "auc_using_histogram", [boolean_labels, scores, score_range]):
        labels = convert_to_tensor(boolean_labels, dtypes.bool)
        if check_shape:
            scores = convert_to_tensor(scores)
            scores.shape.with_rank(1).assert_is_compatible_with(labels.shape)
        keys, totals, updates = collections or [GraphKeys.LOCAL_VARIABLES], [], []
        for key, chosen in ("hist_true_acc", labels), ("hist_false_acc", ~labels):
            total = Variable(ops.zeros([nbins], dtypes.int64), False, keys, name=key)
            picked = ops.boolean_mask(scores, chosen)
            counts = ops.histogram_fixed_width(picked, score_range, nbins, dtypes.int64)
            totals.append(ops.to_double(total)[::-1])
            updates.append(total.assign_add(counts))
        return ops.to_float(_mean(_placements(totals[1]), totals[0])), ops.group(*updates)
