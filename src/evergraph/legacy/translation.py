"""Turns the tree of one of the user's modules into one that today's Python and libraries run."""

import ast
import copy
import enum
from collections.abc import Collection, Mapping

from evergraph.legacy import rewriting
from evergraph.legacy.dropped import games, generated_protos
from evergraph.legacy.dropped.float_sizes import FloatSizes
from evergraph.legacy.dropped.frames import syntax as frame_syntax
from evergraph.legacy.dropped.rewrite import DroppedNames
from evergraph.legacy.python2 import builtins, library, lists, meaning


class Dialect(enum.Enum):
    PYTHON3 = "Python 3"
    HALF_PORTED = "Python 3 with names of Python 2"  # Only what would otherwise fail is changed.
    PYTHON2 = "Python 2"


def translate(
    tree: ast.Module,
    dialect: Dialect,
    neighbours: Collection[str] = (),
    imported: Mapping[str, str] | None = None,
) -> ast.Module:
    """`neighbours` are the other modules of the file's package.

    `imported` gives the modules that names already stand for, where the code is not a whole file.
    """
    generated_protos.modernize(tree)
    is_python2 = dialect is Dialect.PYTHON2
    aliases = rewriting.Aliases(tree, imported)
    # Numba compiles a function's bytecode, and cannot follow a call into support.py.
    has_numba = not is_python2 and any(x.startswith("numba") for x in aliases.paths.values())
    jitted = _jitted_functions(tree, aliases) if has_numba else []
    bodies = [copy.deepcopy(each.body) for each in jitted]
    _adapt_evaluated_text(tree, dialect)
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
    games.adapt(tree)
    if frame_syntax.uses_frames(tree, aliases):
        frame_syntax.FrameSyntax(aliases).visit(tree)
    tree = DroppedNames(aliases, neighbours, is_python2, methods).visit(tree)
    for function, body in zip(jitted, bodies):
        function.body = body
    return tree


def _jitted_functions(tree: ast.Module, aliases: rewriting.Aliases) -> list[ast.FunctionDef]:
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for each in node.decorator_list
        if (aliases.path_of(getattr(each, "func", each)) or "").startswith("numba.")
    ]


def _adapt_evaluated_text(tree: ast.Module, dialect: Dialect) -> None:
    nodes = list(ast.walk(tree))
    for node in nodes:
        match node:
            case ast.Call(ast.Name("exec" | "eval" as mode), [text, *names]):
                # Adapted code finds its support among the builtins.
                has_builtins = not any("__builtins__" in ast.dump(each) for each in names)
                is_builtin = mode not in map(rewriting.bound_name, nodes)
                if has_builtins and is_builtin and not isinstance(text, ast.Starred):
                    node.args[0] = rewriting.call("evaluated", text, text, mode, dialect.name)
