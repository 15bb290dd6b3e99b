"""From a graph and its checkpoint to one file for inference: `tensorflow.python.tools`."""

from collections.abc import Sequence
from typing import Any

from google.protobuf import text_format

from evergraph.base import gfile
from evergraph.formats import protos
from evergraph.graph import Graph
from evergraph.graphdef import editing, import_graph_def
from evergraph.runtime.session import Session
from evergraph.train.checkpoint_utils import load_checkpoint
from evergraph.train.meta_graph import import_meta_graph
from evergraph.train.saved_model import loader
from evergraph.train.saver import Saver


def _names(listed: str) -> list[str]:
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
    with Graph().as_default() as graph, Session() as session:
        if input_saved_model_dir:
            loader.load(session, saved_model_tags or [], input_saved_model_dir)
        elif input_meta_graph_def:
            if saver := import_meta_graph(input_meta_graph_def, clear_devices):
                saver.restore(session, input_checkpoint)
        else:
            import_graph_def(input_graph_def, name="")
            if input_saver_def:
                Saver(saver_def=input_saver_def).restore(session, input_checkpoint)
            else:
                _restore_by_name(session, input_checkpoint)
        session.run(_names(initializer_nodes or ""))
        frozen = editing.convert_variables_to_constants(
            session,
            graph.as_graph_def(),
            _names(output_node_names),
            _names(variable_names_whitelist) or None,
            _names(variable_names_blacklist),
        )
    for node in frozen.node if clear_devices else ():
        node.device = ""
    if output_graph:
        with gfile.GFile(output_graph, "wb") as file:
            file.write(frozen.SerializeToString())
    return frozen


def _read(path: Any, kind: Any, is_binary: bool) -> Any:
    if not path:
        return None
    with gfile.GFile(path, "rb") as file:
        data = file.read()
    return kind.FromString(data) if is_binary else text_format.Merge(data, kind())


def freeze_graph(
    input_graph: Any, input_saver: Any, input_binary: bool, input_checkpoint: str,
    output_node_names: str, restore_op_name: Any, filename_tensor_name: Any, output_graph: Any,
    clear_devices: bool, initializer_nodes: str, variable_names_whitelist: str = "",
    variable_names_blacklist: str = "", input_meta_graph: Any = None,
    input_saved_model_dir: Any = None, saved_model_tags: str = "serve", checkpoint_version: int = 2,
) -> Any:  # fmt: skip
    return freeze_graph_with_def_protos(
        _read(input_graph, protos.GraphDef, input_binary),
        _read(input_saver, protos.SaverDef, input_binary),
        input_checkpoint, output_node_names, restore_op_name, filename_tensor_name, output_graph,
        clear_devices, initializer_nodes, variable_names_whitelist, variable_names_blacklist,
        _read(input_meta_graph, protos.MetaGraphDef, input_binary),
        input_saved_model_dir, _names(saved_model_tags), checkpoint_version,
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
    """Batch norms are left as they are, since the compiler folds them when the graph is run."""
    needed = strip_unused(
        input_graph_def, input_node_names, output_node_names, placeholder_type_enum
    )
    return editing.remove_training_nodes(needed, output_node_names)
