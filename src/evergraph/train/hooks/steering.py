"""Hooks that start, feed and stop a training loop."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import errors, logging
from evergraph.train.hooks.base import GlobalStepHook, SessionRunArgs, SessionRunHook

__all__ = [
    "FeedFnHook", "FinalOpsHook", "GlobalStepWaiterHook", "NanLossDuringTrainingError",
    "NanTensorHook", "StopAtStepHook",
]  # fmt: skip

_WAIT_SECONDS = 0.1


class StopAtStepHook(GlobalStepHook):
    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if num_steps is None and last_step is None:
            raise ValueError("One of num_steps or last_step must be specified.")
        if num_steps is not None and last_step is not None:
            raise ValueError("Only one of num_steps or last_step can be specified.")
        self._num_steps = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = session.run(self._global_step_tensor) + self._num_steps

    def after_run(self, run_context: Any, run_values: Any) -> None:
        is_near = run_values.results + 1 >= self._last_step
        if is_near and run_context.session.run(self._global_step_tensor) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(GlobalStepHook):
    """Holds a worker back until the others have reached a step."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def begin(self) -> None:
        super().begin()
        self._worker_is_started = self._wait_until_step <= 0

    def before_run(self, run_context: Any) -> None:
        if not self._worker_is_started:
            logging.info("Waiting for global step %d before starting.", self._wait_until_step)
            while run_context.session.run(self._global_step_tensor) < self._wait_until_step:
                time.sleep(_WAIT_SECONDS)
            self._worker_is_started = True


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor = loss_tensor
        self._fail_on_nan_loss = fail_on_nan_loss

    def before_run(self, run_context: Any) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if np.isnan(run_values.results).any():
            level = logging.ERROR if self._fail_on_nan_loss else logging.WARN
            logging.log(level, "Model diverged with loss = NaN.")
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: Any) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops = final_ops
        self._final_ops_feed_dict = final_ops_feed_dict
        self._final_ops_values: Any = None

    final_ops_values = property(lambda self: self._final_ops_values)

    def end(self, session: Any) -> None:
        if self._final_ops is None:
            return
        try:
            self._final_ops_values = session.run(self._final_ops, self._final_ops_feed_dict)
        except errors.OutOfRangeError:
            logging.warning(
                "The final ops read from an input that has ended. A metric's value should depend "
                "only on variables, as those of tf.metrics do."
            )
            raise
