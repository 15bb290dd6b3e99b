"""The import hook for `keras`. No release of it that suits TensorFlow 1 runs on current Python."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from evergraph.base.messages import notice
from evergraph.legacy import loader, ownership


def _find(name: str) -> ModuleType | None:
    """Imported late: a process that never imports `keras` does not pay for it."""
    modules = importlib.import_module("evergraph.legacy.keras2.modules")
    return modules.find(name.partition(".")[2])


def _program_has_its_own() -> bool:
    spec = PathFinder.find_spec("keras")
    return bool(spec and spec.origin and ownership.is_users(spec.origin))


class KerasFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "keras" or not loader.is_adapting():
            return None
        if name == "keras":
            is_served = not _program_has_its_own()
        else:
            is_served = not hasattr(sys.modules["keras"], "__file__") and bool(_find(name))
        return ModuleSpec(name, self, is_package=True) if is_served else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _find(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        importlib.import_module("evergraph.keras.state").adopt_global_variables()
        notice("`keras` is Evergraph's Keras 2.2 (--no-adapt turns this off)")
