"""The loss functions of tf.keras.losses, each giving a value an example, and `to_categorical`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.nn.keras import backend
from evergraph.nn.keras.state import epsilon


def _pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    y_pred = convert_to_tensor(y_pred)
    return ops.cast(y_true, y_pred.dtype.base_dtype), y_pred


def _mean_of(term: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda y_true, y_pred: ops.reduce_mean(term(*_pair(y_true, y_pred)), -1)


def _log_of_next(x: Tensor) -> Tensor:
    return ops.log(ops.maximum(x, epsilon()) + 1)


def _margin(truth: Tensor, guess: Tensor) -> Tensor:
    """Labels that are all 0 or 1 are read as -1 or 1."""
    binary = ops.reduce_all(ops.equal(truth, 0) | ops.equal(truth, 1))
    return ops.relu(1 - ops.where(binary, 2 * truth - 1, truth) * guess)


mean_squared_error = _mean_of(lambda t, p: ops.squared_difference(p, t))
mean_absolute_error = _mean_of(lambda t, p: ops.abs(p - t))
mean_absolute_percentage_error = _mean_of(
    lambda t, p: 100 * ops.abs((t - p) / ops.maximum(ops.abs(t), epsilon()))
)
mean_squared_logarithmic_error = _mean_of(
    lambda t, p: ops.square(_log_of_next(p) - _log_of_next(t))
)
hinge = _mean_of(_margin)
squared_hinge = _mean_of(lambda t, p: ops.square(_margin(t, p)))
logcosh = _mean_of(lambda t, p: p - t + ops.softplus(2 * (t - p)) - math.log(2))
poisson = _mean_of(lambda t, p: p - t * ops.log(p + epsilon()))


def kullback_leibler_divergence(y_true: Any, y_pred: Any) -> Tensor:
    truth, guess = (ops.clip_by_value(each, epsilon(), 1) for each in _pair(y_true, y_pred))
    return ops.reduce_sum(truth * ops.log(truth / guess), -1)


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    truth, guess = _pair(y_true, y_pred)
    classes = ops.cast(ops.shape(truth)[-1], truth.dtype)
    truth = truth * (1 - label_smoothing) + label_smoothing / classes
    return backend.categorical_crossentropy(truth, guess, from_logits)


def sparse_categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    return backend.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    truth, guess = _pair(y_true, y_pred)
    truth = truth * (1 - label_smoothing) + 0.5 * label_smoothing
    return ops.reduce_mean(backend.binary_crossentropy(truth, guess, from_logits), -1)


def to_categorical(y: Any, num_classes: Any = None, dtype: Any = "float32") -> np.ndarray:
    labels = np.array(y, int)
    labels = labels[..., 0] if labels.ndim > 1 and labels.shape[-1] == 1 else labels
    rows = np.zeros((*labels.shape, num_classes or labels.max() + 1), dtype)
    np.put_along_axis(rows, labels[..., None], 1, -1)
    return rows
