"""The classes of the modules. Those that differ only in their sizes share one."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import torch

from evergraph.export.source import names
from evergraph.export.source.members import Member, Tree

_DEFAULTS = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "output_padding": 0}
_BY_POSITION = {
    *("in_channels", "out_channels", "kernel_size", "in_features", "out_features"),
    *("num_features", "normalized_shape", "num_embeddings", "embedding_dim", "size"),
}


@dataclass(frozen=True)
class _Slot:
    """An argument in a constructor, which modules of one class may give differently."""

    owner: str
    name: str
    value: Any
    is_keyword: bool
    default: Any = None

    def text(self, value: Any) -> str:
        return "" if value == self.default else f"{f'{self.name}=' * self.is_keyword}{value}, "


Piece = str | _Slot


class Classes:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._calls: dict[Member, list[Piece]] = {}
        self._texts: dict[Member, list[str]] = {}
        self._names = set(names.GLOBALS)
        levels: dict[int, list[Member]] = defaultdict(list)
        heights: dict[Member, int] = {}
        for member in reversed(list(tree.root.walk())):
            heights[member] = max(
                (heights[each] + 1 for each in member.children.values()), default=0
            )
        for member in tree.root.walk():
            if not member.layer and not member.weight and self._is_made(member):
                levels[heights[member]].append(member)
        for height in sorted(levels):
            self._add_level(levels[height])

    def lines(self) -> list[str]:
        """The model's own class first, then the others as it comes to them."""
        return [line for member in self._tree.root.walk() for line in self._texts.get(member, ())]

    def _add_level(self, members: list[Member]) -> None:
        alike: dict[Any, dict[Member, list[Piece]]] = defaultdict(dict)
        for member in members:
            parts = [each for each in member.children.values() if self._is_made(each)]
            if not member.methods and all(self._is_module(each) for each in parts):
                entries = [p for each in parts for p in (f"{each.name}=", *self._call(each), ", ")]
                self._calls[member] = ["scope(", *entries, ")"]
                continue
            pieces = [piece for each in parts for piece in self._assignment(each)]
            shape = [replace(p, value=None) if isinstance(p, _Slot) else p for p in pieces]
            alike[tuple(shape), tuple(member.methods), member.parent is None][member] = pieces
        for group in alike.values():
            self._add_class(group)

    def _is_made(self, member: Member) -> bool:
        return any(each.layer or each.weight or each.methods for each in member.walk())

    def _untrained(self, member: Member) -> list[str]:
        stored = member.layer.weights if member.layer else {}
        weights = self._tree.program.weights
        learned = [name for name in ("weight", "bias") if name in stored]
        return [name for name in learned if not weights[stored[name].weight].trainable]

    def _is_module(self, member: Member) -> bool:
        """Whether one expression makes it."""
        return not member.weight and not self._untrained(member)

    def _call(self, member: Member) -> list[Piece]:
        if member.layer is None:
            return self._calls[member]
        arguments = dict(member.layer.arguments)
        if member.layer.kind.startswith("Conv"):
            arguments = {n: arguments.pop(n) for n in list(arguments)[:3]} | _DEFAULTS | arguments
        pieces: list[Piece] = [f"nn.{member.layer.kind}("]
        for name, value in arguments.items():
            slot = _Slot(member.name, name, value, name not in _BY_POSITION, _DEFAULTS.get(name))
            pieces.append(slot.text(value) if isinstance(value, str) else slot)
        return [*pieces, ")"]

    def _assignment(self, member: Member) -> list[Piece]:
        if member.weight is None:
            path = f"self.{member.name}"
            fixed = [f"{path}.{name}.requires_grad_(False)\n" for name in self._untrained(member)]
            return [f"{path} = ", *self._call(member), "\n", *fixed]
        value = member.weight.value
        zeros: list[Piece] = ["torch.zeros(" + "(), " * (not value.ndim)]
        zeros += [_Slot(member.name, "size", size, False) for size in value.shape]
        zeros.append(f"dtype={value.dtype}" * (value.dtype != torch.float32))
        if member.weight.trainable:
            return [f"self.{member.name} = nn.Parameter(", *zeros, "))\n"]
        return [f"self.register_buffer('{member.name}', ", *zeros, "))\n"]

    def _add_class(self, group: dict[Member, list[Piece]]) -> None:
        first = next(iter(group))
        parameters: dict[tuple[Any, ...], _Slot] = {}
        text = ""
        for pieces in zip(*group.values()):
            if isinstance(piece := pieces[0], str):
                text += piece
                continue
            values = tuple(each.value for each in pieces if isinstance(each, _Slot))
            if len(set(values)) > 1 and values not in parameters:
                taken = [each.name for each in parameters.values()]
                wanted = f"{names.snake_case(piece.owner)}_" * (piece.name in taken) + piece.name
                parameters[values] = replace(piece, name=names.unused(wanted, taken, names.GLOBALS))
            text += piece.text(parameters[values].name if values in parameters else piece.value)
        name = self._name(list(group)) if first.parent else "Model"
        ordered = sorted(parameters.items(), key=lambda item: item[1].default is not None)
        leading = len(list(itertools.takewhile(lambda item: item[1].name in _BY_POSITION, ordered)))
        for place, member in enumerate(group):
            slots = [
                _Slot(member.name, slot.name, values[place], at >= leading, slot.default)
                for at, (values, slot) in enumerate(ordered)
            ]
            self._calls[member] = [f"{name}(", *slots, ")"]
        signature = [
            slot.name + f"={slot.default}" * (slot.default is not None) for _, slot in ordered
        ]
        lines = []
        if first.parent:
            others = f", and {len(group) - 1} more like it" * (len(group) > 1)
            lines += [f'"""`{first.path()}`{others}."""', ""]
        if text:
            lines += [f"def __init__({', '.join(['self', *signature])}):"]
            made = re.sub(r", (?=[)}])", "", text).splitlines()
            lines += [f"    {line}" for line in ("super().__init__()", *made)]
        for _, method in first.methods.values():
            lines += ["", *method]
        self._texts[first] = [f"class {name}(nn.Module):", *(f"    {line}" for line in lines)]

    def _name(self, group: list[Member]) -> str:
        member, is_shared = group[0], len({each.name for each in group}) > 1
        wanted = names.camel_case(member.name.rstrip("_0123456789") if is_shared else member.name)
        kinds = [each.layer.kind if each.layer else "" for each in member.children.values()]
        if len(kinds) == 2 and all(kinds) and "Norm" in kinds[1]:
            calls = re.findall(r"F\.(\w*elu6?)\(", "".join(member.methods))
            wanted = re.sub(r"\dd", "", "".join([*kinds, *map(names.camel_case, calls[:1])]))
        self._names.add(name := names.unused(wanted, self._names, joint="_" * wanted[-1].isdigit()))
        return name
