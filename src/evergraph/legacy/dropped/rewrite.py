"""Rewrites uses of dropped names, and old-style imports, into calls of support.py."""

import ast
import re
from collections.abc import Collection
from typing import Any

from evergraph.legacy import rewriting
from evergraph.legacy.dropped import calls, patterns, promotion, table
from evergraph.legacy.rewriting import assignment, call, placed

_NUMBER_FORMAT = re.compile(r"%[-+ #0-9.]*[dieEfFgG]")
_SEARCHES = {"endswith", "find", "replace", "rsplit", "rstrip", "split", "startswith", "strip"}
_OF_NUMBERS = {
    "complex",
    "float",
    "int",
    "numpy.float",
    "numpy.int",
    "range",
    "round",
    "struct.pack",
}
_OF_SEQUENCES = {"math.dist", "math.fsum", "math.prod", "math.sumprod"}
_LOGGING = {"critical", "debug", "error", "info", "warn", "warning"}
_LITERALS = (ast.Constant, ast.JoinedStr, ast.Dict, ast.List, ast.Tuple, ast.ListComp, ast.Lambda)


class DroppedNames(ast.NodeTransformer):
    """`neighbours` are the modules beside this one in its package, if it may import them bare."""

    def __init__(
        self,
        aliases: rewriting.Aliases,
        neighbours: Collection[str],
        python2: bool,
        python2_methods: Collection[str],
    ) -> None:
        self._aliases = aliases
        self._neighbours = neighbours
        self._python2 = python2
        self._python2_methods = python2_methods
        self._modules = table.ALL_MODULES if python2_methods else table.MODULES
        self._paths = {*table.NAMES, *table.CHANGED, *(m for m in self._modules if "." in m)}
        self._paths |= set(table.PYTHON2_NAMES if python2_methods else ())
        self._paths |= set(table.PYTHON2_CHANGED if python2 else ())
        libraries = {path.partition(".")[0] for path in aliases.paths.values()}
        self._uses_arrays = bool(
            libraries & {"numpy", "tensorflow"} or aliases.path_of(ast.Name("np", ast.Load()))
        )
        self._uses_tensors = "tensorflow" in libraries
        unused = {name for name, owner in table.METHOD_LIBRARIES.items() if owner not in libraries}
        self._methods = {*table.METHODS, *table.RENAMED_METHODS} - unused
        self._builds_slices = self._stops_iteration = False

    def visit_Module(self, node: ast.Module) -> ast.AST:
        names = {getattr(each, "id", "") for each in ast.walk(node)}
        self._builds_slices, self._stops_iteration = "slice" in names, "StopIteration" in names
        if self._uses_arrays:
            promotion.Promotion().visit(node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        path = self._aliases.path_of(node)
        self.generic_visit(node)
        if path in self._paths:
            return call("dropped.attribute", node, node.value, path)
        if node.attr in self._python2_methods:
            return call("python2_library.method", node, node.value, node.attr)
        if node.attr in self._methods:
            return call("dropped.method", node, node.value, node.attr)
        return node

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node  # A pattern may hold a dotted name, but no call.

    visit_MatchClass = visit_MatchValue

    def _is_special(self, module: str) -> bool:
        return module in self._modules or module.partition(".")[0] in self._neighbours

    def visit_Import(self, node: ast.Import) -> Any:
        if not any(self._is_special(alias.name) for alias in node.names):
            return node
        return [
            assignment(
                alias.asname or alias.name.partition(".")[0],
                call("import_module", node, alias.name, self._python2, not alias.asname),
            )
            for alias in node.names
        ]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        module = node.module
        if node.level or not module or module == "__future__":
            return node
        if node.names[0].name == "*":
            has_dropped = any(path.rpartition(".")[0] == module for path in table.NAMES)
            if has_dropped or self._is_special(module):
                return placed(ast.Expr(call("import_all", node, module, self._python2)), node)
            return node
        statements: list[ast.stmt] = []
        for alias in node.names:
            is_adapted = f"{module}.{alias.name}" in self._paths
            if is_adapted or self._is_special(module):
                value = call("import_from", node, module, alias.name, self._python2, is_adapted)
                statements.append(assignment(alias.asname or alias.name, value))
            else:
                statements.append(placed(ast.ImportFrom(module, [alias], 0), node))
        return statements

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = self._aliases.path_of(node.func) or rewriting.dotted(node.func) or ""
        wants_numbers = name in _OF_NUMBERS or (
            name.startswith("math.") and name not in _OF_SEQUENCES
        )
        if name in patterns.FUNCTIONS:
            patterns.mend_literals(name, node)
        spelling = name or f".{getattr(node.func, 'attr', '')}"
        types = [each.value for each in node.keywords if each.arg == "dtype"]
        for each in types + node.args[:1] * spelling.endswith(".astype"):
            if isinstance(each, ast.Attribute):
                each.attr = table.ABSTRACT_TYPES.get(self._aliases.path_of(each) or "", each.attr)
        self.generic_visit(node)
        match node:
            # A string from a tensor is bytes, which in Python 2 could be searched for text.
            case ast.Call(ast.Attribute(owner, method) as func, [ast.Constant(str(text)), *_]):
                if self._uses_tensors and method in _SEARCHES and not isinstance(owner, _LITERALS):
                    func.value = call("strings.like", owner, text, owner)
        if calls.may_have_changed(spelling):
            node.func = call("calls.callee", node.func, node.func, spelling.rpartition(".")[2])
        if self._uses_arrays:
            _take_lone_elements(node, spelling, wants_numbers)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text))):
                if self._python2 or (self._uses_arrays and _NUMBER_FORMAT.search(text)):
                    return call("percent", node, node.left, node.right, self._python2)
            case ast.BinOp(left, ast.Mod(), right) if self._uses_arrays:
                if re.search("fmt|format|template", rewriting.last_name(left), re.IGNORECASE):
                    return call("percent", node, left, right, False)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.List(elts=[])]):
                node.left = call("unlike_empty_list", node.left, node.left)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        may_be_list = isinstance(node.slice, ast.Name | ast.List | ast.ListComp | ast.BinOp)
        if self._uses_arrays and self._builds_slices and may_be_list:
            node.slice = call("as_index", node.slice, node.slice)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        source = isinstance(node.value, ast.Call) and self._aliases.path_of(node.value.func)
        self.generic_visit(node)
        match node.targets:
            case [ast.Tuple(elts=[_, _, _])] if source == "cv2.findContours":
                node.value = call("with_image_first", node.value, node.value)
            case [ast.Attribute(attr="simple_value")]:
                node.value = _as_number(node.value)
            case [ast.Subscript(value=whole, slice=key)] if self._uses_arrays:
                parts = key.elts if isinstance(key, ast.Tuple) else [key]
                is_element = not any(isinstance(p, ast.Slice | ast.Starred) for p in parts)
                if is_element and not isinstance(node.value, _LITERALS):
                    return placed(ast.Expr(call("store", node, node.value, whole, key)), node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        match node.target:
            case ast.Subscript(whole, key) if self._uses_arrays and not isinstance(
                node.value, _LITERALS
            ):
                if not any(isinstance(each, ast.Slice) for each in ast.walk(key)):
                    node.target.value = call("stored", whole, whole)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Until Python 3.7, a StopIteration inside a generator just ended it."""
        nodes = list(rewriting.within_scope(node))
        is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes)
        names = set(map(rewriting.last_name, nodes))
        self.generic_visit(node)
        if is_generator and (self._stops_iteration or names & {"next", "__next__"}):
            start = ast.get_docstring(node) is not None
            stop = ast.ExceptHandler(ast.Name("StopIteration", ast.Load()), None, [ast.Return()])
            node.body[start:] = [placed(ast.Try(node.body[start:], [stop], [], []), node)]
        return node


def _as_number(value: ast.expr) -> ast.expr:
    return (
        value if isinstance(value, (*_LITERALS, ast.Starred)) else call("as_number", value, value)
    )


def _take_lone_elements(node: ast.Call, spelling: str, wants_numbers: bool) -> None:
    """NumPy used to take an array of one element wherever a number was wanted."""
    match node.args:
        case _ if wants_numbers:
            node.args = list(map(_as_number, node.args))
        case [ast.Name("float" | "int") as convert, _] if spelling == "map":
            node.args[0] = call("of_number", convert, convert)
        case [ast.Constant(str(text)), *values] if spelling.rpartition(".")[2] in _LOGGING:
            formats = [each for each in re.findall(r"%[-+ #0-9.]*[a-zA-Z%]", text) if each != "%%"]
            for place, (each, value) in enumerate(zip(formats, values), 1):
                node.args[place] = _as_number(value) if _NUMBER_FORMAT.match(each) else value
    for keyword in node.keywords:
        if keyword.arg == "simple_value":
            keyword.value = _as_number(keyword.value)
