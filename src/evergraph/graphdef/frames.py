"""Finds the loops of a GraphDef, and an order in which to build what each one holds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from evergraph.graph import attr
from evergraph.graphdef.nodes import Node

Item = TypeVar("Item", bound=Hashable)
MOST_NESTING = 100


def role_of(node: Node) -> str:
    return node.op.removeprefix("Ref")


@dataclass(eq=False)
class Frame:
    """One loop, or the top level. To its parent, a loop and its Exits are a single unit."""

    name: str
    parent: "Frame | None"
    depth: int = 0
    units: "list[Node | Frame]" = field(default_factory=list)
    enters: list[Node] = field(default_factory=list)
    exits: list[Node] = field(default_factory=list)


def inputs_first(roots: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> Iterator[Item]:
    """The roots and all that they need, each after what it needs and otherwise in order."""
    finished: dict[Item, bool] = {}
    stack: list[tuple[Item | None, Iterator[Item]]] = [(None, iter(roots))]
    while stack:
        item = next((each for each in stack[-1][1] if not finished.get(each)), None)
        if item is None:
            if (done := stack.pop()[0]) is not None:
                finished[done] = True
                yield done
        elif item in finished:
            raise ValueError(f"The graph has a cycle through '{getattr(item, 'name', item)}'.")
        else:
            finished[item] = False
            stack.append((item, iter(needs(item))))


class Frames:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.nodes = nodes
        self.top = Frame("", None)
        self.unit_of: dict[str, Node | Frame] = dict(nodes)
        self._frame_of: dict[Node, Frame] = {}
        self._children: dict[Frame, dict[str, Frame]] = defaultdict(dict)
        for node in inputs_first(nodes.values(), self._forward_sources):
            self._place(node)

    def _forward_sources(self, node: Node) -> list[Node]:
        sources = [self.nodes[name] for name in node.sources if name in self.nodes]
        if role_of(node) != "Merge":
            return sources
        return [source for source in sources if role_of(source) != "NextIteration"]

    def _place(self, node: Node) -> None:
        frames = {self._frame_of[source] for source in self._forward_sources(node)} or {self.top}
        if len(frames) > 1:
            raise ValueError(f"Node '{node.name}' has inputs from different frames.")
        frame, role = frames.pop(), role_of(node)
        if role == "Enter":
            frame = self._child(frame, node.get("frame_name", attr.STRING("")))
            frame.enters.append(node)
        elif role != "Exit":
            frame.units.append(node)
        elif frame.parent is None:
            raise ValueError(f"Exit node '{node.name}' is not in a loop.")
        else:
            frame.exits.append(node)
            self.unit_of[node.name], frame = frame, frame.parent
        self._frame_of[node] = frame

    def _child(self, parent: Frame, name: str) -> Frame:
        if name not in self._children[parent]:
            if parent.depth >= MOST_NESTING:
                raise ValueError(f"Loops nest deeper than the limit of {MOST_NESTING}.")
            self._children[parent][name] = Frame(name, parent, parent.depth + 1)
            parent.units.append(self._children[parent][name])
        return self._children[parent][name]

    def is_loop_merge(self, node: Node) -> bool:
        if role_of(node) != "Merge":
            return False
        sources = [self.nodes[name] for name, _ in node.inputs if name in self.nodes]
        return any(role_of(each) == "NextIteration" for each in sources) or (
            bool(sources) and all(role_of(each) == "Enter" for each in sources)
        )

    def is_loop_switch(self, node: Node) -> bool:
        predicate = self.nodes.get(node.inputs[-1][0]) if role_of(node) == "Switch" else None
        return predicate is not None and predicate.op == "LoopCond"

    def in_order(self, units: Iterable[Node | Frame]) -> list[Node | Frame]:
        """The units and those of their frame that they need, without its Enters and Merges."""

        def is_given(unit: Node | Frame) -> bool:
            return isinstance(unit, Node) and (role_of(unit) == "Enter" or self.is_loop_merge(unit))

        def needs(unit: Node | Frame) -> list[Node | Frame]:
            if isinstance(unit, Frame):
                names = [name for enter in unit.enters for name in enter.sources]
            elif self.is_loop_switch(unit):
                names = [unit.inputs[0][0], *unit.controls]
            else:
                names = unit.sources
            found = [self.unit_of[name] for name in names if name in self.unit_of]
            return [each for each in found if not is_given(each)]

        return list(inputs_first((unit for unit in units if not is_given(unit)), needs))
