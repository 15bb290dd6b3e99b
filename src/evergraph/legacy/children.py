"""Hands Evergraph on to the Python processes that a program starts.

A child finds MARKER in its environment and calls `resume` as it starts. Two things make that call:
`evergraph.pth`, installed with the package, which works whatever PYTHONPATH is; and, where Python
reads no such file (`pip install --target`, a source tree), a `sitecustomize` on PYTHONPATH.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

MARKER = "EVERGRAPH_PROGRAM_FOLDER"
_INTERPRETER = "EVERGRAPH_PYTHON_PREFIX"
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")

_settings: dict[str, str] = {}


def pass_on(folder: str) -> None:
    if not _settings:
        _complete_every_environment()
        _keep_startup_folder_in_own_environment()
    os.environ.update({MARKER: folder, _INTERPRETER: sys.prefix})
    _settings.update(_our_variables())
    os.environ["PYTHONPATH"] = _with_startup_folder(os.environ.get("PYTHONPATH"))


def resume() -> None:
    """Turns Evergraph on in a child that is starting."""
    from evergraph.legacy import activation

    if not _settings:
        activation.as_python_starts()


def _our_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("EVERGRAPH_")}


def _with_startup_folder(python_path: str | None) -> str:
    folders = python_path.split(os.pathsep) if python_path else []
    return os.pathsep.join([_STARTUP_FOLDER, *(f for f in folders if f != _STARTUP_FOLDER)])


def _completed(environment: Mapping[Any, Any]) -> dict[str, str]:
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    completed = given if MARKER in given else _settings | _our_variables() | given
    return completed | {"PYTHONPATH": _with_startup_folder(given.get("PYTHONPATH"))}


def _keep_startup_folder_in_own_environment() -> None:
    """Covers programs that set `os.environ["PYTHONPATH"]`, which still reads as they set it."""
    put = os.putenv

    def putenv(name: Any, value: Any, /) -> None:
        is_python_path = os.fsdecode(name) == "PYTHONPATH"
        put(name, _with_startup_folder(os.fsdecode(value)) if is_python_path else value)

    os.putenv = putenv


def _complete_every_environment() -> None:
    """Covers programs that build a child's environment themselves."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_with_evergraph(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("env") is not None:
            kwargs["env"] = _completed(kwargs["env"])
        start(self, *args, **kwargs)

    subprocess.Popen.__init__ = start_with_evergraph  # type: ignore[method-assign]
