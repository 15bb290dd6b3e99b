"""Adapts the cells of an IPython session, which no import ever loads, and reads saved ones."""

import ast
import contextlib
import json
import re
import sys
from types import ModuleType
from typing import Any

from evergraph.legacy import rewriting
from evergraph.legacy.dropped.rewrite import DroppedNames

_MAGIC = re.compile(r"^(\s*)(?:\w+\s*=\s*)?(?:%[a-z]|![^=]|\?).*")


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


def code_of(data: bytes) -> str:
    """A saved notebook's code, each line where it stands in the file if that has one to a line."""
    try:
        notebook = json.loads(data)
        sheets = notebook.get("worksheets", [notebook])
        cells = [cell for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell.get("source", cell.get("input"))) for cell in cells]
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a notebook ({error!r})") from None
    places: dict[str, list[int]] = {}
    for number, line in enumerate(data.decode("utf-8-sig").split("\n")):
        with contextlib.suppress(ValueError):
            if isinstance(text := json.loads(line.strip().rstrip(",")), str):
                places.setdefault(text.rstrip("\n"), []).append(number)
    lines: list[str] = []
    for source in (each for each in sources if each and not each.startswith("%%")):
        own = source.split("\n")
        start = next((n for n in places.get(own[0], ()) if n >= len(lines)), len(lines))
        lines += [""] * (start - len(lines)) + [_MAGIC.sub(r"\1pass", line) for line in own]
    return "\n".join(lines) + "\n"
