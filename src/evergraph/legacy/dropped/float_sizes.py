"""Until 1.12, NumPy took a float as an index, a size or an axis, and dropped its fraction.

Only expressions that divide or round are rewritten, and only what fails today is tried again.
"""

import ast
from typing import Any

from evergraph.legacy import rewriting

_ROUNDING = {"ceil", "fix", "floor", "rint", "round", "sqrt"}
_TAKE_ONLY_SIZES = {"empty", "eye", "identity", "ones", "rand", "randn", "zeros"}
_TAKE_SIZES = _TAKE_ONLY_SIZES | {
    "max",
    "min",
    "pad",
    "repeat",
    "reshape",
    "resize",
    "split",
    "tile",
}


class FloatSizes(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._floats: set[str] = set()
        assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign)]
        for node in sorted(assignments, key=lambda each: each.lineno):
            if self._may_be_float(node.value):
                self._floats.update(filter(None, map(rewriting.last_name, node.targets)))

    def _may_be_float(self, node: ast.AST | None) -> bool:
        match node:
            case ast.BinOp(op=ast.Div()):
                return True
            case ast.Call():
                return rewriting.last_name(node.func) in _ROUNDING
            case ast.Name() | ast.Attribute():
                return rewriting.last_name(node) in self._floats
            case ast.BinOp() | ast.UnaryOp() | ast.Slice() | ast.Tuple() | ast.List():
                return any(map(self._may_be_float, ast.iter_child_nodes(node)))
        return False

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if self._may_be_float(node.slice):
            node.value = rewriting.call("float_sizes.Indexed", node.value, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name, spelling = rewriting.last_name(node.func), rewriting.dotted(node.func) or ""
        is_numpys = name == "reshape" or spelling.startswith(("np.", "numpy."))
        sizes = [*node.args, *(each.value for each in node.keywords)]
        is_candidate = name in _TAKE_SIZES and is_numpys and not spelling.startswith("tf.")
        if is_candidate and any(map(self._may_be_float, sizes)):
            is_method = not spelling.startswith(("np.", "numpy."))
            kept = 0 if is_method or name in _TAKE_ONLY_SIZES else 1
            node.func = rewriting.call("float_sizes.taking_floats", node.func, node.func, kept)
        return node


def _whole(value: Any) -> Any:
    if isinstance(value, slice):
        return slice(*map(_whole, (value.start, value.stop, value.step)))
    if type(value) in (list, tuple):
        return type(value)(map(_whole, value))
    is_scalar = isinstance(value, float) or getattr(value, "ndim", None) == 0
    return int(value) if is_scalar and "float" in type(value).__name__ else value


def taking_floats(function: Any, kept: int) -> Any:
    """`function`, all of whose arguments but the first `kept` are sizes."""

    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except TypeError as error:
            if "integer" not in str(error) and "integral" not in str(error):
                raise
        sizes = {key: _whole(options[key]) for key in options.keys() & {"shape", "axis"}}
        return function(*args[:kept], *_whole(args[kept:]), **options | sizes)

    return call


class Indexed:
    """`Indexed(a)[key]` is `a[key]`."""

    def __init__(self, whole: Any) -> None:
        self._whole = whole

    def _key(self, key: Any) -> Any:
        return _whole(key) if type(self._whole).__module__.startswith("numpy") else key

    def __getitem__(self, key: Any) -> Any:
        return self._whole[self._key(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._whole[self._key(key)] = value

    def __delitem__(self, key: Any) -> None:
        del self._whole[key]
