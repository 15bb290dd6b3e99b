"""TaskSession: a session as one task sees it, with the links over which it reaches the others.

The client has one. So has each task that is sent a piece, and a piece may hold steps of further
tasks: those inside a loop, or all of them if the client has no server of its own.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from evergraph.base import errors
from evergraph.cluster.contexts import PeerContext, TaskContext, refuse_inner_run
from evergraph.cluster.declarations import Declarations
from evergraph.cluster.links import Link
from evergraph.cluster.partition import partition
from evergraph.cluster.placement import Assignment, inner_tasks, is_work
from evergraph.cluster.rounds import LocalPiece, Rounds, Stage
from evergraph.cluster.task import Task, local_task
from evergraph.runtime.executor import Executable, Linker, StepFunction
from evergraph.runtime.program import Program, Step
from evergraph.session.engine import LocalEngine

BARE_CLIENT = "a client"
_LEADING = "a branch or loop that calls on other tasks"


class SessionName(NamedTuple):
    key: str
    client: str
    isolated: bool


class TaskSession:
    """A client with no server has a private `task`, and its target's address as `gateway`."""

    def __init__(
        self, task: Task, session: SessionName, trusted: bool, gateway: str | None = None
    ) -> None:
        if task.config.isolate_session_state:
            session = session._replace(isolated=True)
        self.task, self.session, self.settings = task, session, task.settings
        self.host = None if gateway else task.host
        self._trusted = trusted
        self.state = task.join(session.key, self)
        shared = self.state.own if session.isolated else task.store
        kind = TaskContext if trusted else PeerContext
        self.context = kind(task.placement, shared, self.state.own)
        self._engine = LocalEngine(self.context)
        if isinstance(self.context, PeerContext):
            self.context.folders, self.context.run = task.settings.folders, refuse_inner_run
        self.gateway = Link(self, None, gateway) if gateway else None
        self._others: dict[str, Link | TaskSession] = {}
        self._lock = threading.RLock()
        self._reason: errors.OpError | None = None

    def other(self, name: str) -> "Link | TaskSession":
        """The way to a task. One in this process is called directly."""
        if name == self.task.name:
            return self
        if self.gateway:
            return self.gateway
        with self._lock:
            self.check_open()
            if name not in self._others:
                if name not in self.task.cluster:
                    raise errors.InvalidArgumentError.of(
                        f"The ClusterSpec of {self.task.name} has no {name}."
                    )
                near = local_task(address := self.task.cluster[name])
                if near is not None and near.name == name:
                    self._others[name] = TaskSession(near, self.session, self._trusted)
                else:
                    self._others[name] = Link(self, name, address)
            return self._others[name]

    def facts(self) -> dict[str, Any]:
        return self.task.describe() | {"has_folders": self._trusted or bool(self.settings.folders)}

    def facts_of(self, name: str) -> dict[str, Any]:
        if self.gateway:
            return self.gateway.request({"do": "facts", "of": name}).reply()[0]
        return self.other(name).facts()

    @contextlib.contextmanager
    def time_limit(self, timeout: float | None) -> Iterator[None]:
        current = self.context.current
        outer = current.deadline
        current.deadline = outer if timeout is None else time.monotonic() + timeout
        try:
            yield
        finally:
            current.deadline = outer

    def prepare(self, program: Program, assignment: Assignment) -> LocalPiece:
        whole = self._whole(program, assignment)
        rounds = None if whole else self.rounds(program, assignment)

        def run(values: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
            self.check_open()
            if whole:
                return whole(values, timeout, metadata)
            assert rounds is not None
            if timeout is None:
                return rounds(*values, metadata=metadata)
            with self.time_limit(timeout):
                return rounds(*values, metadata=metadata)

        return run

    def _whole(self, program: Program, assignment: Assignment) -> LocalPiece | None:
        """The program as one local piece, if no other task has a part in it."""
        if any(is_work(s) and assignment[s] != self.task.name for s in program.all_steps()):
            return None
        declarations = Declarations(program, self.context, self.session.client)
        runnable = self._engine.link(program)

        def run(values: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
            declarations.check()
            return runnable.run(values, timeout, metadata)

        return run

    def rounds(self, program: Program, assignment: Assignment) -> Rounds:
        own = self.task.name

        def place_of(step: Step) -> str:
            if assignment[step] != own:
                return self.gateway.name if self.gateway else assignment[step]
            return _LEADING if inner_tasks(step, assignment) - {own} else own

        def stage(place: str, piece: Program) -> Stage:
            prepared: Any
            if place == _LEADING:
                blocks = _BlockLinker(self.context, lambda block: self.rounds(block, assignment))
                prepared = _as_piece(Executable(piece, blocks))
            else:
                prepared = self.other(place).prepare(piece, assignment)
            return Stage(prepared, piece.inputs, piece.outputs, any(s.waits for s in piece.steps))

        rounds = partition(program, assignment, place_of, own)
        return Rounds(program, [[stage(*piece) for piece in each] for each in rounds], self.context)

    def why_closed(self) -> errors.OpError:
        reason = self._reason or errors.CancelledError.of("Session has been closed.")
        return type(reason).of(reason.message)

    def check_open(self) -> None:
        if self.context.closed:
            raise self.why_closed()

    def close(self, reason: errors.OpError | None = None) -> None:
        with self._lock:
            if self.context.closed:
                return
            self._reason = reason
            self._engine.close()
        for other in filter(None, [self.gateway, *self._others.values()]):
            other.close()
        self.task.leave(self.session.key, self)


class _BlockLinker(Linker):
    def __init__(self, context: TaskContext, link_block: Callable[[Program], StepFunction]) -> None:
        super().__init__(context)
        self._link_block = link_block

    def block(self, program: Program) -> StepFunction:
        return self._link_block(program)


def _as_piece(executable: StepFunction) -> LocalPiece:
    return lambda values, timeout, metadata: executable(*values)
