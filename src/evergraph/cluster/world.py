"""World: the ranks of an all-reduce job, on `torch.distributed`'s gloo or NCCL.

A caller waits in Python, where Ctrl-C and timeouts reach it, until the hub has heard from every
rank. One thread then makes the library's calls, in the order that the hub gives.
"""

import atexit
import datetime
import os
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent import futures
from typing import Any

import torch
import torch.distributed

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.cluster import addresses, gloo_pairs, rank_hub, ranks
from evergraph.cluster.settings import PREFIX, Settings

# Given a process group, a tensor on a device that suits it, and each rank's shape.
Transfer = Callable[[Any, torch.Tensor, list[list[int]]], torch.Tensor]

_START_FACTOR = 10  # Ranks have this many timeouts in which to start.
_POLL_SECONDS, _REMINDER_SECONDS, _EXIT_SECONDS = 0.05, 10, 10
_joined: list["World"] = []


class _Lost(Exception):
    """The job cannot go on."""


class World:
    def __init__(self, place: ranks.Place) -> None:
        self.place, self.rank, self.size = place, place.rank, place.size
        self.hosts = [socket.gethostname()]
        self._settings, self._pid = Settings.from_environment(), os.getpid()
        self._waiting: dict[str, deque[tuple[Any, ...]]] = defaultdict(deque)
        self._lock = threading.Lock()
        self._connected: futures.Future[None] = futures.Future()
        self._failure = ""
        self._line: Any = None
        self._backlog: deque[Any] = deque()
        self._told: dict[str, bytes] = {}
        self._groups: dict[Any, Any] = {}
        self._thread = threading.Thread(target=self._work, name="evergraph ranks", daemon=True)
        if self.size == 1:
            self._connected.set_result(None)
            return
        if not gloo_pairs.is_allowed(self._settings):
            raise errors.FailedPreconditionError.of(
                "All-reduce training needs torch.distributed's gloo, whose ports cannot check a "
                f"token or use TLS. Unset {PREFIX}TOKEN, TLS_* and ONLY_GRPC for this job, and "
                "run it on a network that you trust."
            )
        self._thread.start()

    def wait_until_connected(self, check: Callable[[], None] = lambda: None) -> None:
        _awaited(self._connected, check)

    def exchange(
        self, name: str, tensor: torch.Tensor, agreed: str, transfer: Transfer,
        check: Callable[[], None],
    ) -> torch.Tensor:  # fmt: skip
        """Waits for every rank to give that `name`, with the same text as `agreed`."""
        if self._pid != os.getpid():
            raise errors.FailedPreconditionError.of("A forked child is not one of the ranks.")
        self.wait_until_connected(check)
        outcome: futures.Future[torch.Tensor] = futures.Future()
        details = [agreed, list(tensor.shape), _gpu_name(tensor.device)]
        with self._lock:
            if self._failure:
                raise self._error()
            self._waiting[name].append((details, tensor, transfer, outcome))
            if len(self._waiting[name]) == 1:
                self._line.send("ask", name, details)
        return _awaited(outcome, check)

    def _error(self) -> errors.OpError:
        # Not UnavailableError, on which a monitored session would try again for ever.
        return errors.UnknownError.of(f"This job's ranks cannot go on: {self._failure}.")

    def _work(self) -> None:
        try:
            self._connect()
            self._connected.set_result(None)
            while True:
                self._carry_out(*(self._backlog.popleft() if self._backlog else self._next("go")))
        except Exception as error:
            reason = str(error)
        self._groups.clear()  # Closing their connections frees the ranks still in a call.
        reason = self._failure or self._hubs_word() or reason
        with self._lock:
            self._failure = reason
            outcomes = [each[-1] for line in self._waiting.values() for each in line]
        for outcome in (self._connected, *outcomes):
            if not outcome.done():
                outcome.set_exception(self._error())
        if self._line:
            self._line.close()

    def _hubs_word(self) -> str:
        """Gloo names an address at best; the hub knows which rank went first."""
        if self._line:
            self._line.socket.settimeout(_EXIT_SECONDS / 2)
            started = time.monotonic()
            while (message := self._line.receive()) and message[0] != "lost":
                pass
            if message or time.monotonic() < started + _EXIT_SECONDS / 2:
                return message[1] if message else rank_hub.gone(0)
        return ""

    def _next(self, kind: str) -> list[Any]:
        while True:
            found, *message = self._line.receive() or ["lost", rank_hub.gone(0)]
            if found == "lost":
                self._failure = self._failure or message[0]
                raise _Lost
            if found == "tell":
                self._told[message[0]] = bytes.fromhex(message[1])
            if found == kind:
                return message
            if found == "go":
                self._backlog.append(message)

    def _connect(self) -> None:
        place, timeout = self.place, self._settings.timeout
        host, port, patience = addresses.numeric(place.host), place.port, _START_FACTOR * timeout
        if self.rank == 0:
            host = addresses.numeric(self._settings.listen or host)
            try:
                port = rank_hub.Hub(host, port, self.size, timeout, patience).port
            except OSError as error:
                raise _Lost(f"rank 0 cannot listen on port {port} of {host} ({error})") from None
            if addresses.is_wildcard(host):
                host = addresses.numeric(place.host)
        if not place.port:
            port = ranks.port_through_torchrun(place, port or None, patience)
        self._line = rank_hub.JsonLines(_dial(host, port, patience), timeout)
        self._line.send("hello", self.rank, self.size)
        self._next("all here")
        store = self._store("hosts")
        store.set(str(self.rank), self.hosts[0].encode())
        self.hosts = [store.get(str(rank)).decode() for rank in range(self.size)]
        self._group()

    def _store(self, prefix: str) -> Any:
        """Its keys go through the hub, so that no store listens anywhere."""
        world = self

        class Store(torch.distributed.Store):
            def set(self, key: str, value: Any) -> None:
                with world._lock:
                    world._line.send("tell", f"{prefix}/{key}", bytes(value).hex())

            def wait(self, keys: list[str], timeout: Any = None) -> None:
                while any(f"{prefix}/{key}" not in world._told for key in keys):
                    world._next("tell")

            def get(self, key: str) -> bytes:
                self.wait([key])
                return world._told[f"{prefix}/{key}"]

        return Store()

    def _group(self, name: str = "gloo") -> Any:
        if name not in self._groups:
            library: Any = torch.distributed
            kind = library.ProcessGroupGloo if name == "gloo" else library.ProcessGroupNCCL
            if name == "gloo":
                options = kind._Options()
                options._devices = [kind.create_device(hostname=self._line.socket.getsockname()[0])]
                options._threads = 1
            else:
                options = kind.Options()
            options._timeout = datetime.timedelta(seconds=self._settings.timeout)
            store = self._store(name)  # Kept, since the group holds only its native half.
            self._groups[name] = kind(store, self.rank, self.size, options), store
        return self._groups[name][0]

    def _carry_out(self, name: str, details: list[Any]) -> None:
        _, tensor, transfer, outcome = self._waiting[name][0]
        agreed, shapes, gpus = zip(*details)
        result: Any
        if odd := [rank for rank, each in enumerate(agreed) if each != agreed[0]]:
            result = errors.FailedPreconditionError.of(
                f"Mismatched tensors for {name}: rank 0 gives {agreed[0]}, but rank {odd[0]} "
                f"gives {agreed[odd[0]]}."
            )
        elif all(gpus) and len(set(gpus)) == self.size:  # NCCL needs a GPU for each rank.
            with torch.cuda.device(tensor.device):
                result = transfer(self._group(" ".join(gpus)), tensor, list(shapes))
        else:
            result = transfer(self._group(), tensor.cpu(), list(shapes))
            result = result.to(tensor.device)
        with self._lock:
            (line := self._waiting[name]).popleft()
            if line:
                self._line.send("ask", name, line[0][0])
            else:
                del self._waiting[name]
        (outcome.set_exception if odd else outcome.set_result)(result)

    def close(self) -> None:
        """Waits for the thread: one that comes out of gloo during exit aborts the process."""
        if self._line and self._pid == os.getpid():
            self._failure = self._failure or "Horovod has been shut down"
            self._line.close()
            self._thread.join(_EXIT_SECONDS)


def _gpu_name(device: torch.device) -> str:
    if device.type != "cuda" or not torch.distributed.is_nccl_available():
        return ""
    return str(torch.cuda.get_device_properties(device).uuid)


def _dial(host: str, port: int, patience: float) -> socket.socket:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < patience:
        try:
            connection = socket.create_connection((host, port), _REMINDER_SECONDS)
            connection.settimeout(None)
            return connection
        except OSError:
            if waited > _REMINDER_SECONDS:
                notice(f"waiting for rank 0 at {addresses.joined(host, port)}")
            time.sleep(_POLL_SECONDS)
    raise _Lost(f"rank 0 did not start in time at {addresses.joined(host, port)}")


def _awaited(outcome: futures.Future[Any], check: Callable[[], None]) -> Any:
    while True:
        try:
            return outcome.result(_POLL_SECONDS)
        except futures.TimeoutError:
            check()


def join(place: ranks.Place) -> World:
    """A process has one World. It connects in the background."""
    if not _joined or _joined[0].place != place:
        leave()
        _joined.append(World(place))
    return _joined[0]


def joined() -> World | None:
    return _joined[0] if _joined else None


@atexit.register
def leave() -> None:
    if _joined:
        _joined.pop().close()
