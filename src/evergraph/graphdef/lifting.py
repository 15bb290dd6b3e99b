"""Builds a GraphDef's nodes, turning Switch and Merge into If, and frames into While.

A Switch puts what follows it under a condition. Ops under the same conditions gather in an open If,
which is closed when something outside wants a result. A later op under those conditions, such as a
gradient's, starts another If, and the first one hands it what it needs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Block, Graph, OpDef, Operation, Tensor, attr, unknown_shape
from evergraph.graph.blocks import encloses
from evergraph.graphdef.frames import MOST_NESTING, Frame, Frames, role_of
from evergraph.graphdef.nodes import Edge, Node
from evergraph.ops.control import routing, structure
from evergraph.ops.core.forwarding import IDENTITY, IDENTITY_N, NO_OP

_ROUTING = ("Switch", "Merge", "Enter", "Exit", "NextIteration")
CONTROL_FLOW = {*_ROUTING, *(f"Ref{each}" for each in _ROUTING), "LoopCond", "ControlTrigger"}

# Each is a predicate's edge and the value that it must have, outermost first.
Conditions = tuple[tuple[Edge, bool], ...]


class Builder(Protocol):
    graph: Graph
    frames: Frames
    used_edges: set[Edge]

    def build(self, node: Node, inputs: list[Tensor]) -> tuple[Operation, Sequence[Tensor]]:
        """The op for an ordinary node, and the tensors that stand for the node's outputs."""

    def show(self, node: Node, definition: OpDef, inputs: list[Tensor]) -> Operation:
        """An op that passes its inputs on, under the node's name and type."""


@dataclass
class Built:
    """What a node has become."""

    tensors: Sequence[Tensor]
    waits: Sequence[Operation]  # What a control edge from it waits for.
    conditions: Conditions = ()
    sides: Sequence[Conditions] = ()  # For a Switch, those of each output.
    handed_on: Sequence[Operation] = ()  # What the users of its tensors wait for, in its place.


class _Value(NamedTuple):
    tensor: Tensor
    conditions: Conditions
    waits: Sequence[Operation]


@dataclass
class _OpenIf:
    predicate: Tensor
    outside: Block | None
    blocks: dict[bool, Block]
    merges: list[tuple[Node, list[Operation]]] = field(default_factory=list)
    waits: dict[Operation, None] = field(default_factory=dict)
    inner: dict[bool, dict[Edge, "_OpenIf"]] = field(default_factory=lambda: {True: {}, False: {}})


def _joined(many: Iterable[Conditions]) -> Conditions:
    distinct = sorted(dict.fromkeys(many), key=len, reverse=True)
    joined = tuple(dict.fromkeys(each for conditions in distinct for each in conditions))
    if len(joined) > MOST_NESTING:
        raise ValueError(f"Conditions nest deeper than the limit of {MOST_NESTING}.")
    return joined


def _shared(many: Sequence[Conditions]) -> Conditions:
    count = 0
    while all(len(each) > count and each[count] == many[0][count] for each in many):
        count += 1
    return many[0][:count]


class Region:
    """Builds units of one frame into one block."""

    def __init__(self, builder: Builder, block: Block | None, known: dict[str, Built]) -> None:
        self.builder, self.block, self.known = builder, block, known
        self.graph, self.frames = builder.graph, builder.frames
        self._outer_waits = self.graph.state.control_inputs
        self._open: dict[Edge, _OpenIf] = {}
        self._predicates: dict[Edge, _Value] = {}
        self._unfinished: dict[str, Conditions] = {}

    def build(self, units: Iterable[Node | Frame]) -> None:
        adders: dict[str, Callable[[Node], None]] = {
            "Switch": self._add_switch,
            "Merge": self._add_merge,
            "ControlTrigger": self._add_trigger,
        }
        for unit in units:
            if isinstance(unit, Frame):
                self._add_loop(unit)
            else:
                adders.get(role_of(unit), self._add_plain)(unit)
        for key in list(self._open):
            self._close(self._open, key, ())
        self._build_in(self.block)

    def _build_in(self, block: Block | None, waits: Iterable[Operation] = ()) -> None:
        state = self.graph.state
        state.block = block
        state.control_inputs = (*waits, *(self._outer_waits if block is self.block else ()))

    def _built(self, name: str) -> Built:
        if name in self._unfinished:
            self._close_at(self._unfinished[name])
        return self.known[name]

    def value(self, edge: Edge, user: Node) -> _Value:
        name, index = edge
        built = self._built(name)
        if index >= len(built.tensors):
            raise ValueError(
                f"Node '{user.name}': Connecting to invalid output {index} of source node {name} "
                f"which has {len(built.tensors)} outputs."
            )
        conditions = built.sides[index] if built.sides else built.conditions
        return _Value(built.tensors[index], conditions, built.handed_on)

    def _gathered(self, nodes: Sequence[Node]) -> tuple[list[_Value], list[Built], Conditions]:
        """The nodes' inputs and control inputs, and the conditions under which all are there."""
        values = [self.value(edge, node) for node in nodes for edge in node.inputs]
        controls = [self._built(name) for node in nodes for name in node.controls]
        if not self._predicates:
            return values, controls, ()
        each = [value.conditions for value in values] + [built.conditions for built in controls]
        conditions = _joined(each)
        self._close_others(each, conditions)
        return values, controls, conditions

    def _close_others(self, many: Iterable[Conditions], kept: Conditions) -> None:
        for conditions in many:
            if conditions != kept[: len(conditions)]:
                self._close_at(conditions[: len(_shared([conditions, kept])) + 1])

    def _opened(self, conditions: Conditions) -> tuple[Block | None, _OpenIf | None]:
        block, level, group = self.block, self._open, None
        for key, side in conditions:
            if key not in level:
                predicate = self._predicates[key]
                blocks = {each: Block(block, is_loop=False) for each in (True, False)}
                level[key] = _OpenIf(predicate.tensor, block, blocks)
                level[key].waits.update(dict.fromkeys(predicate.waits))
            group = level[key]
            block, level = group.blocks[side], group.inner[side]
        return block, group

    def _close_at(self, conditions: Conditions) -> None:
        level = self._open
        for key, side in conditions[:-1]:
            level = level[key].inner[side] if key in level else {}
        if conditions[-1][0] in level:
            self._close(level, conditions[-1][0], conditions[:-1])

    def _close(self, level: dict[Edge, _OpenIf], key: Edge, conditions: Conditions) -> None:
        group = level.pop(key)
        for side, inner in group.inner.items():
            for each in list(inner):
                self._close(inner, each, (*conditions, (key, side)))
        self._build_in(group.outside, self._visible_ops(group.waits, group.outside))
        predicate = structure.carried_out(group.predicate, group.outside)
        outputs = iter(
            structure.make_if(predicate, group.blocks[True], group.blocks[False]).outputs
        )
        for node, waits in group.merges:
            results = [next(outputs) for _ in range(self._merge_outputs(node))]
            self._finish_merge(node, results, waits, conditions, group.outside)

    def _visible_ops(self, waits: Iterable[Operation], block: Block | None) -> list[Operation]:
        """For each op, itself, or else one of `block` that ends after it if it runs."""
        visible = []
        for op in waits:
            if not encloses(op.block, block):
                self._build_in(op.block, [op])
                token = structure.carried_out(ops.identity(True, "token"), block)
                self._build_in(block)
                op = ops.identity(token).op
            visible.append(op)
        return visible

    def _enter(
        self, conditions: Conditions, values: Sequence[_Value], controls: Sequence[Built]
    ) -> list[Tensor]:
        """Prepares to build an op under the conditions, and gives its inputs."""
        block, _ = self._opened(conditions)
        waits = [op for value in values for op in value.waits]
        waits += [op for built in controls for op in built.waits]
        self._build_in(block, self._visible_ops(waits, block))
        return [structure.carried_out(value.tensor, block) for value in values]

    def _add_plain(self, node: Node) -> None:
        values, controls, conditions = self._gathered([node])
        inputs = self._enter(conditions, values, controls)
        if node.op in CONTROL_FLOW:
            op = self.builder.show(node, IDENTITY, inputs)
            self.known[node.name] = Built(op.outputs, [op], conditions)
        else:
            op, tensors = self.builder.build(node, inputs)
            is_bypassed = any(tensor.op is not op for tensor in tensors)
            handed_on = op.control_inputs if is_bypassed else ()
            self.known[node.name] = Built(tensors, [op], conditions, handed_on=handed_on)

    def _add_trigger(self, node: Node) -> None:
        controls = [self._built(name) for name in node.controls]
        self._close_others([each.conditions for each in controls], ())
        self._enter((), [], controls)
        self.known[node.name] = Built([], [self.builder.show(node, NO_OP, [])])

    def _passed_through(self, node: Node, tensor: Tensor, count: int) -> Built:
        """For a node that only routes. Its users take the tensor, so a variable stays one."""
        waits = list(self.graph.state.control_inputs)
        if tensor.dtype.is_ref and node.op == role_of(node) and not node.passes_handle:
            tensor = ops.identity(tensor)
        self.graph.state.control_inputs = ()
        shown = self.builder.show(node, IDENTITY if count == 1 else IDENTITY_N, [tensor] * count)
        shown.attrs["_shown_only"] = True
        own = [] if tensor.op.blocks or tensor.op.type == "BlockParameter" else [tensor.op]
        return Built([tensor] * count, own + waits, handed_on=waits)

    def _predicate_key(self, edge: Edge) -> Edge:
        """A cond switches on its predicate, and also on a copy of it with this name."""
        node = self.frames.nodes.get(edge[0])
        is_copy = node and node.op == "Identity" and "pred_id" in node.name.rpartition("/")[2]
        return node.inputs[0] if node and is_copy and node.inputs else edge

    def _add_switch(self, node: Node) -> None:
        in_loop = self.frames.is_loop_switch(node)
        seen = Node(node.name, node.op, node.inputs[:1], node.controls) if in_loop else node
        values, controls, conditions = self._gathered([seen])
        data = self._enter(conditions, values, controls)[0]
        self.known[node.name] = built = self._passed_through(node, data, 2)
        built.conditions = conditions
        if in_loop:
            return
        key, predicate = self._predicate_key(node.inputs[1]), values[1]
        if predicate.tensor.dtype.base_dtype is not dtypes.bool:
            raise ValueError(f"The predicate of Switch node '{node.name}' is not a bool.")
        is_first = self._predicates.setdefault(key, predicate).tensor is predicate.tensor
        if not is_first and predicate.tensor.op.control_inputs:
            built.handed_on = [*built.handed_on, predicate.tensor.op]
        built.sides = [_joined([conditions, (*conditions, (key, side))]) for side in (False, True)]

    def _merge_outputs(self, node: Node) -> int:
        return 2 if (node.name, 1) in self.builder.used_edges else 1

    def _add_merge(self, node: Node) -> None:
        values = [self.value(edge, node) for edge in node.inputs]
        controls = [self._built(name) for name in node.controls]
        if len({value.tensor.dtype.base_dtype for value in values}) != 1:
            raise ValueError(f"The inputs of Merge node '{node.name}' must have one type.")
        outer = _shared([value.conditions for value in values])
        self._close_others([each.conditions for each in controls], outer)
        waits = [op for each in controls for op in each.waits]
        ends = [value.conditions[len(outer) :] for value in values]
        if len(ends) != 2 or {len(end) for end in ends} != {1} or ends[0][0][0] != ends[1][0][0]:
            self._finish_merge(node, *self._first_live(values, outer, waits))
            return
        for place, value in enumerate(values):
            (result,) = self._enter(value.conditions, [value], [])
            block = self.graph.state.block
            assert block is not None
            block.results.append(ops.identity(result) if value.waits else result)
            block.results += [ops.constant(place) for _ in range(self._merge_outputs(node) - 1)]
        _, group = self._opened(values[0].conditions)
        assert group is not None
        group.merges.append((node, waits))
        self._unfinished[node.name] = values[0].conditions

    def _first_live(
        self, values: list[_Value], outer: Conditions, waits: list[Operation]
    ) -> tuple[list[Tensor], list[Operation], Conditions, Block | None]:
        """For a Merge of any other form: each input comes out with a flag that says if it ran."""
        inner = []
        for value in values:
            (tensor,) = self._enter(value.conditions, [value], [])
            inner.append((ops.constant(True), ops.identity(tensor)))
            self._close_others([value.conditions], outer)
        block, _ = self._opened(outer)
        pairs = [[structure.carried_out(each, block) for each in pair] for pair in inner]
        self._build_in(block)
        chosen = routing.first_live(pairs)
        chosen[0].set_shape(structure.common_shape([value.tensor for value in values]))
        return chosen, waits, outer, block

    def _finish_merge(
        self,
        node: Node,
        results: list[Tensor],
        waits: list[Operation],
        conditions: Conditions,
        block: Block | None,
    ) -> None:
        self._unfinished.pop(node.name, None)
        self._build_in(block, self._visible_ops(waits, block))
        count = self._merge_outputs(node)
        op = self.builder.show(node, IDENTITY if count == 1 else IDENTITY_N, results[:count])
        self.known[node.name] = Built(op.outputs, [op], conditions)

    def _add_loop(self, frame: Frame) -> None:
        _, _, conditions = self._gathered(frame.enters)
        entered = {}
        for node in frame.enters:
            values, controls, _ = self._gathered([node])
            (tensor,) = self._enter(conditions, values, controls)
            entered[node.name] = self._passed_through(node, tensor, 1)
        block, _ = self._opened(conditions)
        self._build_in(block)
        for node, final in zip(frame.exits, _Loop(self.builder, frame, entered).exit_values()):
            op = self.builder.show(node, IDENTITY, [final])
            self.known[node.name] = Built(op.outputs, [op], conditions)


class _Loop:
    """Builds one frame as a While. Nodes between a Switch and an Exit are built after it."""

    def __init__(self, builder: Builder, frame: Frame, entered: dict[str, Built]) -> None:
        self._builder, self._frame, self._entered = builder, frame, entered
        self._graph, self._frames = builder.graph, builder.frames
        nodes = [unit for unit in frame.units if isinstance(unit, Node)]
        self._merges = [node for node in nodes if self._frames.is_loop_merge(node)]
        self._tests = [node for node in nodes if node.op == "LoopCond"]
        if len(self._tests) != 1 or not self._merges:
            raise ValueError(f"Loop '{frame.name}' must have one LoopCond node and a variable.")
        self._initial = [self._first_value(merge) for merge in self._merges]

    def _first_value(self, merge: Node) -> Tensor:
        firsts = [self._entered[name] for name, _ in merge.inputs if name in self._entered]
        if not firsts or len(merge.inputs) - len(firsts) > 1:
            raise ValueError(f"Merge node '{merge.name}' must join an Enter and a NextIteration.")
        (tensor,), waits = firsts[0].tensors, firsts[0].handed_on
        with self._graph.control_dependencies(waits):
            return ops.identity(tensor) if waits else tensor

    def _next_name(self, merge: Node) -> str:
        return next((name for name, _ in merge.inputs if name not in self._entered), merge.name)

    def _region(self, block: Block | None, variables: Sequence[Tensor], units: Any) -> Region:
        known = {merge.name: Built([each], []) for merge, each in zip(self._merges, variables)}
        region = Region(self._builder, block, self._entered | known)
        region.build(units)
        return region

    def _block(self, units: Sequence[Node | Frame], results: Sequence[str]) -> Block:
        block = Block(self._graph.state.block, is_loop=True)
        with structure.inside(self._graph, block):
            for merge, first in zip(self._merges, self._initial):
                shapes = [s for s in merge.stated_shapes()[:1] if s.is_compatible_with(first.shape)]
                shape = shapes[0] if shapes else unknown_shape()
                structure.add_parameter(self._graph, block, first.dtype, shape)
            known = self._region(block, block.parameters, units).known
        if strays := [name for name in results if name not in known or not known[name].tensors]:
            raise ValueError(f"Node '{strays[0]}' gives no value in loop '{self._frame.name}'.")
        block.results = [structure.carried_out(known[name].tensors[0], block) for name in results]
        return block

    def _on_the_way_out(self) -> list[Node | Frame]:
        """The units that the Exits need; those that run only after the last turn are `_last`."""
        frames = self._frames
        names = [name for node in self._frame.exits for name, _ in node.inputs]
        units = frames.in_order(frames.unit_of[name] for name in names)
        self._last: set[Node | Frame] = set()
        for unit in units:
            for name, index in unit.inputs if isinstance(unit, Node) else ():
                source = frames.nodes.get(name)
                if source in self._last or (source and frames.is_loop_switch(source) and not index):
                    self._last.add(unit)
        return units

    def exit_values(self) -> list[Tensor]:
        frame, frames, merges = self._frame, self._frames, self._merges
        leaving, testing = self._on_the_way_out(), frames.in_order(self._tests)
        test = self._block(testing, [self._tests[0].name])
        with structure.inside(self._graph, test):
            for merge, parameter in zip(merges, test.parameters):
                self._builder.show(merge, IDENTITY, [parameter]).attrs["_shown_only"] = True
        elsewhere = self._last.union(testing)
        stepping = frames.in_order(unit for unit in frame.units if unit not in elsewhere)
        body = self._block(stepping, [self._next_name(merge) for merge in merges])
        for merge, first, last in zip(merges, self._initial, body.results):
            if first.dtype.base_dtype is not last.dtype.base_dtype:
                raise ValueError(f"The inputs of Merge node '{merge.name}' must have one type.")
        parallel = max(frame.enters[0].get("parallel_iterations", attr.INT(10)), 1)
        loop = structure.make_while(self._initial, test, body, parallel_iterations=parallel)
        for output, first, last in zip(loop.outputs, self._initial, body.results):
            output.set_shape(first.shape.most_specific_compatible_shape(last.shape))
        after = self._region(loop.block, loop.outputs, leaving)
        return [after.value(node.inputs[0], node).tensor for node in frame.exits]
