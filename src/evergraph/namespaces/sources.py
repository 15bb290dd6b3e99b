"""Looks names up in the sources that `internal_paths.TABLE` gives a module."""

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from evergraph.namespaces.internal_paths import TABLE

FindPublic = Callable[[str], ModuleType | None]

_INTERNAL = frozenset({"core", "python", "tools", "lookup_ops"})


@functools.cache
def children(path: str) -> frozenset[str]:
    """The table's modules directly under a path; "" is the top. Public ones on the way are not."""
    prefix = f"{path}." if path else ""
    below = (row.removeprefix(prefix) for row in TABLE if row.startswith(prefix))
    names = frozenset(rest.partition(".")[0] for rest in below)
    return names if _INTERNAL & set(path.split(".")) else names & _INTERNAL


def exists(path: str, find_public: FindPublic) -> bool:
    is_offered = "-" in TABLE.get(path, ()) or any(True for _ in offers(path, find_public))
    return is_offered or any(
        exists(f"{path}.{child}", find_public) for child in sorted(children(path))
    )


def offers(
    path: str, find_public: FindPublic
) -> Iterator[tuple[ModuleType, dict[str, str] | None]]:
    """Each module that serves `path`, with the names that it gives, or None for all."""
    for source in TABLE.get(path, ()):
        where, _, listed = source.partition(":")
        is_public = not where.startswith("evergraph.")
        module = find_public(where) if is_public else _implementation(where)
        if module is None:
            continue
        if not listed:
            yield module, None
            continue
        pairs = [(name.partition("=")[0], name.rpartition("=")[2]) for name in listed.split(",")]
        for each in [module] if is_public else _with_submodules(module):
            if names := {name: own for name, own in pairs if _defines(each, own)}:
                yield each, names


def is_listed(path: str, name: str) -> bool:
    return any(name in source.partition(":")[2].split(",") for source in TABLE.get(path, ()))


def _defines(module: ModuleType, name: str) -> bool:
    """Whether it has the name, other than as a module of Evergraph's."""
    found = getattr(module, name, module)
    return not (isinstance(found, ModuleType) and found.__name__.startswith("evergraph"))


def _implementation(name: str) -> ModuleType | None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    return importlib.import_module(name) if spec else None


def _with_submodules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        yield from _with_submodules(importlib.import_module(f"{module.__name__}.{child.name}"))


def look_up(path: str, name: str, find_public: FindPublic) -> Any:
    """Raises KeyError if no source has the name."""
    for module, names in offers(path, find_public):
        own = name if names is None else names.get(name)
        if own and (names or not own.startswith("_")) and hasattr(module, own):
            return getattr(module, own)
    # Gradient functions, and in early releases many generated ones, are behind an underscore.
    if (path.startswith("python.ops.gen_") or path.endswith("_grad")) and name.startswith("_"):
        return look_up(path, name[1:], find_public)
    raise KeyError(name)
