"""Translates a function's statements. Python itself evaluates the expressions, on stand-ins.

So whatever is known beforehand, such as a flag or a tuple's length, leaves no trace in the code.
"""

import ast
import copy
import functools
import inspect
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import Any

from evergraph.backends.cpu.host.language.code import Code
from evergraph.backends.cpu.host.language.values import (
    BOOL,
    BUILTINS,
    INT,
    Number,
    Range,
    as_number,
    select,
)


def _call(name: str, *operands: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(operands), [])


def _delayed(node: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)


class _Logic(ast.NodeTransformer):
    """Turns what no class can overload into calls."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return _call("<logic>", ast.Constant(type(node.op) is ast.And), *map(_delayed, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call("<not>", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _call("<choose>", node.test, _delayed(node.body), _delayed(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        sides = zip([node.left, *node.comparators], node.ops, node.comparators)
        tests: list[ast.expr] = [ast.Compare(left, [op], [right]) for left, op, right in sides]
        return functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), tests)


@functools.cache
def _parsed(function: Callable[..., Any]) -> tuple[list[ast.stmt], set[str]]:
    """Its body, and the names that get more than one value."""
    tree: Any = _Logic().visit(ast.parse(textwrap.dedent(inspect.getsource(function)))).body[0]
    nodes = list(ast.walk(ast.fix_missing_locations(tree)))
    counts = Counter(n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)
    counts.update(n.arg for n in nodes if isinstance(n, ast.arg))
    return tree.body, {name for name, count in counts.items() if count > 1}


@functools.cache
def _compiled(node: ast.expr) -> tuple[Any, set[str]]:
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<kernel>", "eval"), names


class _Variable:
    """A number that changes. It keeps the type of its first value."""

    def __init__(self, code: Code, first: Any) -> None:
        self._code, self._type = code, as_number(code, first).type
        self._address = code.stack(self._type)
        self.set(first)

    def get(self) -> Number:
        loaded = self._code.value(f"load {self._type}, ptr {self._address}")
        return Number(self._code, self._type, loaded)

    def set(self, value: Any) -> None:
        if self._type in (BOOL, INT) and as_number(self._code, value).type not in (
            BOOL,
            self._type,
        ):
            raise TypeError(f"A variable of type {self._type} is given {value}.")
        value = as_number(self._code, value, self._type)
        self._code.lines.append(f"store {value}, ptr {self._address}")


def inline(code: Code, function: Callable[..., Any], *arguments: Any) -> Any:
    """Writes the function's work, and gives its result."""
    return _Frame(code, function).run(arguments)


class _Frame:
    def __init__(self, code: Code, function: Callable[..., Any]) -> None:
        self._code, self._function = code, function
        self._body, self._changing = _parsed(function)
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        self._names: dict[str, Any] = dict(zip(function.__code__.co_freevars, cells))
        self._loops: list[tuple[str, str]] = []  # Where `continue` and `break` go.
        self._end = code.fresh()
        self._result: _Variable | None = None
        self._builtins = BUILTINS | {"<logic>": self._logic, "<not>": _not, "<choose>": _choose}

    def run(self, arguments: tuple[Any, ...]) -> Any:
        bound = inspect.signature(self._function).bind(*arguments)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            self._bind(name, value)
        *most, last = self._body
        self._block(most)
        if isinstance(last, ast.Return) and last.value and self._result is None:
            return self._evaluate(last.value)  # The only way out, so it may give anything.
        self._block([last])
        self._code.label(self._end)
        return self._result and self._result.get()

    def _evaluate(self, node: ast.expr) -> Any:
        program, names = _compiled(node)
        scope: dict[str, Any] = {"__builtins__": self._builtins}
        for name in names:
            value = self._names.get(name, self._function.__globals__.get(name, scope))
            if isinstance(value, _Variable):
                value = value.get()
            elif hasattr(value, "translated"):
                value = functools.partial(inline, self._code, value.translated)
            if value is not scope:
                scope[name] = value
        return eval(program, scope)

    def _logic(self, needs_all: bool, first: Callable[[], Any], *rest: Callable[[], Any]) -> Any:
        value = first()
        if not rest:
            return value
        if not isinstance(value, Number):
            return self._logic(needs_all, *rest) if bool(value) == needs_all else value
        result = _Variable(self._code, value.to(BOOL))
        undecided = value.to(BOOL) if needs_all else _not(value)
        self._code.when(
            undecided.name,
            lambda: result.set(as_number(self._code, self._logic(needs_all, *rest), BOOL)),
        )
        return result.get()

    def _bind(self, name: str, value: Any) -> None:
        if name not in self._changing or not isinstance(value, Number | int | float):
            self._names[name] = value
        elif isinstance(self._names.get(name), _Variable):
            self._names[name].set(value)
        else:
            self._names[name] = _Variable(self._code, value)

    def _assign(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Tuple):
            for each, item in zip(target.elts, value, strict=True):
                self._assign(each, item)
        else:
            self._evaluate(target.value)[self._evaluate(target.slice)] = value

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            getattr(self, f"_{type(statement).__name__}")(statement)

    def _test(self, node: ast.expr) -> str:
        return as_number(self._code, self._evaluate(node), BOOL).name

    def _Expr(self, node: ast.Expr) -> None:
        self._evaluate(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        value = self._evaluate(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        old = copy.copy(node.target)
        old.ctx = ast.Load()
        self._assign(node.target, self._evaluate(ast.BinOp(old, node.op, node.value)))

    def _Assert(self, node: ast.Assert) -> None:
        message = self._evaluate(node.msg) if node.msg else "The inputs do not fit together"
        self._code.require(self._test(node.test), message)

    def _If(self, node: ast.If) -> None:
        holds = self._evaluate(node.test)
        if not isinstance(holds, Number):
            self._block(node.body if holds else node.orelse)
            return
        otherwise, after = self._code.fresh(), self._code.fresh()
        self._code.unless(holds.to(BOOL).name, otherwise)
        self._block(node.body)
        self._code.jump(after)
        self._code.label(otherwise)
        self._block(node.orelse)
        self._code.label(after)

    def _repeat(self, test: Callable[[], str], body: list[ast.stmt], step: Any = None) -> None:
        head, foot, after = (self._code.fresh() for _ in range(3))
        self._code.label(head)
        self._code.unless(test(), after)
        self._loops.append((foot, after))
        self._block(body)
        self._loops.pop()
        self._code.label(foot)
        if step:
            step()
        self._code.jump(head)
        self._code.label(after)

    def _While(self, node: ast.While) -> None:
        self._repeat(lambda: self._test(node.test), node.body)

    def _For(self, node: Any) -> None:
        span = self._evaluate(node.iter)
        if not isinstance(span, Range):
            for item in span:
                self._assign(node.target, item)
                self._block(node.body)
            return
        counter, stop = _Variable(self._code, span.start), as_number(self._code, span.stop)

        def test() -> str:
            self._names[node.target.id] = index = counter.get()
            if isinstance(span.start, int) and span.start >= 0 and span.step > 0:
                index.below = tuple(each.name for each in (stop, *span.also_below))
            return (index < stop if span.step > 0 else index > stop).name

        self._repeat(test, node.body, lambda: counter.set(counter.get() + span.step))

    def _Continue(self, node: ast.Continue) -> None:
        self._code.jump(self._loops[-1][0])

    def _Break(self, node: ast.Break) -> None:
        self._code.jump(self._loops[-1][1])

    def _Return(self, node: ast.Return) -> None:
        if node.value and self._result:
            self._result.set(self._evaluate(node.value))
        elif node.value:
            self._result = _Variable(self._code, self._evaluate(node.value))
        self._code.jump(self._end)


def _not(value: Any) -> Any:
    return value == 0 if isinstance(value, Number) else not value


def _choose(condition: Any, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
    """Unless the condition is known beforehand, both sides are worked out."""
    if isinstance(condition, Number):
        return select(condition, chosen(), other())
    return chosen() if condition else other()
