"""Makes an environment's own `python` run programs on Evergraph, and undoes that."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

from evergraph.base import settings

# Python reads these files in order, and this one needs the paths that the others add.
_STARTUP_FILE = "zz-evergraph-enabled.pth"
_SIGNATURE = "Written by Evergraph"
_OLD_PYTHONS = ("python2", "python2.7", "python3.4", "python3.5", "python3.6", "python3.7")
_KERNELS = Path(sys.prefix, "share", "jupyter", "kernels")


def _startup_file() -> Path:
    return Path(sysconfig.get_path("purelib"), _STARTUP_FILE)


def is_enabled() -> bool:
    return _startup_file().exists()


def enable(defaults: Mapping[str, str], kernels: Iterable[str] = ()) -> None:
    """`defaults` are EVERGRAPH_* variables, and `kernels` more names for Jupyter."""
    # Another environment may borrow this one's packages, without its settings.
    _startup_file().write_text(
        f"import sys; sys.prefix == {sys.prefix!a} and __import__('evergraph.legacy.activation', "
        f"fromlist=['']).as_python_starts(**{dict(defaults)!a})\n"
    )
    # Outside an environment, these names would stand for the whole machine.
    if sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir():
        write_pythons(Path(sysconfig.get_path("scripts")), _OLD_PYTHONS)
        for name in {"python2", *kernels} - {"python3"}:
            _write_kernel(name)


def disable() -> None:
    _startup_file().unlink(missing_ok=True)
    for script in filter(_is_ours, Path(sysconfig.get_path("scripts")).glob("python[23]*")):
        script.unlink()
    for kernel in filter(_is_ours, _KERNELS.glob("*/kernel.json")):
        shutil.rmtree(kernel.parent)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(100)


def write_pythons(
    folder: Path, names: Iterable[str] = ("python", "python3", *_OLD_PYTHONS)
) -> None:
    """Commands for this Python, under the names by which old shell scripts call theirs."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (folder / name for name in names):
        if os.path.lexists(path):
            continue
        variable = settings.ADAPT.name
        dialect = f'export {variable}="${{{variable}:-python2}}"\n' * path.name.startswith(
            "python2"
        )
        draft = folder / f".{path.name}.{os.getpid()}"  # Another run may be about to use it.
        run = f'exec {shlex.quote(sys.executable)} "$@"'
        draft.write_bytes(os.fsencode(f"#!/bin/sh\n# {_SIGNATURE}\n{dialect}{run}\n"))
        draft.chmod(0o755)
        draft.replace(path)


def _write_kernel(name: str) -> None:
    path = _KERNELS / name.lower() / "kernel.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        description = {
            "metadata": {"origin": _SIGNATURE},
            "display_name": f"{name} (Evergraph)",
            "language": "python",
            "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
            "env": {settings.ADAPT.name: "python2"} if name == "python2" else {},
        }
        path.write_text(json.dumps(description))
