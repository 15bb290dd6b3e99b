"""The functions that dataset ops hold, as the FunctionDefs of a GraphDef's library."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.graph import (
    Effect,
    Factory,
    Function,
    OpDef,
    Operation,
    Tensor,
    get_default_graph,
    unknown_shape,
)
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef import library
from evergraph.graphdef.frames import inputs_first
from evergraph.graphdef.nodes import CONTROL, Node, declared_attrs, parse_edge
from evergraph.graphdef.output_names import SOLE_OUTPUT_NAMES
from evergraph.graphdef.upgrades import OUTPUT_NAMES
from evergraph.ops.control.structure import add_parameter


def _function_attrs(definition: OpDef) -> list[str]:
    return [name for name, kind in definition.attrs.items() if kind.kind == "func"]


def functions_of(ops: Iterable[Operation]) -> list[Function]:
    return [value for op in ops for value in op.attrs.values() if isinstance(value, Function)]


def bind_functions(source: Any, op: Operation) -> None:
    """Builds each function that an imported op names. It captures the op's "other arguments"."""
    keys = _function_attrs(op.definition)
    if not keys or isinstance(op.attrs[keys[0]], Function):
        return
    groups = zip(op.definition.inputs, op.definition.group_inputs(op.attrs, op.inputs))
    captured = [group for argument, group in groups if "other_arg" in argument.name]
    for place, key in enumerate(keys):
        op.attrs[key] = _read(source, op.attrs[key].name, captured[place] if captured else None)


def _read(source: Any, name: str, captured: list[Tensor] | None) -> Function:
    graph = get_default_graph()
    with graph.name_scope(None):
        scope = graph.unique_name(re.sub(r"^_+|\W", "", name, flags=re.ASCII) or "function")
    settings: dict[str, Any] = {"name_scope": scope, "control_inputs": (), "colocations": ()}
    if captured is None:
        with graph.state.changed(block=None, **settings):
            factory = Factory(scope, None)
            factory.results = library.call(source, name, [], scope)[:-1]
            return factory
    function = Function(scope, graph.state.block)
    taken = source.functions[name].signature.input_arg if name in source.functions else []
    with graph.state.changed(block=function, devices=("/device:CPU:0",), **settings):
        for argument in taken[: len(taken) - len(captured)]:
            add_parameter(graph, function, dtypes.as_dtype(argument.type), unknown_shape())
        function.results = library.call(source, name, function.parameters + captured, scope)[:-1]
    function.captured = captured
    return function


def ops_of(function: Function) -> list[Operation]:
    """What its FunctionDef holds. For a factory that is a copy of all that its results need."""
    is_copy = isinstance(function, Factory)

    def needs(op: Operation) -> list[Operation]:
        inner = [each for block in op.blocks for each in block.ops]
        return [*(t.op for t in op.inputs), *op.control_inputs, *inner] if is_copy else inner

    found = inputs_first([t.op for t in function.results] if is_copy else function.ops, needs)
    return sorted(found, key=lambda op: op._id)


def _output_finder(nodes: Sequence[Any]) -> Callable[[str], str]:
    """Gives what turns "node:2" into "node:output_name:0"."""
    by_name = {node.name: node for node in nodes}

    def renamed(text: str) -> str:
        name, index = parse_edge(text)
        if index == CONTROL or name not in by_name:
            return text
        op_type = by_name[name].op
        if names := OUTPUT_NAMES.get(op_type.removeprefix("Ref")):
            return f"{name}:{names[index]}:0"
        if op_type not in OP_DEFS:
            return f"{name}:output:0"
        definition = OP_DEFS[op_type]
        if len(definition.outputs) == 1:
            return f"{name}:{SOLE_OUTPUT_NAMES.get(op_type, definition.outputs[0].name)}:{index}"
        attrs = declared_attrs(Node(name, op_type, [], [], "", by_name[name].attr), definition)
        places = [(a.name, i) for a in definition.outputs for i in range(len(a.types(attrs)))]
        return f"{name}:{places[index][0]}:{places[index][1]}"

    return renamed


def function_def(
    function: Function, ops: list[Operation], nodes: Sequence[Any], results: list[str]
) -> Any:
    """`nodes` are its `ops` as a GraphDef has them, and `results` the edges that it returns."""
    proto = protos.FunctionDef(signature={"name": function.name})
    for tensor, name in argument_names(function):
        proto.signature.input_arg.add(name=name, type=tensor.dtype.base_dtype.as_datatype_enum)
    renamed, names = _output_finder(nodes), {f"^{node.name}" for node in nodes}
    for node in nodes:
        node.input[:] = [renamed(each) for each in node.input if each[0] != "^" or each in names]
        node.device = ""
    proto.node_def.extend(nodes)
    for place, (tensor, edge) in enumerate(zip(function.results, results)):
        name = f"result_{place}"
        proto.signature.output_arg.add(name=name, type=tensor.dtype.base_dtype.as_datatype_enum)
        proto.ret[name] = renamed(edge)
    proto.signature.is_stateful = any(op.definition.effect is not Effect.NONE for op in ops)
    for op in function.ops:
        if op.definition.effect is not Effect.NONE and not op.outputs:
            proto.signature.control_output.append(op.name)
            proto.control_ret[op.name] = op.name
    return proto


def argument_names(function: Function) -> list[tuple[Tensor, str]]:
    return [(each, f"arg_{i}") for i, each in enumerate(function.parameters + function.captured)]
