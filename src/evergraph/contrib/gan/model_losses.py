"""The losses of `losses.py`, taking their tensors from a model: `tfgan.losses`."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.contrib.gan import losses
from evergraph.contrib.gan.models import CycleGANModel
from evergraph.graph import Tensor, name_scope
from evergraph.nn.losses import get_regularization_loss
from evergraph.variables import variable_scope


def _of_model(loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    wanted = inspect.signature(loss).parameters

    def model_loss(gan_model: Any, **kwargs: Any) -> Tensor:
        return loss(**{k: v for k, v in gan_model._asdict().items() if k in wanted}, **kwargs)

    return model_loss


acgan_discriminator_loss = _of_model(losses.acgan_discriminator_loss)
acgan_generator_loss = _of_model(losses.acgan_generator_loss)
least_squares_discriminator_loss = _of_model(losses.least_squares_discriminator_loss)
least_squares_generator_loss = _of_model(losses.least_squares_generator_loss)
minimax_discriminator_loss = _of_model(losses.minimax_discriminator_loss)
minimax_generator_loss = _of_model(losses.minimax_generator_loss)
modified_discriminator_loss = _of_model(losses.modified_discriminator_loss)
modified_generator_loss = _of_model(losses.modified_generator_loss)
mutual_information_penalty = _of_model(losses.mutual_information_penalty)
wasserstein_discriminator_loss = _of_model(losses.wasserstein_discriminator_loss)
wasserstein_generator_loss = _of_model(losses.wasserstein_generator_loss)
wasserstein_gradient_penalty = _of_model(losses.wasserstein_gradient_penalty)


class GANLoss(NamedTuple):
    generator_loss: Any
    discriminator_loss: Any


class CycleGANLoss(NamedTuple):
    loss_x2y: GANLoss
    loss_y2x: GANLoss


def cycle_consistency_loss(
    cyclegan_model: CycleGANModel, scope: Any = None, add_summaries: bool = False
) -> Tensor:
    x2y, y2x, x_again, y_again = cyclegan_model
    return losses.cycle_consistency_loss(
        x2y.generator_inputs, x_again, y2x.generator_inputs, y_again, scope, add_summaries
    )


def combine_adversarial_loss(
    gan_loss: GANLoss, gan_model: Any, non_adversarial_loss: Any, weight_factor: Any = None,
    gradient_ratio: Any = None, gradient_ratio_epsilon: float = 1e-6, scalar_summaries: bool = True,
    gradient_summaries: bool = True,
) -> GANLoss:  # fmt: skip
    combined = losses.combine_adversarial_loss(
        non_adversarial_loss, gan_loss.generator_loss, weight_factor, gradient_ratio,
        gradient_ratio_epsilon, gan_model.generator_variables, scalar_summaries, gradient_summaries,
    )  # fmt: skip
    return gan_loss._replace(generator_loss=combined)


def _with_pooled_samples(model: Any, pool: Callable[[Any], Any]) -> Any:
    generated, inputs = pool((model.generated_data, model.generator_inputs))
    with variable_scope(model.discriminator_scope, reuse=True):
        verdict = getattr(model, "discriminator_and_aux_fn", model.discriminator_fn)(
            generated, inputs
        )
    for second in ("predicted_distributions", "discriminator_gen_classification_logits"):
        if second in model._fields:
            model, verdict = model._replace(**{second: verdict[1]}), verdict[0]
    return model._replace(discriminator_gen_outputs=verdict)


def _is_used(weight: Any) -> bool:
    if isinstance(weight, int | float) and weight < 0:
        raise ValueError(f"A loss's weight must not be negative, got {weight}.")
    return isinstance(weight, Tensor) or bool(weight)


def gan_loss(
    model: Any, generator_loss_fn: Any = wasserstein_generator_loss,
    discriminator_loss_fn: Any = wasserstein_discriminator_loss,
    gradient_penalty_weight: Any = None, gradient_penalty_epsilon: float = 1e-10,
    gradient_penalty_target: float = 1.0, gradient_penalty_one_sided: bool = False,
    mutual_information_penalty_weight: Any = None, aux_cond_generator_weight: Any = None,
    aux_cond_discriminator_weight: Any = None, tensor_pool_fn: Any = None,
    add_summaries: bool = True,
) -> GANLoss:  # fmt: skip
    """Each network's loss, with its penalties and its scope's regularization."""
    options = {"add_summaries": add_summaries}
    pooled = _with_pooled_samples(model, tensor_pool_fn) if tensor_pool_fn else model
    making, judging = generator_loss_fn(model, **options), discriminator_loss_fn(pooled, **options)
    if _is_used(gradient_penalty_weight):
        judging += gradient_penalty_weight * wasserstein_gradient_penalty(
            model, epsilon=gradient_penalty_epsilon, target=gradient_penalty_target,
            one_sided=gradient_penalty_one_sided, **options,
        )  # fmt: skip
    if _is_used(mutual_information_penalty_weight):
        shared = mutual_information_penalty_weight * mutual_information_penalty(model, **options)
        making, judging = making + shared, judging + shared
    if _is_used(aux_cond_generator_weight):
        making += aux_cond_generator_weight * acgan_generator_loss(model, **options)
    if _is_used(aux_cond_discriminator_weight):
        judging += aux_cond_discriminator_weight * acgan_discriminator_loss(model, **options)
    return GANLoss(
        making + get_regularization_loss(model.generator_scope.name),
        judging + get_regularization_loss(model.discriminator_scope.name),
    )


def cyclegan_loss(
    model: CycleGANModel, generator_loss_fn: Any = least_squares_generator_loss,
    discriminator_loss_fn: Any = least_squares_discriminator_loss,
    cycle_consistency_loss_fn: Any = cycle_consistency_loss,
    cycle_consistency_loss_weight: Any = 10.0, **kwargs: Any,
) -> CycleGANLoss:  # fmt: skip
    cycle = cycle_consistency_loss_fn(model, add_summaries=kwargs.get("add_summaries", True))

    def one_way(part: Any, name: str) -> GANLoss:
        with name_scope(f"cyclegan_loss_{name}"):
            making, judging = gan_loss(part, generator_loss_fn, discriminator_loss_fn, **kwargs)
            return GANLoss(making + cycle_consistency_loss_weight * cycle, judging)

    return CycleGANLoss(one_way(model.model_x2y, "x2y"), one_way(model.model_y2x, "y2x"))
