"""What a hook is, what it is given, and how it knows when to act."""

import time
from typing import Any, NamedTuple

from evergraph.train.global_step import get_global_step

__all__ = [
    "GlobalStepHook", "NeverTriggerTimer", "SecondOrStepTimer", "SessionRunArgs",
    "SessionRunContext", "SessionRunHook", "SessionRunValues",
]  # fmt: skip


class SessionRunArgs(NamedTuple):
    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self._original_args = original_args
        self._session = session
        self._stop_requested = False

    original_args = property(lambda self: self._original_args)
    session = property(lambda self: self._session)
    stop_requested = property(lambda self: self._stop_requested)

    def request_stop(self) -> None:
        self._stop_requested = True


class SessionRunHook:
    def begin(self) -> None:
        """The last chance to add ops to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called for the first session, and for each that replaces a failed one."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May ask for more fetches, feeds or options in the coming run."""

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Is given the values that `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless a failure is closing it."""


class GlobalStepHook(SessionRunHook):
    """Fetches the global step with every run.

    On a cluster that value may lag the run's own update by one, so it serves only to tell when
    reading the step again is worthwhile.
    """

    def begin(self) -> None:
        self._global_step_tensor = get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(
                f"Global step should be created to use {type(self).__name__}. Call "
                "tf.train.get_or_create_global_step(), and pass it to the optimizer."
            )

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return SessionRunArgs(self._global_step_tensor)

    def _step_if_due(self, timer: Any, run_context: SessionRunContext, seen: Any) -> Any:
        if timer.should_trigger_for_step(seen + 1):
            step = run_context.session.run(self._global_step_tensor)
            if timer.should_trigger_for_step(step):
                return step
        return None


class SecondOrStepTimer:
    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if every_secs is None and every_steps is None:
            raise ValueError("Either every_secs or every_steps should be provided.")
        if every_secs is not None and every_steps is not None:
            raise ValueError("Can not provide both every_secs and every_steps.")
        self._every_secs, self._every_steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._last_triggered_step: Any = None
        self._last_triggered_time: Any = None

    def should_trigger_for_step(self, step: Any) -> bool:
        if self._last_triggered_step is None:
            return True
        if step == self._last_triggered_step:
            return False
        if self._every_secs is not None:
            return time.time() >= self._last_triggered_time + self._every_secs
        return bool(step >= self._last_triggered_step + self._every_steps)

    def update_last_triggered_step(self, step: Any) -> tuple[Any, Any]:
        """The seconds and steps since the last time, or Nones the first time."""
        now, elapsed = time.time(), (None, None)
        if self._last_triggered_step is not None:
            elapsed = now - self._last_triggered_time, step - self._last_triggered_step
        self._last_triggered_time, self._last_triggered_step = now, step
        return elapsed

    def last_triggered_step(self) -> Any:
        return self._last_triggered_step


class NeverTriggerTimer:
    def reset(self) -> None:
        """There is nothing to forget."""

    def should_trigger_for_step(self, step: Any) -> bool:
        return False

    def update_last_triggered_step(self, step: Any) -> tuple[Any, Any]:
        return None, None

    def last_triggered_step(self) -> Any:
        return None
