"""The state that runs share: variables, queues and other resources."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from evergraph.base import errors
from evergraph.base.text import as_str_any, path_to_str
from evergraph.graph import Function, Operation
from evergraph.ops.state.cell import Cell
from evergraph.runtime.placement import Placement

Kept = TypeVar("Kept")

# Closing a session does not know which conditions its runs wait on, so they look up this often.
_WAKE_SECONDS = 0.05


class Store:
    """Resources by key. A session has its own, and a server one that its sessions share."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.items: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        if (found := self.items.get(key)) is not None:
            return found
        with self._lock:
            if key not in self.items:
                self.items[key] = make()
            return self.items[key]

    def clear(self, chosen: Callable[[Any], bool] = lambda key: True) -> None:
        with self._lock:
            dropped = [self.items.pop(key) for key in list(self.items) if chosen(key)]
        for item in dropped:
            if hasattr(item, "release"):
                item.release()


class _CurrentRun(threading.local):
    deadline: float | None = None


class RunContext:
    """One session's side of `ops.context.Context`."""

    run: Callable[[list, dict], list]
    link: Callable[[Function], Callable[..., Sequence[Any]]]
    link_for_groups: Callable[[Function, bool], Any]

    def __init__(self, placement: Placement, shared: Store | None = None) -> None:
        self.placement = placement
        self.own = Store()
        self.shared = shared or self.own
        self.current = _CurrentRun()
        self.closed = False

    def cell(self, variable: Operation) -> Cell:
        key = (
            variable.attrs["container"],
            variable.attrs["shared_name"] or variable.name,
            "variable",
        )
        return self.shared.get(key, lambda: Cell(variable.name, self.placement.device(variable)))

    def resource(self, op: Operation, make: Callable[[], Kept]) -> Kept:
        by_own_name = op.attrs.get("use_node_name_sharing") and op.name
        if name := op.attrs.get("shared_name") or by_own_name:
            return self.shared.get((op.attrs.get("container", ""), name, op.type), make)
        return self.own.get((op.attrs.get("container", ""), op.name, op.type), make)

    def private(self, op: Hashable, make: Callable[[], Kept]) -> Kept:
        return self.own.get((None, op.name if isinstance(op, Operation) else op), make)

    def function(self, function: Function) -> Callable[..., Sequence[Any]]:
        return self.own.get((None, function), lambda: self.link(function))

    def check_not_cancelled(self) -> None:
        if self.closed:
            raise errors.CancelledError.of("Session has been closed.")
        if self.current.deadline is not None and time.monotonic() > self.current.deadline:
            raise errors.DeadlineExceededError.of("Timed out waiting for notification")

    def wait(self, condition: threading.Condition, ready: Callable[[], bool]) -> None:
        while not ready():
            self.check_not_cancelled()
            condition.wait(_WAKE_SECONDS)

    def checked_path(self, path: str | bytes) -> str:
        return as_str_any(path_to_str(path))

    def close(self) -> None:
        self.closed = True
        self.own.clear()
