"""What can be told about one file without running it."""

import ast
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from evergraph.legacy import cache, notebooks, rewriting, source, spellings, upgraded
from evergraph.legacy.dropped import table
from evergraph.legacy.python2 import builtins as python2_builtins, lists

_PROBING_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError", "NameError", "TypeError"}
_VERSION_TEST = re.compile(r"version|hasattr|\bdir\(|\bPY_?[23]|python_?[23]", re.IGNORECASE)
_LONGEST_PROBE = 12  # Lines. A longer `try` that catches everything is not testing for a name.
_PYTHON2_METHODS = {"has_key", "iteritems", "iterkeys", "itervalues"}
_PYTHON3_MODULES = (
    *("asyncio", "collections.abc", "dataclasses", "http.", "urllib.error", "urllib.parse"),
    *("urllib.request", "_pickle"),
)
_PYTHON3_NODES = (
    *(ast.AnnAssign, ast.AsyncFunctionDef, ast.JoinedStr, ast.MatMult, ast.NamedExpr),
    *(ast.Nonlocal, ast.YieldFrom),
)


class Use(NamedTuple):
    """A full name that the file imports or reads. A guarded one may be absent without harm."""

    path: str
    line: int
    guarded: bool


class Clue(NamedTuple):
    what: str
    line: int


@dataclass
class Facts:
    imports: list[Use] = field(default_factory=list)  # `from .a import b` is ".a:b".
    names: list[Use] = field(default_factory=list)
    keywords: list[tuple[Use, str]] = field(default_factory=list)  # Of calls to such names.
    assigned: set[str] = field(default_factory=set)  # Full names that it sets: `tf.x = ...`.
    computed_names: list[Clue] = field(default_factory=list)  # `getattr(tf.nn, name)`, `exec`.
    python2_syntax: Clue | None = None
    python2_name: Clue | None = None
    python3_syntax: Clue | None = None
    prints_like_python3: bool = False  # `print(a, b)`, which in Python 2 printed a tuple.
    releases: dict[spellings.Span, Clue] = field(default_factory=dict)
    reads_flags_dictionary: Clue | None = None
    upgrade_signs: dict[upgraded.Sign, Clue] = field(default_factory=dict)


def of_file(filename: str) -> Facts:
    """Raises SyntaxError if the file is neither Python 2 nor 3."""
    with open(filename, "rb") as file:
        data = file.read()
    if filename.endswith(".ipynb"):
        return _of_notebook(data, filename)
    return cache.remembered(
        "facts", filename, data, lambda: of_text(source.decode(data, filename), filename)
    )


def _of_notebook(data: bytes, filename: str) -> Facts:
    facts, saved_by = of_text(notebooks.code_of(data), filename), notebooks.read(data).python
    if saved_by == 2 and not facts.python3_syntax:
        facts.python2_syntax = facts.python2_syntax or Clue("its kernel", 1)
    facts.prints_like_python3 |= saved_by == 3
    return facts


def of_text(text: str, filename: str) -> Facts:
    tree, python2_line = source.parse(text, filename)
    facts = _Reader(tree).facts
    if python2_line:
        facts.python2_syntax, facts.python3_syntax = Clue("its syntax", python2_line), None
    elif re.match(r"#!.*python2", text):
        facts.python2_name = facts.python2_name or Clue("python2", 1)
    return facts


class _Reader:
    def __init__(self, tree: ast.Module) -> None:
        self.facts = Facts()
        self._aliases = rewriting.Aliases(tree)
        self._bare_tensorflow = {"tf"} - self._aliases.paths.keys()
        self._bare_tensorflow |= {n for n, p in self._aliases.paths.items() if p == "tensorflow"}
        self._bound = {rewriting.bound_name(node) for node in ast.walk(tree)}
        self._stars = [n.module or "" for n in ast.walk(tree) if _is_star_import(n)]  # type: ignore[attr-defined]
        self._has_print_statement = "print_function" not in rewriting.future_features(tree)
        self._divides_truly = "division" in rewriting.future_features(tree)
        pending: list[tuple[ast.AST, bool]] = [(tree, False)]
        while pending:
            node, guarded = pending.pop()
            if self._read(node, guarded):
                guarded = guarded or _is_guard(node)
                pending += [(child, guarded) for child in ast.iter_child_nodes(node)][::-1]
        if self.facts.reads_flags_dictionary and _reads_flag_objects(tree):
            self.facts.reads_flags_dictionary = None

    def _read(self, node: ast.AST, guarded: bool) -> bool:
        """Returns whether the node's children are still to be read."""
        lazy = lists.builtin_used_as_list(node, self._bound)
        if lazy and not guarded and not self._has_foreign_builtins():
            self._python2(f"{lazy}() as a list", getattr(node, "lineno", 1))
        match node:
            case ast.Import():
                for alias in node.names:
                    self._read_import(alias.name, node.lineno, guarded)
            case ast.ImportFrom():
                for alias in node.names:
                    module = "." * node.level + (node.module or "")
                    self._read_import(f"{module}:{alias.name}", node.lineno, guarded)
            case ast.Attribute():
                return self._read_attribute(node, guarded)
            case ast.Name(id=name, ctx=ast.Load()) if not guarded and name not in self._bound:
                is_gone = name in python2_builtins.GONE - {"file", "buffer"}
                if is_gone and not self._has_foreign_builtins():
                    self._python2(name, node.lineno)
            case ast.Call():
                self._read_call(node, guarded)
            case ast.Subscript(slice=ast.Constant(value="__flags" | "__parsed")):
                self._release(spellings.ARGPARSE_FLAGS, "FLAGS.__dict__", node.lineno)
            case ast.BinOp(op=ast.RShift(), left=ast.Name(id="print")):
                self.facts.python2_syntax = Clue("print >>", node.lineno)
            case ast.FunctionDef() if node.returns or node.args.kwonlyargs:
                self._python3("a signature", node.lineno)
            case ast.arg(annotation=ast.expr()) | ast.Starred(ctx=ast.Store()):
                self._python3("its syntax", node.lineno)
            case _ if isinstance(node, _PYTHON3_NODES):
                self._python3("its syntax", getattr(node, "lineno", 1))
        return True

    def _has_foreign_builtins(self) -> bool:
        return any(star.startswith(("six", "past")) for star in self._stars)

    def _read_import(self, path: str, line: int, guarded: bool) -> None:
        self.facts.imports.append(Use(path, line, guarded))
        full = path.replace(":", ".")
        if not guarded:
            self._release(spellings.of_name(full), full, line)
            if (sign := upgraded.sign_of_name(full)) is upgraded.Sign.ONLY_IN_1:
                self._upgrade(sign, full, line)
            # These few are also plausible names for a module of the user's.
            is_python2 = full.partition(".")[0] in table.PYTHON2_MODULES.keys() - _COMMON_WORDS
            if is_python2 or full in table.PYTHON2_NAMES:
                self._python2(full, line)
            elif full.startswith(_PYTHON3_MODULES):
                self._python3(full, line)

    def _read_attribute(self, node: ast.Attribute, guarded: bool) -> bool:
        path = self._aliases.path_of(node)
        chain = (rewriting.dotted(node) or node.attr).split(".")
        if "__flags" in chain:
            self.facts.reads_flags_dictionary = Clue("FLAGS.__flags", node.lineno)
        if not guarded and node.attr in ("_parse_flags", "__parsed"):
            self._release(spellings.ARGPARSE_FLAGS, f"FLAGS.{node.attr}", node.lineno)
        if path is None or not self._aliases.is_known(node):
            return True
        if isinstance(node.ctx, ast.Store):
            self.facts.assigned.add(path)
            return True
        guarded = guarded or chain[0] in self._aliases.reused
        self.facts.names.append(Use(path, node.lineno, guarded))
        if not guarded:
            self._release(spellings.of_name(path), path, node.lineno)
            if chain[0] in self._bare_tensorflow:
                self._upgrade(upgraded.sign_of_name(path), path, node.lineno)
            if path in table.PYTHON2_NAMES:
                self._python2(path, node.lineno)
        return False

    def _read_call(self, node: ast.Call, guarded: bool) -> None:
        name, path = rewriting.dotted(node.func), self._aliases.path_of(node.func)
        owner = self._aliases.path_of(node.args[0]) if name == "getattr" and node.args else None
        if name in ("exec", "execfile") or (owner or "").startswith(("keras", "tensorflow")):
            self.facts.computed_names.append(Clue(str(name), node.lineno))
        if name == "print" and self._has_print_statement:
            self.facts.prints_like_python3 |= len(node.args) > 1
            if node.keywords or any(isinstance(each, ast.Starred) for each in node.args):
                self._python3("print()", node.lineno)
        if guarded:
            return
        if name == "super" and not node.args:
            self._python3("super()", node.lineno)
        is_quotient = any(isinstance(getattr(each, "op", None), ast.Div) for each in node.args)
        if name == "range" and name not in self._bound and is_quotient and not self._divides_truly:
            self._python2("range() of a quotient", node.lineno)
        method = getattr(node.func, "attr", None)
        takes_its_arguments = len(node.args) == (method == "has_key")
        if method in _PYTHON2_METHODS - self._bound and takes_its_arguments:
            self._python2(f".{method}()", node.lineno)
        match node.args:
            case [ast.Constant(str(text)), *_] if method in ("get_variable", "get_tensor_by_name"):
                self._release(spellings.of_variable(text), repr(text), node.lineno)
        if path and self._aliases.is_known(node.func):
            use = Use(path, node.lineno, guarded)
            self.facts.keywords += [(use, each.arg) for each in node.keywords if each.arg]
        if path:
            self._release(spellings.of_call(path, node), f"{path}(...)", node.lineno)
            self._upgrade(upgraded.sign_of_call(path, node), f"{path}(...)", node.lineno)

    def _python2(self, what: str, line: int) -> None:
        self.facts.python2_name = self.facts.python2_name or Clue(what, line)

    def _python3(self, what: str, line: int) -> None:
        self.facts.python3_syntax = self.facts.python3_syntax or Clue(what, line)

    def _upgrade(self, sign: upgraded.Sign | None, what: str, line: int) -> None:
        if sign:
            self.facts.upgrade_signs.setdefault(
                sign, Clue(what.replace("tensorflow.", "tf."), line)
            )

    def _release(self, span: spellings.Span | None, what: str, line: int) -> None:
        if span:
            self.facts.releases.setdefault(span, Clue(what.replace("tensorflow.", "tf."), line))


_COMMON_WORDS = {"commands", "exceptions", "sets", "thread"}


def _reads_flag_objects(tree: ast.Module) -> bool:
    """Whether what comes out of `FLAGS.__flags` is asked for its `value`, as it is since 1.5."""
    holders = {"__flags"}

    def names(node: ast.AST) -> set[str]:
        return set(map(rewriting.last_name, ast.walk(node))) - {""}

    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], ast.Attribute(attr="__flags")):
                holders.add(name)
    for node in ast.walk(tree):
        if isinstance(node, ast.For | ast.comprehension) and names(node.iter) & holders:
            holders |= names(node.target)
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    reads = (node for node in attributes if node.attr in ("value", "_value", "default"))
    return any(names(node.value) & {*holders, "FLAGS"} for node in reads)


def _is_star_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def _is_guard(node: ast.AST) -> bool:
    """Whether this tries one spelling and falls back on another."""
    if isinstance(node, ast.If | ast.IfExp):
        return bool(_VERSION_TEST.search(ast.unparse(node.test)))
    if not isinstance(node, ast.Try):
        return False
    types = [ast.unparse(each.type) if each.type else "Exception" for each in node.handlers]
    caught = set(re.findall(r"\w+", " ".join(types)))
    is_short = (node.body[-1].end_lineno or 0) - node.lineno <= _LONGEST_PROBE
    return bool(caught & _PROBING_ERRORS) or ("Exception" in caught and is_short)
