"""tf.contrib.losses: predictions come first, and weights line up with the leading axes."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.contrib.framework.arg_scopes import add_arg_scope
from evergraph.graph import GraphKeys, Tensor, convert_to_tensor, name_scope
from evergraph.nn import losses as core

_OLD_KEYWORDS = {"weight": "weights", "targets": "labels", "target": "labels"}
_EACH: dict[str, Any] = {"loss_collection": None, "reduction": core.Reduction.NONE}


def _with_old_keywords(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Tensor:
        if releases.OLD_SPELLINGS.accepted:
            keywords = {_OLD_KEYWORDS.get(key, key): value for key, value in keywords.items()}
        return function(*arguments, **keywords)

    return call


def _leading(weights: Any, losses: Tensor) -> Tensor:
    """The weights with axes added at the end, up to the rank of the losses."""
    weights = ops.to_float(weights)
    if weights.shape.rank == 0:
        return weights
    if not (weights.shape and losses.shape):
        raise ValueError("weights.get_shape().ndims and losses.get_shape().ndims cannot be None")
    if len(weights.shape) > len(losses.shape):
        weights = ops.squeeze(weights, [-1])
    for _ in range(len(losses.shape) - len(weights.shape)):
        weights = ops.expand_dims(weights, -1)
    return weights


@add_arg_scope
def add_loss(loss: Any, loss_collection: Any = GraphKeys.LOSSES) -> None:
    core.add_loss(loss, loss_collection)


@_with_old_keywords
def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    losses = convert_to_tensor(losses)
    loss = core.compute_weighted_loss(losses, _leading(weights, losses), scope, None)
    add_loss(loss)
    return loss


@_with_old_keywords
def absolute_difference(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    with name_scope(scope, "absolute_difference", [predictions, labels]) as scope:
        each = core.absolute_difference(labels, predictions, scope=scope, **_EACH)
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def mean_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    with name_scope(scope, "mean_squared_error", [predictions, labels]) as scope:
        each = core.mean_squared_error(labels, predictions, scope=scope, **_EACH)
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def log_loss(
    predictions: Any, labels: Any = None, weights: Any = 1.0, epsilon: Any = 1e-7, scope: Any = None
) -> Tensor:
    with name_scope(scope, "log_loss", [predictions, labels]) as scope:
        each = core.log_loss(labels, predictions, epsilon=epsilon, scope=scope, **_EACH)
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def cosine_distance(
    predictions: Any,
    labels: Any = None,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    dim: Any = None,
) -> Tensor:
    with name_scope(scope, "cosine_distance_loss", [predictions, labels]) as scope:
        each = core.cosine_distance(labels, predictions, axis, scope=scope, dim=dim, **_EACH)
        return compute_weighted_loss(
            ops.squeeze(each, [axis if dim is None else dim]), weights, scope
        )


@_with_old_keywords
def hinge_loss(logits: Any, labels: Any = None, scope: str | None = None) -> Tensor:
    return core.hinge_loss(labels, logits, scope=scope, **_EACH)


@_with_old_keywords
def sigmoid_cross_entropy(
    logits: Any,
    multi_class_labels: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels]) as scope:
        labels = multi_class_labels
        each = core.sigmoid_cross_entropy(labels, logits, 1.0, label_smoothing, scope, **_EACH)
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def softmax_cross_entropy(
    logits: Any, onehot_labels: Any, weights: Any = 1.0, label_smoothing: Any = 0, scope: Any = None
) -> Tensor:
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels]) as scope:
        each = core.softmax_cross_entropy(
            onehot_labels, logits, 1.0, label_smoothing, scope, **_EACH
        )
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def sparse_softmax_cross_entropy(
    logits: Any, labels: Any, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels]) as scope:
        each = core.sparse_softmax_cross_entropy(labels, logits, scope=scope, **_EACH)
        return compute_weighted_loss(each, weights, scope)


@_with_old_keywords
def mean_pairwise_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels]):
        labels, predictions = core.float_pair(labels, predictions)
        errors = predictions - labels
        variances = ops.reduce_variance(errors, ops.range(1, ops.rank(errors)))
        loss = ops.reduce_sum(2 * variances * _leading(weights, variances), name="value")
        add_loss(loss)
        return loss
