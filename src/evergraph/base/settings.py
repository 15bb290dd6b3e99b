"""Every EVERGRAPH_* environment variable that a user may set. No other module reads one.

A setting is read when it is asked for, and an empty variable counts as unset. Settings live in the
environment so that the processes which a program starts have them too.
"""

import math
import os
import sys
from pathlib import Path


class Text:
    def __init__(self, name: str) -> None:
        self.name = f"EVERGRAPH_{name}"

    def get(self) -> str:
        return os.environ.get(self.name, "")

    def set(self, text: str) -> None:
        os.environ[self.name] = text


class Choice(Text):
    """The first of `choices` is the default."""

    def __init__(self, name: str, *choices: str) -> None:
        super().__init__(name)
        self.choices = choices

    def get(self) -> str:
        text = super().get() or self.choices[0]
        if text not in self.choices:
            *others, last = self.choices
            raise ValueError(f"{self.name} is {text!r}, but must be {', '.join(others)} or {last}.")
        return text


class Switch(Text):
    def __init__(self, name: str, on: bool = False) -> None:
        super().__init__(name)
        self._default = on

    def is_on(self) -> bool:
        if (text := self.get()) not in ("", "0", "1"):
            raise ValueError(f"{self.name} must be 0 or 1, not {text!r}.")
        return text == "1" if text else self._default


class Number(Text):
    def __init__(self, name: str, default: float, unit: str) -> None:
        super().__init__(name)
        self._default, self._unit = default, unit

    def value(self) -> float:
        try:
            number = float(self.get() or self._default)
        except ValueError:
            number = math.nan
        if not 1 <= number <= 1e6:
            raise ValueError(
                f"{self.name} must be from 1 to 1000000 {self._unit}, not {self.get()!r}."
            )
        return number


# docs/running.md explains these.
RELEASE = Text("RELEASE")
ADAPT = Choice("ADAPT", "auto", "python2", "python3", "off")
DEVICE = Choice("DEVICE", "auto", "cpu", "cuda", "mps")
PRECISION = Choice("PRECISION", "float32", "bf16", "tf32")
COMPILE = Choice("COMPILE", "auto", "always", "never")
CUDA_GRAPHS = Switch("CUDA_GRAPHS", on=True)
FIND_NAN = Switch("FIND_NAN")  # Set by --find-nan, along with COMPILE.
TRACEBACK = Text("TRACEBACK")
CACHE = Text("CACHE")
BACKEND = Choice("BACKEND", "auto", "torch")
PRINT_IR = Switch("PRINT_IR")

# docs/kernels.md
VECTOR_UNIT = Text("VECTOR_UNIT")

# docs/clusters.md
CLUSTER_TOKEN = Text("CLUSTER_TOKEN")
CLUSTER_TLS_CA = Text("CLUSTER_TLS_CA")
CLUSTER_TLS_KEY = Text("CLUSTER_TLS_KEY")
CLUSTER_TLS_CERT = Text("CLUSTER_TLS_CERT")
CLUSTER_TIMEOUT = Number("CLUSTER_TIMEOUT", 30, "seconds")
CLUSTER_MAX_MESSAGE_MB = Number("CLUSTER_MAX_MESSAGE_MB", 4096, "megabytes")
CLUSTER_FOLDERS = Text("CLUSTER_FOLDERS")
CLUSTER_LISTEN = Text("CLUSTER_LISTEN")
CLUSTER_ONLY_GRPC = Switch("CLUSTER_ONLY_GRPC")
CLUSTER_GLOO = Switch("CLUSTER_GLOO", on=True)


def cache_folder(kind: str) -> Path:
    """Where one kind of thing that can be made again is kept. The folder may not exist yet."""
    if chosen := CACHE.get():
        return Path(chosen).expanduser() / kind
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "evergraph" / kind
