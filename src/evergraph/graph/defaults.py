"""Each thread's stacks of default graphs and default sessions."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any


class DefaultStack(threading.local):
    def __init__(self) -> None:
        self.stack: list[Any] = []

    def top(self) -> Any:
        return self.stack[-1] if self.stack else None

    @contextlib.contextmanager
    def pushed(self, default: Any) -> Iterator[Any]:
        stack = self.stack
        stack.append(default)
        try:
            yield default
        finally:
            # Interactive sessions are closed in any order, and from any thread.
            places = [index for index, each in enumerate(stack) if each is default]
            if places:
                del stack[places[-1]]


GRAPHS = DefaultStack()
SESSIONS = DefaultStack()


def get_default_session() -> Any:
    """The session of the innermost `with` block on this thread, or None."""
    return SESSIONS.top()


def session_for(element: Any, session: Any) -> Any:
    """The session that `element.eval()` or `element.run()` uses."""
    session = SESSIONS.top() if session is None else session
    if session is None:
        raise ValueError(
            f"Cannot evaluate '{element.name}': No default session is registered. Use "
            "`with sess.as_default()`, or pass `session=sess`."
        )
    if session.graph is not element.graph:
        raise ValueError(
            f"Cannot use the session to evaluate '{element.name}': its graph is different from the "
            "session's graph."
        )
    return session
