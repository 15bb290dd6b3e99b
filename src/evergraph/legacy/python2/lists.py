"""Python 2 that parses as Python 3: `map`, `range`, `keys` and the like, used as lists.

A result becomes a list only where the file goes on to do what an iterator or a view cannot.
"""

import ast
from collections.abc import Iterator
from typing import Any

from evergraph.legacy import rewriting

_BUILTINS = {"filter", "map", "range", "zip"}
_VIEWS = {"items", "keys", "values"}
_LAZY: Any = (filter, map, range, zip, *(type(getattr({}, v)()) for v in _VIEWS))
_CHANGING_METHODS = {"append", "extend", "insert", "pop", "remove", "reverse", "sort"}
_READING_METHODS = {"count", "index"}
_READING_FUNCTIONS = {"argmax", "argsort", "array", "asarray", "choice", "mean", "reversed", "std"}

# What a use needs, each more than the one before.
_SIZE, _ORDER, _CHANGE = range(3)


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, _LAZY) else value


def _needs(node: ast.AST) -> Iterator[tuple[ast.expr, int]]:
    match node:
        case ast.Subscript(value, _, context):
            yield value, _ORDER if isinstance(context, ast.Load) else _CHANGE
        case ast.BinOp(left, ast.Add() | ast.Mult(), right) | ast.AugAssign(left, ast.Add(), right):
            yield left, _CHANGE
            if isinstance(node, ast.BinOp):
                yield right, _CHANGE
        case ast.Call(function, arguments):
            name = rewriting.last_name(function)
            if isinstance(function, ast.Attribute) and name in _CHANGING_METHODS | _READING_METHODS:
                yield function.value, _CHANGE if name in _CHANGING_METHODS else _ORDER
            elif arguments and name in _READING_FUNCTIONS | {"len", "shuffle"}:
                yield arguments[0], {"len": _SIZE, "shuffle": _CHANGE}.get(name, _ORDER)


def _least_unmet_need(node: ast.AST, rebound: set[str | None]) -> int | None:
    match node:
        case ast.Call(ast.Name(name)) if name in _BUILTINS and name not in rebound:
            return _CHANGE if name == "range" else _SIZE
        case ast.Call(ast.Attribute(attr=name), [], []) if name in _VIEWS:
            return _ORDER
    return None


def builtin_used_as_list(node: ast.AST, rebound: set[str | None]) -> str | None:
    """The builtin whose result `node` uses on the spot, in a way that Python 3 refuses."""
    for operand, need in _needs(node):
        match operand, _least_unmet_need(operand, rebound):
            # An array can be added to a range.
            case ast.Call(ast.Name(name)), int(unmet) if not isinstance(node, ast.BinOp):
                if need >= unmet:
                    return name
    return None


class Lists(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._rebound = {rewriting.bound_name(node) for node in ast.walk(tree)}
        self._wanted: set[ast.AST] = set()
        scopes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        for scope in (tree, *scopes):
            self._find(scope, is_module=scope is tree)

    def _find(self, scope: ast.AST, is_module: bool) -> None:
        """A module's variables, and attributes such as `self.x`, are used all over the file."""
        nodes = list(ast.walk(scope))
        most: dict[Any, int] = {}
        for used, need in (each for node in nodes for each in _needs(node)):
            key = rewriting.dotted(used) or used
            most[key] = max(need, most.get(key, need))
        stepped = {
            rewriting.dotted(node.args[0])
            for node in nodes
            if isinstance(node, ast.Call) and rewriting.dotted(node.func) == "next" and node.args
        }
        own = set(rewriting.within_scope(scope))
        for node in nodes:
            source: ast.AST = node
            keys: list[Any] = [node]
            if isinstance(node, ast.Assign):
                names = {rewriting.dotted(each) or "" for each in node.targets} - stepped
                source = node.value
                keys = [name for name in names if node in own or (is_module and "." in name)]
            limit = _least_unmet_need(source, self._rebound)
            if limit is not None and any(most.get(key, -1) >= limit for key in keys):
                self._wanted.add(source)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return rewriting.call("lists.as_list", node, node) if node in self._wanted else node
