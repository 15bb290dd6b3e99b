"""Adapts the cells of an IPython session, which no import ever loads."""

import ast
import functools
import os
import sys
from typing import Any

from evergraph.base import messages, releases
from evergraph.legacy import after_import, loader, snippets, translation
from evergraph.legacy.translation import Dialect


class _Cells:
    """Parses each cell, and is then IPython's transformer of the tree."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._parse_plain = shell.compile.ast_parse
        self._has_seen_python2 = False

    def _dialect(self) -> Dialect:
        if self._has_seen_python2:
            return Dialect.PYTHON2
        # VS Code, then Jupyter and `evergraph run`, say which notebook this is.
        names = self._shell.user_ns
        path = names.get("__vsc_ipynb_file__") or names.get("__session__") or ""
        return loader.dialect_of(path if os.path.isabs(path) else os.path.basename(path))

    def parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.AST:
        if not loader.is_adapting() or symbol != "exec":
            return self._parse_plain(source, filename, symbol)
        dialect, features = self._dialect(), snippets.features_in(self._shell.user_ns)
        tree, python2_line = snippets.parse(source, filename, dialect, features)
        if python2_line and dialect is not Dialect.PYTHON2:
            messages.notice("this cell is Python 2, so those after it are read as Python 2 too")
            self._has_seen_python2 = True
            return self.parse(source, filename, symbol)
        return tree

    def visit(self, cell: ast.Module) -> ast.Module:
        if not loader.is_adapting():
            return cell
        imported = snippets.modules_in(self._shell.user_ns)
        return translation.translate(cell, self._dialect(), imported=imported)


def _tensorflow_version(line: str) -> None:
    """Colab's magic for choosing between TensorFlow 1 and 2."""
    if not line.strip():
        print(f"Currently selected TF version: 1.x (Evergraph, as {releases.version()})")
    elif not line.strip().startswith("1"):
        raise sys.modules["IPython.core.error"].UsageError(
            f"%tensorflow_version {line.strip()}: Evergraph runs TensorFlow 1 programs only."
        )


def _attach(shell: Any) -> None:
    cells = _Cells(shell)
    shell.compile.ast_parse = cells.parse
    shell.ast_transformers = [*shell.ast_transformers, cells]
    shell.register_magic_function(_tensorflow_version, magic_name="tensorflow_version")


def _attach_to_every_shell(module: Any) -> None:
    shell_class = module.InteractiveShell
    if shell_class.initialized():
        return _attach(shell_class.instance())
    add_magics = shell_class.init_magics

    def init_magics(shell: Any) -> None:
        add_magics(shell)
        _attach(shell)

    shell_class.init_magics = init_magics


@functools.cache
def install() -> None:
    after_import.call("IPython.core.interactiveshell", _attach_to_every_shell)
