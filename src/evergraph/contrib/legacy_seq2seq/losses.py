"""Losses over lists of steps, and a model for each bucket of lengths."""

from typing import Any

from evergraph import ops
from evergraph.contrib.seq2seq.loss import cross_entropy
from evergraph.graph import Tensor, name_scope
from evergraph.variables import get_variable_scope, variable_scope


def sequence_loss_by_example(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    softmax_loss_function: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "Lengths of logits, weights, and targets must be the same "
            f"{len(logits)}, {len(weights)}, {len(targets)}."
        )
    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        steps = [
            cross_entropy(softmax_loss_function, target, logit) * weight
            for logit, target, weight in zip(logits, targets, weights)
        ]
        total = ops.add_n(steps)
        return total / (ops.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Any, targets: Any, weights: Any, average_across_timesteps: bool = True,
    average_across_batch: bool = True, softmax_loss_function: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        each = sequence_loss_by_example(
            logits, targets, weights, average_across_timesteps, softmax_loss_function
        )
        total = ops.reduce_sum(each)
        if not average_across_batch:
            return total
        return total / ops.cast(ops.shape(targets[0])[0], total.dtype)


def model_with_buckets(
    encoder_inputs: Any, decoder_inputs: Any, targets: Any, weights: Any, buckets: Any,
    seq2seq: Any, softmax_loss_function: Any = None, per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Tensor]]:  # fmt: skip
    given = {"encoder_inputs": encoder_inputs, "targets": targets, "weights": weights}
    for (label, steps), side in zip(given.items(), (0, 1, 1)):
        if len(steps) < buckets[-1][side]:
            raise ValueError(
                f"Length of {label} ({len(steps)}) must be at least that of last bucket "
                f"({buckets[-1][side]})."
            )
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with name_scope(name, "model_with_buckets", [*encoder_inputs, *decoder_inputs]):
        for sources, steps in buckets:
            with variable_scope(get_variable_scope(), reuse=True if outputs else None):
                outputs.append(seq2seq(encoder_inputs[:sources], decoder_inputs[:steps])[0])
                scored = outputs[-1], targets[:steps], weights[:steps]
                losses.append(loss(*scored, softmax_loss_function=softmax_loss_function))
    return outputs, losses
