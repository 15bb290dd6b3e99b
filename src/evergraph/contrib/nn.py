"""tf.contrib.nn: the cross entropies in 0.12's order of arguments, and two variations."""

from typing import Any

from evergraph import ops
from evergraph.base.old_signatures import also_called
from evergraph.graph import Tensor, convert_to_tensor, name_scope


def deprecated_flipped_softmax_cross_entropy_with_logits(
    logits: Any, labels: Any, dim: int = -1, name: str | None = None
) -> Tensor:
    return ops.softmax_cross_entropy_with_logits(labels=labels, logits=logits, dim=dim, name=name)


def deprecated_flipped_sparse_softmax_cross_entropy_with_logits(
    logits: Any, labels: Any, name: str | None = None
) -> Tensor:
    return ops.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name=name)


def deprecated_flipped_sigmoid_cross_entropy_with_logits(
    logits: Any, targets: Any, name: str | None = None
) -> Tensor:
    return ops.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits, name=name)


def sampled_sparse_softmax_loss(
    weights: Any, biases: Any, labels: Any, inputs: Any, num_sampled: int, num_classes: int,
    sampled_values: Any = None, remove_accidental_hits: bool = True,
    partition_strategy: str = "mod", name: str = "sampled_sparse_softmax_loss",
) -> Tensor:  # fmt: skip
    return ops.sampled_softmax_loss(
        weights, biases, ops.reshape(labels, [-1, 1]), inputs, num_sampled, num_classes, 1,
        sampled_values, remove_accidental_hits, partition_strategy, name,
    )  # fmt: skip


def scaled_softplus(x: Any, alpha: Any, clip: Any = None, name: str | None = None) -> Tensor:
    with name_scope(name, "scaled_softplus", [x, alpha]):
        y = alpha * ops.softplus(convert_to_tensor(x) / alpha)
        return y if clip is None else ops.minimum(y, clip)


conv1d_transpose = also_called(
    ops.conv1d_transpose, value="input", filter="filters", stride="strides"
)
