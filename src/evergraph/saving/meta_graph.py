"""MetaGraphs: a graph with its collections and saver, so that training can go on from a file."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.base import releases
from evergraph.base.text import as_bytes, as_text as as_str
from evergraph.formats import files, proto_files, protos
from evergraph.graph import Graph, GraphKeys, get_default_graph
from evergraph.graph.attrs import REQUIRED
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef import import_graph_def
from evergraph.graphdef.importer import as_message
from evergraph.variables import Variable
from evergraph.variables.slices import with_scope, without_scope

_UNBOUND = "$unbound_inputs_"
_UNBOUND_KEY = "unbound_inputs"
_VARIABLE_KEYS = (
    GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES,
    GraphKeys.MODEL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
)  # fmt: skip


class _Codec(NamedTuple):
    proto_type: Any
    to_proto: Callable[..., Any]
    from_proto: Callable[..., Any]


_codecs: dict[str, _Codec] = {}


def register_proto_function(
    collection_name: str, proto_type: Any = None, to_proto: Any = None, from_proto: Any = None
) -> None:
    """How a collection's items are stored: `to_proto(item, export_scope=)`, and the way back."""
    for function, label in ((to_proto, "to_proto"), (from_proto, "from_proto")):
        if not callable(function):
            raise TypeError(f"{label} must be callable.")
    _codecs[collection_name] = _Codec(proto_type, to_proto, from_proto)


def own_proto(item: Any, export_scope: str | None = None) -> Any:
    return item.to_proto(export_scope)


for _key in _VARIABLE_KEYS:
    register_proto_function(_key, protos.VariableDef, own_proto, Variable.from_proto)
# These describe Switch and Merge nodes that an export lays out afresh, so they are only read.
for _key, _type in (
    (GraphKeys.COND_CONTEXT, protos.CondContextDef),
    (GraphKeys.WHILE_CONTEXT, protos.WhileContextDef),
):
    register_proto_function(_key, _type, lambda *_, **__: None, lambda proto, **_: proto)


def _in_scope(name: str, scope: str | None) -> bool:
    return not scope or name.removeprefix("^").startswith(scope)


def _collection_def(key: str, items: list[Any], scope: str | None, present: set[str]) -> Any:
    stored, first = protos.CollectionDef(), items[0]
    if key in _VARIABLE_KEYS:
        has_proto = all(hasattr(item, "to_proto") for item in items)  # Old files list tensors.
    else:
        has_proto = key in _codecs or (
            hasattr(first, "to_proto") and not isinstance(first, Variable)
        )
    if has_proto:
        to_proto = _codecs[key].to_proto if key in _codecs else own_proto
        for item in items:
            if (proto := to_proto(item, export_scope=scope)) is not None:
                stored.bytes_list.value.append(proto.SerializeToString(deterministic=True))
    elif isinstance(first, str | bytes):
        stored.bytes_list.value.extend(map(as_bytes, items))
    elif isinstance(first, int | np.integer):
        stored.int64_list.value.extend(items)
    elif isinstance(first, float | np.floating):
        stored.float_list.value.extend(items)
    elif hasattr(first, "type_url"):
        for item in items:
            stored.any_list.value.add(type_url=item.type_url, value=item.value)
    else:
        names = [without_scope(item.name, scope) for item in items if _in_scope(item.name, scope)]
        stored.node_list.value.extend(each for each in names if each.partition(":")[0] in present)
    return stored


def stripped_op_list_for_graph(graph_def: Any) -> Any:
    types = sorted({node.op for node in graph_def.node})
    return protos.OpList(op=[OP_DEFS[each].as_proto() for each in types if each in OP_DEFS])


def _strip_defaults(graph_def: Any) -> None:
    for node in graph_def.node:
        for name, kind in OP_DEFS[node.op].attrs.items() if node.op in OP_DEFS else ():
            if name in node.attr and kind.default is not REQUIRED and kind.kind != "tensor":
                kind.write_proto(kind.default, default := protos.AttrValue())
                if node.attr[name] == default:
                    del node.attr[name]


def _scoped(graph_def: Any, scope: str) -> tuple[Any, list[str]]:
    """The nodes under the scope, without it; and the names given to inputs from other nodes."""
    result, unbound = protos.GraphDef(versions=graph_def.versions), []
    for node in graph_def.node:
        if not _in_scope(node.name, scope):
            continue
        result.node.append(node)
        copy = result.node[-1]
        copy.name = without_scope(node.name, scope)
        for index, edge in enumerate(node.input):
            mark, name = "^" * edge.startswith("^"), edge.removeprefix("^")
            if _in_scope(name, scope):
                copy.input[index] = mark + without_scope(name, scope)
            else:
                copy.input[index] = mark + _UNBOUND + name
                unbound.append(copy.input[index])
        if "_class" in node.attr:
            names = [each.decode().removeprefix("loc:@") for each in node.attr["_class"].list.s]
            kept = [without_scope(each, scope) for each in names if _in_scope(each, scope)]
            copy.attr["_class"].list.s[:] = [f"loc:@{each}".encode() for each in kept]
    return result, unbound


def _without_other_savers(graph_def: Any, saver_def: Any) -> Any:
    def scope_of(name: str) -> str:
        return name.rpartition("/")[0] + "/"

    saving = {"Save", "SaveSlices", "SaveV2", "Restore", "RestoreSlice", "RestoreV2"}
    scopes = {scope_of(node.name) for node in graph_def.node if node.op in saving}
    own = (
        {scope_of(saver_def.save_tensor_name), scope_of(saver_def.restore_op_name)}
        if saver_def
        else ()
    )
    others = tuple(
        each for each in scopes - {"/", *own} if not any(o.startswith(each) for o in own)
    )
    nodes = [node for node in graph_def.node if not node.name.startswith(others)]
    return protos.GraphDef(node=nodes, versions=graph_def.versions)


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Sequence[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """The MetaGraphDef, also written to `filename` if that is given."""
    graph = graph or get_default_graph()
    if graph_def is None:
        graph_def = graph.as_graph_def(add_shapes=True)
    graph_def = as_message(graph_def, protos.GraphDef, "graph_def must be of type GraphDef.")
    if clear_extraneous_savers:
        graph_def = _without_other_savers(graph_def, saver_def)
    unbound: list[str] = []
    if export_scope:
        graph_def, unbound = _scoped(graph_def, export_scope)
    meta = protos.MetaGraphDef(
        graph_def=graph_def, saver_def=saver_def, meta_info_def=meta_info_def
    )
    info = meta.meta_info_def
    info.tensorflow_version, info.tensorflow_git_version = releases.version(), "evergraph"
    if not info.stripped_op_list.op:
        info.stripped_op_list.CopyFrom(stripped_op_list_for_graph(graph_def))
    for node in meta.graph_def.node if clear_devices else ():
        node.ClearField("device")
    if strip_default_attrs:
        _strip_defaults(meta.graph_def)
        info.stripped_default_attrs = True
    present = {node.name for node in graph_def.node}
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        items = graph.get_collection(key)
        if clear_extraneous_savers and key == GraphKeys.SAVERS:
            items = [each for each in items if each.saver_def == saver_def]
        try:
            if (
                items
                and (stored := _collection_def(key, items, export_scope, present)).ListFields()
            ):
                meta.collection_def[key].CopyFrom(stored)
        except (AttributeError, TypeError, ValueError) as error:
            logging.getLogger("tensorflow").warning(
                "Error encountered when serializing %s. It is left out of the MetaGraph: %s",
                key,
                error,
            )
    if unbound:
        meta.collection_def[_UNBOUND_KEY].bytes_list.value.extend(map(as_bytes, unbound))
    if filename:
        proto_files.write_message(filename, meta, as_text)
    return meta


def read_meta_graph_file(filename: Any) -> Any:
    path = files.as_path(filename)
    if not os.path.exists(path):
        hint = f" Did you mean {path}.meta?" if os.path.exists(f"{path}.meta") else ""
        raise OSError(f"File {path} does not exist.{hint}")
    return proto_files.read_message(path, protos.MetaGraphDef)


def _restore_collections(meta: Any, scope: str, keys: Sequence[str]) -> None:
    graph = get_default_graph()
    variables: dict[str, Any] = {}
    listed = meta.collection_def.get(GraphKeys.TRAINABLE_VARIABLES)
    trainable = set(listed.bytes_list.value) if listed else set()
    for key in keys:
        stored = meta.collection_def[key]
        # A cuDNN layer lists here an object that is no node. The graph's saver covers it.
        kind = key != GraphKeys.SAVEABLE_OBJECTS and stored.WhichOneof("kind")
        for value in getattr(stored, kind).value if kind else ():
            if kind == "node_list":
                value = graph.as_graph_element(with_scope(value, scope))
            elif kind == "bytes_list" and key in _VARIABLE_KEYS:
                proto = protos.VariableDef.FromString(value)
                proto.trainable |= value in trainable  # Files from before 1.9 do not say.
                # Nor do early resource variables name a tensor that reads them.
                proto.snapshot_name = proto.snapshot_name or proto.variable_name
                if proto.variable_name not in variables:
                    variables[proto.variable_name] = Variable.from_proto(proto, scope)
                value = variables[proto.variable_name]
            elif kind == "bytes_list" and key in _codecs:
                codec = _codecs[key]
                value = codec.from_proto(codec.proto_type.FromString(value), import_scope=scope)
            graph.add_to_collection(key, value)


def import_into(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    graph: Graph | None = None,
    input_map: Mapping[Any, Any] | None = None,
    unbound_inputs_col_name: str = _UNBOUND_KEY,
    restore_collections_predicate: Callable[[str], bool] = lambda key: True,
) -> tuple[Any, str]:
    """The MetaGraphDef, and the scope that its nodes have gone under."""
    if hasattr(meta_graph_or_file, "DESCRIPTOR"):
        meta = as_message(meta_graph_or_file, protos.MetaGraphDef, "Expected a MetaGraphDef.")
    else:
        meta = read_meta_graph_file(meta_graph_or_file)
    if unbound := meta.collection_def.get(unbound_inputs_col_name):
        given = {as_str(key).removesuffix(":0") for key in input_map or ()}
        if missing := sorted(set(map(as_str, unbound.bytes_list.value)) - given):
            raise ValueError(
                f"Graph contains unbound inputs: {', '.join(missing)}. Must provide these inputs "
                "through input_map."
            )
    graph_def = meta.graph_def
    if clear_devices:
        (graph_def := protos.GraphDef()).CopyFrom(meta.graph_def)
        for node in graph_def.node:
            node.ClearField("device")
    graph = graph or get_default_graph()
    with graph.as_default():
        scope = graph.unique_name(import_scope) if import_scope else graph.get_name_scope()
        op_list = meta.meta_info_def.stripped_op_list
        import_graph_def(graph_def, input_map, name=scope and scope + "/", producer_op_list=op_list)
        keys = [key for key in sorted(meta.collection_def) if key != unbound_inputs_col_name]
        _restore_collections(meta, scope, list(filter(restore_collections_predicate, keys)))
    return meta, scope


def _variables_under(graph: Graph, scope: str | None) -> dict[str, Any]:
    found = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    return {without_scope(v.name, scope): v for v in found if _in_scope(v.name, scope)}


def export_scoped_meta_graph(
    filename: Any = None,
    graph_def: Any = None,
    graph: Graph | None = None,
    export_scope: str | None = None,
    **kwargs: Any,
) -> tuple[Any, dict[str, Any]]:
    """The MetaGraphDef, and its variables by name."""
    graph = graph or get_default_graph()
    meta = export_meta_graph(
        filename, graph_def=graph_def, graph=graph, export_scope=export_scope, **kwargs
    )
    return meta, _variables_under(graph, export_scope)


def create_meta_graph_def(
    meta_info_def: Any = None, graph_def: Any = None, saver_def: Any = None, **kwargs: Any
) -> Any:
    return export_meta_graph(None, meta_info_def, graph_def, saver_def, **kwargs)


def copy_scoped_meta_graph(
    from_scope: str, to_scope: str, from_graph: Graph | None = None, to_graph: Graph | None = None
) -> dict[str, Any]:
    from_graph, to_graph = from_graph or get_default_graph(), to_graph or get_default_graph()
    if from_graph is to_graph and from_scope == to_scope:
        raise ValueError("'from_scope' and 'to_scope' need to be different within one graph.")
    meta, _ = export_scoped_meta_graph(export_scope=from_scope, graph=from_graph)
    return import_scoped_meta_graph(meta, graph=to_graph, import_scope=to_scope)


def import_scoped_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    graph: Graph | None = None,
    import_scope: str | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The imported variables, by their names in the file."""
    _, scope = import_into(meta_graph_or_file, clear_devices, import_scope, graph, **kwargs)
    return _variables_under(graph or get_default_graph(), scope)
