"""What makes each module of v1 a namespace: lazy submodules, 0.12's names, helpful errors."""

import contextlib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from evergraph.base import releases
from evergraph.base.messages import did_you_mean
from evergraph.namespaces import sources as _sources

ROOT = "evergraph.v1"


class Namespace(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            # Starring `contrib.layers` must not hand its `python` on to `contrib.slim`.
            internal = _sources.children(_path(self))
            return [each for each in dir(self) if each[0] != "_" and each not in internal]
        if name.startswith("__"):
            raise AttributeError(f"module {_shown(self)!r} has no attribute {name!r}")
        if _has_submodule(self, name) and not _sources.is_listed(_path(self), name):
            return importlib.import_module(f"{self.__name__}.{name}")
        if releases.OLD_SPELLINGS.accepted and name in (old := _old_names(self)):
            return old[name]
        with contextlib.suppress(KeyError):
            return _sources.look_up(_path(self), name, find_module)
        # With `name` given, Python does not add a second suggestion of its own.
        raise AttributeError(
            f"module {_shown(self)!r} has no attribute {name!r}. {_why_missing(self, name)}",
            name=None,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # Python binds each submodule to its parent, however it came to be imported.
        is_submodule = type(value) is ModuleType and value.__name__ == f"{self.__name__}.{name}"
        if is_submodule and not name.startswith("_"):
            value.__class__ = Namespace
            vars(value).setdefault("__path__", [])
        if not (isinstance(value, ModuleType) and _sources.is_listed(_path(self), name)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        old = _old_names(self) if releases.OLD_SPELLINGS.accepted else ()
        names = {*vars(self), *_submodules(self), *old}
        names.update(n for n in _sources.children(_path(self)) if _has_submodule(self, n))
        for module, listed in _sources.offers(_path(self), find_module):
            names.update(listed or (name for name in dir(module) if not name.startswith("_")))
        return sorted(names)


class _Root(Namespace):
    def __getattr__(self, name: str) -> Any:
        if name in ("__version__", "VERSION"):
            return releases.version()
        if name in ("__git_version__", "__compiler_version__"):
            return getattr(self, name.strip("_").upper())
        return super().__getattr__(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), "__version__", "VERSION"})


class _LastFinder:
    """Makes the modules that are only a row of `internal_paths`, and explains what is absent.

    Python asks for the `y` of `from tensorflow.x import y` under v1's own name.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(f"{ROOT}."):
            inner = name.removeprefix(f"{ROOT}.")
            if _sources.exists(inner, find_module):
                return ModuleSpec(name, None, is_package=True)
            refuse_import(inner)
        return None


def adopt_root() -> None:
    sys.modules[ROOT].__class__ = _Root
    sys.meta_path.append(_LastFinder())


def find_module(path: str) -> ModuleType | None:
    """The module at a path such as "contrib.slim", or "" for the top."""
    found: Any = sys.modules[ROOT]
    for part in filter(None, path.split(".")):
        if part not in vars(found) and _has_submodule(found, part):
            found = importlib.import_module(f"{found.__name__}.{part}")
        elif not isinstance(found := getattr(found, part, None), ModuleType):
            return None
    return found


def refuse_import(path: str) -> None:
    """From a finder: fails an import statement with a reason, but lets `find_spec` answer None."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_code.co_name != "_find_spec":
        frame = frame.f_back
    if frame and frame.f_back.f_code.co_name == "_find_and_load_unlocked":
        parent, _, name = path.rpartition(".")
        namespace = find_module(parent)
        why = _why_missing(namespace, name) if namespace else "It is not in the program's folder."
        while frame and frame.f_code.co_name.startswith(("_find", "_call_with")):
            frame = frame.f_back
        if frame and frame.f_code.co_name == "_handle_fromlist":  # `from parent import name`.
            package = f"tensorflow.{parent}".rstrip(".")
            raise ImportError(f"cannot import name {name!r} from {package!r}. {why}", name=package)
        raise ModuleNotFoundError(
            f"No module named 'tensorflow.{path}'. {why}", name=f"tensorflow.{path}"
        )


def _why_missing(namespace: ModuleType, name: str) -> str:
    pinned = releases.pinned()
    if pinned and name in _old_names(namespace):
        return f"Release 0.12 had it, but release {releases.label(pinned)} is pinned."
    prefix = _shown(namespace).replace("tensorflow", "tf", 1) + "."
    known = [each for each in dir(namespace) if not each.startswith("_")]
    return f"Evergraph does not implement {prefix}{name}.{did_you_mean(name, known, prefix)}"


def _shown(namespace: ModuleType) -> str:
    return namespace.__name__.replace(ROOT, "tensorflow", 1)


@functools.cache
def _files(folders: tuple[str, ...]) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(folders)]


def _files_of(namespace: ModuleType) -> list[str]:
    return _files(tuple(vars(namespace).get("__path__", ())))


def _submodules(namespace: ModuleType) -> list[str]:
    return [name for name in _files_of(namespace) if not name.startswith("_")]


def _has_submodule(namespace: ModuleType, name: str) -> bool:
    if not isinstance(namespace, Namespace):
        return False
    path = _path(namespace)
    return name in _submodules(namespace) or (
        name in _sources.children(path)
        and _sources.exists(f"{path}.{name}".lstrip("."), find_module)
    )


def _path(namespace: ModuleType) -> str:
    return namespace.__name__.removeprefix(ROOT).removeprefix(".")


def _old_names(namespace: ModuleType) -> dict[str, Any]:
    files = [name for name in _files_of(namespace) if name.startswith("_old")]
    return {
        name: value
        for file in files
        for name, value in vars(importlib.import_module(f"{namespace.__name__}.{file}")).items()
        if not name.startswith("_")
    }
