"""Chooses a release of each package that a project needs, and of all that those need.

pip's resolver would give up on pins that contradict each other, and would fetch TensorFlow for the
libraries that name it. Here an old pin is a wish, and only what a current package asks is firm.
"""

import functools
import json
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from evergraph.projects import fit, known
from evergraph.projects.index import Index, Release, pip_environment
from evergraph.projects.sources import Sources

END_OF_TENSORFLOW_1 = "2020-03-01"
_UNRELEASED = timedelta(days=120)  # Research code often ran on a library's next release.
_SERIES_TRIED = 6
_PYTHON = "Python {}.{}".format(*sys.version_info)
_TRY_IMPORTS = """
import importlib, json, sys
sys.path.insert(0, sys.argv[1])
failed = {}
for name, module in json.loads(sys.argv[2]).items():
    try:
        importlib.import_module(module)
    except BaseException as error:
        failed[name] = type(error).__name__
with open("failed.json", "w") as file:
    json.dump(failed, file)
"""


class Choice(NamedTuple):
    asked: Requirement
    asker: str | None  # None is the project.
    release: Release | None
    why: str = ""
    is_old: bool = False  # Then its own pins are only wishes.
    has_failed: bool = False


def is_pinned(requirement: Requirement) -> bool:
    return any(each.operator not in (">", ">=", "!=") for each in requirement.specifier)


class Chooser:
    def __init__(self, index: Index, sources: Sources, omitted: set[str]) -> None:
        self._index, self._omitted = index, omitted
        self._lacking = functools.partial(fit.lacking, project=sources.survey)
        self._fitted: dict[tuple[str, str], tuple[Release, str]] = {}
        self._date = END_OF_TENSORFLOW_1
        if written := sources.written():
            self._date = min(str(date.fromisoformat(written) + _UNRELEASED), END_OF_TENSORFLOW_1)
        self._broken: dict[str, str] = {}
        # For each name, what must hold, and the reason to give a pin that it overrules.
        self._firm: dict[str, dict[SpecifierSet, str]] = defaultdict(dict)
        for name, floor in known.FLOORS.items():
            self._firm[name][floor.specifier] = f"too old for {_PYTHON} and its packages"
        self._evergraphs: set[str] = set()
        self._hold_requirements_of("evergraph")

    def _hold_requirements_of(self, name: str) -> None:
        if name in self._index.shared and name not in self._evergraphs:
            self._evergraphs.add(name)
            for each in self._index.shared[name].requirements():
                self._firm[known.current_name(each.name)][each.specifier] = f"{name} needs {each}"
                self._hold_requirements_of(known.current_name(each.name))

    def choose(self, wanted: list[Requirement]) -> dict[str, Choice]:
        """Each round that does not settle has learned a constraint or a broken pin."""
        while True:
            choices = self._walk(wanted)
            if choices is not None and not self._finds_broken_pins(choices):
                return choices

    def _walk(self, wanted: list[Requirement]) -> dict[str, Choice] | None:
        choices: dict[str, Choice] = {}
        level: list[tuple[Requirement, str | None]] = [(each, None) for each in wanted]
        followed: set[tuple[str, frozenset[str]]] = set()
        while level:
            new = {known.current_name(each.name): (each, by) for each, by in reversed(level)}
            new = {name: new[name] for name in reversed(new) if name not in choices}
            self._index.prefetch(filter(None, (self._first_try(n, *ask) for n, ask in new.items())))
            choices |= {name: self._choice(name, *ask) for name, ask in new.items()}
            asks, level, is_settled = level, [], True
            for asked, asker in asks:
                choice = choices[name := known.current_name(asked.name)]
                extras = frozenset(() if asker and choices[asker].is_old else asked.extras)
                if asker and not choices[asker].is_old and self._learns(name, asked, asker):
                    is_settled &= not choice.release or _admits(asked.specifier, choice.release)
                if choice.release and (name, extras) not in followed:
                    followed.add((name, extras))
                    needs = _needs(choice.release, extras)
                    level += [(each, name) for each in needs]
                    for each in () if choice.is_old else needs:
                        if known.current_name(each.name) not in choices:
                            self._learns(known.current_name(each.name), each, name)
            if not is_settled:
                return None
        return choices

    def _learns(self, name: str, asked: Requirement, asker: str) -> bool:
        is_new = asked.specifier not in self._firm[name]
        self._firm[name].setdefault(asked.specifier, f"{asker} needs {asked.name}{asked.specifier}")
        return is_new

    def _within_firm(self, name: str, *more: SpecifierSet) -> SpecifierSet:
        return SpecifierSet(",".join(filter(None, map(str, [*self._firm[name], *more]))))

    def _pin(self, name: str, asked: Requirement, asker: str | None) -> SpecifierSet | None:
        """The versions asked for, if they are worth trying."""
        is_renamed = name.removesuffix("-headless") != canonicalize_name(asked.name).removesuffix(
            "-headless"
        )
        is_heard = asker is None or name in known.OF_THEIR_TIME
        if is_heard and is_pinned(asked) and not (is_renamed or self._overruled(name, asked)):
            return self._within_firm(name, asked.specifier)
        return None

    def _overruled(self, name: str, asked: Requirement) -> str | None:
        if name in self._evergraphs:
            return "Evergraph runs on this release"
        exact = [
            each.version.removesuffix(".*") for each in asked.specifier if each.operator == "=="
        ]
        against = (why for firm, why in self._firm[name].items() if exact and exact[0] not in firm)
        return self._broken.get(name) or next(against, None)

    def _left_out(self, name: str) -> str | None:
        return "--without" if name in self._omitted else known.why_left_out(name)

    def _first_try(self, name: str, asked: Requirement, asker: str | None) -> str | None:
        versions = self._pin(name, asked, asker) or self._within_firm(name)
        is_needless = self._left_out(name) or asked.url or self._shared(name, versions)
        is_dated = name in known.OF_THEIR_TIME and not is_pinned(asked)
        return None if is_needless or is_dated or name == "torch" else f"{name}{versions}"

    def _shared(self, name: str, versions: SpecifierSet) -> Release | None:
        release = self._index.shared.get(name)
        return release if release and _admits(versions, release) else None

    def _find(self, name: str, versions: SpecifierSet, before: str | None = None) -> Release | None:
        if shared := self._shared(name, versions):
            return shared
        text = f"{name}{versions}"
        if name in known.OF_THEIR_TIME or before:  # Their last releases often have no wheel.
            return self._index.find(text, build=True, before=before)
        if found := self._index.find(text):
            return found
        # A package whose wheels are compiled would take minutes to fail to build.
        newest = self._index.shared.get(name) or self._index.find(name)
        return None if newest and newest.is_compiled else self._index.find(text, build=True)

    def _choice(self, name: str, asked: Requirement, asker: str | None) -> Choice:
        def chosen(release: Release | None, why: str = "", is_old: bool = False) -> Choice:
            return Choice(asked, asker, release, why, is_old)

        if why := self._left_out(name):
            return chosen(None, why)
        if name == "torch":
            return chosen(self._index.shared.get(name), "Evergraph runs on this release")
        why = self._overruled(name, asked) or "" if asker is None and is_pinned(asked) else ""
        if asked.url:
            if release := self._index.find(f"{asked.name} @ {asked.url}", build=True):
                return chosen(release, is_old=True)
            why = self._index.errors.get(name, "pip cannot fetch it")
            if name not in known.IMPORTS.values():  # On an index, that name may be a stranger's.
                return Choice(asked, asker, None, why, has_failed=True)
        elif pin := self._pin(name, asked, asker):
            if release := self._find(name, pin):
                return chosen(release, is_old=bool(release.wheel))
            why = f"it cannot be installed on {_PYTHON}"
        if release := self._of_its_time(name, asked):
            release, reason = self._best_fit(release, asked)
            reason = reason or "a release for TensorFlow 1"
            return chosen(release, "; ".join(filter(None, (why, reason))), is_old=True)
        release = self._current(name)
        if release and asker is None and not (why or release.is_compiled or name in self._broken):
            earlier, reason = self._best_fit(release, asked)
            if reason and _admits(self._within_firm(name), earlier):
                return chosen(earlier, reason, is_old=True)
        why = why if release else self._index.errors.get(name, "pip cannot install it")
        return Choice(asked, asker, release, why, has_failed=not release)

    def _current(self, name: str) -> Release | None:
        torch = self._index.shared.get("torch")
        versions = self._within_firm(name)
        if torch and name in ("torchaudio", "torchvision"):  # Each is built for one PyTorch.
            major, minor = Version(torch.version).release[:2]
            versions &= f"=={major}.{minor}.*" if name == "torchaudio" else f"==0.{minor + 15}.*"
        return self._find(name, versions) or self._find(name, SpecifierSet())

    def _of_its_time(self, name: str, asked: Requirement) -> Release | None:
        if name in known.OF_THEIR_TIME:
            era = known.OF_THEIR_TIME[name].specifier
            tries = [
                (era & asked.specifier, self._date),
                (era & asked.specifier, None),
                (era, None),
            ]
            tries = tries[self._date == END_OF_TENSORFLOW_1 :]
        elif (current := self._current(name)) and current.is_on_tensorflow:
            dates = (self._date, END_OF_TENSORFLOW_1)
            tries = [*((asked.specifier, each) for each in dates), (asked.specifier, None)]
        else:
            return None
        return next(filter(None, (self._find(name, *each) for each in tries)), None)

    def _best_fit(self, usual: Release, asked: Requirement) -> tuple[Release, str]:
        """A release near `usual` that has more of what the project uses, and why; or `usual`."""
        if (key := (usual.name, usual.version)) not in self._fitted:
            self._fitted[key] = self._search_near(usual, asked)
        return self._fitted[key]

    def _search_near(self, usual: Release, asked: Requirement) -> tuple[Release, str]:
        best, lacks = usual, self._lacking(usual)
        fewest = lacks
        for other in self._other_series(usual, asked) if lacks else ():
            if len(its := self._lacking(other)) < len(fewest):
                best, fewest = other, its
            if not fewest:
                break
        return best, "" if best is usual else f"{usual.version} lacks {min(lacks - fewest)}"

    def _other_series(self, usual: Release, asked: Requirement) -> Iterator[Release]:
        """The last release of each series before `usual`, and then the last for TensorFlow 1."""
        era = known.OF_THEIR_TIME.get(usual.name)
        versions = self._within_firm(usual.name, asked.specifier, *[era.specifier] if era else [])
        series = Version(usual.version)
        for _ in range(_SERIES_TRIED):
            earlier = versions & f"<{series.major}.{series.minor}"
            if not (release := self._index.find(f"{usual.name}{earlier}", build=True)):
                break
            series = Version(release.version)
            yield release
        if release := self._find(usual.name, versions, None if era else END_OF_TENSORFLOW_1):
            yield release

    def _finds_broken_pins(self, choices: dict[str, Choice]) -> bool:
        """Imports each old release that was chosen, beside all that was chosen."""
        releases = {name: each.release for name, each in choices.items() if each.release}
        suspects = {
            name: min(
                release.modules, key=lambda each: (each.lower() != name.replace("-", "_"), each)
            )
            for name, release in releases.items()
            if choices[name].is_old and not choices[name].asked.url and release.modules
            if not (release.is_on_tensorflow or name in known.OF_THEIR_TIME or name in self._broken)
        }
        failed = (
            _import_errors(suspects, releases.values(), self._index.downloads) if suspects else {}
        )
        for name, error in failed.items():
            self._broken[name] = f"importing it raises {error} on {_PYTHON}"
        return bool(failed)


def _admits(versions: SpecifierSet, release: Release) -> bool:
    return versions.contains(release.version, prereleases=True)


def _needs(release: Release, extras: Iterable[str]) -> list[Requirement]:
    undeclared = release.imports & known.UNDECLARED if release.is_on_tensorflow else ()
    names = sorted(known.IMPORTS[each] for each in undeclared)
    return release.requirements(extras) + list(map(Requirement, names))


def _import_errors(
    modules: dict[str, str], beside: Iterable[Release], parent: Path
) -> dict[str, str]:
    folder = Path(tempfile.mkdtemp(dir=parent))
    for wheel in filter(None, (each.wheel for each in beside)):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "site-packages")
    command = [sys.executable, "-m", "evergraph", "run", "-c", _TRY_IMPORTS]
    try:
        subprocess.run(
            [*command, str(folder / "site-packages"), json.dumps(modules)],
            cwd=folder,
            env=pip_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        return json.loads((folder / "failed.json").read_text())
    except (subprocess.TimeoutExpired, FileNotFoundError):  # One of them hung or crashed.
        if len(modules) == 1:
            return dict.fromkeys(modules, "a crash")
        singly = (_import_errors({name: modules[name]}, beside, parent) for name in modules)
        return {name: error for each in singly for name, error in each.items()}
