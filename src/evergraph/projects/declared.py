"""Reads what a project says that it needs, and what it installs. None of its code is run."""

import ast
import configparser
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from evergraph.legacy import audit, rewriting, source
from evergraph.projects import known

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")
_ENTRY_POINT = re.compile(r"^\s*(\w[\w.-]*)\s*=\s*([\w.]+\s*:\s*[\w.]+)", re.MULTILINE)
_PIP_INSTALL = re.compile(r"\bpip[\d.]* +install +([^\n`&;|#]*)")
_INSTRUCTIONS = re.compile(r"(readme|install|dockerfile).*|.*\.(sh|ipynb)", re.IGNORECASE)
_DEEPEST_PART = 3
_PYTHONS = ("2.7", "3.4", "3.5", "3.6", "3.7", "3.8")
_READ_ERRORS = (OSError, SyntaxError, ValueError, yaml.YAMLError, configparser.Error)


class Wanted(NamedTuple):
    requirement: Requirement
    file: Path
    line: int = 1
    is_condas: bool = False  # Then it may be no Python package, and its name anyone's on PyPI.


class Package(NamedTuple):
    """The project, as `pip install -e .` would have installed it."""

    name: str
    version: str
    root: Path
    commands: dict[str, str]  # "module:function" by name.
    scripts: list[Path]
    has_extensions: bool = False


class Declared:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[Path] = []
        self.wanted: list[Wanted] = []
        self.index_options: list[str] = []
        self.package: Package | None = None
        self.python: int | None = None  # The major version, if it allows only one.
        self.unread: list[tuple[Path, int, str]] = []  # What could not be followed, and why.
        lists = {*folder.glob("*[Rr]equirement*.txt"), *folder.glob("requirements/*.txt")}
        for path in sorted(lists, key=lambda each: (len(each.name), each)):
            if "doc" not in path.name.replace("docker", ""):
                self._read(path, self._read_requirements)
        for pattern, reader in {
            "env*.y*ml": self._read_conda,
            "Pipfile": self._read_pipfile,
            "pyproject.toml": self._read_pyproject,
            "setup.cfg": self._read_setup_cfg,
            "setup.py": self._read_setup_py,
        }.items():
            for path in sorted(folder.glob(pattern)):
                self._read(path, reader)

    def parts(self) -> list["Declared"]:
        """Those of its folders that declare something of their own, as a gym environment does."""
        files = map(Path, audit.python_files(str(self.folder)))
        names = {each for file in files for each in file.relative_to(self.folder).parents[:-1]}
        near = (each for each in sorted(names) if len(each.parts) <= _DEEPEST_PART)
        parts = (Declared(self.folder / each) for each in near if "doc" not in each.name)
        return [each for each in parts if each.wanted or each.package]

    def advised(self) -> Iterator[Wanted]:
        """What follows `pip install` in its prose, scripts and notebooks, stray words included."""
        for path in sorted(self.folder.iterdir()):
            if _INSTRUCTIONS.fullmatch(path.name) and path.is_file():
                text = path.read_text("utf-8", "replace").replace("\\\n", " ").replace("\\n", "\n")
                for word in " ".join(_PIP_INSTALL.findall(text)).split():
                    with contextlib.suppress(InvalidRequirement):
                        yield Wanted(Requirement(_as_standard(word.strip("\\'\",.)"), path)), path)

    def _allow_pythons(self, versions: str) -> None:
        with contextlib.suppress(InvalidSpecifier):
            allowed = SpecifierSet(f"=={versions}.*" if versions[:1].isdigit() else versions)
            pythons = (f"{series}.{patch}" for series in _PYTHONS for patch in range(20))
            if len(majors := {int(each[0]) for each in allowed.filter(pythons)}) == 1:
                self.python = majors.pop()

    def _read(self, path: Path, reader: Any) -> None:
        if (path := Path(os.path.normpath(path))) not in self.files:
            self.files.append(path)
            try:
                reader(source.decode(path.read_bytes(), str(path)), path)
            except _READ_ERRORS as error:
                why = " ".join(str(getattr(error, "msg", error)).split())
                self.unread.append(
                    (path, getattr(error, "lineno", 1) or 1, f"cannot be read: {why}")
                )

    def _read_requirements(self, text: str, path: Path) -> None:
        for number, line in enumerate(text.split("\n"), 1):
            self._take(line, path, number)

    def _take(self, line: str, path: Path, number: int = 1, is_condas: bool = False) -> None:
        """One line as pip reads it, or as conda, or a person, wrote it."""
        line = re.sub(r"(^|\s)#.*|--hash[= ]\S+|\\$|^(-e|--editable)[ =]", "", line.strip()).strip()
        option = re.fullmatch(r"(-[a-z]|--[\w-]+)[ =]*(.*)", line)
        if option and option[1] in ("-r", "--requirement"):
            self._read(path.parent / option[2], self._read_requirements)
        elif option and option[1] in _INDEX_OPTIONS:
            beside = path.parent / option[2]
            self.index_options += [option[1], str(beside) if beside.exists() else option[2]]
        elif option:
            self.unread.append((path, number, f"the option {option[1]} is not followed"))
        elif line and not re.fullmatch(r"\./?(\[.*\])?", line):
            as_condas = re.fullmatch(r"(?:[\w-]+::)?([\w.-]+) *= *([\w.]+?)\.?\*?(=\S+)?", line)
            text = f"{as_condas[1]}=={as_condas[2]}.*" if as_condas else _as_standard(line, path)
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                if not is_condas:
                    self.unread.append((path, number, f"{line!r} is not a requirement"))
                    return
                requirement = Requirement(re.findall(r"[a-zA-Z0-9][\w-]*[a-zA-Z0-9]|$", line)[0])
            if as_condas and as_condas[3]:
                is_condas = not as_condas[3].startswith("=pypi")
            if requirement.name.lower() == "python":
                self._allow_pythons(str(requirement.specifier))
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                self.wanted.append(Wanted(requirement, path, number, is_condas))

    def _take_all(
        self, lines: Iterable[Any], text: str, path: Path, is_condas: bool = False
    ) -> None:
        for line in map(str, lines):
            self._take(line, path, text.count("\n", 0, max(text.find(line), 0)) + 1, is_condas)

    def _read_conda(self, text: str, path: Path) -> None:
        match yaml.safe_load(text):
            case {"dependencies": list(entries)}:
                for entry in filter(None, entries):
                    is_pips = isinstance(entry, dict)
                    lines = entry.get("pip") or () if is_pips else [entry]
                    self._take_all(lines, text, path, is_condas=not is_pips)

    def _read_pipfile(self, text: str, path: Path) -> None:
        tables = tomllib.loads(text)
        self._allow_pythons(str(tables.get("requires", {}).get("python_version", "")))
        for name, entry in tables.get("packages", {}).items():
            version = entry.get("version", "") if isinstance(entry, dict) else entry
            url = f" @ git+{entry['git']}" if isinstance(entry, dict) and "git" in entry else ""
            self._take(name + (url or version.lstrip("*")), path)

    def _read_pyproject(self, text: str, path: Path) -> None:
        if project := tomllib.loads(text).get("project"):
            self._allow_pythons(project.get("requires-python", ""))
            self._take_all(project.get("dependencies", ()), text, path)
            commands = [f"{name} = {target}" for name, target in project.get("scripts", {}).items()]
            self._describe(project.get("name"), project.get("version"), None, commands)

    def _read_setup_cfg(self, text: str, path: Path) -> None:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)

        def value(section: str, key: str) -> str:
            return parser.get(section, key, fallback="")

        self._allow_pythons(value("options", "python_requires"))
        self._take_all(value("options", "install_requires").split("\n"), text, path)
        if name := value("metadata", "name"):
            root = re.search(r"^= *(\S+)", value("options", "package_dir"), re.MULTILINE)
            commands = [value("options.entry_points", "console_scripts")]
            self._describe(name, value("metadata", "version"), root and root[1], commands)

    def _read_setup_py(self, text: str, path: Path) -> None:
        script = _SetupScript(source.parse(text, str(path)).tree)
        if script.arguments is None:
            return
        self._allow_pythons(next(script.strings("python_requires"), ""))
        self._take_all(script.requirements("install_requires"), text, path)
        name, version = (next(script.strings(key), None) for key in ("name", "version"))
        root = None
        match script.arguments.get("package_dir"):
            case ast.Dict(keys, values):
                folders = {script.first(key): script.first(each) for key, each in zip(keys, values)}
                root = folders.get("")
                for package, folder in folders.items():
                    if package and folder and Path(folder).name == package:
                        root = root or os.path.dirname(folder)
                    elif package and "." not in package:
                        self.unread.append((path, 1, f"{folder} is not installed as {package}"))
        scripts = [self.folder / each for each in script.strings("scripts")]
        self._describe(
            name, version, root, script.strings("entry_points"), filter(Path.is_file, scripts)
        )
        if self.package and "ext_modules" in script.arguments:
            self.package = self.package._replace(has_extensions=True)
            advice = "its extensions are not built; `python setup.py build_ext --inplace` does that"
            self.unread.append((path, script.arguments["ext_modules"].lineno, advice))

    def _describe(
        self,
        name: Any,
        version: Any,
        root: Any,
        commands: Iterable[str],
        scripts: Iterable[Path] = (),
    ) -> None:
        """Each of setup.py, setup.cfg and pyproject.toml may hold a part of the description."""
        has_source_folder = any(self.folder.glob("src/*/__init__.py")) and not any(
            self.folder.glob("src/__init__.py")
        )
        usual = (
            self.folder / "src"
            if has_source_folder and not (self.folder / "setup.py").exists()
            else self.folder
        )
        earlier = self.package or Package(self.folder.name, "0", usual, {}, [])
        self.package = Package(
            "-".join(re.findall(r"[a-zA-Z0-9]+", name or earlier.name)) or "project",
            version
            if re.fullmatch(r"\d+(\.\d+)*((a|b|rc|\.dev)\d+)?", version or "")
            else earlier.version,
            self.folder / root if root else earlier.root,
            earlier.commands | dict(_ENTRY_POINT.findall("\n".join(commands))),
            list(scripts),
        )


def inner_packages(parts: list[Declared]) -> list[Package]:
    """One with extensions, or a copy of TensorFlow, would hide one that works."""
    packages = (each.package for each in parts if each.package and not each.package.has_extensions)
    return [each for each in packages if not known.why_left_out(known.current_name(each.name))]


def _as_standard(line: str, path: Path) -> str:
    """A bare URL or path gets its name; "numpy 1.16" gets its `==`."""
    if spaced := re.fullmatch(r"([\w.-]+) +\(?(\d[\w.]*)\)?", line):
        return f"{spaced[1]}=={spaced[2]}"
    if built := re.fullmatch(r"([\w.-]+) *@ *(file:\S+)", line):  # As `pip freeze` shows conda's.
        return line if os.path.exists(url2pathname(urlsplit(built[2]).path)) else built[1]
    if re.match(r"\.*[\w-]*/", line) and os.path.exists(path.parent / line):
        line = (path.parent / line).resolve().as_uri()
    if not re.match(r"[\w+]+://", line):
        return line
    url, _, egg = line.partition("#egg=")
    last = urlsplit(url).path.partition("@")[0].partition("/archive/")[0].rstrip("/").split("/")[-1]
    name = re.split(r"-\d|-dev$|\.git$|[&=\[]", egg or last)[0]
    return f"{name} @ {line.replace('git+git://', 'git+https://')}"


class _SetupScript:
    """The arguments of `setup()`, as far as literals and the variables that hold them tell."""

    def __init__(self, tree: ast.Module) -> None:
        self.arguments: dict[str | None, ast.expr] | None = None
        self._values: dict[str, list[ast.expr]] = {}
        calls = []
        for node in ast.walk(tree):
            match node:
                case (
                    ast.Assign([ast.Name(name)], value)
                    | ast.AugAssign(ast.Name(name), ast.Add(), value)
                    | ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [value])
                ):
                    self._values.setdefault(name, []).append(value)
                case ast.Call() if rewriting.last_name(node.func) == "setup":
                    calls.append(node)
        for call in calls[:1]:
            self.arguments = {each.arg: each.value for each in call.keywords}
            for held in self._values.get(rewriting.last_name(self.arguments.get(None, call)), ()):
                if isinstance(held, ast.Dict):
                    self.arguments.update(zip(map(self.first, held.keys), held.values))
                self.arguments.update(
                    (each.arg, each.value) for each in getattr(held, "keywords", ())
                )

    def strings(self, argument: str) -> Iterator[str]:
        return self._strings((self.arguments or {}).get(argument), set())

    def requirements(self, argument: str) -> list[str]:
        return [line for each in self.strings(argument) for line in each.split("\n")]

    def first(self, node: ast.expr | None) -> str | None:
        return next(self._strings(node, set()), None)

    def _strings(self, node: ast.AST | None, seen: set[str]) -> Iterator[str]:
        parts: list[Any] = []
        match node:
            case ast.Constant(str(text)):
                yield text
            case ast.Name(name) if name not in seen:
                parts, seen = self._values.get(name, []), seen | {name}
            case ast.List(elements) | ast.Tuple(elements) | ast.Dict(_, elements):
                parts = elements
            case ast.BinOp(left, ast.Add(), right) | ast.IfExp(_, left, right):
                parts = [left, right]
            case ast.Call(ast.Name("dict"), _, keywords):
                parts = [each.value for each in keywords]
        for part in parts:
            yield from self._strings(part, seen)
