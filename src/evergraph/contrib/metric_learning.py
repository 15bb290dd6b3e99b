"""Losses that draw embeddings with one label together and push the others apart."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor


def pairwise_distance(feature: Any, squared: bool = False) -> Tensor:
    feature = convert_to_tensor(feature)
    lengths = ops.reduce_sum(ops.square(feature), 1)
    squares = lengths[:, None] + lengths - 2 * ops.matmul(feature, feature, transpose_b=True)
    apart = ops.cast(squares > 0, feature.dtype) * _off_diagonal(squares)
    # The root's slope is infinite at zero.
    return apart * (squares if squared else ops.sqrt(apart * squares + (1 - apart)))


def _off_diagonal(square: Tensor) -> Tensor:
    return 1 - ops.eye(ops.shape(square)[0], dtype=square.dtype)


def _alike(labels: Any, like: Tensor) -> Tensor:
    labels = ops.reshape(labels, [-1])
    return ops.cast(ops.equal(labels[:, None], labels), like.dtype)


def contrastive_loss(
    labels: Any, embeddings_anchor: Any, embeddings_positive: Any, margin: float = 1.0
) -> Tensor:
    distances = ops.norm(ops.subtract(embeddings_anchor, embeddings_positive), axis=1)
    alike, shortfall = ops.cast(labels, distances.dtype), ops.relu(margin - distances)
    losses = alike * ops.square(distances) + (1 - alike) * ops.square(shortfall)
    return ops.reduce_mean(losses, name="contrastive_loss")


def triplet_semihard_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Tensor:
    """Each pair meets the nearest negative beyond it, or the furthest if none is beyond."""
    distances = pairwise_distance(embeddings, squared=True)
    alike = _alike(labels, distances)
    to_negative = distances[:, None, :]  # Anchor, positive, negative.
    beyond = (1 - alike)[:, None, :] * ops.cast(to_negative > distances[:, :, None], alike.dtype)
    out_of_reach = ops.stop_gradient(ops.reduce_max(distances)) + 1
    nearest = ops.reduce_min(to_negative + out_of_reach * (1 - beyond), 2)
    furthest = ops.reduce_max(distances * (1 - alike), 1, keepdims=True)
    has_beyond = ops.reduce_max(beyond, 2)
    negative = has_beyond * nearest + (1 - has_beyond) * furthest
    pairs = alike * _off_diagonal(alike)
    total = ops.reduce_sum(pairs * ops.relu(margin + distances - negative))
    return ops.truediv(total, ops.reduce_sum(pairs), name="triplet_semihard_loss")


def lifted_struct_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Tensor:
    distances = pairwise_distance(embeddings)
    alike = _alike(labels, distances)
    nearness = ops.reduce_logsumexp(margin - distances + ops.log(1 - alike), 1)
    both = ops.stack(ops.meshgrid(nearness, nearness))
    pairs = alike * _off_diagonal(alike)
    excess = ops.relu(pairs * (ops.reduce_logsumexp(both, 0) + distances))
    total = ops.reduce_sum(ops.square(excess))
    return ops.truediv(total, 2 * ops.reduce_sum(pairs), name="liftedstruct_loss")


def npairs_loss(
    labels: Any, embeddings_anchor: Any, embeddings_positive: Any, reg_lambda: float = 0.002,
    print_losses: bool = False,
) -> Tensor:  # fmt: skip
    both = embeddings_anchor, embeddings_positive
    penalty = reg_lambda / 4 * sum(ops.reduce_mean(ops.reduce_sum(ops.square(e), 1)) for e in both)
    similarity = ops.matmul(*both, transpose_b=True)
    alike = _alike(labels, similarity)
    targets = alike / ops.reduce_sum(alike, 1, keepdims=True)
    entropy = -ops.reduce_mean(ops.reduce_sum(targets * ops.log_softmax(similarity), 1))
    if print_losses:
        entropy = ops.Print(entropy, ["cross entropy:", entropy, "l2loss:", penalty])
    return penalty + entropy
