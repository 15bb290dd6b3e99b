"""What a program's files say together: its Python, its release, the dropped names that it uses."""

import glob
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evergraph.base import releases
from evergraph.legacy import facts, ownership, spellings
from evergraph.legacy.dropped import table
from evergraph.legacy.facts import Clue, Facts
from evergraph.legacy.upgraded import Sign


class Evidence(NamedTuple):
    filename: str
    clue: Clue

    def __str__(self) -> str:
        return f"{self.clue.what} at {os.path.basename(self.filename)}:{self.clue.line}"


class Survey:
    def __init__(self, files: dict[str, Facts]) -> None:
        self.files = files
        self.unreadable: dict[str, Exception] = {}  # Importing one will raise this again.

    def evidence(self, kind: str) -> Evidence | None:
        clues = ((name, getattr(each, kind)) for name, each in self.files.items())
        return next((Evidence(name, clue) for name, clue in clues if clue), None)

    def python2(self) -> Evidence | None:
        """Why the program as a whole is Python 2, if it is.

        A half-ported program has leftovers such as `xrange` on lines that never run. It is taken
        as Python 3, since Python 2's division would silently change its results.
        """
        if self.evidence("python3_syntax"):
            return None
        if syntax := self.evidence("python2_syntax"):
            return syntax
        if any(each.prints_like_python3 for each in self.files.values()):
            return None
        return self.evidence("python2_name")

    def release_bounds(self) -> tuple[spellings.Span, Evidence | None]:
        """The first and last release with every spelling used, and the spelling that sets the last.

        The first is after the last where the spellings contradict each other.
        """
        first, last, reason = releases.OLDEST, releases.NEWEST, None
        for filename, each in self.files.items():
            for (earliest, latest), clue in each.releases.items():
                first = max(first, earliest)
                if latest < last:
                    last, reason = latest, Evidence(filename, clue)
        flags_last = spellings.ARGPARSE_FLAGS[1]
        if first <= flags_last < last and (weak := self.evidence("reads_flags_dictionary")):
            last, reason = flags_last, weak
        return (first, last), reason

    def old_release(self) -> tuple[releases.Release, Evidence] | None:
        (first, last), reason = self.release_bounds()
        return (last, reason) if reason and first <= last else None

    def second_release(self, filename: str) -> Evidence | None:
        """Why the file's bare `tf.` names are TensorFlow 2's, if they are."""
        own = self.files[filename].upgrade_signs
        if Sign.CONVERTED in own and Sign.COMPAT in own and Sign.ONLY_IN_1 not in own:
            return Evidence(filename, own[Sign.CONVERTED])
        signs = {
            sign: Evidence(name, clue)
            for name, each in reversed(self.files.items())
            for sign, clue in each.upgrade_signs.items()
        }
        if Sign.ONLY_IN_1 in signs:
            return None
        converted = signs.get(Sign.CONVERTED) if Sign.COMPAT in signs else None
        return converted or signs.get(Sign.LEAVES_EAGER) or signs.get(Sign.ONLY_IN_2)

    def dropped_names(self) -> list[str]:
        uses = (use for each in self.files.values() for use in (*each.imports, *each.names))
        paths = (dropped_part(use.path.replace(":", ".")) for use in uses)
        found = dict.fromkeys(path for path in paths if path)
        return [path for path in found if not any(o.startswith(f"{path}.") for o in found)]


def dropped_part(path: str) -> str | None:
    """The longest start of a full name that is a dropped name or module."""
    while path and path not in table.NAMES and path not in table.MODULES:
        path = path.rpartition(".")[0]
    return path if path and path not in _STILL_THERE else None


_STILL_THERE = ("numpy.bool", "numpy.long", "numpy.random.random_integers")  # NumPy 2 has these.


def of_program(entries: Iterable[str], roots: list[str], known: Iterable[str] = ()) -> Survey:
    """Surveys `entries` and the user's files that they import, leaving out those `known`."""
    result = Survey({})
    seen = set(known)
    pending = list(entries)
    while pending:
        filename = os.path.abspath(pending.pop(0))
        if filename in seen:
            continue
        seen.add(filename)
        try:
            result.files[filename] = found = facts.of_file(filename)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            result.unreadable[filename] = error
        else:
            folders = [os.path.dirname(filename), *roots]
            if any(use.path.startswith("sys.path.") for use in found.names):
                roots += [each for each in _nearby_folders(filename) if each not in roots]
            for use in found.imports:
                if not use.guarded:
                    pending += files_imported(use.path, filename, folders + roots)
    return result


def _nearby_folders(filename: str) -> list[str]:
    """Where a program that extends `sys.path` is likely to point it."""
    folder = os.path.dirname(filename)
    parent = os.path.dirname(folder)
    return [*glob.glob(os.path.join(glob.escape(folder), "*", "")), parent]


def files_imported(path: str, importer: str, folders: list[str]) -> Iterator[str]:
    """The user's files that an import such as "a.b", "a:b" or "..a:b" runs."""
    parts = [part for part in path.replace(":", ".").split(".") if part]
    level = len(path) - len(path.lstrip("."))
    if level:
        folders = [os.path.join(os.path.dirname(importer), *[os.pardir] * (level - 1))]
    elif parts[0] == "tensorflow":
        is_tutorial = parts[1:2] in (["models"], ["examples"])
        parts = parts[-1:] if is_tutorial else []
    for folder in folders:
        found = []
        for length in range(1, len(parts) + 1):
            stem = os.path.join(folder, *parts[:length])
            found += [
                f for f in (os.path.join(stem, "__init__.py"), f"{stem}.py") if os.path.isfile(f)
            ]
        if found:
            yield from filter(ownership.is_users, found)
            return
