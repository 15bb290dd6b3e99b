"""GlooPair: a gloo group of two, which carries the large tensors of one gRPC stream.

The ends swap their addresses over that stream, so no store listens anywhere. Gloo is waited on only
for a transfer that the stream has announced, since a timeout closes a pair for good.
"""

import datetime
import threading
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import torch
import torch.distributed

from evergraph.cluster.settings import Settings
from evergraph.cluster.threads import NATIVE_WORK, in_background

_CONNECT_SECONDS = 5
_CHUNK_BYTES = 8 << 20  # The timeout applies to each, so a slow link is not taken for a dead one.


class PairBroken(Exception):
    pass


def is_allowed(settings: Settings) -> bool:
    """Gloo's ports admit anyone, so a token rules them out."""
    is_built = torch.distributed.is_available() and torch.distributed.is_gloo_available()
    return is_built and not (settings.token or settings.only_grpc)


def _make_store(offered: threading.Event, answered: threading.Event) -> Any:
    class Store(torch.distributed.Store):
        own: dict[str, bytes] = {}
        theirs: dict[str, bytes] = {}

        def set(self, key: str, value: Any) -> None:
            self.own[key] = bytes(value)

        def wait(self, keys: list[str], timeout: Any = None) -> None:
            if not self.own.keys() >= {*keys}:
                offered.set()
                answered.wait(2 * _CONNECT_SECONDS)

        def get(self, key: str) -> bytes:
            self.wait([key])
            return (self.theirs | self.own)[key]

    return Store()


def _chunks(tensors: list[torch.Tensor]) -> Iterator[torch.Tensor]:
    for tensor in tensors:
        if tensor.nbytes <= _CHUNK_BYTES:
            yield tensor
        else:
            yield from tensor.view(-1).split(_CHUNK_BYTES // tensor.itemsize)


class GlooPair:
    """Each end makes one, sends the other its `offer()`, and calls `accept` with the other's."""

    def __init__(self, host: str, rank: int, timeout: float) -> None:
        self._other = 1 - rank
        self._timeout = datetime.timedelta(seconds=timeout)
        self._offered, self._answered = threading.Event(), threading.Event()
        self._store = _make_store(self._offered, self._answered)
        self._sends: list[Any] = []
        self._connecting = in_background(self._connect, host, rank)

    def _connect(self, host: str, rank: int) -> None:
        gloo: Any = torch.distributed.ProcessGroupGloo
        try:
            with NATIVE_WORK:
                options = gloo._Options()
                options._devices = [gloo.create_device(hostname=host)]
                options._timeout = datetime.timedelta(seconds=_CONNECT_SECONDS)
                options._threads = 1
                self._group = gloo(self._store, rank, 2, options)
        finally:
            self._offered.set()

    def offer(self) -> dict[str, str]:
        self._offered.wait()
        return {key: value.hex() for key, value in self._store.own.items()}

    def accept(self, offer: dict[str, str]) -> None:
        self._store.theirs.update({key: bytes.fromhex(value) for key, value in offer.items()})
        self._answered.set()

    def is_connected(self) -> bool:
        """Waits until that is known."""
        self._answered.set()
        try:
            return self._connecting.exception(3 * _CONNECT_SECONDS) is None
        except futures.TimeoutError:  # Not the built-in one before Python 3.11.
            return False

    def send(self, tensors: list[torch.Tensor]) -> None:
        try:
            with NATIVE_WORK:
                self._sends += [self._group.send([x], self._other, 0) for x in _chunks(tensors)]
        except RuntimeError as error:
            raise PairBroken(error) from None

    def finish_sending(self) -> None:
        sends, self._sends = self._sends, []
        self._wait(iter(sends))

    def receive(self, tensors: list[torch.Tensor]) -> None:
        self._wait(self._group.recv([x], self._other, 0) for x in _chunks(tensors))

    def _wait(self, transfers: Iterator[Any]) -> None:
        try:
            with NATIVE_WORK:
                for transfer in list(transfers):
                    transfer.wait(self._timeout)
        except RuntimeError as error:
            raise PairBroken(error) from None
