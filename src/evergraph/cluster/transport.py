"""gRPC: one method, a stream of frames each way, with keep-alives, the token and TLS."""

import atexit
import hmac
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evergraph.base import errors, threads
from evergraph.cluster import wire
from evergraph.cluster.gloo_pairs import PairBroken
from evergraph.cluster.settings import PREFIX, Settings
from evergraph.cluster.threads import NATIVE_WORK, REPLYING, in_background

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its failures reach the user as errors.

import grpc

SERVICE, METHOD = "evergraph.Task", "Converse"
_TOKEN_KEY = "evergraph-token-bin"
_REFUSALS = {
    grpc.StatusCode.UNAUTHENTICATED: errors.UnauthenticatedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgumentError,
}
_LAST_REPLY_SECONDS, _EXIT_SECONDS = 1, 10

_channels: dict[tuple[str, Settings], Any] = {}
_streams: "weakref.WeakSet[GrpcStream]" = weakref.WeakSet()
_streams_lock = threading.RLock()
_servers: list[Any] = []
_inherited: list[Any] = []


class Disconnected(Exception):
    """The other end cannot be reached. The text is gRPC's or gloo's reason."""


def _options(settings: Settings) -> list[tuple[str, int]]:
    # Pings are answered outside Python, so a task that is merely busy is never taken for silent.
    between, answer = int(settings.timeout * 200), int(settings.timeout * 700)
    return [
        ("grpc.max_receive_message_length", wire.FRAME_BYTES),
        ("grpc.keepalive_time_ms", between),
        ("grpc.keepalive_timeout_ms", answer),
        ("grpc.http2.ping_timeout_ms", answer),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 4 * wire.FRAME_BYTES),
        ("grpc.so_reuseport", 0),
    ]


def _channel(address: str, settings: Settings) -> Any:
    if (found := _channels.get((address, settings))) is None:
        if settings.tls:
            credentials = grpc.ssl_channel_credentials(*settings.tls)
            found = grpc.secure_channel(f"dns:///{address}", credentials, _options(settings))
        else:
            found = grpc.insecure_channel(f"dns:///{address}", _options(settings))
        _channels[address, settings] = found
    return found


class GrpcStream:
    """The calling end. One thread uses it at a time, and any may close it."""

    def __init__(self, address: str, settings: Settings) -> None:
        self._key, self._pid = (address, settings), os.getpid()
        self._channel = _channel(address, settings)
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call = self._channel.stream_stream(f"/{SERVICE}/{METHOD}")(
            iter(self._outgoing.get, None), metadata=[(_TOKEN_KEY, settings.token)]
        )
        self.line = wire.Line(self._call, self._call, settings.most_bytes)
        with _streams_lock:
            _streams.add(self)

    @property
    def is_open(self) -> bool:
        return self._pid == os.getpid() and self._call.is_active()

    def send(
        self,
        header: wire.Header,
        values: Sequence[Any] = (),
        check: Callable[[int], None] | None = None,
    ) -> None:
        try:
            for frame in self.line.frames(header, values, check):
                self._outgoing.put(frame)
        except (EOFError, PairBroken) as error:
            raise Disconnected(error) from None

    def receive(self) -> tuple[wire.Header, list[Any]]:
        try:
            message = self.line.receive()
            self.line.finish_sending()
            return message
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
        except (EOFError, PairBroken, wire.Malformed) as error:
            code, details = None, str(error) or "the stream ended"
        if code in _REFUSALS:
            raise _REFUSALS[code].of(f"The task at {self._key[0]} refused a request. {details}")
        if code is not grpc.StatusCode.CANCELLED and _channels.get(self._key) is self._channel:
            _channels.pop(self._key, None)  # A new one connects at once, with no backing off.
        raise Disconnected(details)

    def ask(self, header: wire.Header, seconds: float) -> wire.Header:
        """For a request that should be answered at once; the stream is closed if it is not."""
        timer = threading.Timer(seconds, self.close)
        timer.daemon = True
        timer.start()
        try:
            self.send(header)
            return self.receive()[0]
        except Disconnected:
            if timer.finished.is_set() or not timer.is_alive():
                raise Disconnected(f"no answer in {seconds:.3g} s") from None
            raise
        finally:
            timer.cancel()

    def close(self) -> None:
        if self._pid != os.getpid():  # A forked child must not end its parent's connections.
            return
        self._call.cancel()
        if self.line.shortcut:
            self.line.shortcut.cut()
        self._outgoing.put(None)


class _Threads:
    """A daemon thread for each stream: a pool would hold up exit, and run out under long waits."""

    @staticmethod
    def submit(serve: Callable[..., Any], *args: Any) -> Any:
        def work() -> None:
            with NATIVE_WORK:  # To the very end, when the stream's tensors are freed.
                serve(*args)

        return in_background(work)


Conversation = Callable[[wire.Line, Callable[[], bool]], Iterator[bytes]]


def listen(address: str, settings: Settings, converse: Conversation) -> tuple[Any, int]:
    """A server that has yet to be started, and its port."""

    def handle(frames: Iterator[bytes], call: Any) -> Iterator[bytes]:
        offered = dict(call.invocation_metadata()).get(_TOKEN_KEY, b"")
        if settings.token and not hmac.compare_digest(offered, settings.token):
            call.abort(grpc.StatusCode.UNAUTHENTICATED, f"{PREFIX}TOKEN is missing or differs.")
        try:
            yield from converse(wire.Line(frames, call, settings.most_bytes), call.is_active)
        except wire.Malformed as error:
            call.abort(grpc.StatusCode.INVALID_ARGUMENT, f"It is malformed: {str(error)[:200]}")
        except errors.ResourceExhaustedError as error:
            call.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, error.message)
        except (EOFError, PairBroken, grpc.RpcError):
            return

    methods = {METHOD: grpc.stream_stream_rpc_method_handler(handle)}
    handlers = [grpc.method_handlers_generic_handler(SERVICE, methods)]
    server = grpc.server(_Threads(), handlers, options=_options(settings))
    if tls := settings.tls:
        credentials = grpc.ssl_server_credentials([(tls.key, tls.certificate)], tls.authority, True)
        port = server.add_secure_port(address, credentials)
    else:
        port = server.add_insecure_port(address)
    _servers.append(server)
    return server, port


def _disown() -> None:
    """In a forked child. What was the parent's is kept, since dropping it would close it."""
    _inherited.extend([*_channels.values(), *_servers, *_streams])
    _channels.clear()
    _servers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


@atexit.register
def _shut_down() -> None:
    if _servers:
        REPLYING.wait_for_all(_LAST_REPLY_SECONDS)
    threads.exiting.set()  # So that the runs which this ends raise nothing in users' threads.
    with _streams_lock:
        streams = list(_streams)
    for stream in streams:
        stream.close()
    for server in _servers:
        server.stop(None)
    NATIVE_WORK.wait_for_all(_EXIT_SECONDS)
