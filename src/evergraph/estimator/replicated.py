"""A model function on several devices: under a strategy, or through `replicate_model_fn`."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, call_with_wanted
from evergraph.graph import get_default_graph
from evergraph.nn.losses import Reduction
from evergraph.train.optimizer import Optimizer
from evergraph.train.strategies import inputs
from evergraph.train.strategies.replicas import PerReplica, ReduceOp, Team
from evergraph.train.strategies.strategies import MirroredStrategy, Strategy


def _loss_is_summed() -> bool:
    """As in TensorFlow, the last of `tf.losses` to be built says how replicas' losses combine."""
    return vars(get_default_graph()).get("_last_loss_reduction") == Reduction.SUM


def training_spec(
    strategy: Strategy,
    model: Callable[[Any, Any], EstimatorSpec],
    batches: list[tuple[Any, Any]],
    is_summed: Callable[[], bool] = _loss_is_summed,
) -> EstimatorSpec:
    """One spec for all the replicas, each of which has one of the `batches`."""
    team = Team(strategy, lambda: 1 if is_summed() else 1 / strategy.num_replicas_in_sync)
    specs = team.run(model, *map(PerReplica, zip(*batches)))
    reduction = ReduceOp.SUM if is_summed() else ReduceOp.MEAN
    loss = strategy.reduce(reduction, PerReplica(each.loss for each in specs))
    return specs[0]._replace(loss=loss, train_op=ops.group(*(each.train_op for each in specs)))


def replicate_model_fn(
    model_fn: Callable[..., Any], loss_reduction: Any = None, devices: Any = None
) -> Callable[..., Any]:
    """Training shares each batch out among `devices`: by default all GPUs, or the CPU."""
    if loss_reduction == Reduction.NONE:
        raise ValueError("Tower losses need to be reduced in some way, yet none was specified.")
    strategy = MirroredStrategy(devices)
    count = len(strategy.devices)

    def replicated(
        features: Any, labels: Any, mode: str, params: Any = None, config: Any = None
    ) -> Any:
        def model(features: Any, labels: Any) -> Any:
            others = {"mode": mode, "params": params, "config": config}
            return call_with_wanted(model_fn, features=features, labels=labels, **others)

        if mode != ModeKeys.TRAIN:
            return model(features, labels)
        shares = [inputs.share((features, labels), index, count) for index in range(count)]
        return training_spec(strategy, model, shares, lambda: loss_reduction == Reduction.SUM)

    return replicated if count > 1 else model_fn


def TowerOptimizer(optimizer_or_optimizer_fn: Any) -> Optimizer:
    """Every optimizer knows about replicas."""
    given = optimizer_or_optimizer_fn
    return given() if callable(given) else given
