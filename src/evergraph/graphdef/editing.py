"""tf.graph_util: cutting down and freezing GraphDefs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.messages import did_you_mean
from evergraph.formats import protos, tensors
from evergraph.graph import Graph, TensorShape
from evergraph.graphdef.importer import as_message

_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_PASSING = {"Switch", "Enter", "Identity", "Exit", "NextIteration", "Merge"}


def node_name(edge: str) -> str:
    return edge.removeprefix("^").partition(":")[0]


def colocated(node: Any) -> list[str]:
    groups = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [group.decode().removeprefix("loc:@") for group in groups]


def with_nodes(like: Any, nodes: Iterable[Any]) -> Any:
    result = protos.GraphDef(node=nodes, versions=like.versions)
    if like.HasField("library"):
        result.library.CopyFrom(like.library)
    return result


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The nodes named, and those that they depend on or are placed beside."""
    graph_def = as_message(graph_def, protos.GraphDef, "graph_def must be a GraphDef proto.")
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list.")
    nodes = {node.name: node for node in graph_def.node}
    for name in dest_nodes:
        if name not in nodes:
            hint = (
                " Give a node's name, without ':0'." if ":" in name else did_you_mean(name, nodes)
            )
            raise AssertionError(f"{name} is not in graph.{hint}")
    kept, pending = set(), list(dest_nodes)
    while pending:
        if (name := pending.pop()) not in kept and name in nodes:
            kept.add(name)
            pending += [*map(node_name, nodes[name].input), *colocated(nodes[name])]
    return with_nodes(graph_def, (node for node in graph_def.node if node.name in kept))


def _retyped(node: Any, op_type: str, **types: int) -> None:
    kept = [key for key in node.attr if key.startswith("_") or key in ("Tindices", "batch_dims")]
    for key in set(node.attr) - set(kept):
        del node.attr[key]
    node.op = op_type
    for key, value in types.items():
        node.attr[key].type = value


def _read_constants(graph_def: Any, frozen: dict[str, int]) -> None:
    """Rewrites the ops that took a frozen variable's reference or handle to take its value."""
    users: dict[str, list[Any]] = {}
    for node in graph_def.node:
        if node.input:
            users.setdefault(node_name(node.input[0]), []).append(node)
    pending = list(frozen.items())
    while pending:
        name, dtype = pending.pop()
        for node in users.pop(name, ()):
            is_handle = "T" in node.attr and node.attr["T"].type == protos.DT_RESOURCE
            if node.op.removeprefix("Ref") in _PASSING and (is_handle or node.op not in _PASSING):
                node.op, node.attr["T"].type = node.op.removeprefix("Ref"), dtype
                node.attr.pop("_output_shapes", None)
                pending.append((node.name, dtype))
            elif node.op == "ReadVariableOp":
                _retyped(node, "Identity", T=dtype)
            elif node.op == "VariableShape":
                _retyped(
                    node, "Shape", T=dtype, out_type=node.attr["out_type"].type or protos.DT_INT32
                )
            elif node.op == "ResourceGatherNd":
                _retyped(node, "GatherNd", Tparams=dtype)
            elif node.op == "ResourceGather":
                _retyped(node, "GatherV2", Tparams=dtype, Taxis=protos.DT_INT32)
                # In a loop, a constant must be tied to something that runs on each turn.
                axis = graph_def.node.add(
                    name=f"{node.name}/axis", input=[f"^{node_name(node.input[1])}"]
                )
                _set_constant(axis, node.attr["batch_dims"].i, dtypes.int32)
                node.input.insert(2, axis.name)


def _set_constant(node: Any, value: Any, dtype: dtypes.DType) -> None:
    node.op = "Const"
    node.ClearField("attr")
    node.ClearField("device")
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(
        tensors.to_proto(np.asarray(value, dtype.as_numpy_dtype), dtype)
    )


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """What the outputs need, with each variable replaced by the value that it has in `sess`."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    variables = [
        node
        for node in graph_def.node
        if node.op in _VARIABLES
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    ]
    frozen = {node.name: node.attr["dtype"].type for node in variables}
    for node, value in zip(variables, sess.run([f"{name}:0" for name in frozen])):
        _set_constant(node, value, dtypes.as_dtype(frozen[node.name]))
    _read_constants(graph_def, frozen)
    return graph_def


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """Without CheckNumerics, and without the Identity nodes that order nothing."""
    graph_def = with_nodes(input_graph, input_graph.node)
    protected = set(protected_nodes or ())
    checks = {n.name for n in graph_def.node if n.op == "CheckNumerics"} - protected
    for node in graph_def.node:
        node.input[:] = [edge for edge in node.input if edge[:1] != "^" or edge[1:] not in checks]
    protected |= {edge[1:] for node in graph_def.node for edge in node.input if edge[:1] == "^"}
    skipped = {
        node.name: node.input[0]
        for node in graph_def.node
        if node.name in checks
        or (node.op == "Identity" and len(node.input) == 1 and node.name not in protected)
    }
    for node in graph_def.node:
        for index, edge in enumerate(node.input):
            for _ in skipped:
                if edge[:1] == "^" or node_name(edge) not in skipped:
                    break
                node.input[index] = edge = skipped[node_name(edge)]
        if any(name in skipped for name in colocated(node)):
            del node.attr["_class"]
    return with_nodes(graph_def, (node for node in graph_def.node if node.name not in skipped))


def must_run_on_cpu(node: Any, pin_variables_on_cpu: bool = False) -> bool:
    node = getattr(node, "node_def", node)
    if node.op == "Const":
        return node.attr["dtype"].type in (protos.DT_STRING, protos.DT_INT32)
    if node.op in ("DynamicStitch", "ParallelDynamicStitch", "Cast"):
        return node.attr["SrcT" if node.op == "Cast" else "T"].type == protos.DT_INT32
    return pin_variables_on_cpu and node.op.startswith(("Variable", "Assign", "Scatter"))


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> TensorShape:
    return graph.get_tensor_by_name(input_name if ":" in input_name else f"{input_name}:0").shape
