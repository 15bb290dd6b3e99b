"""`optimize_loss`: from a loss to a training op, in one call."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, IndexedSlices, Tensor, convert_to_tensor, get_collection
from evergraph.summaries import builders as summary
from evergraph.train import optimizers
from evergraph.train.global_step import assert_global_step, get_global_step
from evergraph.train.optimizer import Optimizer
from evergraph.variables import constant_initializer, get_variable, variable_scope

OPTIMIZER_CLS_NAMES: dict[str, Any] = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": optimizers.FtrlOptimizer,
    "Momentum": functools.partial(optimizers.MomentumOptimizer, momentum=0.9),
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]
Pairs = list[tuple[Any, Any]]


def optimize_loss(
    loss: Any, global_step: Any, learning_rate: Any, optimizer: Any,
    gradient_noise_scale: Any = None, gradient_multipliers: Any = None, clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None, update_ops: Any = None, variables: Any = None,
    name: Any = None, summaries: Any = None, colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Tensor:  # fmt: skip
    """A tensor that trains one step, and gives the loss before it."""
    loss = ops.assert_scalar(convert_to_tensor(loss))
    global_step = get_global_step() if global_step is None else global_step
    if global_step is not None:
        assert_global_step(global_step)
    wanted = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if unknown := set(wanted) - set(OPTIMIZER_SUMMARIES):
        raise ValueError(f"Summaries should be one of {OPTIMIZER_SUMMARIES}, not {unknown}.")
    with variable_scope(name, "OptimizeLoss", [loss, global_step]):
        updates = get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else list(update_ops)
        loss = ops.with_dependencies(updates, loss) if updates else loss
        rate = _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("global_step is required for learning_rate_decay_fn.")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in wanted:
                summary.scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        if gradient_noise_scale is not None:
            pairs = [(_noisy(grad, gradient_noise_scale), var) for grad, var in pairs]
        if gradient_multipliers is not None:
            pairs = [(_multiplied(grad, var, gradient_multipliers), var) for grad, var in pairs]
        reports_norm = {"global_gradient_norm", "gradient_norm"} & set(wanted)
        if reports_norm:
            summary.scalar("global_norm/gradient_norm", ops.global_norm([g for g, _ in pairs]))
        pairs = _clipped(pairs, clip_gradients)
        if "loss" in wanted:
            summary.scalar("loss", loss)
        _summarize_each(pairs, wanted)
        if reports_norm and clip_gradients is not None:
            summary.scalar(
                "global_norm/clipped_gradient_norm", ops.global_norm([g for g, _ in pairs])
            )
        step = global_step if increment_global_step else None
        return ops.with_dependencies([optimizer.apply_gradients(pairs, step, "train")], loss)


def adaptive_clipping_fn(
    std_factor: Any = 2.0, decay: Any = 0.95, static_max_norm: Any = None, global_step: Any = None,
    report_summary: bool = False, epsilon: float = 1e-8, name: Any = None,
) -> Callable[[Pairs], Pairs]:  # fmt: skip
    """For `clip_gradients`: scales an unusually large gradient down to the usual norm."""

    def average(key: str, value: Tensor) -> Tensor:
        steps = None if global_step is None else ops.to_float(global_step)
        kept = decay if steps is None else ops.minimum(decay, steps / (steps + 1))
        held = get_variable(key, [], value.dtype, constant_initializer(0), trainable=False)
        return ops.assign(held, kept * held + (1 - kept) * value)

    def clip(pairs: Pairs) -> Pairs:
        norm = ops.global_norm([grad for grad, _ in pairs])
        with variable_scope(name, "AdaptiveMaxNorm", [norm]):
            log = ops.log(norm + epsilon)
            mean, square = average("mean", log), average("sq_mean", ops.square(log))
            most = ops.exp(mean + std_factor * ops.sqrt(ops.maximum(square - mean**2, epsilon)))
        if report_summary:
            summary.scalar("global_norm/adaptive_max_gradient_norm", most)
        factor = ops.where(norm < most, ops.ones_like(norm), ops.exp(mean) / norm)
        if static_max_norm is not None:
            factor = ops.minimum(static_max_norm / norm, factor)
        return [(_multiplied(grad, var, {var: factor}), var) for grad, var in pairs]

    return clip


def _rate(learning_rate: Any) -> Any:
    if learning_rate is None or hasattr(learning_rate, "op"):
        return learning_rate
    if not isinstance(learning_rate, float) or learning_rate < 0:
        raise ValueError(
            f"Learning rate should be 0d Tensor or a nonnegative float. Got {learning_rate!r}."
        )
    initializer = constant_initializer(learning_rate)
    return get_variable("learning_rate", [], dtypes.float32, initializer, trainable=False)


def _optimizer(optimizer: Any, rate: Any) -> Optimizer:
    if isinstance(optimizer, str):
        if optimizer not in OPTIMIZER_CLS_NAMES:
            raise ValueError(
                f"Optimizer name should be one of [{', '.join(OPTIMIZER_CLS_NAMES)}], "
                f"you provided {optimizer}."
            )
        if rate is None:
            raise ValueError(f"Learning rate is None, but should be specified for {optimizer}.")
        optimizer = OPTIMIZER_CLS_NAMES[optimizer]
    if callable(optimizer):
        optimizer = optimizer() if rate is None else optimizer(rate)
    if not isinstance(optimizer, Optimizer):
        raise ValueError(
            "Unrecognized optimizer: should be a name, an Optimizer, or a class or function that "
            f"makes one. Got {optimizer!r}."
        )
    return optimizer


def _noisy(grad: Any, scale: Any) -> Any:
    if grad is None:
        return None
    dense = convert_to_tensor(grad)
    return dense + ops.truncated_normal(ops.shape(dense), dtype=dense.dtype) * scale


def _multiplied(grad: Any, var: Any, multipliers: Any) -> Any:
    factor = multipliers.get(var, multipliers.get(var.name))
    if grad is None or factor is None:
        return grad
    if isinstance(grad, IndexedSlices):
        return IndexedSlices(
            _multiplied(grad.values, var, multipliers), grad.indices, grad.dense_shape
        )
    return grad * ops.cast(factor, grad.dtype)


def _clipped(pairs: Pairs, clip: Any) -> Pairs:
    if clip is None:
        return pairs
    if callable(clip):
        return list(clip(pairs))
    if not isinstance(clip, numbers.Real):
        raise ValueError(f"Unknown type {type(clip)} for clip_gradients")
    grads, variables = zip(*pairs)
    return list(zip(ops.clip_by_global_norm(grads, clip)[0], variables))


def _summarize_each(pairs: Pairs, wanted: Any) -> None:
    for grad, var in pairs:
        values = grad.values if isinstance(grad, IndexedSlices) else grad
        label = var.name.replace(":", "_")
        if values is not None and "gradients" in wanted:
            summary.histogram(f"gradients/{label}", values)
        if values is not None and "gradient_norm" in wanted:
            summary.scalar(f"gradient_norm/{label}", ops.global_norm([values]))
