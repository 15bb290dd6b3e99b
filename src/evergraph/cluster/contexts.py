"""The contexts in which a task runs kernels: for its own process, and for a peer."""

import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from evergraph.base import errors
from evergraph.cluster.settings import PREFIX
from evergraph.runtime.context import RunContext, Store
from evergraph.runtime.placement import Placement


class _Caller(threading.local):
    is_there: Callable[[], bool] | None = None


CALLER = _Caller()  # The peer whose request this thread is serving.


class TaskContext(RunContext):
    """Its `own` store is shared by all the ways in which one session reaches the task."""

    def __init__(self, placement: Placement, shared: Store, own: Store) -> None:
        super().__init__(placement, shared)
        self.own = own

    def close(self) -> None:
        self.closed = True


class PeerContext(TaskContext):
    folders: tuple[str, ...] = ()

    def check_not_cancelled(self) -> None:
        super().check_not_cancelled()
        if CALLER.is_there and not CALLER.is_there():
            raise errors.CancelledError.of("The caller has gone.")

    def wait(self, condition: threading.Condition, ready: Callable[[], bool]) -> None:
        # Looks again after the last wake-up, so that a dead worker takes no token or batch with it.
        super().wait(condition, ready)
        if CALLER.is_there and not CALLER.is_there():
            raise errors.CancelledError.of("The caller has gone.")

    def checked_path(self, path: str | bytes) -> str:
        text = super().checked_path(path)
        if "://" not in text and "\0" not in text:
            real = os.path.realpath(text)
            if any(os.path.commonpath([real, folder]) == folder for folder in self.folders):
                return text
        allowed = f"only {', '.join(self.folders)}" if self.folders else "no folder"
        raise errors.PermissionDeniedError.of(
            f"{self.placement.task} opens {allowed} to other processes, so it will not touch "
            f"{text!r}. List the folder in {PREFIX}FOLDERS when starting that task."
        )


def refuse_inner_run(*request: Any) -> NoReturn:
    raise errors.PermissionDeniedError.of("A server runs only the steps that a peer has sent.")
