"""Adapts code that runs among names made elsewhere: a notebook's cell, or a string for `exec`."""

import __future__

import ast
import functools
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from evergraph.legacy import source, translation
from evergraph.legacy.translation import Dialect

_FEATURES = ("division", "print_function", "unicode_literals")
_COMPUTES = (ast.Attribute, ast.BinOp, ast.Call)


def features_in(namespace: Mapping[str, Any]) -> tuple[str, ...]:
    """`from __future__ import X` leaves X among the names."""
    return tuple(name for name in _FEATURES if namespace.get(name) is getattr(__future__, name))


def modules_in(namespace: Mapping[str, Any]) -> dict[str, str]:
    modules = (
        (name, each) for name, each in list(namespace.items()) if isinstance(each, ModuleType)
    )
    return {name: each.__name__.replace("evergraph.v1", "tensorflow") for name, each in modules}


def parse(text: str, filename: str, dialect: Dialect, features: tuple[str, ...]) -> source.Parsed:
    if not features or dialect is not Dialect.PYTHON2:
        return source.parse(text, filename, dialect is Dialect.PYTHON2)
    parsed = source.parse(f"from __future__ import {', '.join(features)}\n{text}", filename, True)
    for statement in parsed.tree.body[1:]:
        ast.increment_lineno(statement, -1)
    return parsed


def code(text: Any, mode: str, dialect: str) -> Any:
    """What to give `exec` or `eval`, which is the `mode`, in place of `text`."""
    if dialect == Dialect.PYTHON2.name and hasattr(text, "read"):
        text = text.read()
    if not isinstance(text, str):
        return text
    try:
        if mode == "eval":  # Programs parse their data with it, a line at a time.
            text = text.strip()
            if not any(isinstance(each, _COMPUTES) for each in ast.walk(ast.parse(text))):
                return text
    except SyntaxError:
        if dialect != Dialect.PYTHON2.name:
            return text
    namespace = sys._getframe(1).f_globals
    mentioned = {name: namespace.get(name) for name in re.findall(r"(\w+)\.", text)}
    modules = tuple(modules_in(mentioned).items())
    return _compiled(text, mode, Dialect[dialect], features_in(namespace), modules)


@functools.lru_cache(256)
def _compiled(
    text: str,
    mode: str,
    dialect: Dialect,
    features: tuple[str, ...],
    modules: tuple[tuple[str, str], ...],
) -> Any:
    try:
        tree, python2_line = parse(text, "<string>", dialect, features)
    except SyntaxError:
        return text  # The builtin raises its own error.
    dialect = Dialect.PYTHON2 if python2_line else dialect
    tree = translation.translate(tree, dialect, imported=dict(modules))
    match mode, tree.body:
        case "exec", _:
            return compile(tree, "<string>", mode, dont_inherit=True)
        case _, [ast.Expr(value)] | [ast.ImportFrom("__future__"), ast.Expr(value)]:
            return compile(ast.Expression(value), "<string>", mode, dont_inherit=True)
    return text
