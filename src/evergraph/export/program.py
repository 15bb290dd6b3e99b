"""A translated graph: statements whose expressions are PyTorch source.

An expression spells a variable `_v1` and a weight `_w1`. It holds numbers and our own words, and
never a name or string of the model's, so it is safe to search as text and to run.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

DEVICE = "_v0"
LAYER = "_layer"
VARIABLE = re.compile(r"\b_v\d+\b")
WEIGHT = re.compile(r"\b_w\d+\b")

Sizes = tuple[int | None, ...]


@dataclass(eq=False)
class Weight:
    """A stored tensor, in TensorFlow's layout. A constant is one that the model never named."""

    name: str
    value: torch.Tensor
    trainable: bool = False
    is_constant: bool = False


@dataclass
class Variable:
    hint: str
    is_named: bool = False  # The model's author chose the hint.
    is_tensor: bool = False
    sizes: Sizes | None = None
    # The one input that it is made from, with no weight; "" if it is made from none.
    theme: str | None = None


class Stored(NamedTuple):
    """How a layer holds a weight: the methods that lead to PyTorch's layout, and back."""

    weight: str
    forth: str = ""
    back: str = ""


@dataclass
class Layer:
    """The `torch.nn` module that can stand for a statement. `call` spells it `LAYER`."""

    kind: str
    arguments: dict[str, Any]
    weights: dict[str, Stored]
    call: str


@dataclass(eq=False)
class Body:
    statements: list["Statement"] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Statement:
    """`targets = text`, for the op named `origin`."""

    targets: list[str]
    text: str
    origin: str
    layer: Layer | None = None
    # The weight that it reads or, with no targets, replaces, at a moment that matters.
    state: str | None = None
    refusal: Any = None

    @property
    def bodies(self) -> tuple[Body, ...]:
        return ()

    def expressions(self) -> list[str]:
        """Those that it holds itself."""
        return [self.text, *(text for body in self.bodies for text in body.results)]

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Changes each of its own expressions."""
        self.text = change(self.text)
        for body in self.bodies:
            body.results = list(map(change, body.results))

    def walk(self) -> Iterator["Statement"]:
        yield self
        for body in self.bodies:
            yield from walk(body)

    def reads(self) -> list[str]:
        """The variables from outside it, in the order of their use."""
        inner = list(self.walk())
        own = {name for each in inner for name in each.bound()}
        texts = (text for each in inner for text in each.expressions())
        return [name for name in variables_in(*texts) if name not in own]

    def bound(self) -> list[str]:
        return self.targets


@dataclass(eq=False)
class Branch(Statement):
    """`text` chooses the body whose results the targets get."""

    then: Body = field(default_factory=Body)
    otherwise: Body = field(default_factory=Body)

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Loop(Statement):
    """The targets start as `initial`, and get the body's results on each turn.

    With a `counter`, `text` is the number of turns. Without, `test` has one result that tells.
    """

    initial: list[str] = field(default_factory=list)
    test: Body = field(default_factory=Body)
    body: Body = field(default_factory=Body)
    counter: str | None = None

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.test, self.body

    def expressions(self) -> list[str]:
        return [*self.initial, *super().expressions()]

    def rewrite(self, change: Callable[[str], str]) -> None:
        super().rewrite(change)
        self.initial = list(map(change, self.initial))

    def bound(self) -> list[str]:
        return [*self.targets, self.counter] if self.counter else self.targets


@dataclass
class Program:
    inputs: list[str] = field(default_factory=list)
    body: Body = field(default_factory=Body)
    variables: dict[str, Variable] = field(default_factory=lambda: {DEVICE: Variable("device")})
    weights: dict[str, Weight] = field(default_factory=dict)

    def add_variable(self, variable: Variable) -> str:
        self.variables[name := f"_v{len(self.variables)}"] = variable
        return name

    def add_weight(self, weight: Weight) -> str:
        self.weights[name := f"_w{len(self.weights)}"] = weight
        return name

    def expressions(self) -> list[str]:
        return [*(t for each in walk(self.body) for t in each.expressions()), *self.body.results]

    def used_weights(self) -> list[str]:
        states = [each.state for each in walk(self.body) if each.state]
        return weights_in(*self.expressions(), *states)


def walk(body: Body) -> Iterator[Statement]:
    for statement in body.statements:
        yield from statement.walk()


def variables_in(*texts: str) -> list[str]:
    return list(dict.fromkeys(VARIABLE.findall(" ".join(texts))))


def weights_in(*texts: str) -> list[str]:
    return list(dict.fromkeys(WEIGHT.findall(" ".join(texts))))


def prune(body: Body) -> None:
    """Drops the statements, and the results of branches and loops, that nothing needs."""
    needs: dict[Any, list[Any]] = {}
    pending: list[Any] = variables_in(*body.results)

    def note(inner: Body, owner: Statement | None) -> None:
        for each in inner.statements:
            tests = each.test.results if isinstance(each, Loop) else []
            needs[each] = [owner, *variables_in(each.text, *tests)]
            for place, target in enumerate(each.targets):
                sources = [texts[place] for texts in _sources(each)]
                needs[target] = [each, *variables_in(*sources)]
            if not each.targets and not each.bodies:
                pending.append(each)
            for nested in each.bodies:
                note(nested, each)

    note(body, None)
    needed = set()
    while pending:
        if (item := pending.pop()) not in needed:
            needed.add(item)
            pending += needs.get(item, ())
    _keep(body, needed)


def _sources(statement: Statement) -> list[list[str]]:
    """The lists that have one expression for each target."""
    if isinstance(statement, Loop):
        return [statement.initial, statement.body.results]
    return [body.results for body in statement.bodies]


def _keep(body: Body, needed: set[Any]) -> None:
    body.statements = [each for each in body.statements if each in needed]
    for each in body.statements:
        if each.bodies:
            kept = [place for place, target in enumerate(each.targets) if target in needed]
            for texts in (each.targets, *_sources(each)):
                texts[:] = [texts[place] for place in kept]
        for nested in each.bodies:
            _keep(nested, needed)
