"""`train_and_evaluate`: one program that does each task's part, alone or on a cluster."""

import os
import time
from collections import namedtuple
from typing import Any

from evergraph.base import logging
from evergraph.cluster.server import Server
from evergraph.estimator.estimator import Estimator
from evergraph.estimator.exporting import Exporter
from evergraph.estimator.specs import checked_hooks
from evergraph.graph import GraphKeys
from evergraph.train.hooks import CheckpointSaverListener, SecondOrStepTimer

# Asynchronous training is steadier if the workers join one after another.
_SECONDS_BETWEEN_WORKERS, _LONGEST_DELAY_SECONDS = 5, 60


def _check_input_fn(input_fn: Any) -> None:
    if not callable(input_fn):
        raise TypeError(f"`input_fn` must be callable, given: {input_fn}")


class TrainSpec(namedtuple("TrainSpec", "input_fn max_steps hooks")):
    def __new__(cls, input_fn: Any, max_steps: int | None = None, hooks: Any = None) -> "TrainSpec":
        _check_input_fn(input_fn)
        if max_steps is not None and max_steps <= 0:
            raise ValueError(f"Must specify max_steps > 0, given: {max_steps}")
        return super().__new__(cls, input_fn, max_steps, checked_hooks(hooks))


class EvalSpec(
    namedtuple("EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs")
):
    def __new__(
        cls,
        input_fn: Any,
        steps: int | None = 100,
        name: str | None = None,
        hooks: Any = None,
        exporters: Any = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> "EvalSpec":
        _check_input_fn(input_fn)
        if steps is not None and steps <= 0:
            raise ValueError(f"Must specify steps > 0, given: {steps}")
        if not isinstance(name, str | None):
            raise TypeError(f"`name` must be string, given: {name}")
        if min(start_delay_secs, throttle_secs) < 0:
            raise ValueError("Must specify start_delay_secs >= 0 and throttle_secs >= 0.")
        exporters = (exporters,) if isinstance(exporters, Exporter) else tuple(exporters or ())
        if not all(isinstance(each, Exporter) for each in exporters):
            raise TypeError(f"`exporters` must be an Exporter or several, given: {exporters}")
        names = [each.name for each in exporters]
        if not all(names) or len(set(names)) < len(names):
            raise ValueError(f"`exporters` must have unique names, which are not empty: {names}")
        hooks = checked_hooks(hooks)
        return super().__new__(
            cls, input_fn, steps, name, hooks, exporters, start_delay_secs, throttle_secs
        )


class _Evaluator(CheckpointSaverListener):
    """Evaluates and exports each new checkpoint, no more often than the spec allows."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        self._timer = SecondOrStepTimer(every_secs=spec.throttle_secs)
        self._last_checkpoint: str | None = None
        self._training_has_begun = False
        self.outcome: tuple[Any, Any] = None, None
        self.finished = False

    def evaluate_if_new(self) -> None:
        estimator, spec = self._estimator, self._spec
        checkpoint = estimator.latest_checkpoint()
        if checkpoint in (None, self._last_checkpoint):
            return
        found = estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            name=spec.name,
            checkpoint_path=checkpoint,
            hooks=spec.hooks,
        )
        self.finished = bool(self._max_steps and found[GraphKeys.GLOBAL_STEP] >= self._max_steps)
        exports = [
            exporter.export(
                estimator=estimator,
                export_path=os.path.join(estimator.model_dir, "export", exporter.name),
                checkpoint_path=checkpoint,
                eval_result=found,
                is_the_final_export=self.finished,
            )
            for exporter in spec.exporters
        ]
        self._last_checkpoint, self.outcome = checkpoint, (found, exports)

    def after_save(self, session: Any, global_step_value: Any) -> None:
        if not self._training_has_begun:
            self._training_has_begun = True
        elif self._timer.should_trigger_for_step(global_step_value):
            self._timer.update_last_triggered_step(global_step_value)
            self.evaluate_if_new()
        else:
            logging.info("Skipping this checkpoint's evaluation, because of throttle_secs.")

    def end(self, session: Any, global_step_value: Any) -> None:
        self.evaluate_if_new()

    def watch(self) -> None:
        time.sleep(self._spec.start_delay_secs)
        while not self.finished:
            due = time.monotonic() + max(self._spec.throttle_secs, 0.1)
            self.evaluate_if_new()
            if not self.finished:
                time.sleep(max(0.0, due - time.monotonic()))


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Off a cluster, gives the last evaluation's results and exports."""
    for given, kind in ((estimator, Estimator), (train_spec, TrainSpec), (eval_spec, EvalSpec)):
        if not isinstance(given, kind):
            raise TypeError(f"Expected a `tf.estimator.{kind.__name__}`, not {type(given)}.")
    config = estimator.config
    job, cluster = config.task_type, config.cluster_spec
    evaluator = _Evaluator(estimator, eval_spec, train_spec.max_steps)
    if job == "evaluator":
        if config.task_id > 0:
            raise ValueError("For distributed training, there can only be one `evaluator` task.")
        return evaluator.watch()
    if job not in ("chief", "master", "worker", "ps"):
        raise ValueError(f"Task type {job} is not supported: use chief, worker, ps or evaluator.")
    if cluster and config.master:
        server = Server(
            cluster, job, config.task_id, protocol=config.protocol, config=config.session_config
        )
        if job == "ps":
            return server.join()
    if config.master and job == "worker":
        limit = config.experimental_max_worker_delay_secs
        limit = _LONGEST_DELAY_SECONDS if limit is None else limit
        time.sleep(min(limit, (config.task_id + 1) * _SECONDS_BETWEEN_WORKERS))
    estimator.train(
        input_fn=train_spec.input_fn,
        hooks=list(train_spec.hooks),
        max_steps=train_spec.max_steps,
        saving_listeners=[evaluator]
        if job == "master" or (config.is_chief and not cluster)
        else None,
    )
    return None if cluster else evaluator.outcome
