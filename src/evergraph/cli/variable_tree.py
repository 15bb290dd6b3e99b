"""`evergraph run --variables`: a program's variables, where each lives and who shares it."""

import atexit
import os
import sys
import threading
from collections.abc import Sequence

from evergraph.base.callsite import CallSite
from evergraph.cli import tree
from evergraph.graph import Graph
from evergraph.session.session import Session
from evergraph.variables import Variable

_SITES_SHOWN = 3


def _label(site: CallSite) -> str:
    """The innermost line, then its callers: `model.py:12 < 40 < train.py:7`."""
    pieces, previous = [], None
    for line in reversed(site):
        file = "" if line.filename == previous else f"{os.path.basename(line.filename)}:"
        pieces.append(f"{file}{line.lineno}")
        previous = line.filename
    return " < ".join(pieces)


def _row(variable: Variable) -> tree.Row:
    reuses = "; ".join(map(_label, variable.reuse_sites[:_SITES_SHOWN]))
    if (more := len(variable.reuse_sites) - _SITES_SHOWN) > 0:
        reuses += f" and {more} more"
    dtype, count = variable.dtype.base_dtype, variable.shape.num_elements()
    columns = [
        tree.format_shape(variable.shape.sizes),
        dtype.name,
        "trainable" if variable.trainable else "",
        variable.device,
        f"made at {_label(variable.call_site)}",
        reuses and f"reused at {reuses}",
    ]
    is_sized = count is not None and dtype.kind not in "so"
    return tree.Row(variable.op.name, columns, (count or 0) * dtype.size if is_sized else None)


def describe(variables: Sequence[Variable]) -> str:
    rows = [_row(each) for each in variables]
    size = tree.format_bytes(sum(row.size or 0 for row in rows))
    trained = sum(each.shape.num_elements() or 0 for each in variables if each.trainable)
    count = f"{len(rows)} variable{'s' * (len(rows) != 1)}"
    return "\n".join(
        [f"evergraph: {count}, {size}; {trained:,} trainable values", *tree.draw(rows)]
    )


class _Watcher:
    """Shows a graph's variables when it is first run, and again whenever it has gained some."""

    def __init__(self) -> None:
        self._variables: dict[Graph, list[Variable]] = {}
        self._shown: dict[Graph, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def note(self, variable: Variable) -> None:
        self._variables.setdefault(variable.graph, []).append(variable)

    def show(self, graph: Graph) -> None:
        with self._lock:
            variables = self._variables.get(graph, [])
            state = len(variables), sum(len(each.reuse_sites) for each in variables)
            if variables and self._shown.get(graph) != state:
                self._shown[graph] = state
                print(describe(variables), file=sys.stderr, flush=True)

    def show_the_rest(self) -> None:
        if not self._variables:
            print("evergraph: the program made no variables", file=sys.stderr)
        for graph in list(self._variables):
            self.show(graph)


def watch() -> None:
    watcher = _Watcher()
    Variable.observers.append(watcher.note)
    Session.observers.append(watcher.show)
    # A program that fails while it builds its graph needs the picture most.
    atexit.register(watcher.show_the_rest)
