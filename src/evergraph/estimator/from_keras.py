"""An Estimator that builds a copy of a Keras model in each of its graphs."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.estimator.estimator import Estimator
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, WarmStartSettings
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.graph import Graph, Tensor, name_scope
from evergraph.keras import lookup, metrics, state
from evergraph.keras.models import hdf5
from evergraph.keras.models.model import Model, View
from evergraph.keras.models.objective import Objective
from evergraph.keras.models.sequential import Sequential, clone_model
from evergraph.keras.optimizer import TFOptimizer
from evergraph.saving.saver import Saver
from evergraph.train.global_step import get_or_create_global_step


def model_to_estimator(
    keras_model: Any = None, keras_model_path: Any = None, custom_objects: Any = None,
    model_dir: Any = None, config: Any = None, checkpoint_format: str = "saver",
) -> Estimator:  # fmt: skip
    """An Estimator that trains as the compiled model would, starting from its present weights."""
    if (keras_model is None) == (keras_model_path is None):
        raise ValueError("Give either `keras_model` or `keras_model_path`, and not both.")
    if checkpoint_format != "saver":
        raise NotImplementedError("Evergraph's Estimators write only checkpoint_format='saver'.")
    model = keras_model or hdf5.load_model(keras_model_path, custom_objects)
    if model.optimizer is None:
        raise ValueError("The given keras model has not been compiled yet. Call `model.compile`.")
    if not (isinstance(model, Sequential) or model._is_graph_network):
        raise NotImplementedError(
            "Evergraph cannot copy a subclassed model for an Estimator. Write a model_fn that "
            "makes the model and calls it."
        )

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        state.set_learning_phase(int(mode == ModeKeys.TRAIN))
        with lookup.CustomObjectScope(custom_objects or {}):
            return _spec(model, features, labels, mode)

    estimator = Estimator(model_fn, model_dir, config)
    if model.inputs is not None and model.weights:
        with lookup.CustomObjectScope(custom_objects or {}):
            estimator._warm_start_settings = _saved_start(model, estimator.model_dir)
    return estimator


def _saved_start(model: Model, model_dir: str) -> WarmStartSettings:
    values, folder = model.get_weights(), os.path.join(model_dir, "keras")
    with Graph().as_default():
        copy = clone_model(model)
        if not latest_checkpoint(folder):
            copy.set_weights(values)
            os.makedirs(folder, exist_ok=True)
            Saver(copy.weights).save(state.get_session(), os.path.join(folder, "keras_model.ckpt"))
        return WarmStartSettings(folder, [re.escape(each.name) + "$" for each in copy.weights])


def _in_order(given: Any, names: list[str], what: str) -> list[Any]:
    if not isinstance(given, Mapping):
        return list(given) if isinstance(given, list | tuple) else [given]
    if given.keys() != set(names):
        raise KeyError(
            f"The dictionary passed into {what} does not have the expected keys, which the Keras "
            f"model names {names}. It has {sorted(given)}."
        )
    return [given[name] for name in names]


def _afresh(thing: Any) -> Any:
    """A metric or optimizer with no variables in another graph."""
    if isinstance(thing, TFOptimizer):
        return TFOptimizer(thing.optimizer)
    return type(thing).from_config(thing.get_config())


def _with_fresh_metrics(given: Any) -> Any:
    return nest.map_structure(lambda x: _afresh(x) if isinstance(x, metrics.Metric) else x, given)


def _spec(model: Model, features: Any, labels: Any, mode: str) -> EstimatorSpec:
    copy = clone_model(model)
    if copy.inputs is not None:
        listed = _in_order(features, model.input_names, "features")
        features = [ops.cast(x, like.dtype) for x, like in zip(listed, copy.inputs, strict=True)]
        features = features[0] if len(features) == 1 else features
    view = View(nest.flatten(features), nest.flatten(copy(features)))
    copy.outputs = copy.outputs or view.outputs  # A Sequential with no input shape has none.
    predictions = dict(zip(copy.output_names, view.outputs))
    if mode == ModeKeys.PREDICT:
        return EstimatorSpec(mode, predictions)

    listed = [] if labels is None else _in_order(labels, copy.output_names, "labels")
    targets: list[Tensor] = [ops.cast(y, like.dtype) for y, like in zip(listed, view.outputs)]
    settings = dataclasses.replace(
        model._settings,
        metrics=_with_fresh_metrics(model._settings.metrics),
        weighted_metrics=_with_fresh_metrics(model._settings.weighted_metrics),
        target_tensors=targets,
    )
    objective = Objective(copy, view.inputs, view.outputs, settings)
    loss, *_ = objective.results.values()
    if mode == ModeKeys.EVAL:
        parts = {f"{name}_loss" for name in copy.output_names}
        named = zip(list(objective.results)[1:], objective.metrics)
        tracked = {name: metric for name, metric in named if name not in parts}
        return EstimatorSpec(mode, predictions, loss, eval_metric_ops=tracked)
    optimizer = _afresh(model.optimizer)
    optimizer.iterations = get_or_create_global_step()
    with name_scope("training"):
        steps = optimizer.get_updates(loss=loss, params=copy.trainable_weights)
    return EstimatorSpec(mode, predictions, loss, ops.group(steps, copy._updates_of(view, False)))
