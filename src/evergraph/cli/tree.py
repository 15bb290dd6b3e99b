"""Draws names such as "conv1/weights" as a tree of scopes, with columns beside them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_DEEPEST_SCOPE = 64


@dataclass
class Row:
    """A leaf. Each scope shows the sum of the `size` of the rows under it, in bytes."""

    name: str
    columns: Sequence[str] = ()
    size: int | None = None


@dataclass
class _Scope:
    children: dict[str, "_Scope"] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    size: int = 0


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def format_shape(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def printable(text: str) -> str:
    """Text from a file, without the control characters that would drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def table(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    """Lines whose columns line up."""
    cells = [[printable(cell) for cell in row] for row in rows]
    count = max(map(len, cells), default=0)
    widths = [min(72, max(len(row[i]) for row in cells if i < len(row))) for i in range(count)]
    return [
        indent + "  ".join(cell.ljust(n) for cell, n in zip(row, widths) if n).rstrip()
        for row in cells
    ]


def _in_natural_order(name: str) -> list[tuple[int, str]]:
    """Puts layer_2 before layer_10."""
    pieces = re.split(r"([0-9]+)", name)
    return [(len(piece) if index % 2 else 0, piece) for index, piece in enumerate(pieces)]


def draw(rows: Sequence[Row], indent: str = "") -> list[str]:
    root = _Scope()
    for row in rows:
        scope = root
        for part in row.name.split("/", _DEEPEST_SCOPE):
            scope = scope.children.setdefault(part, _Scope())
            scope.size += row.size or 0
        scope.rows.append(row)
    width = max((len(row.columns) for row in rows), default=0)
    lines: list[list[str]] = []

    def add(label: str, columns: Sequence[str], size: int | None) -> None:
        padding = [""] * (width - len(columns))
        lines.append([label, *columns, *padding, "" if size is None else format_bytes(size)])

    def visit(parent: _Scope, stem: str | None) -> None:
        names = sorted(parent.children, key=_in_natural_order)
        for name in names:
            scope, is_last = parent.children[name], name == names[-1]
            while not scope.rows and len(scope.children) == 1:
                ((inner, scope),) = scope.children.items()
                name = f"{name}/{inner}"
            label = name if stem is None else stem + ("└─ " if is_last else "├─ ") + name
            for row in scope.rows:
                add(label, row.columns, row.size)
            if not scope.rows:
                add(f"{label}/", (), scope.size or None)
            visit(scope, "" if stem is None else stem + ("   " if is_last else "│  "))

    visit(root, None)
    return table(lines, indent)
