"""The weighted cross-entropy of a batch of sequences."""

from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.keras.layers.keras_layer import parameters_of


def cross_entropy(function: Any, labels: Any, logits: Any) -> Tensor:
    """Applies a `softmax_loss_function` in the way of the release that it was written for."""
    if function is None:
        labels = ops.reshape(labels, [-1])
        return ops.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    names, early = parameters_of(function), releases.LOSS_FUNCTION_LOGITS_FIRST
    if {"labels", "logits"} <= set(names):
        return function(labels=labels, logits=logits)
    labels_second = len(names) > 1 and names[1].startswith(("label", "target"))
    if early.meant or (early.accepted and labels_second):
        return function(logits, labels)
    return function(labels, logits)


def sequence_loss(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    average_across_batch: bool = True, sum_over_timesteps: bool = False,
    sum_over_batch: bool = False, softmax_loss_function: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    if callable(sum_over_timesteps):  # Before 1.13 the loss function came sixth.
        softmax_loss_function, sum_over_timesteps = sum_over_timesteps, False
    averaged = [
        axis for axis, x in enumerate((average_across_batch, average_across_timesteps)) if x
    ]
    summed = [axis for axis, x in enumerate((sum_over_batch, sum_over_timesteps)) if x]
    if averaged and summed:
        raise ValueError(
            "An average_across option and a sum_over option cannot be set to True at same time."
        )
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets = convert_to_tensor(logits), convert_to_tensor(targets)
        weights = convert_to_tensor(weights, preferred_dtype=logits.dtype.base_dtype)
        if logits.shape.rank not in (3, None):
            raise ValueError("Logits must be a [batch_size x sequence_length x logits] tensor")
        for label, x in (("Targets", targets), ("Weights", weights)):
            if x.shape.rank not in (2, None):
                raise ValueError(f"{label} must be a [batch_size x sequence_length] tensor")
        rows = ops.reshape(logits, [-1, logits.shape[2].value or ops.shape(logits)[2]])
        flat = cross_entropy(softmax_loss_function, ops.reshape(targets, [-1]), rows)
        losses = ops.reshape(flat * ops.reshape(weights, [-1]), ops.shape(logits)[:2])
        if not (axes := averaged or summed):
            return losses
        shares = weights if averaged else ops.cast(ops.not_equal(weights, 0), losses.dtype)
        return ops.div_no_nan(ops.reduce_sum(losses, axes), ops.reduce_sum(shares, axes))
