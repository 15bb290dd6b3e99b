"""Building a training step, and running it until a hook says to stop."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import logging
from evergraph.graph import (
    GraphKeys,
    IndexedSlices,
    Tensor,
    control_dependencies,
    get_collection,
    get_collection_ref,
    name_scope,
)
from evergraph.summaries import builders as summary
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.monitored_session import MonitoredTrainingSession

USE_GLOBAL_STEP = 0

Pairs = list[tuple[Any, Any]]


def _changed(grad: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(grad, IndexedSlices):
        return IndexedSlices(change(grad.values), grad.indices, grad.dense_shape)
    return None if grad is None else change(grad)


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    def clip(values: Tensor) -> Tensor:
        return ops.clip_by_norm(values, max_norm)

    return [(_changed(grad, clip), variable) for grad, variable in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return lambda gradients_to_variables: clip_gradient_norms(gradients_to_variables, max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """The multipliers' keys are variables, or the names of their ops."""
    if not isinstance(grads_and_vars, list):
        raise ValueError("`grads_and_vars` must be a list.")
    if not gradient_multipliers or not isinstance(gradient_multipliers, dict):
        raise ValueError("`gradient_multipliers` must be a dict that is not empty.")

    def scaled(grad: Any, variable: Any) -> Any:
        factor = gradient_multipliers.get(variable, gradient_multipliers.get(variable.op.name))
        if factor is None:
            return grad
        if grad is None:
            raise ValueError(f"Requested multiple of `None` gradient, for {variable.op.name}.")
        return _changed(grad, lambda values: values * ops.cast(factor, values.dtype))

    return [(scaled(grad, variable), variable) for grad, variable in grads_and_vars]


def add_gradients_summaries(grads_and_vars: Pairs, separator: str = "_") -> list[Tensor]:
    summaries = []
    for grad, variable in grads_and_vars:
        if grad is None:
            logging.info("Var %s has no gradient", variable.op.name)
            continue
        values = grad.values if isinstance(grad, IndexedSlices) else grad
        name = f"{variable.op.name}{separator}gradient"
        summaries.append(summary.histogram(name, values))
        summaries.append(summary.scalar(f"{name}_norm", ops.global_norm([values])))
    return summaries


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = USE_GLOBAL_STEP,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Tensor:
    """A tensor that runs the update ops and one step of the optimizer, and gives the loss."""
    if global_step is USE_GLOBAL_STEP:
        global_step = get_or_create_global_step()
    collected = get_collection(GraphKeys.UPDATE_OPS)
    update_ops = collected if update_ops is None else list(update_ops)
    if not set(collected) <= set(update_ops):
        logging.warning("update_ops in create_train_op leaves out some of GraphKeys.UPDATE_OPS.")
    if update_ops:
        with control_dependencies(update_ops):
            barrier = ops.no_op(name="update_barrier")
        total_loss = ops.with_dependencies([barrier], total_loss)
    if variables_to_train is None:
        variables_to_train = get_collection(GraphKeys.TRAINABLE_VARIABLES)
    grads = optimizer.compute_gradients(
        total_loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn:
        grads = transform_grads_fn(grads)
    if summarize_gradients:
        with name_scope("summarize_grads"):
            add_gradients_summaries(grads)
    applied = optimizer.apply_gradients(grads, global_step=global_step)
    with name_scope("train_op"):
        if check_numerics:
            total_loss = ops.check_numerics(total_loss, "LossTensor is inf or nan")
        train_op = ops.with_dependencies([applied], total_loss)
    get_collection_ref(GraphKeys.TRAIN_OP).append(train_op)
    return train_op


def train(
    train_op: Any,
    logdir: Any,
    master: Any = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: float | None = 600,
    save_summaries_steps: int | None = 100,
    config: Any = None,
    max_wait_secs: float = 7200,
    run_metadata: Any = None,
) -> Any:
    """Gives the train op's last value."""
    if logdir is None and is_chief and (save_summaries_steps or save_checkpoint_secs):
        raise ValueError(
            "logdir cannot be None when save_summaries_steps or save_checkpoint_secs is not None"
        )
    loss = None
    with MonitoredTrainingSession(
        master, is_chief, logdir, scaffold, hooks, chief_only_hooks, save_checkpoint_secs,
        save_summaries_steps, config=config, max_wait_secs=max_wait_secs,
    ) as session:  # fmt: skip
        while not session.should_stop():
            loss = session.run(train_op, run_metadata=run_metadata)
    return loss
