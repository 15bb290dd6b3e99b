"""Link: one session's connection to a task in another process."""

import functools
import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.threads import in_turn
from evergraph.cluster import shipping, wire
from evergraph.cluster.placement import Assignment
from evergraph.cluster.settings import PREFIX, Settings
from evergraph.cluster.task import session_lost
from evergraph.cluster.transport import Disconnected, GrpcStream
from evergraph.cluster.upgrades import upgrade
from evergraph.graph import Operation
from evergraph.runtime.failures import explain
from evergraph.runtime.program import Kind, Program, Step

if TYPE_CHECKING:
    from evergraph.cluster.task_session import TaskSession

_RETRY_SECONDS = 0.1
_FIRST_REMINDER_SECONDS, _REMINDER_SECONDS = 2, 10
_RETURN_SECONDS = 7

# The tasks that answered when this process last called. A new session gives one of these
# `_RETURN_SECONDS` to answer, and waits without end for any other, which may yet be starting.
_thought_alive: set[str] = set()


def raise_if_failed(reply: wire.Header, ops: dict[str, Operation] | None = None) -> None:
    if "error" not in reply:
        return
    error = errors.exception_type_from_error_code(reply["error"]).of(reply["message"])
    if op := (ops or {}).get(reply["op"]):
        raise explain(error, Step(Kind.KERNEL, op, variables=[op]), ())
    raise error


def unavailable(name: str, address: str, reason: object) -> errors.OpError:
    _thought_alive.discard(address)
    return errors.UnavailableError.of(
        f"{name} at {address} is unavailable: it has stopped, has been cut off, or has been silent "
        f"for longer than {PREFIX}TIMEOUT allows. ({reason})"
    )


def reach(
    name: str,
    address: str,
    settings: Settings,
    request: wire.Header,
    check_not_cancelled: Callable[[], None],
    deadline: float | None,
    again: bool = False,
) -> tuple[GrpcStream, wire.Header]:
    """Waits for the task to come up, saying so, and gives its answer to a first request.

    A session that is calling `again`, having lost its connection, makes only one attempt.
    """
    started = time.monotonic()
    reminder = started + _FIRST_REMINDER_SECONDS
    was_alive = again or address in _thought_alive
    allowed = 0 if again else min(_RETURN_SECONDS, settings.timeout)
    while True:
        stream = GrpcStream(address, settings)
        patience = settings.timeout if was_alive else _REMINDER_SECONDS
        if deadline is not None:
            patience = max(_RETRY_SECONDS, min(patience, deadline - time.monotonic()))
        try:
            reply = stream.ask(request, patience)
            raise_if_failed(reply)
            _thought_alive.add(address)
            return stream, reply
        except BaseException as error:
            stream.close()
            if not isinstance(error, Disconnected):
                raise
            reason = str(error).rpartition("last error: ")[2]
        now = time.monotonic()
        if was_alive and now >= started + allowed:
            raise unavailable(name, address, reason)
        if deadline is not None and now > deadline:
            raise errors.DeadlineExceededError.of(
                f"Deadline Exceeded while waiting for {name} at {address}. ({reason})"
            )
        check_not_cancelled()
        if now > reminder:
            reminder = now + _REMINDER_SECONDS
            print(f"evergraph: waiting for {name} at {address} ({reason})", file=sys.stderr)
        time.sleep(_RETRY_SECONDS if now < started + _REMINDER_SECONDS else 5 * _RETRY_SECONDS)


class Link:
    """The session lasts on that task while the *anchor* stream is open. Requests take *lanes*.

    `name` is None for the target of a client with no server, which has yet to learn it.
    """

    def __init__(self, owner: "TaskSession", name: str | None, address: str) -> None:
        self._owner, self._name, self._address = owner, name, address
        self._settings = owner.settings
        self._opening = threading.RLock()
        self._anchor: GrpcStream | None = None
        self._facts: wire.Header = {}
        self._lanes: set[GrpcStream] = set()
        self._idle: list[GrpcStream] = []
        self._numbers = itertools.count()
        self._forgotten: list[int] = []
        self._holds_private_state = False

    @property
    def name(self) -> str:
        return self._name or "the session's target"

    def facts(self) -> wire.Header:
        """What the task says of itself. Connects, if need be."""
        if self._anchor is None or not self._anchor.is_open:
            in_turn(self._opening, self._owner.context.check_not_cancelled, self._open)
        return self._facts

    def _open(self) -> None:
        if self._anchor is not None and self._anchor.is_open:
            return
        context = self._owner.context
        context.check_not_cancelled()
        self.close()
        request = {"do": "open", "task": self._name, "session": self._owner.session}
        anchor, facts = reach(
            self.name,
            self._address,
            self._settings,
            request,
            context.check_not_cancelled,
            context.current.deadline,
            again=bool(self._facts),
        )
        restarted = self._facts and self._facts["incarnation"] != facts["incarnation"]
        if restarted or self._holds_private_state or context.closed:
            anchor.close()
            context.check_not_cancelled()
            raise session_lost(self.name, "has restarted" if restarted else "was out of reach")
        self._facts, self._name, self._anchor = facts, facts["name"], anchor

    def prepare(self, program: Program, assignment: Assignment) -> "RemotePiece":
        piece = RemotePiece(self, next(self._numbers), program, assignment)
        weakref.finalize(piece, self._forgotten.append, piece.number).atexit = False
        return piece

    def check_not_lost(self) -> None:
        if self._anchor is not None and not self._anchor.is_open:
            raise self.explained(Disconnected("its connection ended while the run was waiting"))

    def note_private_state(self) -> None:
        self._holds_private_state = True

    def request(self, header: wire.Header, values: Sequence[Any] = ()) -> "PendingReply":
        facts = self.facts()
        header["guest"] = facts["guest"]
        if self._forgotten:
            header["forget"] = [self._forgotten.pop() for _ in range(len(self._forgotten))]
        call = PendingReply(self, self._lane())
        check = functools.partial(wire.check_size, most_bytes=facts["most_bytes"], who=self.name)
        try:
            if not (self._settings.only_grpc or facts["only_grpc"]):
                upgrade(call.lane, self._address, self._owner.host, self._settings)
            call.lane.send(header, values, check)
        except BaseException as error:
            call.cancel()
            raise self.explained(error) from None
        return call

    def _lane(self) -> GrpcStream:
        try:
            return self._idle.pop()
        except IndexError:
            self._lanes.add(lane := GrpcStream(self._address, self._settings))
            return lane

    def release(self, lane: GrpcStream, reusable: bool) -> None:
        if reusable and lane in self._lanes:
            self._idle.append(lane)
        else:
            self._lanes.discard(lane)
            lane.close()

    def explained(self, error: BaseException) -> BaseException:
        if not isinstance(error, Disconnected):
            return error
        if self._owner.context.closed:
            return self._owner.why_closed()
        return unavailable(self.name, self._address, error)

    def close(self) -> None:
        streams, self._lanes, self._idle = [*self._lanes, self._anchor], set(), []
        for stream in filter(None, streams):
            stream.close()


class PendingReply:
    """A request on its way."""

    def __init__(self, link: Link, lane: GrpcStream) -> None:
        self._link, self.lane, self.task = link, lane, link.name
        self._finished = False
        self.ops: dict[str, Operation] = {}
        self.trace: Any = None  # A RunMetadata, for a run whose reply ends with its timings.

    def reply(self) -> tuple[wire.Header, list[Any]]:
        try:
            header, values = self.lane.receive()
        except BaseException as error:
            self.cancel()
            raise self._link.explained(error) from None
        self._finished = True
        self._link.release(self.lane, reusable=True)
        raise_if_failed(header, self.ops)
        return header, values

    def result(self) -> list[Any]:
        values = self.reply()[1]
        if self.trace is not None:
            self.trace.ParseFromString(values.pop().item())
        return values

    def cancel(self) -> None:
        if not self._finished:
            self._link.release(self.lane, reusable=False)


class RemotePiece:
    """Sent once, and then run by number."""

    def __init__(self, link: Link, number: int, program: Program, assignment: Assignment) -> None:
        self.link, self.number = link, number
        self._program, self._assignment = program, assignment
        self._ops = shipping.ops_of(program)
        self.has_state = any(
            step.variables or any(tensor.dtype is dtypes.resource for tensor in step.op.inputs)
            for step in program.steps
        )
        self._loaded_in: str | None = None
        self._loading = threading.Lock()

    def start(self, values: Sequence[Any], timeout: float | None, trace: Any) -> PendingReply:
        if self._loaded_in != (guest := self.link.facts()["guest"]):
            with self._loading:
                if self._loaded_in != guest:
                    self._load()
                    self._loaded_in = guest
        request = {"do": "run", "piece": self.number, "timeout": timeout}
        if trace is not None:
            request["traced"] = True
        call = self.link.request(request, values)
        call.ops, call.trace = self._ops, trace
        return call

    def _load(self) -> None:
        description, graph_def = shipping.write_piece(self._program, self._assignment)
        request = {"do": "load", "piece": self.number, "description": description}
        call = self.link.request(request, [np.array(graph_def, object)])
        call.ops = self._ops
        call.result()
        if any(map(_is_private_resource, self._ops.values())):
            self.link.note_private_state()


def _is_private_resource(op: Operation) -> bool:
    makes_one = any(output.dtype.base_dtype is dtypes.resource for output in op.outputs)
    return makes_one and not op.inputs and not op.attrs.get("shared_name")
