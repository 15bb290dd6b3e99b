"""The EVERGRAPH_CLUSTER_* environment variables, which docs/clusters.md explains."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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
        only_grpc, gloo = _switch("ONLY_GRPC"), _switch("GLOO")
        folders = filter(None, _text("FOLDERS").split(os.pathsep))
        return cls(
            token=os.fsencode(_text("TOKEN")),
            tls=tls,
            timeout=_number("TIMEOUT", 30, "seconds"),
            most_bytes=int(_number("MAX_MESSAGE_MB", 4096, "megabytes") * 2**20),
            folders=tuple(os.path.realpath(os.path.expanduser(each)) for each in folders),
            listen=_text("LISTEN"),
            only_grpc=tls is not None or only_grpc == "1" or gloo == "0",
        )


def _text(name: str) -> str:
    return os.environ.get(PREFIX + name, "")


def _switch(name: str) -> str:
    if (text := _text(name)) not in ("", "0", "1"):
        raise ValueError(f"{PREFIX}{name} must be 0 or 1, not {text!r}.")
    return text


def _number(name: str, default: float, unit: str) -> float:
    try:
        value = float(_text(name) or default)
    except ValueError:
        value = math.nan
    if not 1 <= value <= 1e6:
        raise ValueError(f"{PREFIX}{name} must be from 1 to 1000000 {unit}, not {_text(name)!r}.")
    return value


def _certificates() -> Certificates | None:
    paths = {PREFIX + name: _text(name) for name in ("TLS_CA", "TLS_KEY", "TLS_CERT")}
    if not any(paths.values()):
        return None
    for name, path in paths.items():
        if not os.path.isfile(path):
            raise ValueError(
                f"TLS needs three PEM files, named by {', '.join(paths)}. {name} is {path!r}, "
                "which is not a file."
            )
    return Certificates(*(Path(path).read_bytes() for path in paths.values()))
