"""Tells which installed packages date from TensorFlow 1, and so are adapted like user code."""

import functools
import glob
import os
import re
from typing import NamedTuple

from evergraph.legacy import cache, ownership

CHOICES = "EVERGRAPH_ADAPT_PACKAGES"  # Import names, with commas between; "-name" leaves one out.

_IMPORTS_TENSORFLOW = re.compile(rb"^(import|from) +(tensorflow\w*|keras)\b", re.MULTILINE)
# These fail beside Evergraph, so a package that needs them has been left behind.
_USES_WHAT_IS_GONE = re.compile(
    rb"^(from collections import .*|class \w+\(collections\.)"
    rb"\b(Mutable\w+|Mapping|Sequence|Iterable)\b"
    rb"|\byaml\.load\([\w.]+(\(\))?\)|[=(,] ?np\.(float|int|object)[,)]"
    rb"|^from scipy\.misc import",
    re.MULTILINE,
)
_TENSORFLOW_OR_ADD_ON = re.compile(r"(tensorflow|keras|tf[-_])", re.IGNORECASE)
# The libraries that have since dropped names which adapting puts back.
_CHANGED_SINCE = re.compile(
    r"(h5py|imageio|librosa|matplotlib|networkx|numpy|opencv|pandas|pillow|pyyaml|scipy"
    r"|scikit[-_](image|learn)|sklearn)",
    re.IGNORECASE,
)
_OLD_PYTHONS = ("2.7.18", "3.5.10", "3.6.15", "3.7.17")  # Those that TensorFlow 1 ran on.
# A release whose classifiers stop at Python 3.8 may be old; one that lists 3.10 is not.
_OLD_MINOR, _CURRENT_MINOR = 8, 10


class _Release(NamedTuple):
    """What a distribution's metadata shows."""

    is_current: bool = False
    is_old: bool = False


def holding(filename: str) -> str | None:
    """The import name of the old installed package that this file belongs to, if it is of one."""
    site, name = ownership.installed_package(filename) or ("", "")
    if not name or f"-{name}" in (choices := os.environ.get(CHOICES, "").split(",")):
        return None
    return name if name in choices or _is_old(site, name) else None


@functools.cache
def _is_old(site: str, name: str) -> bool:
    if name == "packaging":  # Reading the metadata imports it.
        return False
    release = _releases(site).get(name, _Release())
    if release.is_current or release.is_old:
        return not release.is_current
    stem = os.path.join(site, name)
    return cache.remembered("imports", stem, _stamp(site), lambda: _has_old_imports(stem))


def _stamp(site: str) -> bytes:
    """It changes whenever something is installed or removed."""
    return repr(os.stat(site).st_mtime_ns).encode()


def _has_old_imports(stem: str) -> bool:
    files = glob.iglob(os.path.join(glob.escape(stem), "**", "*.py"), recursive=True)
    for filename in filter(os.path.isfile, (f"{stem}.py", *files)):
        with open(filename, "rb") as file:
            text = file.read()
        if _IMPORTS_TENSORFLOW.search(text) or _USES_WHAT_IS_GONE.search(text):
            return True
    return False


@functools.cache
def _releases(site: str) -> dict[str, _Release]:
    return cache.remembered("releases", site, _stamp(site), lambda: _read_releases(site))


def _read_releases(site: str) -> dict[str, _Release]:
    """By import name."""
    from importlib import metadata

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    found: dict[str, _Release] = {}
    for distribution in metadata.distributions(path=[site]):
        fields = distribution.metadata
        try:
            pythons = SpecifierSet(",".join(fields.get_all("Requires-Python", [])))
        except InvalidSpecifier:  # Such as ">=3.5.*", which tools once let through.
            pythons = SpecifierSet()
        classifiers = "\n".join(fields.get_all("Classifier", []))
        newest = max(map(int, re.findall(r"Python :: 3\.(\d+)", classifiers)), default=0)
        lists_old_pythons = 0 < newest <= _OLD_MINOR or (
            not newest and "Python :: 2" in classifiers
        )
        needs = [each for each in distribution.requires or () if "extra" not in each]
        release = _Release(
            is_current=newest >= _CURRENT_MINOR or not any(pythons.filter(_OLD_PYTHONS)),
            is_old=any(map(_TENSORFLOW_OR_ADD_ON.match, needs))
            or (lists_old_pythons and any(map(_CHANGED_SINCE.match, needs))),
        )
        listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
        found |= dict.fromkeys(re.findall(r"^\w+(?=/|\.py,|\r?$)", listing, re.MULTILINE), release)
    return found
