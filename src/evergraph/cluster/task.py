"""Task: what a server holds for all its sessions."""

import collections
import itertools
import os
import secrets
import threading
from typing import Any, Protocol

from evergraph.base import errors
from evergraph.cluster import addresses
from evergraph.cluster.settings import Settings
from evergraph.cluster.wire import Handle
from evergraph.ops.state.cell import Cell
from evergraph.runtime import thread_counts
from evergraph.runtime.context import Store
from evergraph.runtime.placement import Placement

# Most handles name a lasting resource. One that a run makes is kept until this many more are made.
_HANDLES_KEPT = 16


class Member(Protocol):
    def close(self, reason: errors.OpError | None = None) -> None: ...


class SessionState:
    """What one session keeps on a task, whichever tasks it comes through."""

    def __init__(self, task: str) -> None:
        self.own = Store()
        self.members: set[Member] = set()
        self._task = task
        self._lent: dict[str, collections.deque[tuple[int, Any]]] = {}
        self._numbers = itertools.count()

    def handle_for(self, item: Any, site: str) -> Handle:
        kept = self._lent.setdefault(site, collections.deque(maxlen=_HANDLES_KEPT))
        number = next((number for number, each in list(kept) if each is item), None)
        if number is None:
            kept.append((number := next(self._numbers), item))
        return Handle(self._task, site, number)

    def resolve(self, handle: Handle) -> Any:
        if handle.task != self._task:
            return handle
        for number, item in list(self._lent.get(handle.site, ())):
            if number == handle.number:
                return item
        raise errors.NotFoundError.of(f"The resource of {handle.site} is gone from {self._task}.")


class Task:
    def __init__(self, name: str, cluster: dict[str, str], config: Any, settings: Settings) -> None:
        self.name, self.cluster, self.config, self.settings = name, cluster, config, settings
        self.host = settings.listen or addresses.split(cluster[name])[0]
        self.placement = Placement(config, name)
        thread_counts.follow(config)
        self.store = Store()
        self.pid = os.getpid()
        # A restart or a reset changes it, and so tells a session that its state is gone.
        self.incarnation = secrets.token_hex(8)
        self._sessions: dict[str, SessionState] = {}
        self._lock = threading.RLock()

    def join(self, session: str, member: Member) -> SessionState:
        with self._lock:
            state = self._sessions.setdefault(session, SessionState(self.name))
            state.members.add(member)
            return state

    def leave(self, session: str, member: Member) -> None:
        with self._lock:
            state = self._sessions[session]
            state.members.discard(member)
            if state.members:
                return
            del self._sessions[session]
        state.own.clear()

    def reset(self, containers: list[str]) -> None:
        """As in TensorFlow, this ends every session, and no name means the default container."""
        with self._lock:
            self.incarnation = secrets.token_hex(8)
            members = [each for state in self._sessions.values() for each in state.members]
        for member in members:
            member.close(session_lost(self.name, "was reset by Session.reset"))
        chosen = set(containers or [""])
        self.store.clear(lambda key: key[0] in chosen)

    def initialized(self, names: list[str]) -> list[str]:
        cells = (each for each in list(self.store.items.values()) if isinstance(each, Cell))
        return sorted({cell.name for cell in cells if cell.is_initialized}.intersection(names))

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "cluster": self.cluster,
            "incarnation": self.incarnation,
            "devices": [(each.name, each.device_type) for each in self.placement.list_devices()],
            "config": self.config.SerializeToString().hex(),
            "has_folders": bool(self.settings.folders),
            "only_grpc": self.settings.only_grpc,
            "most_bytes": self.settings.most_bytes,
        }


def session_lost(task: str, event: str) -> errors.OpError:
    return errors.AbortedError.of(
        f"Session handle is not found: {task} {event}, and no longer has this session's state. "
        "Make a new Session, and restore or initialize the variables."
    )


IN_THIS_PROCESS: list[Task] = []


def local_task(address: str) -> Task | None:
    """The started server of this process that the address means."""
    host, port = addresses.split(address)
    for task in IN_THIS_PROCESS:
        own_host, own_port = addresses.split(task.cluster[task.name])
        if port == own_port and host in (own_host, "localhost", "127.0.0.1"):
            return task if task.pid == os.getpid() else None  # A fork has only a stale copy.
    return None
