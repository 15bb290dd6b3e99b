"""Finds all that would stop a project from running, by reading it. None of its code is run."""

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from evergraph.base import modes
from evergraph.legacy import facts, horovod_imports, survey, upgraded
from evergraph.legacy.dropped import lookup, table

# Their names are checked too. Any other package only has to be installed.
_LIBRARIES = {"PIL", "matplotlib", "numpy", "scipy", "sklearn"}
_LIBRARIES |= {"cv2", "h5py", "imageio", "librosa", "networkx", "pandas", "skimage"}
_LIBRARIES |= {"collections", "inspect", "itertools", "string", "types", "urllib"}
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
_GPU_PROBES = {"tensorflow.test.gpu_device_name", "tensorflow.test.is_gpu_available"}
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages", "dist-packages"}


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    kind: str  # "unsupported", "missing-package", "unreadable", "library" or "requirement".
    name: str
    message: str


class Audit:
    """A folder is read whole; a file, with the user's files that it imports."""

    def __init__(self, *paths: str) -> None:
        self.folders: list[str] = []
        self.own: set[str] = set()
        entries = []
        for path in map(os.path.abspath, paths):
            folder = path if os.path.isdir(path) else os.path.dirname(path)
            nearby = list(python_files(folder))
            self.folders += [folder] * (folder not in self.folders)
            self.own |= module_names(nearby, folder)
            entries += nearby if os.path.isdir(path) else [path]
        self.survey = survey.of_program(entries, list(self.folders))
        self.own |= {os.path.basename(name).removesuffix(".py") for name in self.survey.files}
        self.assigned = {name for each in self.survey.files.values() for name in each.assigned}
        problems = {self._unreadable(name) for name in self.survey.unreadable}
        for filename, found in self.survey.files.items():
            problems.update(self._problems_of(filename, found))
        self.problems = sorted(problems)

    def unjudged(self) -> Iterator[str]:
        """What reading cannot settle."""
        guarded, computed, probes = set(), [], []
        for filename, found in self.survey.files.items():
            for use in found.imports:
                path = use.path.replace(":", ".").removesuffix(".*")
                is_guarded = use.guarded and path.startswith("tensorflow.")
                if is_guarded and (missing := missing_from_tensorflow(path)):
                    guarded.add(missing[0].replace("tensorflow", "tf", 1))
            computed += [str(survey.Evidence(filename, clue)) for clue in found.computed_names]
            asks = (use for use in found.names if use.path in _GPU_PROBES)
            probes += [f"{os.path.basename(filename)}:{use.line}" for use in asks]
        if probes:
            yield f"whether it goes on without a GPU, which it asks about at {some(probes)}"
        if guarded:
            yield f"whether it does without {some(sorted(guarded))}, which it tries to import"
        if computed:
            yield f"names that are worked out as it runs: {some(computed)}"
        absent = sorted({each.name for each in self.problems if each.kind == "missing-package"})
        if absent:
            yield f"its uses of {some(absent)}, until that is installed"

    def _unreadable(self, filename: str) -> Problem:
        error = self.survey.unreadable[filename]
        line, why = getattr(error, "lineno", None) or 1, getattr(error, "msg", None) or str(error)
        return Problem(
            filename, line, "unreadable", os.path.basename(filename), f"cannot be read: {why}"
        )

    def _problems_of(self, filename: str, found: facts.Facts) -> Iterator[Problem]:
        reported: set[str] = set()  # What lies under a failed import is not reported again.
        for use in (*found.imports, *found.names):
            path = use.path.replace(":", ".").removesuffix(".*")
            top = path.partition(".")[0]
            if use.guarded or not top or (top in self.own and top != "tensorflow"):
                continue
            is_import = use in found.imports
            is_second = top == "tensorflow" and self.survey.second_release(filename)
            if is_second and not missing_from_tensorflow(upgraded.moved(path)):
                continue
            if top not in ("horovod", "keras", "tensorflow") and not _is_installed(top):
                if is_import:
                    advice = (
                        f" (pip install {_DISTRIBUTIONS[top]})" if top in _DISTRIBUTIONS else ""
                    )
                    message = f"package {top} is not installed{advice}"
                    yield Problem(filename, use.line, "missing-package", top, message)
            elif missing := self._missing_part(path):
                name, message = missing
                if name not in self.assigned and (is_import or name not in reported):
                    yield Problem(filename, use.line, "unsupported", name, message)
                if is_import:
                    reported.add(name)

    def _missing_part(self, path: str) -> tuple[str, str] | None:
        top, *parts = path.split(".")
        if top == "tensorflow":
            is_tutorial = parts[:1] in (["models"], ["examples"])
            if is_tutorial and self.own.intersection(parts[2:]):
                return None
            return missing_from_tensorflow(path)
        if top == "horovod":
            name = horovod_imports.missing_part(path)
            return (name, f"{name} is not implemented.") if name else None
        if top == "keras":
            return missing_from_tensorflow(path)
        return _missing_from_library(path) if top in _LIBRARIES else None


def some(names: list[str], shown: int = 4) -> str:
    return ", ".join(names[:shown]) + f" and {len(names) - shown} more" * (len(names) > shown)


@functools.cache
def missing_from_tensorflow(path: str) -> tuple[str, str] | None:
    from evergraph.legacy.keras2 import modules
    from evergraph.namespaces import modules as _namespace

    reached, *parts = path.split(".")
    found: Any = modules.find("") if reached == "keras" else _namespace.find_module("")
    for part in parts:
        if not isinstance(found, ModuleType | type):
            return None
        reached += f".{part}"
        try:
            found = getattr(found, part)
        except AttributeError as error:
            _, asks, suggestion = str(error).partition(" Did you mean")
            shown = reached.replace("tensorflow", "tf", 1)
            return reached, f"{shown} is not implemented.{asks}{suggestion}"
    if found is modes.enable_eager_execution or found is modes.enable_v2_behavior:
        return reached, f"tf.{found.__name__} is refused: Evergraph only builds and runs graphs."
    return None


@functools.cache
def _missing_from_library(path: str) -> tuple[str, str] | None:
    reached, *parts = path.split(".")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = importlib.import_module(reached)
        for part in parts:
            reached += f".{part}"
            if not isinstance(found, ModuleType) or reached in table.ALL_NAMES:
                return None
            try:
                is_attribute = reached not in table.MODULES and hasattr(found, part)
                found = getattr(found, part) if is_attribute else lookup.module(reached)
            except ImportError:
                return reached, f"{reached} is not in the installed {path.partition('.')[0]}"
    return None


@functools.cache
def _is_installed(name: str) -> bool:
    if name in table.ALL_MODULES or name in sys.stdlib_module_names or name in sys.modules:
        return True
    return importlib.util.find_spec(name) is not None


def python_files(top: str) -> Iterator[str]:
    for folder, subfolders, files in os.walk(top):
        is_environment = folder != top and ("pyvenv.cfg" in files or "conda-meta" in subfolders)
        if is_environment:
            subfolders.clear()
            continue
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n not in _SKIPPED_FOLDERS)
        yield from (
            os.path.join(folder, n)
            for n in sorted(files)
            if n.endswith((".py", ".ipynb")) and n[0] != "."
        )


def module_names(files: list[str], folder: str) -> set[str]:
    """Every name that the project could import itself by, given the right `sys.path`."""
    parent = os.path.dirname(folder)
    paths = (os.path.relpath(file, parent).removesuffix(".py") for file in files)
    names = {part for path in paths for part in path.split(os.sep)}
    is_package = os.path.isfile(os.path.join(folder, "__init__.py"))
    for each in (folder, parent) if is_package else (folder,):
        names |= {module.name for module in pkgutil.iter_modules([each])}
    return names
