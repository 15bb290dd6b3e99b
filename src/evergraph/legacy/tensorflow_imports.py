"""The import hook: `tensorflow.X.Y` is `evergraph.v1.X.Y`, whatever else is installed."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

from evergraph.legacy import after_import, loader, ownership
from evergraph.legacy.horovod_imports import HorovodFinder
from evergraph.legacy.keras2.finder import KerasFinder

_V1 = "evergraph.v1"
_TOOL_MAIN = os.path.join(os.path.dirname(__file__), "tool_main.py")

# Releases shipped these tutorials as packages, so their files import each other by the full name.
_TUTORIAL_ROOTS = ("models", "examples")
_TUTORIALS = (
    "examples.speech_commands",
    "examples.tutorials.mnist",
    "models.embedding",
    "models.image.alexnet",
    "models.image.cifar10",
    "models.image.imagenet",
    "models.image.mnist",
    "models.rnn.ptb",
    "models.rnn.translate",
)


class _Alias:
    """A loader that gives one of v1's modules a second name."""

    def __init__(self, path: str) -> None:
        self.path = path

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _namespaces().find_module(self.path)
        if not self.path and loader.is_adapting():
            importlib.import_module("evergraph.legacy.printing").print_scalars_plainly()


class TensorFlowFinder:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "tensorflow":
            return self._alias(name, "")
        package, _, inner = name.partition(".")
        if package == "tensorflow_estimator":  # It came with TensorFlow, and has the same paths.
            return None if _namespaces().find_module(inner) is None else self._alias(name, inner)
        if name.startswith(f"{_V1}.examples."):  # How `from tensorflow.examples.x import y` asks.
            return None if PathFinder.find_spec(name, path) else self._tutorial(name, _V1)
        if not name.startswith("tensorflow."):
            return None
        inner = name.removeprefix("tensorflow.")
        if _is_command(inner):
            return spec_from_file_location(name, _TOOL_MAIN)
        if _namespaces().find_module(inner) is not None:
            return self._alias(name, inner)
        return self._tutorial(name, "tensorflow") or _namespaces().refuse_import(inner)

    def _alias(self, name: str, path: str) -> ModuleSpec:
        return ModuleSpec(name, _Alias(path), origin=_V1, is_package=True)  # type: ignore[arg-type]

    def _tutorial(self, name: str, root: str) -> ModuleSpec | None:
        """The program's own copy of a tutorial: in its place in a checkout, or copied out."""
        inner = name.removeprefix(f"{root}.")
        parts = inner.split(".")
        if parts[0] not in _TUTORIAL_ROOTS:
            return None
        trees = self._checkouts()
        if any(f"{known}.".startswith(f"{inner}.") for known in _TUTORIALS) or any(
            os.path.isdir(os.path.join(tree, *parts)) for tree in trees
        ):
            return ModuleSpec(name, None, is_package=True)
        folders = [os.path.join(tree, *parts[:-1]) for tree in trees]
        for start in self._starts():
            folders += [os.path.join(start, *parts[-2:-1]), start]
        return loader.adapted(PathFinder.find_spec(name, folders))

    def _starts(self) -> list[str]:
        folders = dict.fromkeys(map(os.path.abspath, [self.folder, *sys.path]))
        return [folder for folder in folders if ownership.is_users(folder + os.sep + "x")]

    def _checkouts(self) -> list[str]:
        """Folders named `tensorflow` that hold the program, or lie on its path."""
        found = [os.path.join(start, "tensorflow") for start in self._starts()]
        folder = self.folder
        while folder != (parent := os.path.dirname(folder)):
            if os.path.basename(folder) == "tensorflow":
                found.append(folder)
            folder = parent
        return [folder for folder in found if os.path.isdir(folder)]


def _is_command(path: str) -> bool:
    """Every module here is a package, so `python -m` asks for its `__main__`."""
    tool, _, last = path.rpartition(".")
    is_tool = last == "__main__" and "tools" in tool.split(".")
    return is_tool and hasattr(_namespaces().find_module(tool), "main")


def _name_models_as_tensorflows(module: Any) -> None:
    """Libraries tell kinds of model apart by the text of their classes."""
    home = importlib.import_module("evergraph.keras.lookup").MODELS_HOME
    module.Model.__module__, module.Sequential.__module__ = f"{home}training", f"{home}sequential"


def _name_graph_as_tensorflows(module: Any) -> None:
    """Libraries tell frameworks apart by the module of a graph's class."""
    module.Graph.__module__ = "tensorflow.python.framework.ops"


def install(folder: str) -> None:
    """`folder` is where the program lives."""
    loaded = sys.modules.get("tensorflow")
    if loaded is not None and loaded.__name__ != _V1:
        raise RuntimeError(
            f"Another `tensorflow` is already imported ({getattr(loaded, '__file__', loaded)}). "
            "Call evergraph.install() before importing it; in a notebook, restart the kernel first."
        )
    after_import.call("evergraph.keras.models.sequential", _name_models_as_tensorflows)
    after_import.call("evergraph.graph.graph", _name_graph_as_tensorflows)
    ours: list[Any] = [TensorFlowFinder(folder), KerasFinder(), HorovodFinder()]
    others = [each for each in sys.meta_path if not isinstance(each, tuple(map(type, ours)))]
    sys.meta_path[:] = [*ours, *others]


def _namespaces() -> ModuleType:
    """Imported late: a process that never imports `tensorflow` does not pay for v1."""
    importlib.import_module(_V1)
    return importlib.import_module("evergraph.namespaces.modules")
