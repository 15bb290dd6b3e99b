"""Adversarial losses of tensors: `tfgan.losses.wargs`.

Each takes `scope`, `loss_collection`, `reduction` and `add_summaries` after its own arguments.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.gradients import gradients
from evergraph.graph import GraphKeys, Tensor, convert_to_tensor, get_collection, name_scope
from evergraph.keras.layers.settings import signature_of
from evergraph.nn import losses
from evergraph.summaries import builders as summary
from evergraph.variables import AUTO_REUSE, variable_scope

Terms = list[tuple[Any, Any]]  # Losses of single examples, with their weights.

_SHARED = {
    "scope": None,
    "loss_collection": GraphKeys.LOSSES,
    "reduction": losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
    "add_summaries": False,
}


def _summed(terms_of: Callable[..., Terms]) -> Callable[..., Tensor]:
    shared = signature_of(_SHARED).parameters.values()
    signature = inspect.Signature([*inspect.signature(terms_of).parameters.values(), *shared])

    @functools.wraps(terms_of)
    def loss(*args: Any, **kwargs: Any) -> Tensor:
        given = signature.bind(*args, **kwargs).arguments
        scope, collection, reduction, summarizes = (given.pop(*each) for each in _SHARED.items())
        with name_scope(scope, terms_of.__name__):
            parts = [
                losses.compute_weighted_loss(*term, loss_collection=None, reduction=reduction)
                for term in terms_of(**given)
            ]
            total = functools.reduce(ops.add, parts)
            losses.add_loss(total, collection)
            if summarizes:
                summary.scalar(terms_of.__name__, total)
            return total

    loss.__signature__ = signature  # type: ignore[attr-defined]
    return loss


def _floats(values: Any) -> Tensor:
    return ops.cast(values, dtypes.float32)


def _surprise(logits: Any, is_real: bool, smoothing: float = 0.0) -> Tensor:
    labels = ops.zeros_like(logits) + (is_real * (1 - smoothing) + smoothing / 2)
    return ops.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)


def _class_surprise(logits: Any, labels: Any, smoothing: float = 0.0) -> Tensor:
    return losses.softmax_cross_entropy(
        labels, logits, 1.0, smoothing, loss_collection=None, reduction=losses.Reduction.NONE
    )


@_summed
def wasserstein_generator_loss(discriminator_gen_outputs: Any, weights: Any = 1.0) -> Terms:
    return [(-_floats(discriminator_gen_outputs), weights)]


@_summed
def wasserstein_discriminator_loss(
    discriminator_real_outputs: Any, discriminator_gen_outputs: Any, real_weights: Any = 1.0,
    generated_weights: Any = 1.0,
) -> Terms:  # fmt: skip
    return [
        (_floats(discriminator_gen_outputs), generated_weights),
        (-_floats(discriminator_real_outputs), real_weights),
    ]


@_summed
def minimax_discriminator_loss(
    discriminator_real_outputs: Any, discriminator_gen_outputs: Any, label_smoothing: float = 0.25,
    real_weights: Any = 1.0, generated_weights: Any = 1.0,
) -> Terms:  # fmt: skip
    return [
        (_surprise(discriminator_real_outputs, True, label_smoothing), real_weights),
        (_surprise(discriminator_gen_outputs, False), generated_weights),
    ]


modified_discriminator_loss = minimax_discriminator_loss


@_summed
def minimax_generator_loss(
    discriminator_gen_outputs: Any, label_smoothing: float = 0.0, weights: Any = 1.0
) -> Terms:
    constant = _surprise(ops.ones_like(discriminator_gen_outputs), True, label_smoothing)
    return [(-constant - _surprise(discriminator_gen_outputs, False), weights)]


@_summed
def modified_generator_loss(
    discriminator_gen_outputs: Any, label_smoothing: float = 0.0, weights: Any = 1.0
) -> Terms:
    return [(_surprise(discriminator_gen_outputs, True, label_smoothing), weights)]


@_summed
def least_squares_generator_loss(
    discriminator_gen_outputs: Any, real_label: Any = 1, weights: Any = 1.0
) -> Terms:
    return [(ops.square(_floats(discriminator_gen_outputs) - real_label) / 2, weights)]


@_summed
def least_squares_discriminator_loss(
    discriminator_real_outputs: Any, discriminator_gen_outputs: Any, real_label: Any = 1,
    fake_label: Any = 0, real_weights: Any = 1.0, generated_weights: Any = 1.0,
) -> Terms:  # fmt: skip
    return [
        (ops.square(_floats(discriminator_real_outputs) - real_label) / 2, real_weights),
        (ops.square(_floats(discriminator_gen_outputs) - fake_label) / 2, generated_weights),
    ]


@_summed
def acgan_generator_loss(
    discriminator_gen_classification_logits: Any, one_hot_labels: Any, weights: Any = 1.0
) -> Terms:
    return [(_class_surprise(discriminator_gen_classification_logits, one_hot_labels), weights)]


@_summed
def acgan_discriminator_loss(
    discriminator_real_classification_logits: Any, discriminator_gen_classification_logits: Any,
    one_hot_labels: Any, label_smoothing: float = 0.0, real_weights: Any = 1.0,
    generated_weights: Any = 1.0,
) -> Terms:  # fmt: skip
    real, generated = (
        discriminator_real_classification_logits,
        discriminator_gen_classification_logits,
    )
    return [
        (_class_surprise(real, one_hot_labels, label_smoothing), real_weights),
        (_class_surprise(generated, one_hot_labels), generated_weights),
    ]


@_summed
def wasserstein_gradient_penalty(
    real_data: Any, generated_data: Any, generator_inputs: Any, discriminator_fn: Any,
    discriminator_scope: Any, epsilon: float = 1e-10, target: float = 1.0, one_sided: bool = False,
    weights: Any = 1.0,
) -> Terms:  # fmt: skip
    real = convert_to_tensor(real_data)
    axes = list(range(1, len(real.shape)))
    share = ops.random_uniform([ops.shape(real)[0]] + [1] * len(axes))
    between = real + share * (generated_data - real)
    # Out of the name scope, so that the discriminator's update ops are found under its own.
    with name_scope(None), variable_scope(discriminator_scope, reuse=AUTO_REUSE):
        verdict = discriminator_fn(between, generator_inputs)
    (slope,) = gradients(verdict[0] if isinstance(verdict, tuple) else verdict, between)
    excess = ops.sqrt(ops.reduce_sum(ops.square(slope), axes) + epsilon) / target - 1
    return [(ops.square(ops.relu(excess) if one_sided else excess), weights)]


@_summed
def mutual_information_penalty(
    structured_generator_inputs: Any, predicted_distributions: Any, weights: Any = 1.0
) -> Terms:
    pairs = zip(predicted_distributions, structured_generator_inputs, strict=True)
    return [(-ops.stack([ops.reduce_mean(guess.log_prob(code)) for guess, code in pairs]), weights)]


def cycle_consistency_loss(
    data_x: Any, reconstructed_data_x: Any, data_y: Any, reconstructed_data_y: Any,
    scope: Any = None, add_summaries: bool = False,
) -> Tensor:  # fmt: skip
    with name_scope(scope, "cycle_consistency_loss"):
        total = losses.absolute_difference(data_x, reconstructed_data_x) / 2
        total += losses.absolute_difference(data_y, reconstructed_data_y) / 2
        if add_summaries:
            summary.scalar("cycle_consistency_loss", total)
        return total


def combine_adversarial_loss(
    main_loss: Any, adversarial_loss: Any, weight_factor: Any = None, gradient_ratio: Any = None,
    gradient_ratio_epsilon: float = 1e-6, variables: Any = None, scalar_summaries: bool = True,
    gradient_summaries: bool = True, scope: Any = None,
) -> Tensor:  # fmt: skip
    """Weights the adversarial loss outright, or so that the gradients' sizes have a given ratio."""
    if (weight_factor is None) == (gradient_ratio is None):
        raise ValueError("Exactly one of `weight_factor` and `gradient_ratio` must be given.")
    variables = variables or get_collection(GraphKeys.TRAINABLE_VARIABLES)
    parts = {"main_loss": main_loss, "adversarial_loss": adversarial_loss}
    with name_scope(scope, "adversarial_loss"):
        if gradient_summaries or gradient_ratio is not None:
            sizes = [ops.global_norm(gradients(each, variables)) for each in parts.values()]
        for index, (name, part) in enumerate(parts.items()):
            if scalar_summaries:
                summary.scalar(name, part)
            if gradient_summaries:
                summary.scalar(f"{name}_gradients", sizes[index])
        if gradient_ratio is not None:
            weight_factor = sizes[0] / (sizes[1] + gradient_ratio_epsilon) / gradient_ratio
        return main_loss + ops.stop_gradient(_floats(weight_factor)) * adversarial_loss
