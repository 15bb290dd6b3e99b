"""Losses that score the true classes against a sample of the others."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.graph import Tensor, TensorLike, convert_to_tensor, name_scope

__all__ = ["compute_sampled_logits", "nce_loss", "sampled_softmax_loss"]


def _is_floating(value: Any) -> bool:
    return convert_to_tensor(value).dtype.is_floating


def compute_sampled_logits(
    weights: TensorLike, biases: Any, labels: TensorLike, inputs: Any, num_sampled: int,
    num_classes: int, num_true: int = 1, sampled_values: Any = None, subtract_log_q: bool = True,
    remove_accidental_hits: bool = False, partition_strategy: str = "mod", name: str | None = None,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Logits for the true classes, then the sampled ones, and the targets that go with them."""
    early = releases.SAMPLED_LOSS_INPUTS_FIRST
    if early.accepted and _is_floating(labels) and not _is_floating(inputs):
        labels, inputs = inputs, labels
    with name_scope(name, "compute_sampled_logits", [biases, labels, inputs]):
        labels, inputs = ops.cast(labels, dtypes.int64), convert_to_tensor(inputs)
        if sampled_values is None:
            sampled_values = ops.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, True, num_classes, seed
            )
        sampled, true_count, sampled_count = map(ops.stop_gradient, sampled_values)
        sampled, dtype = ops.cast(sampled, dtypes.int64), inputs.dtype.base_dtype
        ids = ops.concat([ops.reshape(labels, [-1]), sampled], 0)
        cut = [ops.size(labels), ops.size(sampled)]
        (true_w, sampled_w), (true_b, sampled_b) = (
            ops.split(ops.cast(ops.embedding_lookup(table, ids, partition_strategy), dtype), cut, 0)
            for table in (weights, biases)
        )
        true_w = ops.reshape(true_w, [-1, num_true, ops.shape(true_w)[1]])
        true = ops.reduce_sum(ops.expand_dims(inputs, 1) * true_w, 2)
        true += ops.reshape(true_b, [-1, num_true])
        others = ops.matmul(inputs, sampled_w, transpose_b=True) + sampled_b
        if remove_accidental_hits:
            hits = ops.reduce_any(ops.equal(ops.expand_dims(labels, 2), sampled), 1)
            others += ops.cast(hits, dtype) * max(dtype.min, dtypes.float32.min)
        if subtract_log_q:
            true -= ops.log(ops.cast(true_count, dtype))
            others -= ops.log(ops.cast(sampled_count, dtype))
        targets = ops.concat([ops.ones_like(true) / num_true, ops.zeros_like(others)], 1)
        return ops.concat([true, others], 1), targets


def nce_loss(
    weights: TensorLike, biases: Any, labels: TensorLike, inputs: Any, num_sampled: int,
    num_classes: int, num_true: int = 1, sampled_values: Any = None,
    remove_accidental_hits: bool = False, partition_strategy: str = "mod", name: str = "nce_loss",
) -> Tensor:  # fmt: skip
    logits, targets = compute_sampled_logits(
        weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values, True,
        remove_accidental_hits, partition_strategy, name,
    )  # fmt: skip
    losses = ops.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)
    return ops.reduce_sum(losses, 1)


def sampled_softmax_loss(
    weights: TensorLike, biases: Any, labels: TensorLike, inputs: Any, num_sampled: int,
    num_classes: int, num_true: int = 1, sampled_values: Any = None,
    remove_accidental_hits: bool = True, partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss", seed: int | None = None,
) -> Tensor:  # fmt: skip
    logits, targets = compute_sampled_logits(
        weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values, True,
        remove_accidental_hits, partition_strategy, name, seed,
    )  # fmt: skip
    return ops.softmax_cross_entropy_with_logits(labels=targets, logits=logits)
