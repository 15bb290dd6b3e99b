"""Keras 2.2's metrics: functions that are weighted as losses are, and layers that keep state."""

import functools
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, control_dependencies
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.metrics import (
    Mean,
    MeanMetricWrapper,
    Metric,
    sparse_top_k_categorical_accuracy,
    top_k_categorical_accuracy,
)


def over_nonzeros(weights: Tensor, *parts: Any) -> Tensor:
    """Scaled so that a mean counts only the places where no part is zero."""
    for each in parts:
        if each is not None:
            counts = ops.cast(ops.cast(each, "bool"), weights.dtype)
            weights = ops.div_no_nan(weights, ops.reduce_mean(counts))
    return weights


def _averaged(metric: Any) -> Any:
    @functools.wraps(metric)
    def averaged(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
        return ops.reduce_mean(metric(y_true, y_pred, k), -1)

    return averaged


# Unlike the other metrics, these give one number for the batch.
TOP_K = {
    each.__name__: _averaged(each)
    for each in (top_k_categorical_accuracy, sparse_top_k_categorical_accuracy)
}


class MeanOfBatches(MeanMetricWrapper):
    """The weights scale the values. A batch counts by its size, however many values it gives."""

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        scaled, _ = self._weighted(self._values(y_true, y_pred), sample_weight)
        return Mean.update_state(self, ops.reduce_mean(scaled), ops.shape(y_pred)[0])


class StatefulLayer(Metric):
    """A layer that sums over the batches by itself, so that its last value is the metric's."""

    def __init__(self, layer: KerasLayer) -> None:
        super().__init__(layer.name)
        self._layer = layer

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:  # type: ignore[override]
        earlier = len(self._layer._own_updates)
        value = self._layer(y_true, y_pred)
        with control_dependencies([update for update, _ in self._layer._own_updates[earlier:]]):
            return ops.identity(value)

    def reset_states(self) -> None:
        self._layer.reset_states()  # type: ignore[attr-defined]
