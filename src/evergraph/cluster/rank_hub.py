"""The hub, in rank 0's process: it says when every rank has asked for a collective, or one is gone.

Gloo and NCCL need all ranks to make the same calls in one order with the same sizes. Otherwise, or
if a rank dies, they hang or abort. So each rank first asks here, in lines of JSON:

    ["hello", rank, size]        once; the hub answers ["all here"]
    ["ask", name, details]       when all have, the hub says ["go", name, each rank's details]
    ["tell", key, value]         passed on to all; how the libraries learn each other's addresses
    ["lost", reason]             the hub's last word
"""

import contextlib
import json
import os
import socket
import threading
import time
import weakref
from collections import defaultdict
from typing import Any

from evergraph.base.messages import notice
from evergraph.cluster.threads import in_background

_LONGEST_LINE = 1 << 26
_REMINDER_SECONDS = 60
_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


class JsonLines:
    def __init__(self, connection: socket.socket, timeout: float) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # The system answers keep-alives, so a rank that is only busy is not taken for cut off.
        pause = min(max(int(timeout / 4), 1), 30000)
        limits = {"KEEPIDLE": pause, "KEEPINTVL": pause, "KEEPCNT": 3, "USER_TIMEOUT": pause * 4000}
        for name, value in limits.items():
            if option := getattr(socket, f"TCP_{name}", None):
                connection.setsockopt(socket.IPPROTO_TCP, option, value)
        self.socket, self._reader = connection, connection.makefile("rb")
        _sockets.add(connection)

    def send(self, *message: Any) -> None:
        """A broken connection is for the thread that reads it to report."""
        with contextlib.suppress(OSError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """None once the connection has ended."""
        try:
            return json.loads(self._reader.readline(_LONGEST_LINE))
        except (OSError, ValueError):
            return None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


def _disown() -> None:
    """A forked child, such as a data loader, would keep a dead rank's connection open."""
    for each in list(_sockets):
        with contextlib.suppress(OSError):
            os.close(each.detach())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def named(ranks: Any) -> str:
    return ", ".join(f"rank {rank}" for rank in sorted(ranks))


def gone(rank: int) -> str:
    return f"rank {rank} has exited, died or been cut off"


class Hub:
    def __init__(self, host: str, port: int, size: int, timeout: float, patience: float) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=size)
        self._listener.settimeout(0.2)
        _sockets.add(self._listener)
        self.port = self._listener.getsockname()[1]
        self._ranks, self._timeout = set(range(size)), timeout
        self._lines: dict[int, JsonLines] = {}
        self._asked: dict[str, dict[int, Any]] = defaultdict(dict)
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._last_word = ""
        in_background(self._watch, time.monotonic() + patience)

    def _watch(self, deadline: float) -> None:
        with self._listener:
            while missing := self._ranks - set(self._lines):
                if time.monotonic() > deadline:
                    return self._end(f"{named(missing)} did not start in time")
                with contextlib.suppress(OSError):
                    in_background(self._serve, JsonLines(self._listener.accept()[0], self._timeout))
        before: list[tuple[str, dict[int, Any]]] = []
        while not self._ended.wait(_REMINDER_SECONDS):
            with self._lock:
                for name, asked in before:
                    if missing := self._ranks - set(asked):
                        notice(f"{name} is waiting for {named(missing)}")
                before = list(self._asked.items())

    def _serve(self, line: JsonLines) -> None:
        hello = line.receive()
        with self._lock:
            free = self._ranks - set(self._lines)
            if hello not in [["hello", rank, len(self._ranks)] for rank in free]:
                line.send("lost", f"rank 0 awaits no process that says {hello!s:.80}")
                return line.close()
            self._lines[rank := hello[1]] = line
            if self._last_word:
                line.send("lost", self._last_word)
            elif len(free) == 1:
                self._tell_all("all here")
        while message := line.receive():
            kind, name, details = message
            with self._lock:
                if kind == "tell":
                    self._tell_all(*message)
                    continue
                (asked := self._asked[name])[rank] = details
                if len(asked) == len(self._ranks):
                    del self._asked[name]
                    self._tell_all("go", name, [asked[each] for each in sorted(asked)])
        self._end(gone(rank))

    def _tell_all(self, *message: Any) -> None:
        # Rank 0 hears last, because it may exit as soon as it has.
        for rank in sorted(self._lines, reverse=True):
            self._lines[rank].send(*message)

    def _end(self, reason: str) -> None:
        with self._lock:
            if not self._last_word:
                self._last_word = reason
                self._tell_all("lost", reason)
                self._ended.set()
