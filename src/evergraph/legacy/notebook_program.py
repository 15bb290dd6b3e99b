"""Runs a notebook's cells in order, in this process, and prints what Jupyter would show as text."""

import os
import sys
import traceback
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from evergraph.base import settings
from evergraph.legacy import main_program, notebooks, tracebacks


class _NamedCells(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"{os.path.basename(sys.argv[0])}, cell {number}"


class _WithoutPrompt(DisplayHook):
    def write_output_prompt(self) -> None:
        pass


class _Shell(InteractiveShell):
    system = InteractiveShell.system_raw

    def init_virtualenv(self) -> None:
        """IPython would add another environment's packages, if one is activated."""

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, and nothing here waits for events."""

    def showtraceback(self, *args: Any, **options: Any) -> None:
        error = sys.exc_info()[1]
        if error is None or isinstance(error, SystemExit | KeyboardInterrupt):
            return
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        if settings.TRACEBACK.get() != "full":
            tracebacks.trim(error)
        traceback.print_exception(error, limit=0 if isinstance(error, SyntaxError) else None)

    showsyntaxerror = showindentationerror = showtraceback


def run(path: str, arguments: list[str], **options: Any) -> None:
    filename = os.path.abspath(path)
    try:
        cells = notebooks.read(main_program.contents(filename)).cells
    except ValueError as error:
        main_program.fail(f"can't run {filename!r}: {error}")
    os.chdir(os.path.dirname(filename))
    main = main_program.begin([filename, *arguments], os.getcwd(), options)
    vars(main)["__session__"] = filename
    os.environ.setdefault("MPLBACKEND", "Agg")
    shell = _Shell.instance(
        config=Config(HistoryManager={"enabled": False}),
        user_module=main,
        compiler_class=_NamedCells,
        displayhook_class=_WithoutPrompt,
    )
    for cell in cells:
        sys.stdout.flush()  # A cell's shell commands write straight to the terminal.
        result = shell.run_cell(cell, store_history=True)
        if isinstance(result.error_in_exec, SystemExit | KeyboardInterrupt):
            raise result.error_in_exec
        if not result.success:
            sys.exit(1)
