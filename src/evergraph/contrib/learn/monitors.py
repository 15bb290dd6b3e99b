"""Monitors, which did the work of hooks before there were any."""

from collections.abc import Iterable
from typing import Any

from evergraph.base import logging
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.train.global_step import get_global_step
from evergraph.train.hooks import SessionRunArgs, SessionRunHook


class BaseMonitor:
    _estimator: Any = None
    _max_steps: int | None = None
    run_on_all_workers = False

    def set_estimator(self, estimator: Any) -> None:
        self._estimator = estimator

    def begin(self, max_steps: int | None = None) -> None:
        self._max_steps = max_steps

    def step_begin(self, step: int) -> list[Any]:
        """The tensors, or their names, that `step_end` wants."""
        return []

    def step_end(self, step: int, output: Any) -> bool:
        """Whether to stop training."""
        return False

    def post_step(self, step: int, session: Any) -> None:
        pass

    def end(self, session: Any = None) -> None:
        pass


class EveryN(BaseMonitor):
    def __init__(self, every_n_steps: int = 100, first_n_steps: int = 1) -> None:
        self._every_n_steps, self._first_n_steps = every_n_steps, first_n_steps
        self._last_active_step = self._last_step = 0
        self._is_active = False

    def every_n_step_begin(self, step: int) -> list[Any]:
        return []

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        return False

    def every_n_post_step(self, step: int, session: Any) -> None:
        pass

    def step_begin(self, step: int) -> list[Any]:
        self._is_active = (
            step <= self._first_n_steps
            or step >= self._last_active_step + self._every_n_steps
            or step == self._max_steps
        )
        return self.every_n_step_begin(step) if self._is_active else []

    def step_end(self, step: int, output: Any) -> bool:
        return self._is_active and self.every_n_step_end(step, output)

    def post_step(self, step: int, session: Any) -> None:
        self._last_step = step
        if self._is_active:
            self._last_active_step = step
            self.every_n_post_step(step, session)

    def end(self, session: Any = None) -> None:
        if self._last_step != self._last_active_step:
            self.every_n_post_step(self._last_step, session)


class PrintTensor(EveryN):
    def __init__(self, tensor_names: Any, every_n: int = 100, first_n: int = 1) -> None:
        super().__init__(every_n, first_n)
        is_named = isinstance(tensor_names, dict)
        self._names = tensor_names if is_named else {each: each for each in tensor_names}

    def every_n_step_begin(self, step: int) -> list[Any]:
        return list(self._names.values())

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        shown = (f"{tag} = {outputs[name]}" for tag, name in self._names.items())
        logging.info("Step %d: %s", step, ", ".join(shown))
        return False


class ValidationMonitor(EveryN):
    """Evaluates each new checkpoint, and may stop training when a metric stops improving."""

    def __init__(
        self, x: Any = None, y: Any = None, input_fn: Any = None, batch_size: int | None = None,
        eval_steps: int | None = None, every_n_steps: int = 100, metrics: Any = None,
        hooks: Any = None, early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss", early_stopping_metric_minimize: bool = True,
        name: str | None = None, check_interval_secs: float = 5,
    ) -> None:  # fmt: skip
        super().__init__(every_n_steps, first_n_steps=-1)
        if x is None and input_fn is None:
            raise ValueError("Either x or input_fn should be provided.")
        old = {"x": x, "y": y, "batch_size": batch_size, "metrics": metrics}
        self._arguments = {key: value for key, value in old.items() if value is not None}
        self._arguments |= {"input_fn": input_fn, "steps": eval_steps, "hooks": hooks, "name": name}
        self._patience, self._metric = early_stopping_rounds, early_stopping_metric
        self._sign = 1 if early_stopping_metric_minimize else -1
        self._evaluated: str | None = None
        self.early_stopped = False
        self.best_step: Any = None
        self.best_value: Any = None
        self.best_metrics: Any = None

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        latest = latest_checkpoint(self._estimator.model_dir)
        if latest in (None, self._evaluated):
            return False
        self._evaluated = latest
        found = self._estimator.evaluate(**self._arguments)
        shown = (f"{key} = {value}" for key, value in found.items())
        logging.info("Validation (step %d): %s", step, ", ".join(shown))
        if self._patience is None:
            return False
        if self._metric not in found:
            raise ValueError(f"Metric {self._metric} missing from outputs {set(found)}.")
        value = found[self._metric]
        if self.best_value is None or self._sign * value < self._sign * self.best_value:
            self.best_step, self.best_value, self.best_metrics = step, value, found
        self.early_stopped = step - self.best_step >= self._patience
        if self.early_stopped:
            logging.info(
                "Stopping. Best step: %d with %s = %s.",
                self.best_step,
                self._metric,
                self.best_value,
            )
        return self.early_stopped


class RunHookAdapterForMonitors(SessionRunHook):
    def __init__(self, monitors: Iterable[BaseMonitor]) -> None:
        self._monitors = list(monitors)

    def begin(self) -> None:
        for monitor in self._monitors:
            monitor.begin(max_steps=None)

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._global_step = get_global_step(session.graph)
        self._step = session.run(self._global_step) + 1

    def before_run(self, run_context: Any) -> SessionRunArgs:
        wanted = [monitor.step_begin(self._step) or () for monitor in self._monitors]
        return SessionRunArgs([{each: each for each in names} for names in wanted])

    def after_run(self, run_context: Any, run_values: Any) -> None:
        for monitor, outputs in zip(self._monitors, run_values.results):
            if monitor.step_end(self._step, outputs):
                run_context.request_stop()
        for monitor in self._monitors:
            monitor.post_step(self._step, run_context.session)
        self._step = run_context.session.run(self._global_step) + 1

    def end(self, session: Any) -> None:
        for monitor in self._monitors:
            monitor.end(session)


def replace_monitors_with_hooks(monitors_or_hooks: Any, estimator: Any) -> list[SessionRunHook]:
    given = list(monitors_or_hooks or ())
    hooks = [each for each in given if isinstance(each, SessionRunHook)]
    monitors = [
        each
        for each in given
        if each not in hooks and (estimator.config.is_chief or each.run_on_all_workers)
    ]
    for monitor in monitors:
        monitor.set_estimator(estimator)
    return [*hooks, RunHookAdapterForMonitors(monitors)] if monitors else hooks
