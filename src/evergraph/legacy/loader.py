"""Loads the user's own modules and old installed packages, adapting them in memory."""

import builtins
import contextlib
import importlib.util
import marshal
import os
import pkgutil
import runpy
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from evergraph.base import messages, releases
from evergraph.legacy import (
    absent_imports,
    cache,
    facts,
    old_packages,
    ownership,
    rewriting,
    source,
    support,
    survey,
    translation,
    upgraded,
)
from evergraph.legacy.dropped import generated_protos
from evergraph.legacy.translation import Dialect

_ANNOUNCED = "EVERGRAPH_ANNOUNCED"
_NAMES_SHOWN = 4
_PARTS_OF_KERAS = ("keras_applications", "keras_preprocessing")


class _Program:
    """What is known of the running program. Files that it imports late are surveyed late."""

    def __init__(self, folder: str, mode: str) -> None:
        self.folder = folder
        self.mode = mode
        self.dialects: dict[str, Dialect] = {}
        self.whole = survey.Survey({})
        self._is_python2 = mode == "python2"
        self._announced: set[str] = set(os.environ.get(_ANNOUNCED, "").split())
        self._lock = threading.RLock()

    def take_in(self, filenames: Iterable[str]) -> None:
        with self._lock:
            folders = [self.folder, *(os.path.abspath(each) for each in sys.path)]
            roots = [each for each in folders if ownership.is_users(os.path.join(each, "_"))]
            found = survey.of_program(filenames, roots, known=self.dialects)
            python2 = found.python2() if self.mode == "auto" else None
            self._is_python2 |= bool(python2) and not self.dialects
            for filename, each in found.files.items():
                is_near = filename.startswith(os.path.dirname(self.folder))
                inherits = python2 or (self._is_python2 and is_near)
                if each.python2_syntax or (inherits and not each.python3_syntax):
                    self.dialects[filename] = Dialect.PYTHON2
                else:
                    is_half_ported = each.python2_name and self.mode == "auto"
                    self.dialects[filename] = (
                        Dialect.HALF_PORTED if is_half_ported else Dialect.PYTHON3
                    )
            self.whole.files |= found.files
            self._announce(found, self._infer_release())

    def _infer_release(self) -> str | None:
        inferred = None if releases.pinned() else self.whole.old_release()
        if inferred is None:
            return None
        release, evidence = inferred
        releases.infer(release)
        earlier = "" if release == releases.OLDEST else " or earlier"
        return f"read as written for TensorFlow {releases.label(release)}{earlier} ({evidence})"

    def is_second_release(self, path: str) -> bool:
        is_open = path in self.whole.files and not releases.pinned()
        if evidence := is_open and self.whole.second_release(path):
            meaning = "bare `tf.` names have TensorFlow 2's meanings"
            self.tell({}, f"{meaning} ({evidence}; --release 1.15 turns this off)")
        return bool(evidence)

    def _announce(self, found: survey.Survey, release: str | None) -> None:
        """One line, and another only if a late import brings a new kind of change."""
        news = {}
        if self.mode != "off":
            dialects = {self.dialects[filename] for filename in found.files}
            if Dialect.PYTHON2 in dialects:
                news["python2"] = "Python 2 source"
            elif Dialect.HALF_PORTED in dialects:
                news["python2"] = "Python 2 names"
            if names := found.dropped_names():
                more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
                news["names"] = ", ".join(names[:_NAMES_SHOWN]) + more
        self.tell(news, release)

    def tell(self, news: dict[str, str], release: str | None = None) -> None:
        adapted = ", ".join(text for kind, text in news.items() if kind not in self._announced)
        parts = [f"adapted in memory: {adapted} (--no-adapt turns this off)"] if adapted else []
        if release and "release" not in self._announced:
            news["release"] = release
            parts.append(release)
        if parts:
            messages.notice("; ".join(parts))
            self._announced |= news.keys()
            os.environ[_ANNOUNCED] = " ".join(self._announced)  # Children need not repeat it.


_program = _Program(os.curdir, "off")


def is_adapting() -> bool:
    return _program.mode != "off"


def is_guessed_python3(filename: str) -> bool:
    """Whether the file was taken for Python 3 only for want of evidence."""
    dialect = _program.dialects.get(os.path.abspath(filename), Dialect.PYTHON2)
    is_guess = _program.mode == "auto" and not _program.whole.evidence("python3_syntax")
    return is_guess and dialect is not Dialect.PYTHON2


def take_in(filenames: Iterable[str]) -> None:
    """Surveys the files that a program starts from, before any of them is run."""
    _program.take_in(filenames)


def dialect_of(filename: str) -> Dialect:
    """Of a file or notebook; one that does not exist has only the setting to go by."""
    path = os.path.abspath(filename)
    if path not in _program.dialects and os.path.isfile(path):
        _program.take_in([path])
    is_stated = _program.mode == "python2"
    return _program.dialects.get(path, Dialect.PYTHON2 if is_stated else Dialect.PYTHON3)


def compile_file(filename: str, data: bytes | None = None) -> CodeType:
    if data is None:
        with open(filename, "rb") as file:
            data = file.read()
    path = os.path.abspath(filename)
    if is_adapting() and _is_old_installed(path):
        return _compile_installed(filename, data)
    dialect = dialect_of(path)
    if _program.mode == "off":
        return compile(data, filename, "exec", dont_inherit=True)
    neighbours = neighbours_of(path)
    is_second = _program.is_second_release(path)
    inputs = repr((dialect, neighbours, is_second)).encode() + data
    return marshal.loads(
        cache.remembered(
            "code",
            filename,
            inputs,
            lambda: marshal.dumps(_compile(data, filename, dialect, neighbours, is_second)),
        )
    )


def _is_old_installed(filename: str) -> bool:
    if ownership.installed_package(filename) is None:
        return False
    return bool(old_packages.holding(filename)) or generated_protos.is_outdated(filename)


def _compile_installed(filename: str, data: bytes) -> CodeType:
    """A library serves many releases, so it is no evidence of the program's, nor of its Python."""

    def translated() -> bytes:
        found = facts.of_text(source.decode(data, filename), filename)
        dialect = Dialect.HALF_PORTED if found.python2_name else Dialect.PYTHON3
        neighbours = neighbours_of(filename) if found.python2_syntax or found.python2_name else []
        return marshal.dumps(_compile(data, filename, dialect, neighbours, is_installed=True))

    if (name := old_packages.holding(filename)) and name not in _PARTS_OF_KERAS:
        _program.tell({"packages": f"old installed packages, first {name}"})
    return marshal.loads(cache.remembered("code", filename, data, translated))


def _compile(
    data: bytes,
    filename: str,
    dialect: Dialect,
    neighbours: list[str],
    is_second_release: bool = False,
    is_installed: bool = False,
) -> CodeType:
    text = source.decode(data, filename)
    tree, python2_line = source.parse(text, filename, dialect is Dialect.PYTHON2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)  # `x is "a"` was not warned of then.
        # An expression too deep to rewrite, such as a sum of 500 terms, may still compile.
        with contextlib.suppress(RecursionError if dialect is Dialect.PYTHON3 else ()):  # type: ignore[arg-type]
            tree = translation.translate(
                tree, Dialect.PYTHON2 if python2_line else dialect, neighbours
            )
            tree = upgraded.as_second_release(tree) if is_second_release else tree
            absent_imports.defer(tree, is_installed)
            return compile(tree, filename, "exec", dont_inherit=True)
        return compile(text, filename, "exec", dont_inherit=True)


def neighbours_of(path: str) -> list[str]:
    folder = os.path.dirname(path)
    if not os.path.isfile(os.path.join(folder, "__init__.py")):
        return []
    return sorted(module.name for module in pkgutil.iter_modules([folder]))


class AdaptingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile_file(self.get_filename(fullname))


def adapted(spec: ModuleSpec | None) -> ModuleSpec | None:
    if (
        spec
        and spec.origin
        and type(spec.loader) is SourceFileLoader
        and (ownership.is_users(spec.origin) or (is_adapting() and _is_old_installed(spec.origin)))
    ):
        spec.loader = AdaptingLoader(spec.name, spec.origin)
    return spec


class _Finder:
    """Stands just before Python's own search of `sys.path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return adapted(PathFinder.find_spec(name, path, target))


class _LastFinder:
    """Supplies `pkg_resources` where setuptools no longer does."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "pkg_resources" or not is_adapting():
            return None
        filename = os.path.join(os.path.dirname(__file__), "package_resources.py")
        return importlib.util.spec_from_file_location(name, filename)


def _compile_for_runpy(data: bytes, filename: str, mode: str) -> Any:
    """`runpy.run_path` compiles for itself, and is how multiprocessing reruns the main script."""
    return (
        compile_file(filename, data)
        if ownership.is_users(filename)
        else compile(data, filename, mode)
    )


def install(folder: str, mode: str) -> None:
    global _program
    if (folder, mode) != (_program.folder, _program.mode):
        _program = _Program(folder, mode)
    setattr(builtins, rewriting.SUPPORT, support)
    runpy.compile = _compile_for_runpy  # type: ignore[attr-defined]
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())  # type: ignore[arg-type]
        sys.meta_path.append(_LastFinder())
