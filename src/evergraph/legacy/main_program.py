"""Runs the user's program as `__main__`, with the `argv` and `sys.path` that Python gives it."""

import builtins
import os
import pkgutil
import runpy
import sys
from types import ModuleType
from typing import Any, NoReturn

from evergraph.legacy import activation, loader, survey

# The interpreter still runs the code of the `__main__` that is replaced.
_replaced: list[ModuleType] = []


def run_script(path: str, arguments: list[str], **settings: Any) -> None:
    """`python PATH ARGUMENTS`, where PATH is a file, or a folder or zip with a `__main__.py`."""
    filename = os.path.abspath(path)
    if pkgutil.get_importer(filename) is not None:
        begin([path, *arguments], filename, settings)
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    source = contents(filename)
    main = begin([path, *arguments], os.path.dirname(os.path.realpath(filename)), settings)
    main_loader = loader.AdaptingLoader("__main__", filename)
    vars(main).update(__file__=filename, __cached__=None, __loader__=main_loader)
    exec(loader.compile_file(filename, source), vars(main))


def run_module(name: str, arguments: list[str], **settings: Any) -> None:
    """`python -m NAME ARGUMENTS`."""
    begin(["-m", *arguments], os.getcwd(), settings)
    loader.take_in(survey.files_imported(f"{name}.__main__", "", sys.path))
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def run_code(code: str, arguments: list[str], **settings: Any) -> None:
    """`python -c CODE ARGUMENTS`."""
    main = begin(["-c", *arguments], "", settings)
    exec(loader.compile_file("<string>", os.fsencode(code)), vars(main))


def begin(argv: list[str], folder: str, settings: dict[str, Any]) -> ModuleType:
    activation.activate(folder=os.path.abspath(folder), **settings)
    sys.argv = argv
    if puts_folder_on_path():
        sys.path[0] = folder  # In place of the folder that Python put there for Evergraph itself.
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    _replaced.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    return main


def puts_folder_on_path() -> bool:
    return not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))


def contents(filename: str) -> bytes:
    try:
        with open(filename, "rb") as file:
            return file.read()
    except OSError as error:
        fail(f"can't open file {filename!r}: [Errno {error.errno}] {error.strerror}")


def fail(message: str) -> NoReturn:
    print(f"evergraph: {message}", file=sys.stderr)
    sys.exit(2)
