"""Fills a project's environment. Nothing is written outside it."""

import os
import site
import subprocess
import sys
import venv
import zipfile
from collections.abc import Mapping
from pathlib import Path

import evergraph
from evergraph.projects import index, known
from evergraph.projects.declared import Package
from evergraph.projects.environment import Environment

_SHARED_COMMANDS = "evergraph-shared-commands"


class Failure(Exception):
    pass


def shared_folders(environment: Environment) -> list[str]:
    """Where this Python finds installed packages, apart from the environment itself."""
    own = os.path.realpath(environment.path) + os.sep
    sites = {*site.getsitepackages(), site.getusersitepackages()}
    folders = (each for each in sys.path if each in sites or each.endswith("-packages"))
    kept = [each for each in folders if not os.path.realpath(each).startswith(own)]
    return list(dict.fromkeys([*kept, str(Path(evergraph.__file__).parent.parent)]))


def install(
    environment: Environment,
    wheels: Mapping[str, Path],
    packages: list[Package],
    enabling: list[str],
    scratch: Path,
) -> None:
    """`enabling` holds the options of `evergraph enable`."""
    shared, before = shared_folders(environment), environment.record() or {}
    is_other_python = bool(before) and before.get("python") != sys.version
    earlier = [] if is_other_python else before.get("installed", [])
    builder = venv.EnvBuilder(
        clear=is_other_python, symlinks=os.name == "posix", prompt=environment.path.parent.name
    )
    builder.ensure_directories(environment.path)
    environment.note(earlier)
    builder.clear = False
    builder.create(environment.path)
    (environment.path / ".gitignore").write_text("*\n")
    # Evergraph's own folder must be on the path before any other `.pth` file imports from it.
    lines = [
        f"import sys; sys.path.append({each!a})"
        for each in shared
        if not each.endswith("-packages")
    ]
    lines += [
        f"import site; site.addsitedir({each!a})" for each in shared if each.endswith("-packages")
    ]
    (environment.site / "evergraph-shared.pth").write_text("\n".join(lines) + "\n")

    wheels = {**wheels, _SHARED_COMMANDS: _shared_commands(shared, set(wheels), packages, scratch)}
    wheels |= {known.current_name(each.name): _editable(each, scratch) for each in packages}
    if stale := sorted(set(earlier) - set(wheels)):
        _python(environment, "pip", "uninstall", "--quiet", "--yes", "--", *stale)
    environment.note(sorted(wheels))
    options = ("--quiet", "--no-deps", "--no-index", "--no-compile", "--force-reinstall")
    _python(environment, "pip", "install", *options, *map(str, wheels.values()))
    _python(environment, "evergraph", "enable", *enabling)


def _python(environment: Environment, *module: str) -> None:
    done = subprocess.run(
        [environment.python, "-m", *module],
        cwd=environment.path,
        env=index.pip_environment(),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise Failure(f"`{' '.join(module[:2])}` failed:\n{done.stderr.strip()}")


def _shared_commands(
    shared: list[str], own: set[str], packages: list[Package], scratch: Path
) -> Path:
    """Otherwise `pip` and `pytest` would be found in Evergraph's environment, and run there."""
    commands = {"evergraph": "evergraph.cli.main:main"}
    for name, distribution in index.distributions_in(shared).items():
        if name not in own and not known.why_left_out(name):
            entries = distribution.entry_points.select(group="console_scripts")
            commands |= {each.name: each.value for each in entries}
    taken = {name for each in packages for name in each.commands}
    return _wheel(
        _SHARED_COMMANDS, "0", {n: t for n, t in commands.items() if n not in taken}, {}, scratch
    )


def _editable(package: Package, scratch: Path) -> Path:
    """pip's own editable install would run setup.py, and write into the project."""
    name = package.name.replace("-", "_")
    files = {f"_{name}.pth": f"import sys; sys.path.append({str(package.root)!a})\n"}
    for script in package.scripts:
        files[f"{name}-{package.version}.data/scripts/{script.name}"] = (
            "#!python\nimport sys\nfrom evergraph.cli.main import main\n"
            f"sys.exit(main(['run', {str(script)!a}, *sys.argv[1:]]))\n"
        )
    return _wheel(name, package.version, package.commands, files, scratch)


def _wheel(
    name: str, version: str, commands: Mapping[str, str], files: Mapping[str, str], folder: Path
) -> Path:
    """From a wheel, pip makes the launchers that each platform needs, and can remove them again."""
    stem = f"{name.replace('-', '_')}-{version}"
    entries = "".join(f"{command} = {target}\n" for command, target in commands.items())
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{entries}",
        "RECORD": "",
    }
    files = {**files, **{f"{stem}.dist-info/{each}": text for each, text in about.items()}}
    files[f"{stem}.dist-info/RECORD"] = "".join(f'"{each}",,\n' for each in files)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for each, text in files.items():
            entry = zipfile.ZipInfo(each)
            entry.external_attr = (0o100755 if "/scripts/" in each else 0o100644) << 16
            wheel.writestr(entry, text)
    return path
