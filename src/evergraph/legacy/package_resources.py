"""`pkg_resources`, which came with TensorFlow's setuptools, over `importlib` and `packaging`."""

import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any, BinaryIO

from packaging import requirements
from packaging.utils import canonicalize_name
from packaging.version import Version

from evergraph.base import releases

parse_version = Version


class ResolutionError(Exception):
    pass


class DistributionNotFound(ResolutionError):
    pass


class VersionConflict(ResolutionError):
    pass


class Requirement(requirements.Requirement):
    project_name = property(lambda self: self.name)
    key = property(lambda self: self.name.lower())
    specs = property(lambda self: [(each.operator, each.version) for each in self.specifier])

    @classmethod
    def parse(cls, s: str) -> "Requirement":
        return cls(s)

    def __contains__(self, item: Any) -> bool:
        return self.specifier.contains(getattr(item, "version", item), prereleases=True)


class Distribution:
    def __init__(self, project_name: str, version: str, location: str | None = None) -> None:
        self.project_name, self.version, self.location = project_name, version, location
        self.key = project_name.lower()

    parsed_version = property(lambda self: Version(self.version))

    def __str__(self) -> str:
        return f"{self.project_name} {self.version}"


def _described(found: metadata.Distribution) -> Distribution:
    return Distribution(found.name, found.version, str(found.locate_file("")))


def _served() -> dict[str, Distribution]:
    return {
        "tensorflow": Distribution("tensorflow", releases.version()),
        "keras": Distribution("Keras", importlib.import_module("keras").__version__),
    }


class WorkingSet:
    def __iter__(self) -> Iterator[Distribution]:
        return iter(self.by_key.values())

    @property
    def by_key(self) -> dict[str, Distribution]:
        installed = [_described(each) for each in metadata.distributions()]
        return {each.key: each for each in reversed(installed)} | _served()


working_set = WorkingSet()


def parse_requirements(strs: str | Iterable[str]) -> Iterator[Requirement]:
    for text in [strs] if isinstance(strs, str) else strs:
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
        yield from map(Requirement, filter(None, lines))


def get_distribution(dist: Any) -> Distribution:
    wanted = Requirement(dist) if isinstance(dist, str) else dist
    name = canonicalize_name(wanted.name)
    try:
        is_served = name in ("keras", "tensorflow")
        found = _served()[name] if is_served else _described(metadata.distribution(name))
    except metadata.PackageNotFoundError:
        raise DistributionNotFound(f"The '{wanted}' distribution was not found") from None
    if found not in wanted:
        raise VersionConflict(f"{found} is installed, but {wanted} is required")
    return found


def require(*wanted: Any) -> list[Distribution]:
    """Checks these, but not what they require in turn, whose old pins cannot hold."""
    return [get_distribution(each) for text in wanted for each in parse_requirements(text)]


def iter_entry_points(group: str, name: str | None = None) -> Iterator[metadata.EntryPoint]:
    return (each for each in metadata.entry_points(group=group) if name in (None, each.name))


def load_entry_point(dist: str, group: str, name: str) -> Any:
    for entry in metadata.distribution(Requirement(dist).name).entry_points:
        if (entry.group, entry.name) == (group, name):
            return entry.load()
    raise ImportError(f"Entry point {(group, name)!r} not found")


def declare_namespace(packageName: str) -> None:
    package = sys.modules[packageName]
    package.__path__ = pkgutil.extend_path(package.__path__, packageName)


def resource_filename(package_or_requirement: Any, resource_name: str) -> str:
    owner = package_or_requirement
    if isinstance(owner, Requirement):
        folder = get_distribution(owner).location or ""
    else:
        folder = os.path.dirname(importlib.import_module(owner).__file__ or "")
    return os.path.join(folder, *resource_name.split("/"))


def resource_stream(package_or_requirement: Any, resource_name: str) -> BinaryIO:
    return open(resource_filename(package_or_requirement, resource_name), "rb")


def resource_string(package_or_requirement: Any, resource_name: str) -> bytes:
    with resource_stream(package_or_requirement, resource_name) as file:
        return file.read()


def resource_exists(package_or_requirement: Any, resource_name: str) -> bool:
    return os.path.exists(resource_filename(package_or_requirement, resource_name))


def resource_isdir(package_or_requirement: Any, resource_name: str) -> bool:
    return os.path.isdir(resource_filename(package_or_requirement, resource_name))


def resource_listdir(package_or_requirement: Any, resource_name: str) -> list[str]:
    return os.listdir(resource_filename(package_or_requirement, resource_name))
