"""Sends what a module does with pandas to this package, which leaves other objects alone."""

import ast
import sys
from typing import Any

from evergraph.legacy import rewriting
from evergraph.legacy.dropped.frames import calls, names
from evergraph.legacy.rewriting import call

_LIBRARIES = {*sys.stdlib_module_names, "matplotlib", "numpy", "pandas", "scipy", "tensorflow"}
_INDEXERS = ("at", "iat", "iloc", "loc")


def uses_frames(tree: ast.Module, aliases: rewriting.Aliases) -> bool:
    """A module may get its frames from another, and never import pandas."""
    is_imported = any(path.partition(".")[0] == "pandas" for path in aliases.paths.values())
    signs = ("iloc", "iterrows", "read_csv", "fillna", "groupby")
    return is_imported or any(getattr(node, "attr", "") in signs for node in ast.walk(tree))


def _without_indexer(node: ast.expr, *more: str) -> tuple[ast.expr, str]:
    if isinstance(node, ast.Attribute) and node.attr in (*_INDEXERS, *more):
        return node.value, node.attr
    return node, ""


def _selection(node: ast.expr) -> tuple[ast.expr, str, Any] | None:
    """The frame, the way and the key, if this may take a column or a row from a frame."""
    if isinstance(node, ast.Attribute) and not node.attr.startswith("__") and node.attr != "ix":
        return node.value, ".", node.attr
    if isinstance(node, ast.Subscript):
        frame, by = _without_indexer(node.value)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if not any(isinstance(each, ast.Slice | ast.Starred) for each in parts):
            return frame, by, node.slice
    return None


class FrameSyntax(ast.NodeTransformer):
    def __init__(self, aliases: rewriting.Aliases) -> None:
        self._aliases = aliases

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node

    visit_MatchClass = visit_MatchValue

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            owner, indexer = _without_indexer(node.value, "values")
            if self._library(owner):  # Such as `os.environ[name] = value`.
                return self.generic_visit(node)
            if selection := _selection(owner):
                frame, by, key = selection
                key = self.visit(key) if isinstance(key, ast.AST) else key
                node.value = call(
                    "frames.stores.chained", owner, self.visit(frame), by, key, indexer
                )
            else:
                node.value = call("frames.stores.place", owner, self.visit(owner), indexer)
            node.slice = self.visit(node.slice)
            return node
        if isinstance(node.ctx, ast.Load) and getattr(node.value, "attr", "") == "values":
            self.generic_visit(node.value)  # Only the part that is taken need be copied.
            node.slice = self.visit(node.slice)
            return call("frames.objects.writable", node, node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and node.attr == "values":
            return call("frames.objects.writable", node, node)
        if isinstance(node.ctx, ast.Load) and node.attr in names.ATTRIBUTES:
            self._as_it_was(node)
        return node

    def _library(self, node: ast.expr) -> str | None:
        path = self._aliases.path_of(node) if self._aliases.is_known(node) else None
        top = (path or "").partition(".")[0]
        return top if top in _LIBRARIES else None

    def _as_it_was(self, node: ast.Attribute) -> None:
        if self._library(node) in (None, "pandas"):
            node.value = call("frames.names.as_it_was", node.value, node.value)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, name = node.func, rewriting.last_name(node.func)
        is_in_place = any(
            each.arg == "inplace" and getattr(each.value, "value", 0) for each in node.keywords
        )
        if name == "shuffle" and getattr(node.args and node.args[0], "attr", "") == "values":
            return node  # Shuffling a copy would do nothing, in silence.
        if (
            is_in_place
            and isinstance(function, ast.Attribute)
            and (selection := _selection(function.value))
        ):
            node.func = call("frames.stores.in_place", function, *selection, name)
            return self.generic_visit(node)
        self.generic_visit(node)
        if name == "values":
            node.func = function
        elif name in calls.CALLS and self._library(function) == "pandas":
            node.func = call("frames.calls.callee", function, function)
        elif name in calls.CALLS and isinstance(function, ast.Attribute):
            self._as_it_was(function)
        return call("frames.objects.writable", node, node) if name == "to_numpy" else node
