"""From a graph and its checkpoint to one file for inference: `tensorflow.python.tools`."""

from collections.abc import Sequence
from typing import Any

from evergraph.formats import proto_files, protos
from evergraph.graph import Graph
from evergraph.graphdef import editing, import_graph_def
from evergraph.saving.checkpoint_utils import load_checkpoint
from evergraph.saving.saved_model import loader
from evergraph.saving.saver import Saver, import_meta_graph
from evergraph.saving.tools.folding import fold_norms
from evergraph.saving.tools.nodes import Draft
from evergraph.session.session import Session


def split_names(listed: str) -> list[str]:
    return [name for name in listed.replace(" ", "").split(",") if name]


def _restore_by_name(session: Session, checkpoint: str) -> None:
    """A bare GraphDef has no saver, so each variable is matched with the entry of its name."""
    stored = load_checkpoint(checkpoint).get_variable_to_shape_map()
    found = {op.name: op.outputs[0] for op in session.graph.get_operations() if op.name in stored}
    Saver(found).restore(session, checkpoint)


def freeze_graph_with_def_protos(
    input_graph_def: Any, input_saver_def: Any, input_checkpoint: str, output_node_names: str,
    restore_op_name: Any, filename_tensor_name: Any, output_graph: Any, clear_devices: bool,
    initializer_nodes: str, variable_names_whitelist: str = "", variable_names_blacklist: str = "",
    input_meta_graph_def: Any = None, input_saved_model_dir: Any = None,
    saved_model_tags: Any = None, checkpoint_version: int = 2,
) -> Any:  # fmt: skip
    """`restore_op_name` and `filename_tensor_name` had no use in TensorFlow either."""
    if not output_node_names:
        raise ValueError("You need to supply the name of a node to --output_node_names.")
    if not (input_graph_def or input_meta_graph_def or input_saved_model_dir):
        raise ValueError("Give --input_graph, --input_meta_graph or --input_saved_model_dir.")
    with Graph().as_default(), Session() as session:
        if input_saved_model_dir:
            meta = loader.load(session, saved_model_tags or [], input_saved_model_dir)
            input_graph_def = meta.graph_def
        elif input_meta_graph_def:
            input_graph_def = input_meta_graph_def.graph_def
            if saver := import_meta_graph(input_meta_graph_def, clear_devices):
                saver.restore(session, input_checkpoint)
        else:
            import_graph_def(input_graph_def, name="")
            if input_saver_def:
                Saver(saver_def=input_saver_def).restore(session, input_checkpoint)
            else:
                _restore_by_name(session, input_checkpoint)
        session.run(split_names(initializer_nodes or ""))
        frozen = editing.convert_variables_to_constants(
            session,
            input_graph_def,
            split_names(output_node_names),
            split_names(variable_names_whitelist) or None,
            split_names(variable_names_blacklist),
        )
    for node in frozen.node if clear_devices else ():
        node.device = ""
    if output_graph:
        proto_files.write_message(output_graph, frozen)
    return frozen


def _read(path: Any, kind: Any) -> Any:
    return proto_files.read_message(path, kind) if path else None


def freeze_graph(
    input_graph: Any, input_saver: Any, input_binary: bool, input_checkpoint: str,
    output_node_names: str, restore_op_name: Any, filename_tensor_name: Any, output_graph: Any,
    clear_devices: bool, initializer_nodes: str, variable_names_whitelist: str = "",
    variable_names_blacklist: str = "", input_meta_graph: Any = None,
    input_saved_model_dir: Any = None, saved_model_tags: str = "serve", checkpoint_version: int = 2,
) -> Any:  # fmt: skip
    """A file's contents show whether it is binary, whatever `input_binary` says."""
    return freeze_graph_with_def_protos(
        _read(input_graph, protos.GraphDef),
        _read(input_saver, protos.SaverDef),
        input_checkpoint, output_node_names, restore_op_name, filename_tensor_name, output_graph,
        clear_devices, initializer_nodes, variable_names_whitelist, variable_names_blacklist,
        _read(input_meta_graph, protos.MetaGraphDef),
        input_saved_model_dir, split_names(saved_model_tags), checkpoint_version,
    )  # fmt: skip


def strip_unused(
    input_graph_def: Any, input_node_names: Sequence[str], output_node_names: Sequence[str],
    placeholder_type_enum: Any,
) -> Any:  # fmt: skip
    """What lies between the inputs, which become placeholders, and the outputs."""
    graph_def = protos.GraphDef()
    graph_def.CopyFrom(input_graph_def)
    nodes = {node.name: node for node in graph_def.node}
    if absent := [name for name in input_node_names if name not in nodes]:
        raise KeyError(f"The following input nodes were not found: {absent}")
    is_shared = not isinstance(placeholder_type_enum, list)
    for index, name in enumerate(input_node_names):
        node = nodes[name]
        node.op = "Placeholder"
        del node.input[:]
        for key in set(node.attr) - {"shape", "_output_shapes"}:
            del node.attr[key]
        node.attr["dtype"].type = (
            placeholder_type_enum if is_shared else placeholder_type_enum[index]
        )
    return editing.extract_sub_graph(graph_def, output_node_names)


def optimize_for_inference(
    input_graph_def: Any, input_node_names: Sequence[str], output_node_names: Sequence[str],
    placeholder_type_enum: Any, toco_compatible: bool = False,
) -> Any:  # fmt: skip
    needed = strip_unused(
        input_graph_def, input_node_names, output_node_names, placeholder_type_enum
    )
    draft = Draft(editing.remove_training_nodes(needed, output_node_names), (), output_node_names)
    fold_norms(draft)
    return draft.finished()


def fold_batch_norms(input_graph_def: Any) -> Any:
    fold_norms(draft := Draft(input_graph_def))
    return draft.finished()


def ensure_graph_is_valid(graph_def: Any) -> None:
    names = [node.name for node in graph_def.node]
    if len(known := set(names)) < len(names):
        raise ValueError("Duplicate node names detected.")
    for node in graph_def.node:
        for name in sorted(set(map(editing.node_name, node.input)) - known):
            raise ValueError(f"Input for {node.name} not found: {name}")
