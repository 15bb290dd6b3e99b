"""What a kernel can ask of the session or server that runs it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

from evergraph.graph import Function, Operation

Kept = TypeVar("Kept")


class Context(Protocol):
    def resource(self, op: Operation, make: Callable[[], Kept]) -> Kept:
        """The op's queue, table or the like, made on first use.

        One with a `shared_name` belongs to the server, and others to the session. If it has a
        `release()` method, that is called when its owner closes.
        """

    def private(self, op: Hashable, make: Callable[[], Kept]) -> Kept:
        """State that this op keeps from run to run in this session, such as a random stream."""

    def wait(self, condition: threading.Condition, ready: Callable[[], bool]) -> None:
        """Waits on a condition that the caller holds, until `ready()`.

        Raises if the run's timeout passes or the session closes, so that nothing waits forever.
        """

    def check_not_cancelled(self) -> None:
        """Raises as `wait` does. For a kernel that loops."""

    def function(self, function: Function) -> Callable[..., Sequence[Any]]:
        """The function, of NumPy arrays, ready to be called by any number of threads."""

    def link_for_groups(self, function: Function, is_large: bool) -> Any:
        """The same as a `runtime.groups.GroupExecutable`, or None if it cannot be one."""

    def checked_path(self, path: str | bytes) -> str:
        """The path as text, or a PermissionDeniedError if this run may not touch it."""

    def run(self, fetches: list, feeds: dict) -> list:
        """Runs more of the graph in the same session, from and to run-time values."""
