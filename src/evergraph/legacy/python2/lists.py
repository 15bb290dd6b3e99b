"""Finds the results of `map`, `range`, `keys` and the like that a module goes on to use as lists.

Python 3 fails at each such use, so one is evidence of Python 2, and mending it changes no meaning.
"""

import ast
from collections.abc import Iterator
from typing import Any

from evergraph.legacy import rewriting

BUILTINS = frozenset({"filter", "map", "range", "zip"})
_VIEWS = frozenset({"items", "keys", "values"})
_LAZY = (filter, map, range, zip, *(type(getattr({}, view)()) for view in _VIEWS))
_CHANGING_METHODS = {"append", "extend", "insert", "pop", "remove", "reverse", "sort"}
_ARRAY_MAKERS = {"array", "asarray"}


def _kind(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name(name)) if name in BUILTINS:
            return name
        case ast.Call(ast.Attribute(attr=name), [], []) if name in _VIEWS:
            return name
    return None


def _uses(node: ast.AST) -> Iterator[tuple[ast.expr, frozenset[str]]]:
    """The operands that `node` treats as lists, each with the kinds that can stand that."""
    sized, nothing = _VIEWS | {"range"}, frozenset[str]()
    match node:
        case ast.Subscript(value, ctx=context):
            yield value, frozenset({"range"}) if isinstance(context, ast.Load) else nothing
        case ast.BinOp(left, ast.Add(), right):
            yield from ((left, nothing), (right, nothing))
        case ast.Call(ast.Attribute(owner, name)) if name in _CHANGING_METHODS:
            yield owner, nothing
        case ast.Call(ast.Name("len"), [value]):
            yield value, sized
        case ast.Call(ast.Name("shuffle") | ast.Attribute(attr="shuffle"), [value]):
            yield value, nothing
        case ast.Call(ast.Attribute(attr=name), [value, *_]) if name in _ARRAY_MAKERS:
            yield value, frozenset({"range"})


def used_as_lists(tree: ast.Module) -> Iterator[ast.Call]:
    own = {rewriting.bound_name(node) for node in ast.walk(tree)} & BUILTINS
    for scope in (n for n in ast.walk(tree) if isinstance(n, ast.Module | ast.FunctionDef)):
        nodes = list(rewriting.within_scope(scope))
        bound = [rewriting.bound_name(node) for node in nodes]
        # A name that is bound twice may hold something else by the time that it is used.
        held = {
            node.targets[0].id: node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            if _kind(node.value) and bound.count(node.targets[0].id) == 1
        }
        for operand, able in (use for node in nodes for use in _uses(node)):
            source = held.get(operand.id, operand) if isinstance(operand, ast.Name) else operand
            if isinstance(source, ast.Call) and _kind(source) not in {None, *able, *own}:
                yield source


class Lists(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._calls = set(used_as_lists(tree))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return rewriting.call("lists.listed", node, node) if node in self._calls else node


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, _LAZY) else value
