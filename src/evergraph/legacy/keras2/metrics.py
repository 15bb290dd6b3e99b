"""Keras 2.2's metrics: functions that are weighted as losses are, and layers that keep state."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, control_dependencies
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.metrics import MeanMetricWrapper, Metric


def over_nonzeros(weights: Tensor, *parts: Any) -> Tensor:
    """Scaled so that a mean counts only the places where no part is zero."""
    for each in parts:
        if each is not None:
            counts = ops.cast(ops.cast(each, "bool"), weights.dtype)
            weights = ops.div_no_nan(weights, ops.reduce_mean(counts))
    return weights


class ScaledMean(MeanMetricWrapper):
    """The weights scale the values, and leave the count alone."""

    def _weighted(self, values: Any, sample_weight: Any) -> tuple[Tensor, Tensor]:
        scaled, _ = super()._weighted(values, sample_weight)
        return scaled, ops.ones_like(scaled)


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
