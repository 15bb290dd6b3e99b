"""Some of a graph's ops as a GraphDef that keeps If and While whole. Only Evergraph reads it.

A node in a block names the blocks around it in `_blocks`. An If or While lists each block's
parameters and results. Nodes come after their inputs.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from evergraph.formats import protos
from evergraph.graph import Block, Operation, Tensor, get_default_graph
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.frames import inputs_first
from evergraph.graphdef.nodes import Edge, Node, add_plain_op, parse_edge
from evergraph.graphdef.writing import GraphWriter, control_names, edge_name

_LISTS = ("parameters", "results")


def _block_path(block: Block | None) -> list[str]:
    path = []
    while block is not None and block.owner is not None:
        path.append(f"{block.owner.type}:{block.owner.blocks.index(block)}:{block.owner.name}")
        block = block.parent
    return path[::-1]


def write_ops(ops: Iterable[Operation]) -> Any:
    """The ops, with all that their blocks hold. Edges from other ops are left as names."""

    def contents(op: Operation) -> list[Operation]:
        return [each for block in op.blocks for each in block.ops]

    chosen = set(inputs_first(ops, contents))

    def needs(op: Operation) -> list[Operation]:
        sources = [tensor.op for tensor in op.inputs] + op.control_inputs + contents(op)
        return [each for each in sources if each in chosen]

    writer = GraphWriter()
    for op in inputs_first(sorted(chosen, key=lambda each: each._id), needs):
        attrs = op.attrs | {
            "_output_shapes": [tensor.shape for tensor in op.outputs],
            "_blocks": _block_path(op.block),
        }
        for index, block in enumerate(op.blocks):
            attrs |= {f"_{key}_{index}": [t.name for t in getattr(block, key)] for key in _LISTS}
        inputs = [*map(edge_name, op.inputs), *control_names(c.name for c in op.control_inputs)]
        writer.add(op.name, op.definition.type, inputs, op.device, attrs, op.definition.attrs)
    return protos.GraphDef.FromString(writer.serialized())


def read_ops(graph_def: Any, outside: Mapping[str, Any] | None = None) -> list[Operation]:
    """Builds what `write_ops` wrote in the default graph, with the same names and devices.

    An edge from an op that was not written is looked up in `outside` ("a:0" gives a tensor, "^a"
    an op), and then in the graph. A control edge that is found in neither is dropped.
    """
    graph = get_default_graph()
    given = {parse_edge(name): value for name, value in (outside or {}).items()}
    blocks: dict[tuple[str, ...], Block | None] = {(): None}

    def tensor(edge: Edge) -> Tensor:
        return given[edge] if edge in given else graph.get_tensor_by_name(f"{edge[0]}:{edge[1]}")

    def block_at(path: tuple[str, ...]) -> Any:
        if path not in blocks:
            blocks[path] = Block(block_at(path[:-1]), is_loop=path[-1].startswith("While:"))
        return blocks[path]

    built = []
    for node in map(Node.from_proto, graph_def.node):
        if node.op not in OP_DEFS:
            raise ValueError(f"Op type not registered '{node.op}' (node {node.name}).")
        path = tuple(_strings(node, "_blocks"))
        waits = (
            given.get(parse_edge(f"^{n}")) or graph._nodes_by_name.get(n) for n in node.controls
        )
        settings = {"devices": (), "colocations": (), "name_scope": "", "block": block_at(path)}
        with graph.state.changed(control_inputs=tuple(filter(None, waits)), **settings):
            op = add_plain_op(
                graph, node, OP_DEFS[node.op], list(map(tensor, node.inputs)), node.name
            )
        graph._names_in_use.setdefault(op.name.lower(), 1)
        op.device = node.device
        op.attrs.pop("_blocks", None)
        for output, shape in zip(op.outputs, node.stated_shapes()):
            output._shape = shape
        if op.type in ("If", "While"):
            op.blocks = tuple(block_at((*path, f"{op.type}:{i}:{op.name}")) for i in range(2))
        for index, block in enumerate(op.blocks):
            block.owner = op
            for key in _LISTS:
                names = op.attrs.pop(f"_{key}_{index}", [])
                setattr(block, key, [tensor(parse_edge(name)) for name in names])
        built.append(op)
    return built


def _strings(node: Node, name: str) -> list[str]:
    return [each.decode() for each in node.attr[name].list.s] if name in node.attr else []
