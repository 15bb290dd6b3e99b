"""Releases of packages: those installed beside Evergraph, and wheels that pip fetches or builds."""

import functools
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_IMPORT = re.compile(rb"^(?:import|from) +(\w+)", re.MULTILINE)
_PIP_WITH_DATES = "pip>=26"


class Release(NamedTuple):
    name: str
    version: str
    requires: list[str]
    modules: frozenset[str]
    is_compiled: bool
    wheel: Path | None = None  # None if it is shared.
    imports: frozenset[str] = frozenset()
    is_on_tensorflow: bool = False

    def requirements(self, extras: Iterable[str] = ()) -> list[Requirement]:
        found = []
        for text in self.requires:
            try:
                each = Requirement(text)
            except InvalidRequirement:  # Such as ">=1.*", which tools once let through.
                each = Requirement(re.sub(r"(?<=[\w\]])[ (]*[<>=!~][^;]*", "", text, count=1))
            if not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras)):
                found.append(each)
        return found


def described(distribution: metadata.Distribution) -> Release:
    listing = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
    modules = re.findall(r"^[a-zA-Z]\w*(?=/|\.(?:py|so|pyd|cp\S+|abi3\.so),|\r?$)", listing, re.M)
    is_compiled = bool(re.search(r"\.(so|pyd),", listing))
    name = canonicalize_name(distribution.name)
    return Release(
        name, distribution.version, distribution.requires or [], frozenset(modules), is_compiled
    )


def distributions_in(folders: list[str]) -> dict[str, metadata.Distribution]:
    found = [each for each in metadata.distributions(path=folders) if each.name]
    return {canonicalize_name(each.name): each for each in reversed(found)}


def _of_wheel(path: Path) -> Release:
    with zipfile.ZipFile(path) as wheel:
        info = next(each for each in zipfile.Path(wheel).iterdir() if ".dist-info" in each.name)
        release = described(metadata.PathDistribution(info))  # type: ignore[arg-type]
        sources = [name for name in wheel.namelist() if name.endswith(".py")]
        imports = [set(_IMPORT.findall(wheel.read(name))) for name in sources]
    # Many packages have one module that plugs into TensorFlow, and are not built on it.
    users = sum(
        any(name.startswith((b"tensorflow", b"keras")) for name in each) for each in imports
    )
    return release._replace(
        wheel=path,
        imports=frozenset(name.decode() for each in imports for name in each),
        is_on_tensorflow=users * 5 > len(sources),
    )


def pip_environment() -> dict[str, str]:
    """pip's own processes, and the builds that it starts, run on plain Python."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith("EVERGRAPH_")}
    return kept | {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}


class Index:
    """Asks pip, so that the user's own indexes, certificates and cache apply."""

    def __init__(self, shared_folders: list[str], downloads: Path, options: list[str]) -> None:
        self.shared = {
            name: described(each) for name, each in distributions_in(shared_folders).items()
        }
        self.downloads, self._options = downloads, options
        self.errors: dict[str, str] = {}  # pip's last complaint about each name.
        self._answers: dict[tuple[str, bool, str | None], Release | None] = {}

    def find(self, text: str, build: bool = False, before: str | None = None) -> Release | None:
        """The newest wheel that suits this Python; with `build`, one made from source will do."""
        key = text, build, before
        if key not in self._answers:
            self._answers[key] = next(iter(self._fetch([text], build, before)), None)
        return self._answers[key]

    def prefetch(self, texts: Iterable[str]) -> None:
        """One pip for all if they all have wheels, which is usual; otherwise one each."""
        new = [text for text in texts if (text, False, None) not in self._answers]
        found = {each.name: each for each in self._fetch(new, False, None)} if len(new) > 2 else {}
        for text in new if found else ():
            self._answers[text, False, None] = found.get(canonicalize_name(Requirement(text).name))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.find, new))

    def _fetch(self, texts: list[str], build: bool, before: str | None) -> list[Release]:
        pip = self._pip_with_dates if before else ["-m", "pip"]
        folder = Path(tempfile.mkdtemp(dir=self.downloads))
        done = subprocess.run(
            [sys.executable, *pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", str(folder)]
            + (["--use-pep517"] if build else ["--only-binary", ":all:"])
            + (["--uploaded-prior-to", before] if before else [])
            + [*self._options, "--", *texts],
            cwd=folder,
            env=pip_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if not done.returncode:
            return list(map(_of_wheel, folder.glob("*.whl")))
        if len(texts) == 1:
            self.errors[canonicalize_name(Requirement(texts[0]).name)] = _complaint(done.stderr)
        return []

    @functools.cached_property
    def _pip_with_dates(self) -> list[str]:
        is_current = Version(metadata.version("pip")) in Requirement(_PIP_WITH_DATES).specifier
        newer = None if is_current else self.find(_PIP_WITH_DATES)
        return [f"{newer.wheel}/pip"] if newer else ["-m", "pip"]


def _complaint(errors: str) -> str:
    if re.search(r"Retrying|Could not fetch URL", errors):
        return "pip cannot reach its index"
    if "No matching distribution" in errors:
        return "pip finds no release for this Python"
    causes = re.findall(
        r"^\s*(?:\w+Error|error|fatal): (?!subprocess-exited|metadata-gen)(.+)", errors, re.M
    )
    return "pip cannot fetch or build it" + (f" ({causes[0].strip()[:120]})" if causes else "")
