"""Training a generator and a discriminator in turns."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.contrib.gan.models import CycleGANModel
from evergraph.contrib.slim.learning import train_step
from evergraph.contrib.training.steps import create_train_op, train
from evergraph.graph import GraphKeys, get_collection, name_scope
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.hooks.base import SessionRunHook


class GANTrainOps(NamedTuple):
    generator_train_op: Any
    discriminator_train_op: Any
    global_step_inc_op: Any


class GANTrainSteps(NamedTuple):
    generator_train_steps: int
    discriminator_train_steps: int


_ONE_EACH = GANTrainSteps(1, 1)


def gan_train_ops(
    model: Any, loss: Any, generator_optimizer: Any, discriminator_optimizer: Any,
    check_for_unused_update_ops: bool = True, **kwargs: Any,
) -> GANTrainOps:  # fmt: skip
    """Neither network's step counts: the global step has an op of its own."""
    optimizers = generator_optimizer, discriminator_optimizer
    counted = get_or_create_global_step().assign_add(1)
    if isinstance(model, CycleGANModel):
        x2y, y2x = (
            gan_train_ops(m, each, *optimizers, False, **kwargs) for m, each in zip(model, loss)
        )
        return GANTrainOps((x2y[0], y2x[0]), (x2y[1], y2x[1]), counted)
    updates = kwargs.pop("update_ops", None)
    updates = set(get_collection(GraphKeys.UPDATE_OPS) if updates is None else updates)
    steps, unused = [], set(updates)
    for role, total, optimizer in zip(("generator", "discriminator"), loss, optimizers):
        scope, variables = (getattr(model, f"{role}_{part}") for part in ("scope", "variables"))
        own = [op for op in get_collection(GraphKeys.UPDATE_OPS, scope.name) if op in updates]
        unused -= set(own)
        with name_scope(f"{role}_train"):
            steps.append(create_train_op(total, optimizer, None, own, variables, **kwargs))
    if check_for_unused_update_ops and unused:
        raise ValueError(f"There are unused update ops: {sorted(op.name for op in unused)}")
    return GANTrainOps(steps[0], steps[1], counted)


class RunTrainOpsHook(SessionRunHook):
    def __init__(self, train_ops: Any, train_steps: int) -> None:
        self._train_ops, self._train_steps = train_ops, train_steps

    def before_run(self, run_context: Any) -> None:
        for _ in range(self._train_steps):
            run_context.session.run(self._train_ops)


Hooks = Callable[[GANTrainOps], list[RunTrainOpsHook]]


def get_sequential_train_hooks(train_steps: GANTrainSteps = _ONE_EACH) -> Hooks:
    return lambda train_ops: list(map(RunTrainOpsHook, train_ops, train_steps))


def get_joint_train_hooks(train_steps: GANTrainSteps = _ONE_EACH) -> Hooks:
    """Both networks share runs while each has steps left."""
    joint = min(train_steps)
    alone = get_sequential_train_hooks(GANTrainSteps(*(each - joint for each in train_steps)))
    return lambda train_ops: [RunTrainOpsHook(train_ops[:2], joint), *alone(train_ops)]


def gan_train(
    train_ops: GANTrainOps, logdir: Any, get_hooks_fn: Hooks | None = None, master: str = "",
    is_chief: bool = True, scaffold: Any = None, hooks: Any = None, chief_only_hooks: Any = None,
    save_checkpoint_secs: Any = 600, save_summaries_steps: Any = 100, config: Any = None,
) -> Any:  # fmt: skip
    hooks = [*(hooks or ()), *(get_hooks_fn or get_sequential_train_hooks())(train_ops)]
    return train(
        train_ops.global_step_inc_op, logdir, master, is_chief, scaffold, hooks, chief_only_hooks,
        save_checkpoint_secs, save_summaries_steps, config,
    )  # fmt: skip


def get_sequential_train_steps(train_steps: GANTrainSteps = _ONE_EACH) -> Callable[..., Any]:
    """A `train_step_fn` for `slim.learning.train`."""

    def step(sess: Any, train_ops: GANTrainOps, global_step: Any, options: Any) -> tuple[Any, bool]:
        others = {key: value for key, value in options.items() if key != "should_stop"}
        total = sum(
            train_step(sess, op, global_step, others)[0]
            for op, count in zip(train_ops, train_steps)
            for _ in range(count)
        )
        sess.run(train_ops.global_step_inc_op)
        return total, "should_stop" in options and bool(sess.run(options["should_stop"]))

    return step
