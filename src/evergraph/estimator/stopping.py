"""Hooks that end training early, or evaluate during it."""

import operator
import os
import tempfile
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import logging
from evergraph.estimator import results
from evergraph.estimator.estimator import Estimator
from evergraph.graph import GraphKeys, get_collection
from evergraph.saving.saver import Saver
from evergraph.train.global_step import get_global_step
from evergraph.train.hooks import SecondOrStepTimer, SessionRunArgs, SessionRunHook
from evergraph.variables import get_variable, variable_scope

History = list[tuple[int, float]]


class _EarlyStopping(SessionRunHook):
    """The chief decides, and tells the other workers through a variable."""

    def __init__(self, should_stop: Callable[[], bool] | None, secs: Any, steps: Any) -> None:
        self._should_stop = should_stop
        self._timer = SecondOrStepTimer(every_secs=secs, every_steps=steps)

    def begin(self) -> None:
        with variable_scope("signal_early_stopping", reuse=False):
            self._signal = get_variable("STOP", initializer=False, trainable=False)
        self._raise_signal = ops.assign(self._signal, True)
        self._step = get_global_step()

    def before_run(self, run_context: Any) -> SessionRunArgs:
        return SessionRunArgs(self._step if self._should_stop else self._signal)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._should_stop is None:
            if run_values.results:
                run_context.request_stop()
        elif self._timer.should_trigger_for_step(step := run_values.results):
            self._timer.update_last_triggered_step(step)
            if self._should_stop():
                logging.info("Requesting early stopping at global step %d", step)
                run_context.session.run(self._raise_signal)
                run_context.request_stop()


def make_early_stopping_hook(
    estimator: Estimator, should_stop_fn: Callable[[], bool], run_every_secs: Any = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:  # fmt: skip
    if run_every_secs is not None and run_every_steps is not None:
        raise ValueError("Only one of `run_every_secs` and `run_every_steps` must be set.")
    decide = should_stop_fn if estimator.config.is_chief else None
    return _EarlyStopping(decide, run_every_secs, run_every_steps)


def _history(estimator: Estimator, metric: str, folder: Any, min_steps: int) -> History:
    recorded = read_eval_metrics(folder or estimator.eval_dir())
    for found in recorded.values():
        if metric not in found:
            raise KeyError(f"Early stopping watches {metric!r}, but evaluation gave {list(found)}.")
    return [(step, x[metric]) for step, x in recorded.items() if step >= min_steps]


def _on_threshold(is_past: Callable[[float, float], bool]) -> Callable[..., SessionRunHook]:
    def make(
        estimator: Estimator, metric_name: str, threshold: float, eval_dir: Any = None,
        min_steps: int = 0, run_every_secs: Any = 60, run_every_steps: int | None = None,
    ) -> SessionRunHook:  # fmt: skip
        def should_stop() -> bool:
            history = _history(estimator, metric_name, eval_dir, min_steps)
            return any(is_past(value, threshold) for _, value in history)

        return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)

    return make


stop_if_higher_hook, stop_if_lower_hook = _on_threshold(operator.gt), _on_threshold(operator.lt)


def _has_stalled(history: History, sign: int, patience: int) -> bool:
    best_step, best = 0, float("-inf")
    for step, value in history:
        if sign * value > best:
            best_step, best = step, sign * value
        elif step - best_step >= patience:
            return True
    return False


def stop_if_no_increase_hook(
    estimator: Estimator, metric_name: str, max_steps_without_increase: int, eval_dir: Any = None,
    min_steps: int = 0, run_every_secs: Any = 60, run_every_steps: int | None = None,
) -> SessionRunHook:  # fmt: skip
    def should_stop() -> bool:
        history = _history(estimator, metric_name, eval_dir, min_steps)
        return _has_stalled(history, 1, max_steps_without_increase)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: Estimator, metric_name: str, max_steps_without_decrease: int, eval_dir: Any = None,
    min_steps: int = 0, run_every_secs: Any = 60, run_every_steps: int | None = None,
) -> SessionRunHook:  # fmt: skip
    def should_stop() -> bool:
        history = _history(estimator, metric_name, eval_dir, min_steps)
        return _has_stalled(history, -1, max_steps_without_decrease)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def read_eval_metrics(eval_dir: Any) -> dict[int, dict[str, float]]:
    return results.read(os.path.join(eval_dir, "events.out.tfevents.*"))


class InMemoryEvaluatorHook(SessionRunHook):
    """Evaluates the variables as they stand: at the start, every so many steps, and at the end."""

    def __init__(
        self, estimator: Estimator, input_fn: Any, steps: int | None = None, hooks: Any = None,
        name: str | None = None, every_n_iter: int = 100,
    ) -> None:  # fmt: skip
        if every_n_iter is None or every_n_iter <= 0:
            raise ValueError(f"invalid every_n_iter={every_n_iter}.")
        self._estimator, self._period = estimator, every_n_iter
        self._arguments = {"input_fn": input_fn, "steps": steps, "hooks": hooks, "name": name}

    def begin(self) -> None:
        self._saver, self._count = Saver(get_collection(GraphKeys.GLOBAL_VARIABLES)), 0

    def _evaluate(self, session: Any) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = self._saver.save(session, os.path.join(folder, "now"), write_meta_graph=False)
            self._estimator.evaluate(checkpoint_path=path, **self._arguments)

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._evaluate(session)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._count += 1
        if self._count % self._period == 0:
            self._evaluate(run_context.session)

    def end(self, session: Any) -> None:
        self._evaluate(session)
