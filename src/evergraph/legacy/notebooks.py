"""Adapts the cells of an IPython session, which no import ever loads."""

import ast
import sys
from types import ModuleType
from typing import Any

from evergraph.legacy import rewriting
from evergraph.legacy.dropped.rewrite import DroppedNames


class _CellAdapter:
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def visit(self, cell: ast.Module) -> ast.Module:
        aliases = rewriting.Aliases(cell)
        for name, value in list(self._shell.user_ns.items()):
            if isinstance(value, ModuleType):  # Imported by an earlier cell.
                aliases.paths.setdefault(name, value.__name__)
        adapted = DroppedNames(aliases, (), False, ()).visit(cell)
        return ast.fix_missing_locations(adapted)


def adapt_cells(enabled: bool) -> None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:
        others = [each for each in shell.ast_transformers if not isinstance(each, _CellAdapter)]
        shell.ast_transformers = others + [_CellAdapter(shell)] * enabled
