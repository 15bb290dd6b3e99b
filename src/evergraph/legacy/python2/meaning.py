"""Rewrites a module's tree so that it means what it meant in Python 2."""

import ast
import contextlib
from typing import Any

from evergraph.legacy import rewriting
from evergraph.legacy.python2 import builtins
from evergraph.legacy.rewriting import assignment, call, placed

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Names(ast.NodeTransformer):
    """Sends the given builtins to Python 2's, wherever no local variable hides them."""

    def __init__(self, names: frozenset[str]) -> None:
        self._visible = names

    def _visit_function(self, node: Any) -> ast.AST:
        outer = self._visible
        nodes = list(rewriting.within_scope(node))
        shared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
        self._visible = outer - ({rewriting.bound_name(each) for each in nodes} - shared)
        self.generic_visit(node)
        self._visible = outer
        return node

    visit_FunctionDef = visit_Lambda = _visit_function
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_function

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id in self._visible:
            name = node.func.id
            self.generic_visit(node)
            node.func = call("python2.called", node.func, name)
            return node
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        loop = node.iter
        if isinstance(loop, ast.Call) and rewriting.dotted(loop.func) == "range":
            # Nothing can tell that the list was never built.
            node.iter = placed(ast.Constant(None), loop)
            self.generic_visit(loop)
            self.generic_visit(node)
            if isinstance(loop.func, ast.Call):
                loop.func = placed(ast.Name("range", ast.Load()), loop.func)
            node.iter = loop
            return node
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_free = isinstance(node.ctx, ast.Load) and node.id in self._visible
        if is_free and node.id not in builtins.ONLY_WHEN_CALLED:
            return call("python2.named", node, node.id)
        return node


class Meaning(ast.NodeTransformer):
    """The statements and operators that Python 3 accepts but reads differently."""

    def __init__(self, tree: ast.Module) -> None:
        features = rewriting.future_features(tree)
        self._classic_division = "division" not in features
        self._literals_are_bytes = "unicode_literals" not in features
        self._print_statement = "print_function" not in features
        self._set_to_none = {
            rewriting.dotted(target)
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign) and _is_none(node.value)
            for target in node.targets
        } - {None}
        self._in_function = False

    def visit_Module(self, node: ast.Module) -> ast.AST:
        _leak_loop_variables(node)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        _leak_loop_variables(node)
        _hoist_globals(node)
        outer, self._in_function = self._in_function, True
        self.generic_visit(node)
        self._in_function = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        node.decorator_list.append(placed(rewriting.support("python2.complete_class"), node))
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if self._in_function and node.names[0].name == "*":
            module = "." * node.level + (node.module or "")
            return placed(ast.Expr(call("import_all", node, module, True)), node)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """Escapes such as "\\xc2\\xa0" spelled a character's bytes."""
        if isinstance(node.value, str) and self._literals_are_bytes and node.kind != "u":
            with contextlib.suppress(UnicodeError):
                node.value = node.value.encode("latin-1").decode()
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if self._divides_classically(node.op, node.left, node.right):
            return call("python2.divide", node, node.left, node.right)
        if isinstance(node.op, ast.Add) and _is_string(node.left) != _is_string(node.right):
            return call("strings.add", node, node.left, node.right)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Attribute(ast.Attribute(attr="bytes_list"), "value", ast.Load()):
                return call("strings.bytes_values", node, node)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not self._divides_classically(node.op, node.value):
            return node
        if isinstance(node.target, ast.Name):
            old = placed(ast.Name(node.target.id, ast.Load()), node.target)
            return assignment(old.id, call("python2.divide_in_place", node, old, node.value))
        node.target.value = call("python2.DividedParts", node.target, node.target.value)
        return node

    def _divides_classically(self, operator: ast.operator, *operands: ast.expr) -> bool:
        has_float = any(isinstance(e, ast.Constant) and type(e.value) is float for e in operands)
        return self._classic_division and isinstance(operator, ast.Div) and not has_float

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`best = None`, then `if score > best`: None was less than everything."""
        operands = [node.left, *node.comparators]
        may_be_none = any(_is_none(e) or rewriting.dotted(e) in self._set_to_none for e in operands)
        self.generic_visit(node)
        if may_be_none and all(isinstance(op, _ORDERINGS) for op in node.ops):
            node.left = call("python2.orderable", node.left, node.left)
            node.comparators = [call("python2.orderable", e, e) for e in node.comparators]
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]) if _is_string(right):
                node.left = call("strings.like", left, right, left)
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]) if _is_string(left):
                node.comparators = [call("strings.like", right, left, right)]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if self._print_statement and rewriting.dotted(node.func) == "print":
            node.func = placed(rewriting.support("python2.print_statement"), node.func)
        if (rewriting.dotted(node.func) or "").endswith("BytesList"):
            node.func = call("strings.bytes_list", node.func, node.func)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """The exception's name outlived the handler."""
        self.generic_visit(node)
        if node.name:
            caught = placed(ast.Name(f"__{node.name}__", ast.Load()), node)
            node.body.insert(0, assignment(node.name, caught))
            node.name = caught.id
        return node


def _is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _is_string(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)


def _hoist_globals(function: ast.FunctionDef) -> None:
    """`global x` could come after the function's first use of x."""
    statements = [n for n in rewriting.within_scope(function) if isinstance(n, ast.Global)]
    if statements:
        names = sorted({name for statement in statements for name in statement.names})
        for statement in statements:
            statement.__class__ = ast.Pass  # type: ignore[assignment]
        start = ast.get_docstring(function) is not None
        function.body.insert(start, placed(ast.Global(names), function))


def _leak_loop_variables(scope: ast.AST) -> None:
    """A list comprehension's variable belonged to the scope around it."""
    nodes = list(rewriting.within_scope(scope, stop_at=rewriting.COMPREHENSIONS))
    read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    for node in nodes:
        for loop in node.generators if isinstance(node, ast.ListComp) else ():
            names = [n for n in ast.walk(loop.target) if isinstance(n, ast.Name)]
            if any(_binds_in_loop(node, loop, name.id) for name in names):
                continue
            for name in names:
                if name.id in read and isinstance(name.ctx, ast.Store):
                    # for x in xs  ->  for __x__ in xs if [(x := __x__)]
                    outer, name.id = ast.Name(name.id, ast.Store()), f"__{name.id}__"
                    binding = ast.NamedExpr(outer, ast.Name(name.id, ast.Load()))
                    loop.ifs.insert(0, placed(ast.List([binding], ast.Load()), name))


def _binds_in_loop(comprehension: ast.AST, besides: ast.comprehension, name: str) -> bool:
    """`:=` may not assign what another loop of the same comprehension binds."""
    loops = (n for n in ast.walk(comprehension) if isinstance(n, ast.comprehension))
    targets = (n for loop in loops if loop is not besides for n in ast.walk(loop.target))
    return any(rewriting.bound_name(target) == name for target in targets)
