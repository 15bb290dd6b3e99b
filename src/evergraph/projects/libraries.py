"""Tries the old libraries that a project imports. They are imported; the project is not run."""

import ast
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from evergraph.legacy import audit, facts, old_packages, rewriting, source
from evergraph.legacy.audit import Problem
from evergraph.projects import index, known

_SECONDS = 600
_PROBE = """
import inspect, json, pkgutil, sys, traceback
from evergraph.legacy import old_packages
sys.path[:], names, keywords = json.load(open("asked.json"))
failures = {}
for name in names:
    if not any(name.startswith(f"{each}.") for each in failures):
        try:
            pkgutil.resolve_name(name)
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            inside = [(f.filename, f.lineno) for f in frames if old_packages.holding(f.filename)]
            failures[name] = f"{type(error).__name__}: {error}", inside[-1:]
for name, keyword in keywords:
    try:
        signature = inspect.signature(pkgutil.resolve_name(name), follow_wrapped=False)
        signature.bind_partial(**{keyword: None})
    except BaseException as error:
        if "unexpected keyword" in str(error):
            failures[f"{name}({keyword}=)"] = "it takes no such argument", []
files = [getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())]
with open("found.json", "w") as file:
    json.dump([failures, [each for each in files if each and old_packages.holding(each)]], file)
"""


class Libraries:
    def __init__(self, project: audit.Audit) -> None:
        self.problems: list[Problem] = []
        self.unjudged: list[str] = []
        self.assigned: set[str] = set()  # Names that they add to TensorFlow's.
        self._uses: dict[str, tuple[str, int]] = {}
        for filename, found in project.survey.files.items():
            for use in (*found.imports, *found.names):
                path = use.path.replace(":", ".").removesuffix(".*")
                top = path.partition(".")[0]
                if top and not use.guarded and top not in project.own and _is_old(top):
                    self._uses.setdefault(top, (filename, use.line))
                    if not any(f"{path}.".startswith(f"{each}.") for each in project.assigned):
                        self._uses.setdefault(path, (filename, use.line))
        self.names = sorted(name for name in self._uses if "." not in name)
        self._keywords = {
            (use.path, keyword): (filename, use.line)
            for filename, found in project.survey.files.items()
            for use, keyword in found.keywords
            if use.path in self._uses
        }
        if self._uses:
            self._probe()

    def _probe(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            folders = [str(Path(each).absolute()) for each in sys.path]
            asked = [folders, sorted(self._uses), list(self._keywords)]
            Path(folder, "asked.json").write_text(json.dumps(asked))
            try:
                subprocess.run(
                    [sys.executable, "-m", "evergraph", "run", "-c", _PROBE],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_SECONDS,
                )
                failures, files = json.loads(Path(folder, "found.json").read_text())
            except (OSError, subprocess.TimeoutExpired):
                self.unjudged.append(f"importing {', '.join(self.names)} hung or ended the process")
                return
        places = self._uses | {
            f"{name}({word}=)": at for (name, word), at in self._keywords.items()
        }
        for name, (error, inside) in failures.items():
            where = "".join(f" at {_within_site(file)}:{line}" for file, line in inside)
            message = f"{name} fails{where}: {error.splitlines()[0]}{_advice(name)}"
            self.problems.append(Problem(*places[name], "library", name, message))
        self._read_functions([each for each in files if each.endswith(".py")])

    def _read_functions(self, files: list[str]) -> None:
        """A name that Evergraph lacks surely matters only in a function that the project calls."""
        called = {(name.partition(".")[0], name.rpartition(".")[2]): name for name in self._uses}
        latent: dict[str, set[str]] = {}
        self.assigned = {name for each in files for name in facts.of_file(each).assigned}
        for filename in files:
            library = old_packages.holding(filename) or ""
            for line, name, message in _unsupported(filename):
                if name in self.assigned:
                    continue
                if caller := called.get((library, _always_runs_in(filename, line))):
                    where = f"{_within_site(filename)}:{line}"
                    message = f"{caller} fails at {where}: {message}"
                    self.problems.append(Problem(*self._uses[caller], "library", name, message))
                elif library in self.names:
                    latent.setdefault(library, set()).add(name.replace("tensorflow", "tf", 1))
        for library, names in sorted(latent.items()):
            self.unjudged.append(
                f"whether the project reaches the parts of {library} that use "
                f"{audit.some(sorted(names))}, which Evergraph lacks"
            )


def _is_old(name: str) -> bool:
    if name in ("keras", "tensorflow") or name in sys.stdlib_module_names:
        return False
    spec = PathFinder.find_spec(name)
    is_known = known.IMPORTS.get(name) in known.OF_THEIR_TIME and name != "pyglet"
    return bool(spec and spec.origin and (is_known or old_packages.holding(spec.origin)))


def _advice(name: str) -> str:
    distribution = known.IMPORTS.get(name.partition(".")[0], "")
    installed, suited = (
        index.distributions_in(sys.path).get(distribution),
        known.OF_THEIR_TIME.get(distribution),
    )
    if installed and suited and installed.version not in suited.specifier:
        return f" ({installed.version} is installed; TensorFlow 1 programs need {suited})"
    return ""


def _within_site(filename: str) -> str:
    return filename.rpartition("-packages")[2][1:]


def _unsupported(filename: str) -> Iterator[tuple[int, str, str]]:
    found = facts.of_file(filename)
    for use in (*found.imports, *found.names):
        path = use.path.replace(":", ".").removesuffix(".*")
        is_ours = path.partition(".")[0] in ("keras", "tensorflow") and not use.guarded
        if is_ours and (missing := audit.missing_from_tensorflow(path)):
            yield use.line, *missing


def _always_runs_in(filename: str, line: int) -> str:
    """The name of the function, or of the class being made, that runs the line on every call."""
    node: Any = source.parse(source.decode(Path(filename).read_bytes(), filename), filename).tree
    names: list[str] = []
    while inner := [
        each for each in getattr(node, "body", ()) if each.lineno <= line <= each.end_lineno
    ]:
        node = inner[0]
        if isinstance(node, ast.If | ast.Try | ast.For | ast.While):
            return ""
        names += filter(None, [rewriting.bound_name(node)])
    return names[0] if names and names[1:] in ([], ["__init__"]) else ""
