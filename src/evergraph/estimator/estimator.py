"""Estimator: trains, evaluates, runs and exports a model that a function builds."""

import contextlib
import copy
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import errors, gfile, logging
from evergraph.base.text import as_str_any, path_to_str
from evergraph.estimator import exporting, replicated, results
from evergraph.estimator.run_config import RunConfig
from evergraph.estimator.specs import (
    EstimatorSpec,
    ModeKeys,
    WarmStartSettings,
    call_with_wanted,
    checked_hooks,
    parameters_of,
)
from evergraph.formats import protos
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.graph import Graph, GraphKeys, add_to_collection, device, get_collection
from evergraph.nn.metrics.means import mean
from evergraph.saving import checkpoint_utils
from evergraph.saving.saver import Saver
from evergraph.saving.warm_starting import warm_start
from evergraph.summaries import builders as summary
from evergraph.train import hooks as standard
from evergraph.train.device_setter import replica_device_setter
from evergraph.train.evaluation import StopAfterNEvalsHook, evaluate_once
from evergraph.train.global_step import create_global_step, get_global_step
from evergraph.train.monitored_session import MonitoredSession, MonitoredTrainingSession
from evergraph.train.replicas import BroadcastHook
from evergraph.train.scaffold import ChiefSessionCreator
from evergraph.train.strategies.inputs import next_for_each
from evergraph.train.strategies.strategies import Strategy

_MODEL_ARGUMENTS = {"features", "labels", "mode", "params", "config", "self"}


class _StartIterator(standard.SessionRunHook):
    def __init__(self, iterator: Any) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._initializer)


def _with_labels(given: Any) -> tuple[Any, Any]:
    if not isinstance(given, list | tuple):
        return given, None
    if len(given) != 2:
        raise ValueError("input_fn should return (features, labels) as a len 2 tuple.")
    return given[0], given[1]


def parse_input_fn_result(result: Any) -> tuple[Any, Any, list[Any]]:
    """Features, labels, and the hooks that they need."""
    if not hasattr(result, "make_initializable_iterator"):
        return *_with_labels(result), []
    iterator = result.make_initializable_iterator()
    return *_with_labels(iterator.get_next()), [_StartIterator(iterator)]


def _check_model_fn(model_fn: Any, params: Any) -> None:
    if model_fn is None:
        raise ValueError("model_fn must be provided to Estimator.")
    names = set(parameters_of(model_fn))
    if "features" not in names:
        raise ValueError(f"model_fn ({model_fn}) must include features argument.")
    if params is not None and "params" not in names:
        raise ValueError(
            f"model_fn ({model_fn}) does not include params argument, but params ({params}) is "
            "passed to Estimator."
        )
    if unknown := sorted(names - _MODEL_ARGUMENTS):
        raise ValueError(f"model_fn ({model_fn}) has following not expected args: {unknown}")


def _warm_start_settings(source: Any) -> WarmStartSettings | None:
    if source is None or isinstance(source, WarmStartSettings):
        return source
    if not isinstance(path := path_to_str(source), str | bytes):
        raise ValueError(f"warm_start_from must be a string or a WarmStartSettings, not {source!r}")
    in_saved_model = os.path.join(as_str_any(path), "variables", "variables")
    return WarmStartSettings(in_saved_model if os.path.exists(f"{in_saved_model}.index") else path)


class Estimator:
    """Trains, evaluates and exports the model that `model_fn` builds, with checkpoints in
    `model_dir`.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        if not isinstance(config, RunConfig | None):
            raise ValueError(f"config must be an instance of `RunConfig`, but provided {config}.")
        config, model_dir = config or RunConfig(), path_to_str(model_dir)
        if model_dir and config.model_dir and model_dir != config.model_dir:
            raise ValueError(
                "`model_dir` are set both in constructor and `RunConfig`, but with different "
                f"values: '{model_dir}' and '{config.model_dir}'"
            )
        _check_model_fn(model_fn, params)
        if not (model_dir := model_dir or config.model_dir):
            model_dir = tempfile.mkdtemp()
            logging.warning("Using temporary folder as model directory: %s", model_dir)
        self._session_config = config.session_config
        if self._session_config is None:
            self._session_config = protos.ConfigProto(allow_soft_placement=True)
        self._config = config.replace(model_dir=model_dir, session_config=self._session_config)
        self._model_dir, self._model_fn = model_dir, model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)
        self._warm_start_settings = _warm_start_settings(warm_start_from)
        logging.info("Using config: %s", vars(self._config))

    model_dir = property(lambda self: self._model_dir)
    config = property(lambda self: copy.copy(self._config))
    params = property(lambda self: copy.deepcopy(self._params))

    @property
    def model_fn(self) -> Callable[..., EstimatorSpec]:
        return lambda features, labels, mode, config: self._call_model_fn(
            features, labels, mode, config
        )

    def latest_checkpoint(self) -> str | None:
        return latest_checkpoint(self._model_dir)

    def _trained_checkpoint(self) -> str:
        if (found := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in model_dir: {self._model_dir}.")
        return found

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in checkpoint_utils.list_variables(self._trained_checkpoint())]

    def get_variable_value(self, name: str) -> Any:
        return checkpoint_utils.load_variable(self._trained_checkpoint(), name)

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self._model_dir, f"eval_{name}" if name else "eval")

    def _saved_step(self) -> int:
        found = self.latest_checkpoint()
        with contextlib.suppress(errors.NotFoundError):
            return int(checkpoint_utils.load_variable(found, GraphKeys.GLOBAL_STEP)) if found else 0
        return 0

    @contextlib.contextmanager
    def _new_graph(self, device_fn: Any = None) -> Iterator[Graph]:
        with Graph().as_default() as graph, graph.device(device_fn):
            graph.seed = self._config.tf_random_seed
            self._create_and_assert_global_step(graph)
            yield graph

    def _create_and_assert_global_step(self, graph: Graph) -> Any:
        return create_global_step(graph)

    def _device_fn(self) -> Any:
        config = self._config
        if config.device_fn or not config.num_ps_replicas:
            return config.device_fn
        worker = f"/job:{config.task_type}/task:{config.task_id}"
        return replica_device_setter(config.num_ps_replicas, worker_device=worker)

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _inputs(self, input_fn: Callable[..., Any], mode: str) -> tuple[Any, Any, list[Any]]:
        """Features, labels, and the hooks that they need."""
        ((features, labels),), hooks = self._batches(input_fn, mode, Strategy())
        return features, labels, hooks

    def _batches(
        self, input_fn: Callable[..., Any], mode: str, strategy: Strategy
    ) -> tuple[list[tuple[Any, Any]], list[Any]]:
        """Features and labels for each of the strategy's devices, and the hooks that they need."""
        if not callable(input_fn):
            raise TypeError(f"input_fn must be a function that builds the input, not {input_fn!r}.")
        with device("/cpu:0"):
            offered = {"mode": mode, "params": self._params_for(mode), "config": self.config}
            given = call_with_wanted(input_fn, input_context=strategy.input_context, **offered)
            if hasattr(given, "make_initializable_iterator"):
                iterator = given.make_initializable_iterator()
                batches = next_for_each(iterator, len(strategy.devices))
                return list(map(_with_labels, batches)), [_StartIterator(iterator)]
        if len(strategy.devices) > 1:
            raise ValueError("For several devices, input_fn must return a tf.data.Dataset.")
        return [_with_labels(given)], []

    def _model(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        if labels is not None and "labels" not in parameters_of(self._model_fn):
            raise ValueError("model_fn does not take labels, but input_fn returns labels.")
        offered = {"mode": mode, "params": self._params_for(mode), "config": config}
        return call_with_wanted(self._model_fn, features=features, labels=labels, **offered)

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        logging.info("Calling model_fn.")
        spec = self._model(features, labels, mode, config)
        logging.info("Done calling model_fn.")
        if not isinstance(spec, EstimatorSpec):
            raise ValueError(f"model_fn should return an EstimatorSpec, not {type(spec).__name__}.")
        return spec

    def _checkpoint_or_warm_start(self, checkpoint: Any, purpose: str) -> Any:
        if not checkpoint:
            logging.info(
                "Could not find trained model in model_dir: %s, running initialization to %s.",
                self._model_dir,
                purpose,
            )
            if self._warm_start_settings:
                warm_start(*self._warm_start_settings)
        return checkpoint

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Any = None,
    ) -> "Estimator":
        config = self._config
        if config.task_type in ("evaluator", "ps"):
            raise ValueError(
                f"Train has been called wrong configuration: this task is a {config.task_type}. "
                "Use tf.estimator.train_and_evaluate, which gives each task its work."
            )
        if steps is not None and max_steps is not None:
            raise ValueError("Can not provide both steps and max_steps.")
        for label, count in (("steps", steps), ("max_steps", max_steps)):
            if count is not None and count <= 0:
                raise ValueError(f"Must specify {label} > 0, given: {count}")
        if max_steps is not None and max_steps <= self._saved_step():
            logging.info("Skipping training since max_steps has already saved.")
            return self
        hooks = list(checked_hooks(hooks))
        if steps or max_steps:
            hooks.append(standard.StopAtStepHook(steps, max_steps))
        with self._new_graph(self._device_fn()):
            spec, input_hooks = self._training_spec(input_fn)
            if self._warm_start_settings:
                warm_start(*self._warm_start_settings)
            loss = self._run_training(spec, input_hooks + hooks, list(saving_listeners or ()))
        logging.info("Loss for final step: %s.", loss)
        return self

    def _training_spec(self, input_fn: Callable[..., Any]) -> tuple[EstimatorSpec, list[Any]]:
        model = functools.partial(self._call_model_fn, mode=ModeKeys.TRAIN, config=self.config)
        if (strategy := self._config.train_distribute) is None:
            features, labels, hooks = self._inputs(input_fn, ModeKeys.TRAIN)
            return model(features, labels), hooks
        batches, hooks = self._batches(input_fn, ModeKeys.TRAIN, strategy)
        hooks += [BroadcastHook(0)] * (strategy.workers > 1)
        return replicated.training_spec(strategy, model, batches), hooks

    def _logging_hooks(self, spec: EstimatorSpec) -> list[Any]:
        if (period := self._config.log_step_count_steps) is None:
            return []
        # A reference variable is seen after the step has added to it, a resource one before.
        counter = get_global_step()
        step = counter if counter.dtype.is_ref else ops.identity(counter)
        return [standard.LoggingTensorHook({"loss": spec.loss, "step": step}, period)]

    def _run_training(self, spec: EstimatorSpec, hooks: list[Any], listeners: list[Any]) -> Any:
        config = self._config
        if not any(each.op.name == "loss" for each in get_collection(GraphKeys.SUMMARIES)):
            summary.scalar("loss", spec.loss)
        add_to_collection(GraphKeys.LOSSES, spec.loss)
        hooks = [*hooks, standard.NanTensorHook(spec.loss), *self._logging_hooks(spec)]
        hooks += spec.training_hooks
        if not (spec.scaffold.saver or get_collection(GraphKeys.SAVERS)):
            saver = Saver(
                sharded=True,
                max_to_keep=config.keep_checkpoint_max,
                keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
                defer_build=True,
                save_relative_paths=True,
            )
            add_to_collection(GraphKeys.SAVERS, saver)
        chief_hooks = list(spec.training_chief_hooks)
        savers = [h for h in hooks + chief_hooks if isinstance(h, standard.CheckpointSaverHook)]
        period = config.save_checkpoints_secs, config.save_checkpoints_steps
        if any(period) and not savers:
            savers = [
                standard.CheckpointSaverHook(self._model_dir, *period, scaffold=spec.scaffold)
            ]
            chief_hooks = savers + chief_hooks
        if listeners and not savers:
            raise ValueError(
                "There should be a CheckpointSaverHook to use saving_listeners. Set "
                "save_checkpoints_steps or save_checkpoints_secs in the RunConfig."
            )
        for listener in listeners:
            if not isinstance(listener, standard.CheckpointSaverListener):
                raise TypeError(f"saving_listeners must be CheckpointSaverListeners: {listener}")
            if listener not in savers[0]._listeners:
                savers[0]._listeners.append(listener)
        # A mirrored worker starts a session of its own, and gets the chief's variables by a hook.
        loss, is_mirror = None, getattr(config.train_distribute, "rank", 0) > 0
        with MonitoredTrainingSession(
            config.master,
            config.is_chief or is_mirror,
            None if is_mirror else self._model_dir,
            spec.scaffold,
            hooks,
            [] if is_mirror else chief_hooks,
            save_checkpoint_secs=0,
            save_summaries_steps=config.save_summary_steps,
            config=self._session_config,
            log_step_count_steps=config.log_step_count_steps,
            max_wait_secs=config.session_creation_timeout_secs,
        ) as session:
            while not session.should_stop():
                _, loss = session.run([spec.train_op, spec.loss])
        if loss is None:
            logging.warning("Training with estimator made no steps: the input was empty.")
        return loss

    def evaluate(
        self,
        input_fn: Callable[..., Any],
        steps: int | None = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        hooks = list(checked_hooks(hooks))
        # One device does what a strategy's replicas would: a step is a batch for each of them.
        replicas = len((self._config.eval_distribute or Strategy()).devices)
        if steps is not None:
            if steps <= 0:
                raise ValueError(f"Must specify steps > 0, given: {steps}")
            hooks.append(StopAfterNEvalsHook(steps * replicas))
        checkpoint = checkpoint_path or self.latest_checkpoint()
        with self._new_graph():
            features, labels, input_hooks = self._inputs(input_fn, ModeKeys.EVAL)
            spec = self._call_model_fn(features, labels, ModeKeys.EVAL, self.config)
            for reserved in spec.eval_metric_ops.keys() & {"loss", GraphKeys.GLOBAL_STEP}:
                raise ValueError(
                    f'Metric with name "{reserved}" is not allowed, because Estimator already '
                    "defines a default metric with the same name."
                )
            metrics = dict(sorted({**spec.eval_metric_ops, "loss": mean(spec.loss)}.items()))
            values = {key: value for key, (value, _) in metrics.items()}
            found = evaluate_once(
                self._checkpoint_or_warm_start(checkpoint, "evaluate"),
                self._config.evaluation_master,
                spec.scaffold,
                ops.group(*(update for _, update in metrics.values())),
                final_ops=values | {GraphKeys.GLOBAL_STEP: get_global_step()},
                hooks=[*input_hooks, *hooks, *spec.evaluation_hooks],
                config=self._session_config,
            )
            results.write(self.eval_dir(name), found, checkpoint)
        return found

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        checkpoint = checkpoint_path or self.latest_checkpoint()
        with self._new_graph() as graph:
            features, _, input_hooks = self._inputs(input_fn, ModeKeys.PREDICT)
            spec = self._call_model_fn(features, None, ModeKeys.PREDICT, self.config)
            wanted = _chosen(spec.predictions, predict_keys)
            checkpoint = self._checkpoint_or_warm_start(checkpoint, "predict")
            creator = ChiefSessionCreator(
                spec.scaffold, self._config.master, self._session_config, None, checkpoint
            )
            hooks = [*input_hooks, *checked_hooks(hooks), *spec.prediction_hooks]
            session = MonitoredSession(creator, hooks)
        # The graph is not left as the default one while the caller's code runs between rows.
        with session:
            while not session.should_stop():
                with graph.as_default():
                    batch = session.run(wanted)
                yield from rows(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        if experimental_mode != ModeKeys.PREDICT:
            raise NotImplementedError("Evergraph exports an Estimator for prediction only.")
        return self.export_savedmodel(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path, True
        )

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """Writes a SavedModel in a new folder named for the time, and gives that folder."""
        if serving_input_receiver_fn is None:
            raise ValueError("An input_receiver_fn must be defined.")
        checkpoint = checkpoint_path or self.latest_checkpoint()
        if not checkpoint and self._warm_start_settings:
            checkpoint = self._warm_start_settings.ckpt_to_initialize_from
            checkpoint = latest_checkpoint(checkpoint) if gfile.isdir(checkpoint) else checkpoint
        if not checkpoint:
            raise ValueError(f"Couldn't find trained model at {self._model_dir}.")
        with self._new_graph():
            receiver = serving_input_receiver_fn()
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            return exporting.write_saved_model(
                export_dir_base, receiver, spec, checkpoint, self._session_config,
                assets_extra or {}, as_text, strip_default_attrs,
            )  # fmt: skip


def _chosen(predictions: Any, keys: Any) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError("predict_keys argument is not valid in case of non-dict predictions.")
    if not (chosen := {key: value for key, value in predictions.items() if key in keys}):
        raise ValueError(
            f"Expected to run at least one output from {list(predictions)}, provided {keys}."
        )
    return chosen


def rows(batch: Any) -> Iterator[Any]:
    columns = batch if isinstance(batch, dict) else {"predictions": batch}
    lengths = {key: np.shape(value)[:1] for key, value in columns.items()}
    if len(set(lengths.values())) > 1 or () in lengths.values():
        raise ValueError(
            f"Batch length of predictions should be same, but they are {lengths}. Pass "
            "yield_single_examples=False to get whole batches."
        )
    for row in zip(*columns.values()):
        yield dict(zip(columns, row)) if isinstance(batch, dict) else row[0]
