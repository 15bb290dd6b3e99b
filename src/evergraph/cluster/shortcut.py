"""Shortcut: a TCP connection that carries a busy gRPC stream's messages.

gRPC passes each message through several threads at both ends, which costs more than a small step
does. The stream stays open: it admits the peer and watches for silence, and both end together.
"""

import contextlib
import hmac
import secrets
import socket
from typing import Any

_CONNECT_SECONDS = 3
_SECRET_BYTES = 16
_MOST_CALLERS = 8
_MOST_PARTS = 1024
_GATHERS = hasattr(socket.socket, "sendmsg")


class Shortcut:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._reader = connection.makefile("rb")

    @classmethod
    def dial(cls, host: str, port: int, secret: str) -> "Shortcut | None":
        try:
            connection = socket.create_connection((host, port), _CONNECT_SECONDS)
            connection.sendall(bytes.fromhex(secret))
        except OSError:
            return None
        return cls(connection)

    def send(self, parts: list[Any], size: int) -> None:
        """The parts are contiguous buffers, of that many bytes in all."""
        try:
            sent = self._connection.sendmsg(parts[:_MOST_PARTS]) if _GATHERS else 0
            if sent < size:
                self._connection.sendall(memoryview(b"".join(parts))[sent:])
        except OSError as error:
            raise EOFError(error.strerror) from None

    def fill(self, buffer: bytearray | memoryview) -> None:
        try:
            if self._reader.readinto(buffer) < len(buffer):
                raise EOFError
        except OSError as error:
            raise EOFError(error.strerror) from None

    def cut(self) -> None:
        """Wakes whichever thread is waiting on it."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def __del__(self) -> None:
        self._reader.close()
        self._connection.close()


class Invitation:
    """A port that is open until one caller, who knows the secret, has been let in."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family)
        self.port = self._listener.getsockname()[1]
        self.secret = secrets.token_hex(_SECRET_BYTES)

    def admit(self) -> Shortcut | None:
        self._listener.settimeout(_CONNECT_SECONDS)
        for _ in range(_MOST_CALLERS):
            try:
                connection, _ = self._listener.accept()
            except OSError:
                break
            with contextlib.suppress(OSError):
                connection.settimeout(_CONNECT_SECONDS)
                if hmac.compare_digest(connection.recv(_SECRET_BYTES), bytes.fromhex(self.secret)):
                    return Shortcut(connection)
            connection.close()
        return None

    def close(self) -> None:
        self._listener.close()
