"""tf.losses: weighted, reduced, and gathered in a collection."""

from typing import Any

from evergraph import ops
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    GraphKeys,
    Tensor,
    TensorLike,
    add_to_collection,
    convert_to_tensor,
    get_collection,
    name_scope,
)
from evergraph.nn.weighting import checked_weights
from evergraph.ops.math.counting import rank_difference, squeezed_if

_LOSSES = GraphKeys.LOSSES
_BY_NONZERO = "weighted_sum_by_nonzero_weights"


class Reduction:
    """What the sum of the weighted losses is divided by."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = _BY_NONZERO

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, _BY_NONZERO, _BY_NONZERO

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key}. Use one of {sorted(set(cls.all()))}.")


def add_loss(loss: Any, loss_collection: str | None = _LOSSES) -> None:
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Tensor]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    losses = get_regularization_losses(scope)
    return ops.add_n(losses, name) if losses else ops.constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    extra = get_regularization_losses(scope) if add_regularization_losses else []
    return ops.add_n(get_losses(scope) + extra, name)


def _total_weight(weights: Tensor, losses: Tensor) -> Tensor:
    if weights.shape.rank == 0:
        return weights * ops.to_float(ops.size(losses))
    return ops.reduce_sum(ops.broadcast_to(weights, ops.shape(losses)))


def compute_weighted_loss(
    losses: Any,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert_to_tensor(losses)
        weights = ops.to_float(checked_weights(weights, losses))
        loss = ops.multiply(ops.to_float(losses), weights)
        if reduction != Reduction.NONE:
            loss = ops.reduce_sum(loss)
        if reduction == Reduction.SUM_OVER_BATCH_SIZE:
            weights = ops.constant(1.0)
        elif reduction == _BY_NONZERO:
            weights = ops.to_float(ops.not_equal(weights, 0.0))
        if reduction not in (Reduction.NONE, Reduction.SUM):
            loss = ops.div_no_nan(loss, _total_weight(weights, losses), "value")
        loss = ops.cast(loss, losses.dtype)
        add_loss(loss, loss_collection)
        vars(loss.graph)["_last_loss_reduction"] = reduction  # For an Estimator's replicas.
        return loss


def _require(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is None:
            raise ValueError(f"{name} must not be None.")


def float_pair(labels: TensorLike, predictions: TensorLike) -> tuple[Tensor, Tensor]:
    _require(labels=labels, predictions=predictions)
    labels, predictions = ops.to_float(labels), ops.to_float(predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    with name_scope(scope, "absolute_difference", [labels, predictions, weights]) as scope:
        labels, predictions = float_pair(labels, predictions)
        losses = abs(predictions - labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The weighted mean of the squared differences, also added to the collection of losses."""
    with name_scope(scope, "mean_squared_error", [labels, predictions, weights]) as scope:
        losses = ops.squared_difference(*float_pair(labels, predictions))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: Any = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
    dim: Any = None,
) -> Tensor:
    if (axis := renamed("axis", axis, "dim", dim)) is None:
        raise ValueError("You must specify 'axis'.")
    with name_scope(scope, "cosine_distance_loss", [labels, predictions, weights]) as scope:
        losses = 1 - ops.reduce_sum(ops.multiply(*float_pair(labels, predictions)), [axis], True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    with name_scope(scope, "hinge_loss", [labels, logits, weights]) as scope:
        labels, logits = float_pair(labels, logits)
        losses = ops.relu(1 - (2 * labels - 1) * logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    with name_scope(scope, "huber_loss", [labels, predictions, weights]) as scope:
        labels, predictions = float_pair(labels, predictions)
        error = abs(predictions - labels)
        near = ops.minimum(error, delta)
        losses = 0.5 * ops.square(near) + (error - near) * delta
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: Any = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    with name_scope(scope, "log_loss", [labels, predictions, weights]) as scope:
        y, p = float_pair(labels, predictions)
        losses = -y * ops.log(p + epsilon) - (1 - y) * ops.log(1 - p + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Tensor:
    with name_scope(scope, "mean_pairwise_squared_error", [labels, predictions, weights]):
        labels, predictions = float_pair(labels, predictions)
        errors = predictions - labels
        weights = ops.to_float(checked_weights(weights, errors))
        axes = ops.range(1, ops.rank(errors))
        present = ops.to_float(ops.not_equal(weights, 0.0)) * ops.ones_like(errors)
        count, total, squares = (
            ops.reduce_sum(x, axes, True) for x in (present, errors, ops.square(errors))
        )
        spread = squares - ops.div_no_nan(ops.square(total), count)
        losses = 2 * ops.div_no_nan(spread, ops.maximum(count - 1, 0))
        loss = ops.reduce_sum(losses * weights, name="value")
        add_loss(loss, loss_collection)
        return loss


def _targets(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    _require(labels=labels, logits=logits)
    logits = convert_to_tensor(logits)
    labels = ops.cast(labels, logits.dtype)
    logits.shape.assert_is_compatible_with(labels.shape)
    return labels, logits


def _is_zero(smoothing: Any) -> bool:
    return isinstance(smoothing, int | float) and smoothing <= 0


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    with name_scope(scope, "sigmoid_cross_entropy_loss", [multi_class_labels, logits]) as scope:
        labels, logits = _targets(multi_class_labels, logits)
        if not _is_zero(label_smoothing):
            labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        losses = ops.sigmoid_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The weighted mean of the rows' cross entropies, also added to the collection of losses."""
    with name_scope(scope, "softmax_cross_entropy_loss", [onehot_labels, logits]) as scope:
        labels, logits = _targets(onehot_labels, logits)
        if not _is_zero(label_smoothing):
            classes = ops.cast(ops.shape(labels)[-1], logits.dtype)
            labels = labels * (1 - label_smoothing) + label_smoothing / classes
        losses = ops.softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    _require(labels=labels, logits=logits)
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [labels, logits, weights]) as scope:
        labels, logits = ops.remove_squeezable_dimensions(labels, logits, expected_rank_diff=1)
        weights = convert_to_tensor(weights)
        weights = squeezed_if(rank_difference(weights, labels), 1, weights)
        losses = ops.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)
