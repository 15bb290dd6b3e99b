"""tf.import_graph_def."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from evergraph.base import dtypes
from evergraph.base.messages import did_you_mean, notice
from evergraph.base.text import as_text
from evergraph.formats import protos
from evergraph.graph import (
    Graph,
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    get_default_graph,
    name_scope,
)
from evergraph.graph.devices import canonical_name
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef import dilations, frozen, later, library, stand_ins, training
from evergraph.graphdef.frames import Frames, role_of
from evergraph.graphdef.functions import bind_functions
from evergraph.graphdef.lifting import Built, Region
from evergraph.graphdef.nodes import (
    CONTROL,
    Edge,
    Node,
    Unsupported,
    add_plain_op,
    parse_edge,
    private_attrs,
)
from evergraph.graphdef.upgrades import upgrade_for
from evergraph.graphdef.writing import PRODUCER
from evergraph.ops.core.forwarding import IDENTITY

_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21
_INPUT_COUNTS = {"Switch": 2, "Enter": 1, "Exit": 1, "NextIteration": 1, "LoopCond": 1}


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[Any, Any] | None = None,
    return_elements: Sequence[Any] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the nodes to the default graph, under the prefix `name`, which is "import" if None."""
    graph_def = as_message(graph_def, protos.GraphDef, "graph_def must be a GraphDef proto.")
    input_map, wanted = _checked_arguments(input_map, return_elements)
    if graph_def.versions.min_consumer > PRODUCER:
        raise ValueError(
            f"GraphDef min consumer version {graph_def.versions.min_consumer} above current "
            f"version {PRODUCER}: it was written for a later release than TensorFlow 1.15."
        )
    source = Source(graph_def, producer_op_list)
    nodes = [Node.from_proto(each) for each in graph_def.node]
    with name_scope(name, "import", list(input_map.values())) as scope:
        graph = get_default_graph()
        with graph.state.changed(name_scope=f"{scope}mapped_inputs"):
            mapped = {edge: _as_source(edge, value) for edge, value in input_map.items()}
        with _undone_on_failure(graph):
            importer = Importer(source, graph, nodes, scope, mapped, wanted)
            elements = [importer.element(each) for each in wanted]
    source.give_notices()
    return None if return_elements is None else elements


def as_message(value: Any, cls: Any, complaint: str) -> Any:
    """The value as our own class, though TensorBoard's or TensorFlow's may have made it."""
    if isinstance(value, cls):
        return value
    if getattr(getattr(value, "DESCRIPTOR", None), "name", None) != cls.DESCRIPTOR.name:
        raise TypeError(complaint)
    return cls.FromString(value.SerializeToString())


def _checked_arguments(input_map: Any, return_elements: Any) -> tuple[dict[Edge, Any], list[str]]:
    input_map = {} if input_map is None else input_map
    if not isinstance(input_map, Mapping) or not all(isinstance(k, str | bytes) for k in input_map):
        raise TypeError("input_map must be a dictionary mapping strings to Tensor objects.")
    wanted = [] if return_elements is None else list(return_elements)
    if isinstance(return_elements, str) or not all(isinstance(x, str | bytes) for x in wanted):
        raise TypeError("return_elements must be a list of strings.")
    edges = {parse_edge(as_text(key)): value for key, value in input_map.items()}
    return edges, [as_text(each) for each in wanted]


def _as_source(edge: Edge, value: Any) -> Any:
    if edge[1] == CONTROL:
        return get_default_graph().as_operation(value)
    if hasattr(value, "_as_graph_element"):
        return value._as_graph_element()
    return convert_to_tensor(value)


@contextlib.contextmanager
def _undone_on_failure(graph: Graph) -> Iterator[None]:
    count, names = graph.version, dict(graph._names_in_use)
    try:
        yield
    except BaseException:
        for op in reversed(graph.all_operations()[count:]):
            del graph._nodes_by_name[op.name]
            for tensor in op.inputs:
                tensor._consumers.remove(op)
            if op.block is not None:
                op.block.ops.remove(op)
        graph._names_in_use = names
        raise


class Source:
    """What a file says that bears on all its nodes."""

    def __init__(self, graph_def: Any, producer_op_list: Any) -> None:
        self.producer = graph_def.versions.producer
        self.functions = {each.signature.name: each for each in graph_def.library.function}
        self.gradients = {g.function_name: g.gradient_func for g in graph_def.library.gradient}
        self.op_defs = {each.name: each for each in producer_op_list.op} if producer_op_list else {}
        self.call_depth = 0
        self.is_later = self.producer > PRODUCER
        # Each type of which some node cannot run, with the first such node.
        self.refused: dict[str, str] = {}
        self.writes_to_constants = 0

    def give_notices(self) -> None:
        if self.refused:
            listed = ", ".join(
                f"{each} (node {self.refused[each]})" for each in sorted(self.refused)
            )
            origin = "is from TensorFlow 2, and " * self.is_later
            notice(
                f"this graph {origin}has ops that cannot run here: {listed}. The rest of it runs."
            )
        if self.writes_to_constants:
            notice(
                "this graph assigns to variables that freezing has made constants, as a batch "
                "norm does in training. They keep their values."
            )

    def check_attrs(self, node: Node, names: Iterable[str]) -> None:
        """An attribute from a later release may be there only if it changes nothing."""
        for name in names:
            if name[:1] == "_" or (self.is_later and later.changes_nothing(node, name)):
                continue
            stated = self.op_defs[node.op].attr if node.op in self.op_defs else ()
            if not any(a.name == name and a.default_value == node.attr[name] for a in stated):
                raise ValueError(
                    f"NodeDef mentions attr '{name}' not in Op {node.op} (node '{node.name}'). The "
                    "graph may come from a later release than TensorFlow 1.15."
                )

    def import_nodes(
        self, nodes: list[Node], prefix: str, mapped: dict[Edge, Any], wanted: list[str]
    ) -> list[Any]:
        importer = Importer(self, get_default_graph(), nodes, prefix, mapped, wanted)
        return [importer.element(each) for each in wanted]


class Importer:
    """Builds a list of nodes. Ops that no node asked for are left out of the graph's listing."""

    def __init__(
        self,
        source: Source,
        graph: Graph,
        nodes: list[Node],
        prefix: str,
        mapped: dict[Edge, Any],
        wanted: list[str],
    ) -> None:
        self.graph, self._source, self._prefix = graph, source, prefix
        self._nodes = {node.name: node for node in nodes}
        self._mapped = mapped
        self._check_nodes(nodes, wanted)
        training.join_all_reduces(nodes)
        training.restore_cudnn_by_gates(self._nodes)
        self._known = self._redirect_inputs()
        self.frames = Frames(self._nodes)
        self._wanted = list(map(parse_edge, wanted))
        self.used_edges = {edge for node in nodes for edge in node.inputs} | set(self._wanted)
        self._names = self._reserve_names()
        self._ops: dict[str, Operation] = {}
        self._devices = graph.state.devices
        count = graph.version
        with graph.state.changed(
            block=graph.state.block,
            control_inputs=graph.state.control_inputs,
            devices=self._devices,
            name_scope=f"{prefix}lifted",
        ):
            Region(self, graph.state.block, self._known).build(
                self.frames.in_order(self.frames.top.units)
            )
        shown = set(self._ops.values())
        for op in graph.all_operations()[count:] if graph.version - count > len(shown) else ():
            op.is_listed = op in shown
        self._check_mapped_types()

    def _check_nodes(self, nodes: list[Node], wanted: list[str]) -> None:
        for node in nodes:
            if self._nodes[node.name] is not node:
                raise ValueError(f"Node '{node.name}' is not unique")
            role = role_of(node)
            if len(node.inputs) != _INPUT_COUNTS.get(role, len(node.inputs) or role == "Merge"):
                raise ValueError(f"Node '{node.name}' ({node.op}) has {len(node.inputs)} inputs.")
            for edge in node.inputs + [(name, CONTROL) for name in node.controls]:
                if edge[0] not in self._nodes and edge not in self._mapped:
                    raise ValueError(f"Node '{node.name}': Unknown input node '{edge[0]}'")
        for name in wanted:
            if parse_edge(name)[0] not in self._nodes and parse_edge(name) not in self._mapped:
                kind = "tensor" if ":" in name else "node"
                raise ValueError(
                    f"Requested return {kind} '{name}' not found in graph def."
                    + did_you_mean(name.partition(":")[0], self._nodes)
                )

    def _redirect_inputs(self) -> dict[str, Built]:
        """Points the users of mapped tensors at names that no node can have."""
        if not self._mapped:
            return {}
        keys = {edge: f"{edge[0]}:{edge[1]}" for edge in self._mapped}
        used: set[Edge] = set()
        for node in self._nodes.values():
            used.update(node.inputs, ((name, CONTROL) for name in node.controls))
            node.inputs = [(keys[edge], 0) if edge in keys else edge for edge in node.inputs]
            node.controls = [keys.get((name, CONTROL), name) for name in node.controls]
        if unused := [keys[e] for e in keys if e[0] not in self._nodes and e not in used]:
            raise ValueError(
                f"Attempted to map inputs that were not found in graph_def: [{', '.join(unused)}]."
                + did_you_mean(unused[0].partition(":")[0], self._nodes)
            )
        return {
            keys[edge]: Built([], [value]) if edge[1] == CONTROL else Built([value], [value.op])
            for edge, value in self._mapped.items()
        }

    def _check_mapped_types(self) -> None:
        for name, index in self._mapped:
            if name in self._known and index >= len(self._known[name].tensors):
                raise ValueError(
                    f"Attempted to map inputs that were not found in graph_def: [{name}:{index}]"
                )

    def _reserve_names(self) -> dict[str, str]:
        """A node keeps its name unless an op of the graph has it already."""
        graph, names = self.graph, {name: self._prefix + name for name in self._nodes}
        for name in names.values():
            graph._names_in_use.setdefault(name.lower(), 1)
        with graph.name_scope(None):
            return {
                key: graph.unique_name(name) if name in graph._nodes_by_name else name
                for key, name in names.items()
            }

    @contextlib.contextmanager
    def _building(self, node: Node) -> Iterator[str]:
        """Gives the op's name. A node that both blocks of a loop need is built twice."""
        state = self.graph.state
        state.devices = (
            (*self._devices, canonical_name(node.device)) if node.device else self._devices
        )
        try:
            yield (
                self.graph.unique_name("again")
                if node.name in self._ops
                else self._names[node.name]
            )
        except (TypeError, IndexError) as error:
            raise ValueError(f"Node '{node.name}' ({node.op}) is malformed: {error}") from None
        finally:
            state.devices = self._devices

    def build(self, node: Node, inputs: list[Tensor]) -> tuple[Operation, Sequence[Tensor]]:
        if node.op == "Identity" and node.passes_handle and inputs:
            if inputs[0].dtype.is_ref:
                op = self.show(node, IDENTITY, inputs)
                op.attrs["_alias"] = True
                return op, inputs
            if frozen.is_constant(inputs[0]):
                return self.show(node, IDENTITY, inputs), inputs
        try:
            op, tensors = self._build(node, inputs)
        except ValueError as error:
            # What a stand-in gives is a guess, so the node that follows it may not fit.
            is_guess = any(isinstance(x.op.definition, stand_ins.StandIn) for x in inputs)
            if not (isinstance(error, Unsupported) or self._source.is_later or is_guess):
                raise
            op = self._stand_in(node, inputs, str(error))
            tensors = op.outputs
        return self._finished(node, op), tensors

    def _build(self, node: Node, inputs: list[Tensor]) -> tuple[Operation, Sequence[Tensor]]:
        source = self._source
        with self._building(node) as name:
            if library.is_call(node, source.functions):
                return library.add_call(source, node, inputs, name)
            if source.is_later:
                node, inputs = later.adapt(node, inputs)
            is_spread = dilations.MARK in node.attr
            if frozen.writes_to_constant(node, inputs):
                op = frozen.without_writing(node, inputs, name + "/")
                source.writes_to_constants += 1
            elif upgrade := dilations.dilated_again if is_spread else upgrade_for(node.op):
                source.check_attrs(node, later.unread_attrs(node) if source.is_later else ())
                op = self.graph.as_operation(upgrade(node, inputs, name + "/"))
                op.attrs |= private_attrs(node)
            elif node.op in OP_DEFS and node.op != "BlockParameter":
                definition = OP_DEFS[node.op]
                source.check_attrs(node, [key for key in node.attr if key not in definition.attrs])
                op = add_plain_op(self.graph, self._current(node), definition, inputs, name)
            else:
                raise Unsupported(f"Op type not registered '{node.op}': Evergraph lacks this op.")
            bind_functions(source, op)
        return op, op.outputs

    @functools.cached_property
    def _users(self) -> dict[str, list[tuple[Node, int]]]:
        users: dict[str, list[tuple[Node, int]]] = {name: [] for name in self._nodes}
        for node in self._nodes.values():
            for place, (name, _) in enumerate(node.inputs):
                users.get(name, []).append((node, place))
        return users

    def _stand_in(self, node: Node, inputs: list[Tensor], reason: str) -> Operation:
        source = self._source
        source.refused.setdefault(node.op, self._names[node.name])
        if source.is_later:
            reason += f" The graph is from TensorFlow 2 (GraphDef version {source.producer})."
        users = self._users[node.name]
        edges = [user.inputs[place] for user, place in users] + self._wanted
        count = max((index + 1 for name, index in edges if name == node.name), default=0)
        with self._building(node) as name:
            types = stand_ins.output_types(node, source.op_defs, users, count)
            name = self.graph.unique_name("again") if name in self.graph._nodes_by_name else name
            return stand_ins.add(self.graph, node, inputs, types, name, reason)

    def _current(self, node: Node) -> Node:
        """The node, as the last release would have written it."""
        is_old = self._source.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS
        if is_old and node.op == "Placeholder" and node.get("shape", attr.SHAPE(None)).sizes == ():
            node.attr = {name: node.attr[name] for name in node.attr if name != "shape"}
        return node

    def show(self, node: Node, definition: OpDef, inputs: list[Tensor]) -> Operation:
        with self._building(node) as name:
            arguments = [inputs] if definition.has_list_input else inputs
            op = definition.build(*arguments, name=name + "/")
        op.type = node.op
        return self._finished(node, op)

    def _finished(self, node: Node, op: Operation) -> Operation:
        self._ops.setdefault(node.name, op)
        if "_class" in op.attrs and "_class" in node.attr:
            targets = [each.removeprefix("loc:@") for each in node.get("_class", attr.STRINGS)]
            op.attrs["_class"] = [f"loc:@{self._names[t]}" for t in targets if t in self._names]
            placed = (self._ops[each].device for each in targets if each in self._ops)
            op.device = next(filter(None, placed), op.device)
        # A resource variable's handle was a scalar, and here has the variable's shape.
        is_handle = node.op == "VarHandleOp" or node.passes_handle
        for output, shape in zip(op.outputs, () if is_handle else node.stated_shapes()):
            if output.dtype is not dtypes.resource:
                _refine(output, shape)
        return op

    def element(self, name: str) -> Any:
        edge = parse_edge(name)
        if ":" not in name:
            return self._ops[edge[0]]
        if edge in self._mapped:
            return self._mapped[edge]
        outputs = self._ops[edge[0]].outputs
        if edge[1] >= len(outputs):
            raise ValueError(
                f"Invalid return output {edge[1]} of node '{edge[0]}', which has {len(outputs)} "
                "output(s)"
            )
        return outputs[edge[1]]


def _refine(tensor: Tensor, shape: TensorShape) -> None:
    """Early releases stated some shapes wrongly, so one that cannot be right is passed over."""
    if tensor.shape.is_compatible_with(shape):
        tensor.set_shape(shape)
        if tensor.op.definition.type == "VariableV2":
            tensor.op.attrs["shape"] = tensor.shape
