"""Lets old code import a part of TensorFlow or Keras that is absent. Using it then fails.

A library imports all its modules at once, and a program uses few of them. Keras programs copy their
imports from each other, and from Keras's own layers.
"""

import ast
import os
import sys
import traceback
from typing import Any, NoReturn

from evergraph.legacy import old_packages, ownership, rewriting, source
from evergraph.legacy.rewriting import placed


def defer(tree: ast.Module, is_installed: bool) -> None:
    frameworks = ("keras", "tensorflow") if is_installed else ("keras",)
    tree.body = [new for old in tree.body for new in _tolerant(old, frameworks)]


def _tolerant(node: ast.stmt, frameworks: tuple[str, ...]) -> list[ast.stmt]:
    match node:
        case ast.ImportFrom(str(module), names, 0) if names[0].name != "*":
            singles: list[Any] = [ast.ImportFrom(module, [each], 0) for each in names]
        case ast.Import([ast.alias(module, str())]) if "." in module:
            singles = [node]
        case _:
            return [node]
    if module.partition(".")[0] not in frameworks:
        return [node]
    statements: list[ast.stmt] = []
    for each in singles:
        name = rewriting.bound_name(each.names[0]) or ""
        fallback = rewriting.assignment(name, rewriting.call("absent", node, name))
        handler = ast.ExceptHandler(ast.Name("ImportError", ast.Load()), None, [fallback])
        statements.append(placed(ast.Try([each], [handler], [], []), node))
    return statements


def _is_in_try(filename: str, line: int) -> bool:
    with open(filename, "rb") as file:
        tree = source.parse(source.decode(file.read(), filename), filename, False)[0]
    guarded = (x.body for x in ast.walk(tree) if isinstance(x, ast.Try) and x.handlers)
    return any(body[0].lineno <= line <= (body[-1].end_lineno or 0) for body in guarded)


def absent(name: str) -> type:
    """What a name stands for, in the handler of its failed import."""
    for frame, line in traceback.walk_stack(sys._getframe(2)):
        filename = frame.f_code.co_filename
        is_old = old_packages.holding(filename) or ownership.is_users(filename)
        if is_old and os.path.isfile(filename) and _is_in_try(filename, line):
            raise  # The importer is finding out what there is, and has another way.
    return _refusing(name, str(sys.exc_info()[1]))


def _refusing(name: str, reason: str) -> type:
    """A class, so that the library can derive from it and from the classes in it."""

    class Absent(type):
        def __getattr__(cls, inner: str) -> type:
            if inner[0].isupper() and not inner.isupper():
                return _refusing(inner, reason)
            raise AttributeError(f"{name}.{inner} cannot be used: {reason}")

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} cannot be used: {reason}")

    return Absent(name, (), {"__new__": refuse})
