"""Tells the user's own files from those of Python, of installed packages and of Evergraph."""

import functools
import os

from evergraph.base import callsite

_INSTALLED_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep


@functools.cache
def is_users(filename: str) -> bool:
    if callsite.is_internal(filename):
        return False
    path = os.path.realpath(filename)
    parts = set(filename.split(os.sep) + path.split(os.sep))
    return not path.startswith(_STANDARD_LIBRARY) and _INSTALLED_FOLDERS.isdisjoint(parts)


def installed_package(filename: str) -> tuple[str, str] | None:
    """The `site-packages` folder that holds a file, and the import name of its package."""
    parts = os.path.abspath(filename).split(os.sep)
    places = [at for at, part in enumerate(parts[:-1]) if part in _INSTALLED_FOLDERS]
    if not places or callsite.is_internal(filename):
        return None
    return os.sep.join(parts[: places[-1] + 1]), parts[places[-1] + 1].removesuffix(".py")
