"""Keras 2.2's metrics and losses, where they differ from tf.keras's."""

import functools
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, control_dependencies
from evergraph.keras import lookup, losses
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.metrics import (
    Mean,
    MeanMetricWrapper,
    Metric,
    accuracy,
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


def cosine_proximity(y_true: Any, y_pred: Any) -> Tensor:
    return -losses.cosine_similarity(y_true, y_pred)


# The hinges take a label of 0 as it is.
LOSSES = {
    "cosine": cosine_proximity,
    "cosine_proximity": cosine_proximity,
    "hinge": losses._mean_of("hinge", lambda t, p: ops.relu(1 - t * p)),
    "squared_hinge": losses._mean_of("squared_hinge", lambda t, p: ops.square(ops.relu(1 - t * p))),
}


def with_own_losses(function: Any) -> Any:
    """In `function`, the names of LOSSES mean these, unless the program has its own."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with lookup.CustomObjectScope(LOSSES | lookup.get_custom_objects()):
            return function(*args, **kwargs)

    return call


def binary_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """It rounds, so an output outside 0 to 1 can be right too."""
    return ops.reduce_mean(accuracy(y_true, ops.round(y_pred)), -1)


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


class MeanOfBatches(Mean):
    """The weights scale the values. A batch counts by its size, however many values it gives."""

    def sized_as(self, batch: Tensor) -> "MeanOfBatches":
        self._size = ops.concat([ops.shape(batch), [1]], 0)[0]
        return self

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        self._of_batch = ops.reduce_mean(self._weighted(values, sample_weight)[0])
        return super().update_state(self._of_batch, self._size)


class FunctionOfBatches(MeanMetricWrapper, MeanOfBatches):  # type: ignore[misc]
    pass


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
