"""Finds dropped names as rewritten modules ask for them. No library is patched."""

import functools
import importlib
import importlib.util
import sys
import warnings
from types import ModuleType
from typing import Any

from evergraph.legacy import ownership
from evergraph.legacy.dropped import table


@functools.cache
def stand_in(reference: str) -> Any:
    module, _, path = reference.partition(":")
    found = importlib.import_module(module, __package__)
    return functools.reduce(getattr, filter(None, path.split(".")), found)


class _DroppedModule(ModuleType):
    def _sources(self) -> list[ModuleType]:
        sources = table.ALL_MODULES[self.__name__].split()
        return [importlib.import_module(source) for source in sources]

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if path in table.ALL_NAMES:
            return stand_in(table.ALL_NAMES[path])
        if path in table.ALL_MODULES:
            return module(path)
        if name == "__all__":
            prefix = f"{self.__name__}."
            own = [each.removeprefix(prefix) for each in table.ALL_NAMES if each.startswith(prefix)]
            return own + [n for source in self._sources() for n in public_names(source)]
        for source in () if name.startswith("__") else self._sources():
            if hasattr(source, name):
                return getattr(source, name)
        raise AttributeError(
            f"module {self.__name__!r} is gone, and Evergraph has no stand-in for its {name!r}"
        )


def public_names(namespace: ModuleType) -> list[str]:
    names = getattr(namespace, "__all__", None)
    return list(names) if names is not None else [n for n in vars(namespace) if n[0] != "_"]


def module(name: str) -> ModuleType:
    """Imports a module, or its stand-in if it is gone."""
    return _real_or_dropped(name) if name in table.ALL_MODULES else importlib.import_module(name)


@functools.cache
def _real_or_dropped(name: str) -> ModuleType:
    library, dot, _ = name.partition(".")
    if dot:  # What is left of these is a shell that only warns.
        importlib.import_module(library)
        return _DroppedModule(name)
    if name not in sys.modules and importlib.util.find_spec(name) is None:
        return _DroppedModule(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return importlib.import_module(name)


def attribute(owner: Any, path: str) -> Any:
    """The last name of `path`, from an `owner` that the source suggests is the module before it."""
    name = path.rpartition(".")[2]
    if type(owner).__name__ == "RcParams":
        return stand_in(table.CHANGED[path])
    if not isinstance(owner, ModuleType) or not _is_library(owner):
        return getattr(owner, name)
    changed = table.CHANGED.get(path) or table.PYTHON2_CHANGED.get(path)
    if changed:
        # A program that has put its own function there keeps it.
        current = getattr(owner, name)
        return current if _is_users(current) else stand_in(changed)
    if path in table.ALL_MODULES:
        return module(path)
    if name in vars(owner) or isinstance(owner, _DroppedModule):
        return getattr(owner, name)
    return _old_or_lazy(owner, path)


@functools.cache
def _old_or_lazy(owner: ModuleType, path: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return getattr(owner, path.rpartition(".")[2])
        except AttributeError:
            pass
    return stand_in(table.ALL_NAMES[path])


def _is_library(owner: ModuleType) -> bool:
    """A module of the user's may have a library's name."""
    filename = vars(owner).get("__file__")
    return not filename or not ownership.is_users(filename)


def _is_users(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and ownership.is_users(code.co_filename)


def method(owner: Any, name: str) -> Any:
    """`owner.name`, for a name in METHODS or RENAMED_METHODS."""
    try:
        return getattr(owner, name)
    except AttributeError as missing:
        try:
            if name in table.RENAMED_METHODS:
                return getattr(owner, table.RENAMED_METHODS[name])
            return stand_in(table.METHODS[name])(owner)
        except AttributeError:
            raise missing from None
