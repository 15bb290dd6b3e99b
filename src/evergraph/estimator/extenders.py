"""Estimators and optimizers that add something to another."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.estimator.estimator import Estimator
from evergraph.estimator.signatures import PredictOutput
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, call_with_wanted, parameters_of
from evergraph.graph import SparseTensor
from evergraph.train.optimizer import Optimizer


def _extended(estimator: Estimator, when: str, change: Callable[..., EstimatorSpec]) -> Estimator:
    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        return change(spec, features, labels, config) if mode == when else spec

    warm = estimator._warm_start_settings
    return Estimator(model_fn, estimator.model_dir, estimator.config, warm_start_from=warm)


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Any]) -> Estimator:
    """An Estimator like this one, which also evaluates the metrics that `metric_fn` gives."""
    if unknown := set(parameters_of(metric_fn)) - {"features", "labels", "predictions", "config"}:
        raise ValueError(f"metric_fn ({metric_fn}) has following not expected args: {unknown}")

    def change(spec: EstimatorSpec, features: Any, labels: Any, config: Any) -> EstimatorSpec:
        more = call_with_wanted(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops=spec.eval_metric_ops | more)

    return _extended(estimator, ModeKeys.EVAL, change)


def forward_features(
    estimator: Estimator, keys: Any = None, sparse_default_values: Any = None
) -> Estimator:
    """An Estimator like this one, whose predictions also hold some of the features."""

    def dense(key: str, value: Any) -> Any:
        if not isinstance(value, SparseTensor):
            return value
        if key not in (sparse_default_values or {}):
            raise ValueError(f"Feature {key} is sparse: give it a value in sparse_default_values.")
        return ops.sparse_tensor_to_dense(value, sparse_default_values[key])

    def change(spec: EstimatorSpec, features: Any, labels: Any, config: Any) -> EstimatorSpec:
        if not (isinstance(spec.predictions, dict) and isinstance(features, dict)):
            raise ValueError("To forward features, both they and the predictions must be dicts.")
        chosen = list(features) if keys is None else [keys] if isinstance(keys, str) else keys
        for key in chosen:
            if key not in features:
                raise ValueError(f'Key "{key}" does not exist in features: {list(features)}')
            if key in spec.predictions:
                raise ValueError(f'Cannot forward feature key "{key}": predictions have it too.')
        more = {key: dense(key, features[key]) for key in chosen}
        outputs = {
            key: PredictOutput(each.outputs | more) if isinstance(each, PredictOutput) else each
            for key, each in spec.export_outputs.items()
        }
        return spec._replace(predictions=spec.predictions | more, export_outputs=outputs)

    return _extended(estimator, ModeKeys.PREDICT, change)


class _Clipping(Optimizer):
    def __init__(self, optimizer: Optimizer, clip_norm: Any) -> None:
        super().__init__(False, f"ClipByNorm{optimizer.get_name()}")
        self._optimizer, self._clip_norm = optimizer, clip_norm

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        grads, variables = zip(*grads_and_vars)
        clipped = zip(ops.clip_by_global_norm(grads, self._clip_norm)[0], variables)
        return self._optimizer.apply_gradients(list(clipped), global_step, name)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()


def clip_gradients_by_norm(optimizer: Optimizer, clip_norm: Any) -> Optimizer:
    return _Clipping(optimizer, clip_norm)
