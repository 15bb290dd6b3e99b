"""Turns the tree of one of the user's modules into one that today's Python and libraries run."""

import ast
import enum
from collections.abc import Collection

from evergraph.legacy import rewriting
from evergraph.legacy.dropped import generated_protos
from evergraph.legacy.dropped.float_sizes import FloatSizes
from evergraph.legacy.dropped.rewrite import DroppedNames
from evergraph.legacy.python2 import builtins, library, lists, meaning


class Dialect(enum.Enum):
    PYTHON3 = "Python 3"
    HALF_PORTED = "Python 3 with names of Python 2"  # Only what would otherwise fail is changed.
    PYTHON2 = "Python 2"


def translate(tree: ast.Module, dialect: Dialect, neighbours: Collection[str] = ()) -> ast.Module:
    """`neighbours` are the other modules of the file's package."""
    generated_protos.modernize(tree)
    is_python2 = dialect is Dialect.PYTHON2
    aliases = rewriting.Aliases(tree)
    if "absolute_import" in rewriting.future_features(tree):
        neighbours = ()
    methods: Collection[str] = ()
    if any(path.startswith("numpy") for path in aliases.paths.values()):
        FloatSizes(tree).visit(tree)
    if is_python2:
        meaning.Meaning(tree).visit(tree)
        meaning.Names(builtins.ALL).visit(tree)
        methods = library.METHODS
    else:
        lists.Lists(tree).visit(tree)
    if dialect is Dialect.HALF_PORTED:
        meaning.Names(builtins.GONE).visit(tree)
        methods = library.GONE_METHODS
    return DroppedNames(aliases, neighbours, is_python2, methods).visit(tree)
