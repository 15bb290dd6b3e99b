"""Calls to the functions of a GraphDef's library. Each call builds the function's body in place."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.gradients.backprop import backpropagate
from evergraph.gradients.custom import with_gradient
from evergraph.graph import (
    Block,
    Operation,
    Tensor,
    attr,
    convert_to_tensor,
    get_default_graph,
    unknown_shape,
)
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.frames import MOST_NESTING
from evergraph.graphdef.nodes import Edge, Node, declared_attrs
from evergraph.graphdef.stand_ins import stated_outputs
from evergraph.graphdef.upgrades import OUTPUT_NAMES
from evergraph.ops.control import structure

_CALLS = {
    "PartitionedCall",
    "StatefulPartitionedCall",
    "SymbolicGradient",
    "BatchFunction",
    "RemoteCall",
}
_BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
_LOOPS = {"While", "StatelessWhile"}


def is_call(node: Node, functions: Mapping[str, Any]) -> bool:
    return node.op in _CALLS or node.op in _BRANCHES or node.op in _LOOPS or node.op in functions


def _edge(text: str, nodes: Mapping[str, Node], source: Any) -> Edge:
    """A function names a tensor by its node, the output's name, and a place in that output."""
    name, output, place = [*text.split(":"), "", ""][:3]
    if not output or name not in nodes:
        return name, 0
    node, sizes, functions = nodes[name], {}, source.functions
    if node.op in functions:
        sizes = {each.name: 1 for each in functions[node.op].signature.output_arg}
    elif node.op in source.op_defs:
        sizes = {key: len(x) for key, x in stated_outputs(node, source.op_defs[node.op]).items()}
    elif node.op in OUTPUT_NAMES:
        sizes = dict.fromkeys(OUTPUT_NAMES[node.op], 1)
    elif node.op in OP_DEFS and len((definition := OP_DEFS[node.op]).outputs) > 1:
        attrs = declared_attrs(node, definition)
        definition.fill_defaults(attrs)
        sizes = {each.name: len(each.types(attrs)) for each in definition.outputs}
    if len(sizes) > 1 and output not in sizes:
        raise ValueError(f"Node '{name}' ({node.op}) has no output named '{output}'.")
    before = list(sizes.values())[: list(sizes).index(output)] if output in sizes else ()
    return name, sum(before) + int(place or 0)


def call(source: Any, function_name: str, inputs: Sequence[Tensor], scope: str) -> list[Tensor]:
    """The function's results, each of which waits for its control outputs."""
    if function_name not in source.functions:
        raise ValueError(f"Function '{function_name}' is not in the graph's library.")
    function = source.functions[function_name]
    signature = function.signature
    if len(inputs) != len(signature.input_arg):
        raise ValueError(f"Function '{function_name}' takes {len(signature.input_arg)} inputs.")
    if source.call_depth >= MOST_NESTING // 4:
        raise ValueError(f"Function '{function_name}' calls itself, or calls nest too deeply.")
    nodes = {p.name: Node(p.name, p.op, [], [], p.device, p.attr) for p in function.node_def}
    mapped: dict[Edge, Any] = {(a.name, 0): x for a, x in zip(signature.input_arg, inputs)}
    for proto in function.node_def:
        node = nodes[proto.name]
        node.inputs = [_edge(t, nodes, source) for t in proto.input if t[:1] != "^"]
        node.controls = [t[1:] for t in proto.input if t[:1] == "^" and t[1:] in nodes]
    returned = [_edge(function.ret[a.name], nodes, source) for a in signature.output_arg]
    used = {edge for node in nodes.values() for edge in node.inputs}
    wanted = [f"{name}:{index}" for name, index in returned if (name, index) not in mapped]
    wanted += sorted(function.control_ret.values())
    source.call_depth += 1
    try:
        given = {edge: tensor for edge, tensor in mapped.items() if edge in used}
        found = source.import_nodes(list(nodes.values()), f"{scope}/", given, wanted)
    finally:
        source.call_depth -= 1
    elements = dict(zip(wanted, found))
    results = []
    with get_default_graph().control_dependencies([x for x in found if isinstance(x, Operation)]):
        for argument, edge in zip(signature.output_arg, returned):
            result = mapped[edge] if edge in mapped else elements[f"{edge[0]}:{edge[1]}"]
            is_handle = argument.type == dtypes.resource.as_datatype_enum
            results.append(_variable_of(result) if is_handle else ops.identity(result))
        results.append(ops.identity(True, "finished"))
    return results


def _variable_of(handle: Tensor) -> Tensor:
    while handle.op.type == "Identity":
        handle = handle.op.inputs[0]
    return handle


def _function_name(node: Node, key: str) -> str:
    return node.attr[key].func.name if key in node.attr else ""


def _case_names(node: Any) -> list[str]:
    return [f.name for f in node.attr["branches"].list.func] if "branches" in node.attr else []


def _truth(tensor: Tensor) -> Tensor:
    return ops.reshape(ops.cast(tensor, dtypes.bool), [])


def _add_if(source: Any, node: Node, inputs: list[Tensor], name: str) -> list[Tensor]:
    def branch(function_name: str, label: str) -> Callable[[], list[Tensor]]:
        return lambda: call(source, function_name, inputs[1:], f"{name}/{label}")

    if not node.op.endswith("Case"):
        sides = [branch(_function_name(node, key), key) for key in ("then_branch", "else_branch")]
        return _either(_truth(inputs[0]), *sides)
    # An index out of range takes the last branch.
    *earlier, chosen = (branch(each, f"branch_{i}") for i, each in enumerate(_case_names(node)))
    for index, each in enumerate(earlier):
        chosen = functools.partial(_either, ops.equal(inputs[0], index), each, chosen)
    return chosen()


def _either(predicate: Tensor, *sides: Callable[[], list[Tensor]]) -> list[Tensor]:
    graph = get_default_graph()
    blocks = [Block(graph.state.block, is_loop=False) for _ in sides]
    for block, side in zip(blocks, sides):
        with structure.inside(graph, block):
            block.results = side()
    return structure.make_if(predicate, *blocks).outputs


def _add_while(source: Any, node: Node, inputs: list[Tensor], name: str) -> list[Tensor]:
    """A variable's handle goes round a loop unchanged, so here the loop just captures it."""
    graph = get_default_graph()
    places = [index for index, tensor in enumerate(inputs) if not tensor.dtype.is_ref]
    shapes = node.get("output_shapes", attr.SHAPES([])) or [unknown_shape()] * len(inputs)
    test, body = (Block(graph.state.block, is_loop=True) for _ in range(2))
    for block, key in ((test, "cond"), (body, "body")):
        with structure.inside(graph, block):
            arguments = list(inputs)
            for i in places:
                arguments[i] = structure.add_parameter(graph, block, inputs[i].dtype, shapes[i])
            structure.add_parameter(graph, block, dtypes.bool, unknown_shape(0))
            results = call(source, _function_name(node, key), arguments, f"{name}/{key}")
            block.results = (
                [_truth(results[0])] if block is test else [results[i] for i in [*places, -1]]
            )
    loop = structure.make_while([*(inputs[i] for i in places), ops.constant(True)], test, body)
    finals = dict(zip(places, loop.outputs))
    return [finals.get(index, tensor) for index, tensor in enumerate(inputs)] + loop.outputs[-1:]


def _add_gradient(source: Any, function_name: str, inputs: list[Tensor], name: str) -> list[Tensor]:
    """The inputs are a function's arguments and then the gradients of its results."""
    if function_name in source.gradients:
        return call(source, source.gradients[function_name], inputs, name)
    if function_name not in source.functions:
        raise ValueError(f"Function '{function_name}' is not in the graph's library.")
    count = len(source.functions[function_name].signature.input_arg)
    arguments = [ops.identity(each) for each in inputs[:count]]
    *results, finished = call(source, function_name, arguments, name)
    found = backpropagate(results, inputs[count:], arguments, arguments)
    pairs = zip(arguments, found)
    return [*(ops.zeros_like(x) if g is None else convert_to_tensor(g) for x, g in pairs), finished]


def add_call(
    source: Any, node: Node, inputs: list[Tensor], name: str
) -> tuple[Operation, list[Tensor]]:
    """The op that stands for the call, and its results."""
    if node.op in _BRANCHES:
        *results, finished = _add_if(source, node, inputs, name)
    elif node.op in _LOOPS:
        *results, finished = _add_while(source, node, inputs, name)
    elif node.op == "SymbolicGradient":
        *results, finished = _add_gradient(source, _function_name(node, "f"), inputs, name)
    else:
        function_name = _function_name(node, "f") if node.op in _CALLS else node.op
        inputs = inputs[1:] if node.op == "RemoteCall" else inputs  # The first names a device.
        *results, finished = call(source, function_name, inputs, name)
        if function_name in source.gradients:
            arguments = list(inputs)

            def gradient(*grads: Tensor) -> list[Tensor]:
                scope = get_default_graph().unique_name("call")
                return call(source, source.gradients[function_name], [*arguments, *grads], scope)[
                    :-1
                ]

            results = with_gradient(results, arguments, gradient)
    with get_default_graph().control_dependencies([ops.identity(finished)]):
        op = ops.identity_n(results, name + "/")[0].op if results else ops.no_op(name + "/")
    return op, [x if x.dtype.is_ref else output for x, output in zip(results, op.outputs)]
