"""The text of one function: short expressions joined, and variables named as a person would."""

import ast
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from evergraph.export.program import (
    DEVICE,
    VARIABLE,
    Body,
    Branch,
    Loop,
    Statement,
    Variable,
    variables_in,
    walk,
)
from evergraph.export.source import names

_WIDEST = 72
_CALL_OF_MEMBER = re.compile(r"self\.([\w.]*?\w+)\(")
_METHODS = ("permute", "transpose", "reshape", "detach", "unsqueeze", "squeeze")


def free_variables(body: Body) -> list[str]:
    statements = list(walk(body))
    own = {name for each in statements for name in each.bound()}
    texts = [text for each in statements for text in each.expressions()] + body.results
    return [name for name in variables_in(*texts) if name not in own]


def _called(text: str) -> list[str]:
    paths = _CALL_OF_MEMBER.findall(text)
    return [path for path in paths if path.rpartition(".")[2] not in _METHODS]


class _Line(NamedTuple):
    """`form` has a `{}` for each expression. With none, they are assigned to the targets."""

    depth: int
    targets: Sequence[str]
    expressions: Sequence[str]
    form: str = ""
    ends_body: bool = False


class FunctionText:
    def __init__(self, variables: Mapping[str, Variable], arguments: list[str], body: Body) -> None:
        self._variables, self._arguments = variables, arguments
        texts = [text for each in walk(body) for text in each.expressions()] + body.results
        self._uses = Counter(VARIABLE.findall(" ".join(texts)))
        self._lines: list[_Line] = []
        # The last line at which each variable must still hold its value.
        self._ends: dict[str, int] = {}
        self._carried: set[str] = set()
        self._join(body, len(body.results) == 1)
        self._add_body(body, 0)
        self._results = body.results
        self._note(body.results)

    def _join(self, body: Body, with_results: bool = True) -> None:
        """Writes a value that is used once where it is used, while the line stays easy to read."""
        waiting: dict[str, Statement] = {}
        joined: set[Statement] = set()

        def filled(text: str) -> str:
            for name in variables_in(text):
                if (source := waiting.get(name)) is not None:
                    longer = re.sub(rf"\b{name}\b", f"({source.text})", text)
                    is_short = len(VARIABLE.sub("xyz", longer)) <= _WIDEST
                    if text == name or is_short and len(_called(longer)) < 2:
                        text = longer
                        joined.add(source)
            return text

        for each in body.statements:
            each.text = filled(each.text)
            if isinstance(each, Loop):
                each.initial = list(map(filled, each.initial))
            for inner in each.bodies:
                self._join(inner)
            if len(each.targets) == 1 and not each.bodies and not each.state:
                (name,) = each.targets
                keeps_name = self._variables[name].is_named and name not in body.results
                waiting |= {name: each} if self._uses[name] == 1 and not keeps_name else {}
        texts = [waiting[name].text if name in waiting else name for name in body.results]
        if with_results or len(VARIABLE.sub("xyz", ", ".join(texts))) <= _WIDEST:
            body.results = list(map(filled, body.results))
        body.statements = [each for each in body.statements if each not in joined]

    def _note(self, texts: Sequence[str]) -> None:
        self._ends.update(dict.fromkeys(variables_in(*texts), len(self._lines)))

    def _add(self, line: _Line) -> None:
        self._note(line.expressions)
        self._lines.append(line)

    def _add_body(self, body: Body, depth: int) -> None:
        for each in body.statements:
            if isinstance(each, Branch):
                for inner, form in (each.then, "if {}:"), (each.otherwise, "else:"):
                    self._add(_Line(depth, [], [each.text] * ("{}" in form), form))
                    self._add_body(inner, depth + 1)
                    # Only the last assignment takes a name, which is then free for either.
                    self._add(
                        _Line(depth + 1, each.targets, inner.results, _LATER * ("{}" in form), True)
                    )
            elif isinstance(each, Loop):
                self._add_loop(each, depth)
            else:
                self._add(_Line(depth, each.targets, [each.text]))

    def _add_loop(self, loop: Loop, depth: int) -> None:
        self._carried.update(loop.targets)
        self._ends.update(dict.fromkeys(variables_in(loop.text), len(self._lines) + 1))
        self._add(_Line(depth, loop.targets, loop.initial))
        if loop.counter:
            self._add(_Line(depth, [loop.counter], [loop.text], "for {1} in range({0}):"))
        elif loop.test.statements:
            self._add(_Line(depth, [], [], "while True:"))
            self._add_body(loop.test, depth + 1)
            self._add(_Line(depth + 1, [], [f"not ({loop.test.results[0]})"], "if {}: break"))
        else:
            self._add(_Line(depth, [], loop.test.results, "while {}:"))
        self._add_body(loop.body, depth + 1)
        self._add(_Line(depth + 1, loop.targets, loop.body.results, ends_body=True))
        self._note([*loop.reads(), *loop.bound()])
        self._add(_Line(depth, [], []))

    def key(self) -> str:
        numbers: dict[str, int] = {}
        text = repr([self._arguments, self._lines, self._results])
        return VARIABLE.sub(lambda found: f"v{numbers.setdefault(found[0], len(numbers))}", text)

    def _names(self, given: Mapping[str, str]) -> dict[str, str]:
        chosen = dict(given)
        holders = {name: variable for variable, name in given.items()}
        steps = [(-1, _Line(0, self._arguments, [])), *enumerate(self._lines)]
        for place, line in steps:
            holders = {name: v for name, v in holders.items() if self._ends.get(v, -1) > place}
            for variable in line.targets if line.form != _LATER else ():
                if variable not in chosen:
                    wanted = self._wanted(variable, line, chosen, holders)
                    chosen[variable] = name = names.unused(wanted, holders, names.GLOBALS)
                    holders |= {name: variable} if name != "_" else {}
        self._save_copies(chosen)
        return chosen

    def _wanted(
        self, variable: str, line: _Line, chosen: Mapping[str, str], taken: Container[str]
    ) -> str:
        about = self._variables[variable]
        hint = names.stem(names.snake_case(about.hint))
        if not self._uses[variable] and variable not in self._carried:
            return "_"
        is_first = variable in self._arguments[:1]
        if not about.is_tensor or variable in self._carried or about.is_named and not is_first:
            return hint
        sources = [
            each for each in variables_in(*line.expressions) if self._variables[each].is_tensor
        ]
        called = (
            _called(line.expressions[0]) if len(line.expressions) == len(line.targets) == 1 else []
        )
        if about.theme and variable in self._arguments[1:]:
            return names.snake_case(about.theme)
        if _TELLING_NAMES.get(hint) == "mask":
            return "mask"
        if "x" not in taken and (len(line.targets) == 1 or not line.expressions):
            return "x"
        if len(sources) == 1 == len(line.targets):
            is_own = sources[0] not in self._carried and sources[0] not in self._arguments[1:]
            name = chosen[sources[0]]
            if is_own and name not in taken and names.stem(name) not in _TELLING_NAMES.values():
                return chosen[sources[0]]
        if called and (layer := called[0].rpartition(".")[2]).isalpha() and layer != "self":
            return names.snake_case(layer)
        return _TELLING_NAMES.get(hint) or next((x for x in "yzuvw" if x not in taken), "y")

    def _save_copies(self, chosen: dict[str, str]) -> None:
        """What a branch or a turn ends by copying is made under its last name, if that is free."""
        made: dict[str, int] = {}
        for place, line in enumerate(self._lines):
            for target, source in zip(line.targets, line.expressions) if line.ends_body else ():
                start = made.pop(source, None)
                if start is not None and self._lines[start].depth == line.depth:
                    span = self._lines[start : place + 1]
                    texts = [text for each in span[1:] for text in each.expressions]
                    others = variables_in(*texts, *(n for each in span[:-1] for n in each.targets))
                    if all(chosen[each] != chosen[target] for each in others if each != source):
                        chosen[source] = chosen[target]
            if not line.ends_body:
                made.update(dict.fromkeys(set(line.targets) - self._carried, place))
            if line.ends_body:
                made = {name: at for name, at in made.items() if self._lines[at].depth < line.depth}

    def text(self, given: Mapping[str, str]) -> tuple[list[str], list[str], list[str]]:
        """The arguments' names, the lines, and the results."""
        chosen = self._names(given)

        def spelled(text: str) -> str:
            return ast.unparse(ast.parse(VARIABLE.sub(lambda found: chosen[found[0]], text)))

        lines: list[str] = []
        for line in self._lines:
            targets = [chosen[each] for each in line.targets]
            expressions = list(map(spelled, line.expressions))
            if line.form not in ("", _LATER):
                texts = [line.form.format(*expressions, *targets)]
            elif len(expressions) == 1 != len(targets):
                texts = [" = ".join(filter(None, [", ".join(targets), *expressions]))]
            else:
                texts = _assignments(dict(zip(targets, expressions)))
            indent = "    " * line.depth
            if lines and lines[-1].endswith(":") and not texts and line.depth:
                texts = [] if lines[-1].strip() == "else:" and lines.pop() else ["pass"]
            lines += [indent + text for text in texts]
        return [chosen[each] for each in self._arguments], lines, list(map(spelled, self._results))

    def method(self, name: str) -> list[str]:
        arguments, lines, results = self.text({})
        lines += [f"return {', '.join(results)}"] * bool(results)
        return [f"def {name}({', '.join(['self', *arguments])}):", *(f"    {x}" for x in lines)]


def _assignments(pending: dict[str, str]) -> list[str]:
    """Assignments that happen at once, on lines of their own where the order allows."""
    pending = {target: text for target, text in pending.items() if target != text}
    lines = []

    def is_read(target: str) -> bool:
        others = (text for name, text in pending.items() if name != target)
        return any(re.search(rf"(?<![\w.]){target}\b", text) for text in others)

    while (target := next((each for each in pending if not is_read(each)), None)) is not None:
        lines.append(f"{target} = {pending.pop(target)}")
    return lines + [f"{', '.join(pending)} = {', '.join(pending.values())}"] * bool(pending)


def with_device(body: Body, source: str) -> None:
    """Says where new tensors go, if any are made."""
    if DEVICE in free_variables(body):
        body.statements.insert(0, Statement([DEVICE], source, ""))


_LATER = "="
_TELLING_NAMES = {
    **dict.fromkeys(
        ("less", "greater", "less_equal", "greater_equal", "equal", "not_equal"), "mask"
    ),
    **dict.fromkeys(("tensor_array_read_v3", "tensor_list_get_item"), "row"),
    **dict.fromkeys(("where", "range", "arg_max"), "places"),
    **dict.fromkeys(("split", "unstack"), "part"),
    **{name: name for name in ("mean", "zeros", "ones", "kept", "softmax")},
    "sum": "total",
    "max": "largest",
    "min": "smallest",
}
