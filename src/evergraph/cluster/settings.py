"""The cluster settings as they stood when a server or a session was made."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evergraph.base import settings

PREFIX = "EVERGRAPH_CLUSTER_"


class Certificates(NamedTuple):
    authority: bytes
    key: bytes
    certificate: bytes


@dataclass(frozen=True)
class Settings:
    token: bytes
    tls: Certificates | None
    timeout: float
    most_bytes: int
    folders: tuple[str, ...]
    listen: str
    only_grpc: bool

    @classmethod
    def from_environment(cls) -> "Settings":
        tls = _certificates()
        only_grpc = settings.CLUSTER_ONLY_GRPC.is_on() or not settings.CLUSTER_GLOO.is_on()
        folders = filter(None, settings.CLUSTER_FOLDERS.get().split(os.pathsep))
        return cls(
            token=os.fsencode(settings.CLUSTER_TOKEN.get()),
            tls=tls,
            timeout=settings.CLUSTER_TIMEOUT.value(),
            most_bytes=int(settings.CLUSTER_MAX_MESSAGE_MB.value() * 2**20),
            folders=tuple(os.path.realpath(os.path.expanduser(each)) for each in folders),
            listen=settings.CLUSTER_LISTEN.get(),
            only_grpc=tls is not None or only_grpc,
        )


def _certificates() -> Certificates | None:
    files = settings.CLUSTER_TLS_CA, settings.CLUSTER_TLS_KEY, settings.CLUSTER_TLS_CERT
    paths = {file.name: file.get() for file in files}
    if not any(paths.values()):
        return None
    for name, path in paths.items():
        if not os.path.isfile(path):
            raise ValueError(
                f"TLS needs three PEM files, named by {', '.join(paths)}. {name} is {path!r}, "
                "which is not a file."
            )
    return Certificates(*(Path(path).read_bytes() for path in paths.values()))
