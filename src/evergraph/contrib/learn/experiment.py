"""Experiment and learn_runner, which did the work of `train_and_evaluate` before it."""

import math
import os
import time
from collections import namedtuple
from collections.abc import Callable
from typing import Any

from evergraph.base import logging
from evergraph.cluster.server import Server
from evergraph.contrib.learn.estimator import Estimator
from evergraph.contrib.learn.monitors import ValidationMonitor, replace_monitors_with_hooks
from evergraph.estimator import estimator as core, exporting
from evergraph.estimator.specs import parameters_of
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.graph import GraphKeys
from evergraph.train.hooks import CheckpointSaverListener, GlobalStepWaiterHook


class ExportStrategy(
    namedtuple("ExportStrategy", "name export_fn strip_default_attrs", defaults=[None])
):
    def export(
        self, estimator: Any, export_path: Any, checkpoint_path: Any = None, eval_result: Any = None
    ) -> Any:
        offered = {"checkpoint_path": checkpoint_path, "eval_result": eval_result}
        offered["strip_default_attrs"] = self.strip_default_attrs
        wanted = {key: offered[key] for key in parameters_of(self.export_fn) if key in offered}
        return self.export_fn(estimator, export_path, **wanted)


def make_export_strategy(
    serving_input_fn: Any, default_output_alternative_key: Any = None, assets_extra: Any = None,
    as_text: bool = False, exports_to_keep: int | None = 5, strip_default_attrs: Any = None,
) -> ExportStrategy:  # fmt: skip
    options = {"assets_extra": assets_extra, "as_text": as_text}
    if default_output_alternative_key is not None:
        options["default_output_alternative_key"] = default_output_alternative_key

    def export_fn(
        estimator: Any, folder: Any, checkpoint_path: Any = None, strip_default_attrs: Any = None
    ) -> bytes:
        written = estimator.export_savedmodel(
            folder,
            serving_input_fn,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=bool(strip_default_attrs),
            **options,
        )
        exporting.keep_newest(folder, exports_to_keep)
        return written

    return ExportStrategy("Servo", export_fn, strip_default_attrs)


class Experiment:
    """Runs an Estimator of either generation. Each public method is a schedule."""

    def __init__(
        self, estimator: Any, train_input_fn: Any, eval_input_fn: Any, eval_metrics: Any = None,
        train_steps: int | None = None, eval_steps: int | None = 100, train_monitors: Any = None,
        eval_hooks: Any = None, local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120, continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None, delay_workers_by_global_step: bool = False,
        export_strategies: Any = None, train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False, saving_listeners: Any = None,
        check_interval_secs: float = 5,
    ) -> None:  # fmt: skip
        if not isinstance(estimator, Estimator | core.Estimator):
            raise ValueError(f"`estimator` must be an Estimator, not {type(estimator)}.")
        if eval_metrics is not None and isinstance(estimator, core.Estimator):
            raise ValueError("`eval_metrics` must be `None` with `tf.estimator.Estimator`.")
        self._estimator, self._eval_metrics = estimator, eval_metrics
        self._train_steps, self._eval_steps = train_steps, eval_steps
        self._train_input_fn, self._eval_input_fn = train_input_fn, eval_input_fn
        self._train_monitors, self._eval_hooks = list(train_monitors or ()), eval_hooks
        self._eval_delay_secs, self._throttle_secs = eval_delay_secs, continuous_eval_throttle_secs
        self._local_eval_frequency = local_eval_frequency
        self._min_eval_frequency = 1 if min_eval_frequency is None else min_eval_frequency
        self._delay_by_step = delay_workers_by_global_step
        self._train_steps_per_iteration = train_steps_per_iteration
        self._exports_each_checkpoint, self._listeners = checkpoint_and_export, saving_listeners
        self._export_strategies: list[ExportStrategy] = []
        self.reset_export_strategies(export_strategies)

    # Subclasses read the private attributes, so those have TensorFlow's names.
    estimator = property(lambda self: self._estimator)
    eval_metrics = property(lambda self: self._eval_metrics)
    train_steps = property(lambda self: self._train_steps)
    eval_steps = property(lambda self: self._eval_steps)

    def extend_train_hooks(self, additional_hooks: Any) -> None:
        self._train_monitors.extend(additional_hooks)

    def reset_export_strategies(self, new_export_strategies: Any = None) -> list[ExportStrategy]:
        old, new = self._export_strategies, new_export_strategies or []
        self._export_strategies = [new] if isinstance(new, ExportStrategy) else list(new)
        return old

    def _server(self) -> Server:
        config = self._estimator.config
        if not config.cluster_spec:
            raise ValueError("Could not start server; be sure to set a cluster in TF_CONFIG.")
        task = config.cluster_spec, config.task_type, config.task_id
        return Server(*task, protocol=config.protocol, config=config.session_config)

    def run_std_server(self) -> None:
        self._server().join()

    def _train(self, more: Any = (), listeners: Any = (), **steps: Any) -> Any:
        hooks = replace_monitors_with_hooks([*self._train_monitors, *more], self._estimator)
        trained: Any = getattr(self._estimator, "_core", self._estimator)
        listeners = [*(self._listeners or ()), *listeners]
        trained.train(self._train_input_fn, hooks, saving_listeners=listeners, **steps)
        return self._estimator

    def _evaluate(self, input_fn: Any = None, **options: Any) -> dict[str, Any]:
        if self._eval_metrics is not None:
            options["metrics"] = self._eval_metrics
        options = {"steps": self._eval_steps, "hooks": self._eval_hooks} | options
        return self._estimator.evaluate(input_fn=input_fn or self._eval_input_fn, **options)

    def _maybe_export(self, result: Any, checkpoint: Any = None) -> list[Any]:
        base = os.path.join(self._estimator.model_dir, "export")
        return [
            each.export(self._estimator, os.path.join(base, each.name), checkpoint, result)
            for each in self._export_strategies
        ]

    def _train_in_cluster(self, delay_secs: Any, more: Any = (), listeners: Any = ()) -> Any:
        config = self._estimator.config
        if config.cluster_spec and config.master:
            self._own_server = self._server()
        if delay_secs is None and self._delay_by_step:
            more = [*more, GlobalStepWaiterHook(int(8000 * math.log(config.task_id + 1)))]
        else:
            time.sleep(min(60, 5 * config.task_id) if delay_secs is None else delay_secs)
        return self._train(more, listeners, max_steps=self._train_steps)

    def train(self, delay_secs: float | None = None) -> Any:
        return self._train_in_cluster(delay_secs)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> dict[str, Any]:
        time.sleep(self._eval_delay_secs if delay_secs is None else delay_secs)
        return self._evaluate(name=name or "one_pass")

    def train_and_evaluate(self) -> tuple[Any, list[Any]]:
        if self._exports_each_checkpoint:
            listener = _AfterEachSave(self._evaluate_and_export)
            self._train_in_cluster(0, listeners=[listener])
            return listener.outcome
        monitor = ValidationMonitor(
            input_fn=self._eval_input_fn,
            eval_steps=self._eval_steps,
            every_n_steps=self._min_eval_frequency,
            metrics=self._eval_metrics,
            hooks=self._eval_hooks,
        )
        self._train_in_cluster(0, [monitor] if self._min_eval_frequency else [])
        return self._evaluate_and_export()

    def _evaluate_and_export(self, **options: Any) -> tuple[Any, list[Any]]:
        result = self._evaluate(**options)
        return result, self._maybe_export(result, options.get("checkpoint_path"))

    def local_run(self) -> tuple[Any, list[Any]]:
        usual, self._min_eval_frequency = self._min_eval_frequency, self._local_eval_frequency or 0
        try:
            return self.train_and_evaluate()
        finally:
            self._min_eval_frequency = usual

    def test(self) -> dict[str, Any]:
        self._train(steps=1)
        return self._evaluate_and_export(steps=1, name="one_pass")[0]

    def _is_finished(self, result: Any) -> bool:
        limit = self._train_steps
        return bool(result and limit and result[GraphKeys.GLOBAL_STEP] >= limit)

    def continuous_train_and_eval(self, continuous_eval_predicate_fn: Any = None) -> Any:
        steps = self._train_steps_per_iteration or max(1, (self._train_steps or 10000) // 10)
        result, exports = None, None
        while not self._is_finished(result):
            if continuous_eval_predicate_fn and not continuous_eval_predicate_fn(result):
                break
            self._train(steps=steps)
            result, exports = self._evaluate_and_export(name="one_pass")
        return result, exports

    def _watch(
        self, delay: Any, throttle: Any, go_on: Any, once: bool, evaluate: Callable[..., Any]
    ) -> None:
        time.sleep(self._eval_delay_secs if delay is None else delay)
        result = last = None
        while not self._is_finished(result) and (go_on is None or go_on(result)):
            due = time.monotonic() + (self._throttle_secs if throttle is None else throttle)
            latest = latest_checkpoint(self._estimator.model_dir)
            if latest and not (once and latest == last):
                result, last = evaluate(checkpoint_path=latest), latest
            if not self._is_finished(result):
                time.sleep(max(0.1, due - time.monotonic()))

    def continuous_eval(
        self, delay_secs: Any = None, throttle_delay_secs: Any = None,
        evaluate_checkpoint_only_once: bool = True, continuous_eval_predicate_fn: Any = None,
        name: str = "continuous",
    ) -> None:  # fmt: skip
        self._watch(
            delay_secs, throttle_delay_secs, continuous_eval_predicate_fn,
            evaluate_checkpoint_only_once,
            lambda **options: self._evaluate_and_export(name=name, **options)[0],
        )  # fmt: skip

    def continuous_eval_on_train_data(
        self, delay_secs: Any = None, throttle_delay_secs: Any = None,
        continuous_eval_predicate_fn: Any = None, name: str = "continuous_on_train_data",
    ) -> None:  # fmt: skip
        self._watch(
            delay_secs, throttle_delay_secs, continuous_eval_predicate_fn, True,
            lambda **options: self._evaluate(self._train_input_fn, name=name, **options),
        )  # fmt: skip


class _AfterEachSave(CheckpointSaverListener):
    def __init__(self, action: Callable[[], Any]) -> None:
        self._action = action
        self.outcome: Any = None, []

    def after_save(self, session: Any, global_step_value: Any) -> None:
        self.outcome = self._action()


def run(
    experiment_fn: Callable[..., Experiment], output_dir: Any = None, schedule: str | None = None,
    run_config: Any = None, hparams: Any = None,
) -> Any:  # fmt: skip
    """Does this task's part of the Experiment, or the part that `schedule` names."""
    if (output_dir is None) == (run_config is None):
        raise ValueError("Provide exactly one of `output_dir` and `run_config`.")
    if hparams is not None and run_config is None:
        raise ValueError("Must set `hparams` as None for `experiment_fn` with `output_dir`.")
    made = experiment_fn(output_dir) if run_config is None else experiment_fn(run_config, hparams)
    if not isinstance(made, Experiment):
        raise TypeError(f"Experiment builder did not return an Experiment, but {type(made)}.")
    config = made.estimator.config
    if schedule is None:
        by_job = {"ps": "run_std_server", "worker": "train"} if config.cluster_spec else {}
        schedule = by_job.get(config.task_type, "train_and_evaluate")
    if schedule.startswith("_") or not callable(task := getattr(made, schedule, None)):
        raise ValueError(f"Schedule references non-existent task {schedule}")
    logging.info("Running the schedule %s.", schedule)
    return task()
