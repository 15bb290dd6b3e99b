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
