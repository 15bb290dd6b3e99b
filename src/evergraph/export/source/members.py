"""The tree of modules, layers and weights, which follows the names of the model's variables."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from evergraph.export.program import LAYER, WEIGHT, Layer, Program, Weight, walk
from evergraph.export.source import names

MEMBER = re.compile(r"\b_m\d+\b")
_PLAIN_WEIGHT_NAMES = re.compile(
    r"(w|weights?|kernel|filters?|matrix|variable|const|gamma|beta|scale|embeddings?)(_?\d+)?", re.I
)
# A scope that does more than this around its one layer, such as an RNN's cell, is a module.
_MOST_BESIDE_A_LAYER = 9
_LAYER_NAMES = {"Conv": "conv", "Linear": "linear", "Embedding": "embedding", "": "norm"}


@dataclass(eq=False)
class Member:
    """A layer, a weight, or else a module of the written source's own."""

    name: str
    parent: "Member | None"
    token: str
    layer: Layer | None = None
    weight: Weight | None = None
    children: dict[Any, "Member"] = field(default_factory=dict)
    # By a text that is the same for methods that differ only in their variables' names.
    methods: dict[str, tuple[str, list[str]]] = field(default_factory=dict)

    @property
    def lineage(self) -> list["Member"]:
        return [*self.parent.lineage, self] if self.parent else [self]

    def path(self, start: "Member | None" = None) -> str:
        return ".".join(each.name for each in self.lineage[len(start.lineage) if start else 1 :])

    def walk(self) -> Iterator["Member"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


def common_ancestor(members: list[Member]) -> Member:
    shared = [step[0] for step in zip(*(each.lineage for each in members)) if len(set(step)) == 1]
    return shared[-1]


def _scope(weight: Weight) -> tuple[str, ...]:
    return tuple(weight.name.split("/")[:-1])


class Tree:
    """Gives each weight a place, and rewrites the program to spell that place `_m1`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.root = Member("", None, "_m0")
        self.members = {"_m0": self.root}
        used = [name for name in program.used_weights() if not program.weights[name].is_constant]
        self._counts = Counter(
            scope[:depth]
            for scope in (_scope(program.weights[name]) for name in used)
            for depth in range(len(scope) + 1)
        )
        # The expression for each weight, and for a weight as a layer holds it.
        self._spellings: dict[str, str] = {}
        self._shortcuts: dict[str, tuple[str, str]] = {}
        self._layers: dict[str, Member] = {}
        sizes = Counter(each.origin.rpartition("/")[0] for each in walk(program.body))
        for statement in walk(program.body):
            scope = statement.origin.rpartition("/")[0]
            busy = scope.rpartition("/")[2] if sizes[scope] > _MOST_BESIDE_A_LAYER else None
            if statement.layer and (member := self._layer(statement.layer, busy)):
                statement.text = statement.layer.call.replace(LAYER, member.token)
        for name in used:
            if name not in self._spellings:
                weight = program.weights[name]
                member = self.child(self._module(_scope(weight)), weight, weight.name)
                member.weight, self._spellings[name] = weight, member.token
        for statement in walk(program.body):
            statement.rewrite(self._respelled)
            if statement.state and not statement.targets:
                statement.text = f"{self._spellings[statement.state]} = {statement.text}"
        program.body.results = list(map(self._respelled, program.body.results))

    def child(self, parent: Member, key: Any, name: str) -> Member:
        if key not in parent.children:
            taken = {each.name for each in parent.children.values()}
            name = names.identifier(name.rpartition("/")[2], "part")
            name = names.unused(re.sub("^forward", "Forward", name), taken, names.ATTRIBUTES)
            parent.children[key] = member = Member(name, parent, f"_m{len(self.members)}")
            self.members[member.token] = member
        return parent.children[key]

    def constant(self, module: Member, name: str) -> Member:
        """Each module that uses a constant has its own."""
        member = self.child(module, self.program.weights[name], "constant")
        member.weight = self.program.weights[name]
        return member

    def _module(self, scope: tuple[str, ...]) -> Member:
        module = self.root
        for name in scope:
            module = self.child(module, name, name)
        return module

    def _layer(self, layer: Layer, busy: str | None) -> Member | None:
        """None if another layer holds one of its weights. `busy` names a scope that does more."""
        key = repr((layer.kind, layer.arguments, layer.weights))
        if key in self._layers:
            return self._layers[key]
        weights = self.program.weights
        own = {k: each for k, each in layer.weights.items() if not weights[each.weight].is_constant}
        distinct = {each.weight for each in own.values()}
        if not own or len(distinct) < len(own) or not distinct.isdisjoint(self._spellings):
            return None
        first = weights[next(iter(own.values())).weight]
        scope, name = _scope(first), first.name.rpartition("/")[2]
        inside = sum(_scope(weights[each])[: len(scope)] == scope for each in distinct)
        if scope and inside == self._counts[scope] and scope[-1] != busy:
            *scope, name = scope  # type: ignore[assignment]
        elif _PLAIN_WEIGHT_NAMES.fullmatch(name):
            name = next(word for kind, word in _LAYER_NAMES.items() if layer.kind.startswith(kind))
        else:
            name = re.sub(r"_(weights?|kernel)$", "", name)
        self._layers[key] = member = self.child(self._module(tuple(scope)), (key,), name)
        member.layer = layer
        for attribute, (weight, forth, back) in own.items():
            self._spellings[weight] = f"{member.token}.{attribute}{back}"
            self._shortcuts[weight] = weight + forth, f"{member.token}.{attribute}"
        return member

    def _respelled(self, text: str) -> str:
        for name in WEIGHT.findall(text):
            if name in self._shortcuts:
                long, short = self._shortcuts[name]
                text = re.sub(rf"\b{re.escape(long)}(?!\w)", short, text)
        return WEIGHT.sub(lambda found: self._spellings.get(found[0], found[0]), text)

    def state_dict(self) -> dict[str, torch.Tensor]:
        found = {}
        for member in self.root.walk():
            if member.weight:
                found[member.path()] = member.weight.value
            for attribute, (name, forth, _) in member.layer.weights.items() if member.layer else ():
                value = eval(f"value{forth}", {"value": self.program.weights[name].value})
                found[f"{member.path()}.{attribute}"] = value
            if member.layer and "running_mean" in member.layer.weights:
                found[f"{member.path()}.num_batches_tracked"] = torch.tensor(0)
        return {key: x.clone(memory_format=torch.contiguous_format) for key, x in found.items()}
