"""What a model function returns, and how an Estimator calls the user's functions."""

import inspect
from collections import namedtuple
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import nest
from evergraph.estimator.signatures import export_outputs_for
from evergraph.graph import Operation, Tensor, get_default_graph, is_tensor
from evergraph.train.hooks import SessionRunHook
from evergraph.train.scaffold import Scaffold


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """The names that a function still takes: those that a `functools.partial` bound are gone."""
    bound = getattr(function, "keywords", None) or {}
    return [
        each.name
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
    ]


def call_with_wanted(function: Callable[..., Any], **offered: Any) -> Any:
    wanted = parameters_of(function)
    return function(**{name: value for name, value in offered.items() if name in wanted})


def checked_hooks(hooks: Iterable[Any] | None) -> tuple[Any, ...]:
    hooks = tuple(hooks or ())
    for hook in hooks:
        if not isinstance(hook, SessionRunHook):
            raise TypeError(f"All hooks must be SessionRunHook instances, given: {hook}")
    return hooks


def _check_in_graph(value: Any, name: str, ops_too: bool = False) -> None:
    if not (is_tensor(value) or (ops_too and isinstance(value, Operation))):
        kinds = "Operation or Tensor" if ops_too else "Tensor"
        raise TypeError(f"{name} must be {kinds}, given: {value}")
    if value.graph is not get_default_graph():
        raise ValueError(
            f"{name} must be from the default graph. Build it inside model_fn or input_fn: an "
            "Estimator makes a new graph for every call."
        )


def _metric_pairs(metrics: Any) -> dict[str, Any]:
    if not isinstance(metrics, dict):
        raise TypeError(f"eval_metric_ops must be a dict, given: {metrics}")
    pairs = {
        key: each._value_and_update() if hasattr(each, "_value_and_update") else each
        for key, each in metrics.items()
    }
    for key, pair in pairs.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(
                "Values of eval_metric_ops must be (metric_value, update_op) tuples, given: "
                f"{pair} for key: {key}"
            )
        for each in nest.flatten(pair):
            _check_in_graph(each, f"eval_metric_ops[{key}]", ops_too=True)
    return pairs


class _SpecFields(NamedTuple):
    mode: Any
    predictions: Any
    loss: Any
    train_op: Any
    eval_metric_ops: Any
    export_outputs: Any
    training_chief_hooks: Any
    training_hooks: Any
    scaffold: Any
    evaluation_hooks: Any
    prediction_hooks: Any


class EstimatorSpec(_SpecFields):
    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Any = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
    ) -> "EstimatorSpec":
        if train_op is not None:
            _check_in_graph(train_op, "train_op", ops_too=True)
        elif mode == ModeKeys.TRAIN:
            raise ValueError("Missing train_op.")
        if loss is not None:
            _check_in_graph(loss, "loss")
            if loss.shape.num_elements() not in (None, 1):
                raise ValueError(f"Loss must be scalar, given: {loss}")
            if not isinstance(loss, Tensor) or loss.shape.rank != 0:
                loss = ops.reshape(loss, [])
        elif mode in (ModeKeys.TRAIN, ModeKeys.EVAL):
            raise ValueError("Missing loss.")
        if predictions is None:
            if mode == ModeKeys.PREDICT:
                raise ValueError("Missing predictions.")
            predictions = {}
        for each in predictions.values() if isinstance(predictions, dict) else [predictions]:
            _check_in_graph(each, "predictions")
        metrics = _metric_pairs({} if eval_metric_ops is None else eval_metric_ops)
        if mode == ModeKeys.PREDICT:
            export_outputs = export_outputs_for(export_outputs, predictions)
        if not isinstance(scaffold, Scaffold | None):
            raise TypeError(f"scaffold must be tf.train.Scaffold. Given: {scaffold}")
        return super().__new__(
            cls, mode, predictions, loss, train_op, metrics, export_outputs,
            checked_hooks(training_chief_hooks), checked_hooks(training_hooks),
            scaffold or Scaffold(), checked_hooks(evaluation_hooks),
            checked_hooks(prediction_hooks),
        )  # fmt: skip

    def _replace(self, **changes: Any) -> "EstimatorSpec":  # type: ignore[override]
        if changes.get("mode", self.mode) != self.mode:
            raise ValueError("mode of EstimatorSpec cannot be changed.")
        return EstimatorSpec(**self._asdict() | changes)


class WarmStartSettings(
    namedtuple(
        "WarmStartSettings",
        "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info "
        "var_name_to_prev_var_name",
    )
):
    def __new__(
        cls,
        ckpt_to_initialize_from: Any,
        vars_to_warm_start: Any = ".*",
        var_name_to_vocab_info: Any = None,
        var_name_to_prev_var_name: Any = None,
    ) -> "WarmStartSettings":
        if not ckpt_to_initialize_from:
            raise ValueError("`ckpt_to_initialize_from` MUST be set in WarmStartSettings")
        renames = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
        return super().__new__(cls, ckpt_to_initialize_from, vars_to_warm_start, *renames)
