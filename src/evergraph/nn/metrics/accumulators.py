"""What all metrics share: their variables, and lining up labels, predictions and weights."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    GraphKeys,
    Tensor,
    add_to_collections,
    control_dependencies,
    convert_to_tensor,
)
from evergraph.nn.weighting import broadcast_weights
from evergraph.ops.math.counting import rank_difference, squeezed_if
from evergraph.variables import Variable, VariableAggregation

Metric = tuple[Any, Any]  # The value so far, and the value once a batch is added.


def metric_variable(shape: Any, dtype: Any, name: str) -> Any:
    collections = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    return Variable(
        lambda: ops.zeros(shape, dtype),
        trainable=False,
        collections=collections,
        name=name,
        aggregation=VariableAggregation.SUM,
    )


def accumulated(amount: Tensor, name: str, shape: Any = ()) -> Metric:
    total = metric_variable(shape, amount.dtype.base_dtype, name)
    return total, ops.assign_add(total, amount)


def combined(formula: Callable[..., Tensor], *parts: Metric) -> Metric:
    """`formula(*values, name)` of the parts' values, and of their updates."""
    values, updates = zip(*parts)
    return formula(*values, "value"), formula(*updates, "update_op")


def published(metric: Metric, metrics_collections: Any, updates_collections: Any) -> Metric:
    for tensor, collections in zip(metric, (metrics_collections, updates_collections)):
        if collections:
            add_to_collections(collections, tensor)
    return metric


def ratio(total: Any, count: Any, name: str | None = None) -> Tensor:
    return ops.div_no_nan(total, ops.maximum(count, 0), name)


def aligned(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    labels, predictions = ops.remove_squeezable_dimensions(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def weights_like(values: Tensor, weights: Any, dtype: Any = dtypes.float32) -> Tensor:
    """A weight for every value. The weights may have a last axis too many or too few."""
    spread = _spread(values, weights, dtype)
    # A run whose input has ended must not count a batch, though a static shape needs no input.
    with control_dependencies([values]):
        return ops.identity(spread)


def _spread(values: Tensor, weights: Any, dtype: Any) -> Tensor:
    if weights is None:
        return ops.ones_like(values, dtype)
    weights = ops.cast(convert_to_tensor(weights), dtype)
    if weights.shape.rank != 0:
        excess = rank_difference(weights, values)
        if isinstance(excess, Tensor):
            lacking = ops.to_int32(ops.equal(excess, -1) & (ops.rank(weights) > 0))
            sizes: Sequence[Tensor] = ops.shape(weights), ops.ones([lacking], dtypes.int32)
            weights = ops.reshape(weights, ops.concat(sizes, 0))
        elif excess == -1:
            weights = ops.expand_dims(weights, -1)
        weights = squeezed_if(excess, 1, weights)
    return broadcast_weights(weights, values)
