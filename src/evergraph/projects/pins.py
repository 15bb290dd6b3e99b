"""Foresees, without asking an index, which of a project's requirements pip would fail on."""

import sys
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from evergraph.legacy.audit import Problem
from evergraph.projects import index, known
from evergraph.projects.declared import Declared, inner_packages


def problems(declared: Declared) -> Iterator[Problem]:
    installed = index.distributions_in(sys.path)
    for requirement, path, line, _ in declared.wanted:
        name = known.current_name(requirement.name)
        if why := _why_it_fails(requirement, name, installed.get(name)):
            message = f"{requirement} {why}; `evergraph setup` makes an environment that works"
            yield Problem(str(path), line, "requirement", requirement.name, message)


def uninstalled_parts(declared: Declared) -> list[Path]:
    installed = index.distributions_in(sys.path)
    inner = {known.current_name(each.name): each.root for each in inner_packages(declared.parts())}
    return [root for name, root in inner.items() if name not in installed]


def _why_it_fails(wanted: Requirement, name: str, installed: Distribution | None) -> str | None:
    if known.is_tensorflow(name):
        allows_current = not wanted.url and wanted.specifier.contains("2.99")
        return "would install TensorFlow 2" if allows_current else "cannot be installed by pip"
    if wanted.name.lower() in ("pil", "sklearn"):
        return f"is no longer a name for {name}"
    if (
        installed
        and _is_capped_below(wanted, installed.version)
        and index.described(installed).is_compiled
    ):
        return f"is older than the installed {installed.version}, and may not build on this Python"
    if name in known.OF_THEIR_TIME and not installed and wanted.specifier.contains("999"):
        return "would install a release that is too new for TensorFlow 1"
    return None


def _is_capped_below(wanted: Requirement, version: str) -> bool:
    caps = (each for each in wanted.specifier if each.operator in ("==", "~=", "<", "<="))
    return any(
        version not in each and Version(each.version.removesuffix(".*")) <= Version(version)
        for each in caps
    )
