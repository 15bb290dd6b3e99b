"""Gives a stream that has proved busy a shortcut, and one with large tensors a gloo pair.

Each takes two requests: an offer, and then a decision that both ends act on. Where a firewall lets
only the task's own port through, everything stays on gRPC.
"""

from collections.abc import Callable

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.cluster import addresses, gloo_pairs, wire
from evergraph.cluster.settings import PREFIX, Settings
from evergraph.cluster.shortcut import Invitation, Shortcut
from evergraph.cluster.threads import NATIVE_WORK
from evergraph.cluster.transport import GrpcStream

_MESSAGES_BEFORE_SHORTCUT = 8
_LARGE_MESSAGES_BEFORE_PAIRING = 3

_failed: set[tuple[str, Callable[..., bool]]] = set()


def upgrade(stream: GrpcStream, address: str, own_host: str | None, settings: Settings) -> None:
    """The caller's side. `own_host` is None for a client that has no server."""
    line = stream.line
    if line.shortcut is None and line.messages >= _MESSAGES_BEFORE_SHORTCUT:
        attempt = _take_shortcut
    elif line.pair is None and line.large_messages >= _LARGE_MESSAGES_BEFORE_PAIRING:
        if not gloo_pairs.is_allowed(settings):
            return
        attempt = _make_pair
    else:
        return
    if (address, attempt) not in _failed and not attempt(stream, address, own_host, settings):
        _failed.add((address, attempt))
        notice(
            f"a faster connection to {address} could not be made, so gRPC carries that traffic; "
            f"{PREFIX}ONLY_GRPC=1 skips the attempt"
        )


def _exchange(stream: GrpcStream, request: wire.Header) -> wire.Header:
    stream.send(request)
    return stream.receive()[0]


def _take_shortcut(
    stream: GrpcStream, address: str, own_host: str | None, settings: Settings
) -> bool:
    offer = _exchange(stream, {"do": "offer shortcut"})
    if "error" in offer:
        return False
    shortcut = Shortcut.dial(addresses.split(address)[0], offer["port"], offer["secret"])
    reply = _exchange(stream, {"do": "take shortcut", "connected": shortcut is not None})
    if shortcut and reply.get("connected"):
        stream.line.take(shortcut)
    return stream.line.shortcut is not None


def _make_pair(stream: GrpcStream, address: str, own_host: str | None, settings: Settings) -> bool:
    host = _gloo_host(own_host, addresses.split(address)[0])
    pair = gloo_pairs.GlooPair(host, 0, settings.timeout)
    reply = _exchange(stream, {"do": "offer pair", "offer": pair.offer(), "host": host})
    pair.accept(reply.get("offer", {}))
    if _exchange(stream, {"do": "take pair", "connected": pair.is_connected()}).get("connected"):
        stream.line.pair = pair
    return stream.line.pair is not None


def _gloo_host(own: str | None, peer: str) -> str:
    unknown = own is None or addresses.is_wildcard(own)
    return addresses.facing(peer) if unknown else addresses.numeric(str(own))


class Upgrader:
    """The server's side of one stream."""

    def __init__(self, line: wire.Line, host: str, settings: Settings) -> None:
        self._line, self._host, self._settings = line, host, settings
        self._pair: gloo_pairs.GlooPair | None = None
        self._invitation: Invitation | None = None
        self._agreed: Shortcut | None = None

    def answer(self, request: wire.Header) -> wire.Header:
        handlers = {
            "offer shortcut": self._offer_shortcut,
            "take shortcut": self._take_shortcut,
            "offer pair": self._offer_pair,
            "take pair": self._take_pair,
        }
        return handlers[request["do"]](request)

    def _check_allowed(self, has_one: object) -> None:
        if self._settings.only_grpc or has_one:
            raise errors.FailedPreconditionError.of("This stream takes no further connection.")

    def _offer_shortcut(self, request: wire.Header) -> wire.Header:
        self._check_allowed(self._invitation)
        self._invitation = Invitation(addresses.numeric(self._host))
        return {"port": self._invitation.port, "secret": self._invitation.secret}

    def _take_shortcut(self, request: wire.Header) -> wire.Header:
        if self._invitation and request["connected"]:
            self._agreed = self._invitation.admit()
        self._withdraw_invitation()
        return {"connected": self._agreed is not None}

    def after_reply(self) -> None:
        if self._agreed:
            self._line.take(self._agreed)
            self._agreed = None

    def _offer_pair(self, request: wire.Header) -> wire.Header:
        self._check_allowed(self._pair or not gloo_pairs.is_allowed(self._settings))
        self._pair = gloo_pairs.GlooPair(
            _gloo_host(self._host, request["host"]), 1, self._settings.timeout
        )
        self._pair.accept(request["offer"])
        return {"offer": self._pair.offer()}

    def _take_pair(self, request: wire.Header) -> wire.Header:
        if request["connected"] and self._pair and self._pair.is_connected():
            self._line.pair = self._pair
        return {"connected": self._line.pair is not None}

    def _withdraw_invitation(self) -> None:
        if self._invitation:
            self._invitation.close()

    def close(self) -> None:
        """Frees the threads and sockets now: a server may go a long while without a collection."""
        self._withdraw_invitation()
        with NATIVE_WORK:
            self._pair = self._line.pair = self._line.shortcut = None
