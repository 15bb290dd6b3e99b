"""Answers the requests that reach a task."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.base import dtypes, errors
from evergraph.cluster import everywhere, shipping, wire
from evergraph.cluster.contexts import CALLER
from evergraph.cluster.rounds import LocalPiece
from evergraph.cluster.sweeping import Sweeper
from evergraph.cluster.task import Task, session_lost
from evergraph.cluster.task_session import SessionName, TaskSession
from evergraph.cluster.threads import REPLYING
from evergraph.cluster.upgrades import Upgrader
from evergraph.formats import protos
from evergraph.graph import Tensor
from evergraph.ops.control.list_value import TensorList
from evergraph.ops.values import torch_dtype

Reply = tuple[wire.Header, Sequence[Any]]

_TRAVELLING = (torch.Tensor, np.ndarray, TensorList, wire.Handle, type(None))


class _Loaded(NamedTuple):
    run: LocalPiece
    input_types: list[Any]
    output_names: list[str]


class _Guest(NamedTuple):
    session: TaskSession
    pieces: dict[int, _Loaded]


class Service:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.guests: dict[str, _Guest] = {}
        self._sweeper = Sweeper()

    def converse(self, line: wire.Line, is_there: Callable[[], bool]) -> Iterator[bytes]:
        CALLER.is_there = is_there
        conversation = _Conversation(self, line)
        try:
            while True:
                yield from conversation.answer_next()
        finally:
            conversation.end()
            if conversation.opened:
                self._sweeper.sweep_soon()


class _Conversation:
    """One stream. A session that it opened ends with it."""

    def __init__(self, service: Service, line: wire.Line) -> None:
        self._task, self._guests, self._line = service.task, service.guests, line
        self.opened: list[str] = []
        self._upgrader = Upgrader(line, self._task.host, self._task.settings)

    def answer_next(self) -> Iterator[bytes]:
        message = self._line.receive()
        with REPLYING:
            yield from self._reply_frames(*message)
            self._line.finish_sending()
        self._upgrader.after_reply()

    def _reply_frames(self, request: wire.Header, values: list[Any]) -> list[bytes]:
        try:
            reply = self._answer(request, values)
        except Exception as error:
            reply = _failure(error, self._task.name), ()
        return self._line.frames(*reply)

    def _answer(self, request: wire.Header, values: list[Any]) -> Reply:
        self._check_addressee(request.get("task"))
        if handler := self._HANDLERS.get(request["do"]):
            return handler(self, request, values)
        return self._upgrader.answer(request), ()

    def end(self) -> None:
        self._upgrader.close()
        for key in self.opened:
            self._guests.pop(key).session.close()

    def _check_addressee(self, name: str | None) -> None:
        if name is not None and name != self._task.name:
            raise errors.InvalidArgumentError.of(
                f"The server at {self._task.cluster[self._task.name]} is {self._task.name}, not "
                f"{name}. Give every task the same ClusterSpec, and check its job and index."
            )

    def _guest(self, request: wire.Header) -> _Guest:
        if (guest := self._guests.get(request["guest"])) is None:
            raise session_lost(self._task.name, "has restarted or lost touch")
        for number in request.get("forget", ()):
            guest.pieces.pop(number, None)
        return guest

    def _open(self, request: wire.Header, values: list[Any]) -> Reply:
        session_key, client, isolated = request["session"]
        name = SessionName(str(session_key), str(client), bool(isolated))
        session = TaskSession(self._task, name, trusted=False)
        self._guests[key := secrets.token_hex(8)] = _Guest(session, {})
        self.opened.append(key)
        return session.facts() | {"guest": key}, ()

    def _facts(self, request: wire.Header, values: list[Any]) -> Reply:
        facts = self._guest(request).session.facts_of(request["of"])
        return {name: facts[name] for name in ("devices", "has_folders")}, ()

    def _load(self, request: wire.Header, values: list[Any]) -> Reply:
        guest = self._guest(request)
        program, assignment = shipping.read_piece(request["description"], values[0].item())
        tensors = program.tensors
        guest.pieces[request["piece"]] = _Loaded(
            guest.session.prepare(program, assignment),
            [_value_type(tensors.get(slot)) for slot in program.inputs],
            [tensors[slot].name if slot in tensors else f"{slot}" for slot in program.outputs],
        )
        return {}, ()

    def _run(self, request: wire.Header, values: list[Any]) -> Reply:
        session, pieces = self._guest(request)
        piece, state = pieces[request["piece"]], session.state
        # Compiled code takes the types of its inputs on trust.
        if [getattr(value, "dtype", None) for value in values] != piece.input_types:
            raise errors.InvalidArgumentError.of("The values sent do not fit the piece's inputs.")
        inputs = [state.resolve(x) if type(x) is wire.Handle else x for x in values]
        trace = protos.RunMetadata() if "traced" in request else None
        results = [
            value if isinstance(value, _TRAVELLING) else state.handle_for(value, name)
            for value, name in zip(piece.run(inputs, request["timeout"], trace), piece.output_names)
        ]
        if trace is not None:
            results.append(np.array(trace.SerializeToString(), object))
        return {}, results

    def _reset(self, request: wire.Header, values: list[Any]) -> Reply:
        self._task.reset(request["containers"])
        return {}, ()

    def _reset_everywhere(self, request: wire.Header, values: list[Any]) -> Reply:
        deadline = request["timeout"] and time.monotonic() + request["timeout"]
        everywhere.reset(self._task, request["containers"], request["filters"], deadline)
        return {}, ()

    def _initialized(self, request: wire.Header, values: list[Any]) -> Reply:
        return {"names": self._task.initialized(request["names"])}, ()

    def _initialized_anywhere(self, request: wire.Header, values: list[Any]) -> Reply:
        found = everywhere.find_initialized(self._task, request["tasks"], request["names"])
        return {"found": found}, ()

    _HANDLERS: dict[str, Callable[..., Reply]] = {
        "open": _open,
        "load": _load,
        "run": _run,
        "facts": _facts,
        "reset": _reset,
        "reset everywhere": _reset_everywhere,
        "initialized": _initialized,
        "initialized anywhere": _initialized_anywhere,
    }


def _value_type(tensor: Tensor | None) -> Any:
    if tensor is None or tensor.dtype.kind == "o":
        return None
    is_string = tensor.dtype.base_dtype is dtypes.string
    return np.dtype(object) if is_string else torch_dtype(tensor.dtype)


def _failure(error: Exception, task: str) -> wire.Header:
    if not isinstance(error, errors.OpError):
        error = errors.InvalidArgumentError.of(
            f"{task} cannot carry out the request: {type(error).__name__}: {error}"
        )
    # The caller adds the op and the user's line, which only it knows.
    message = error.message.partition("\n\t [[node ")[0]
    return {"error": error.error_code, "message": message, "op": error.op and error.op.name}
