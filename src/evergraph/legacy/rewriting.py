"""Helpers for reading and rewriting the syntax tree of a user's module."""

import ast
import collections
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

SUPPORT = "__evergraph__"  # The builtin through which rewritten code reaches support.py.

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

# What these names stand for in a file that got them from `from utils import *`.
_USUAL_ALIASES = {"np": "numpy", "plt": "matplotlib.pyplot", "tf": "tensorflow"}

Node = TypeVar("Node", bound=ast.AST)


def placed(new: Node, old: ast.AST) -> Node:
    return ast.fix_missing_locations(ast.copy_location(new, old))


def support(name: str) -> ast.expr:
    """`__evergraph__.NAME`, where NAME may have dots."""
    node: ast.expr = ast.Name(SUPPORT, ast.Load())
    for part in name.split("."):
        node = ast.Attribute(node, part, ast.Load())
    return node


def call(name: str, at: ast.AST, *arguments: Any) -> ast.Call:
    """A call into support.py. An argument that is not a node is a constant."""
    nodes = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return placed(ast.Call(support(name), nodes, []), at)


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return placed(ast.Assign([ast.Name(name, ast.Store())], value, lineno=value.lineno), value)


def future_features(tree: ast.Module) -> set[str]:
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    return {alias.name for node in imports if node.module == "__future__" for alias in node.names}


def within_scope(scope: ast.AST, stop_at: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The nodes under `scope`, without the insides of nested functions and classes."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, *stop_at)):
            pending.extend(ast.iter_child_nodes(node))


def bound_name(node: ast.AST) -> str | None:
    """The name that this node binds, if any."""
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.ExceptHandler():
            return node.name
    return None


def dotted(node: ast.AST) -> str | None:
    """ "a.b.c" for a chain of attributes on a name."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def last_name(node: ast.AST) -> str:
    """The name that a variable or an attribute ends in. Empty for any other node."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


class Aliases:
    """What a module's names stand for: `np` for numpy, `slim` for tensorflow.contrib.slim."""

    def __init__(self, tree: ast.AST, imported: Mapping[str, str] | None = None) -> None:
        self.paths = dict(imported or {})
        assignments: list[tuple[str, ast.expr]] = []
        has_star = False
        for node in ast.walk(tree):
            match node:
                case ast.Import():
                    for alias in node.names:
                        top = alias.name.partition(".")[0]
                        self.paths[alias.asname or top] = alias.name if alias.asname else top
                case ast.ImportFrom():
                    for alias in node.names:
                        has_star |= alias.name == "*"
                        if node.module and not node.level:
                            self.paths[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Attribute() as value):
                    assignments.append((name, value))
        self._has_star = has_star
        # Imported names that some scope uses for something else.
        variables = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.arg))
        bindings = collections.Counter(map(bound_name, variables))
        for name, source in assignments:
            if name not in self.paths and (path := self.path_of(source)) and self.is_known(source):
                self.paths[name] = path
        bindings.subtract(name for name, source in assignments if self.is_known(source))
        self.reused = {name for name in self.paths if bindings[name] > 0}

    def is_known(self, node: ast.AST) -> bool:
        """Whether the chain surely starts at an import, and is not a guess from a star."""
        top = (dotted(node) or "").partition(".")[0]
        return top in self.paths or top in _USUAL_ALIASES

    def path_of(self, node: ast.AST) -> str | None:
        """The full name, such as "numpy.random.rand", of a chain that starts at an import."""
        top, dot, rest = (dotted(node) or "").partition(".")
        if top in self.paths:
            return self.paths[top] + dot + rest
        return _USUAL_ALIASES.get(top, top) + dot + rest if top and self._has_star else None
