"""The import hook for `horovod`, whose own builds need TensorFlow."""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_OWN = "evergraph.contrib.horovod"
_SERVED = {
    "horovod": "",
    "horovod.keras": ".keras",
    "horovod.keras.callbacks": ".callbacks",
    "horovod.tensorflow": ".tensorflow",
    "horovod.tensorflow.compression": ".tensorflow",
    "horovod.tensorflow.keras": ".keras",
    "horovod.tensorflow.keras.callbacks": ".callbacks",
    "horovod.tensorflow.mpi_ops": ".tensorflow",
}


class HorovodFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # An installed Horovod keeps its top, and so its parts for PyTorch and Spark.
        if name not in _SERVED or (name == "horovod" and _is_installed()):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module("evergraph.v1")
        if served := _SERVED[module.__name__]:
            found = vars(importlib.import_module(_OWN + served))
            vars(module).update({name: x for name, x in found.items() if name[0] != "_"})
        vars(module)["__version__"] = importlib.import_module(_OWN).__version__


def missing_part(path: str) -> str | None:
    """The start of a dotted name that is not served, if there is one."""
    module = max((each for each in _SERVED if f"{path}.".startswith(f"{each}.")), key=len)
    name = path[len(module) + 1 :].partition(".")[0]
    if module == "horovod":
        return None if name in ("", "__version__") or _is_installed() else f"horovod.{name}"
    is_there = not name or hasattr(importlib.import_module(_OWN + _SERVED[module]), name)
    return None if is_there else f"{module}.{name}"


def _is_installed() -> bool:
    spec = PathFinder.find_spec("horovod")
    return bool(spec and spec.origin)
