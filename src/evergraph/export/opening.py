"""Opens any model file as a graph, a session that holds its weights, and its signatures."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.formats import contents, keras_files, protos
from evergraph.formats.identify import Found, identify, variables_prefix
from evergraph.graph import Graph
from evergraph.graphdef import import_graph_def
from evergraph.keras import lookup, state
from evergraph.keras.layers.retired import CornerUpSampling2D
from evergraph.keras.models import hdf5, old_bytecode, sequential  # noqa: F401 - a file names its classes
from evergraph.saving.saved_model import constants, loader
from evergraph.saving.saver import import_meta_graph
from evergraph.session.session import Session


class Signature(NamedTuple):
    """Tensors' names, by the keys that callers know them by."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass
class Model:
    """Close its session when done. `graph_def` is the file's own, where it has one."""

    session: Session
    signatures: dict[str, Signature] = field(default_factory=dict)
    graph_def: Any = None

    @property
    def graph(self) -> Graph:
        return self.session.graph


def open_model(path: Any, tags: Iterable[str] | None = None) -> Model:
    """`tags` chooses among a SavedModel's graphs; the default is the only one, or `serve`."""
    found = identify(path)
    if found.kind == "checkpoint":
        meta = f"{found.path.removesuffix('-00000-of-00001')}.meta"
        if not os.path.exists(meta):
            raise ValueError(f"{path} holds weights but no graph: there is no {meta} beside it.")
        found = identify(meta)
    if tags is not None and found.kind != "saved_model":
        raise ValueError(f"{path} is no SavedModel, so it has no tags to choose by.")
    if found.kind == "saved_model":
        return _saved_model(found, tags)
    if found.kind not in _OPENERS:
        raise ValueError(f"{path} holds {found.kind}, not a model.")
    return _OPENERS[found.kind](found)


def _has_variables(graph_def: Any) -> bool:
    return any(node.op in contents.VARIABLE_OPS for node in graph_def.node)


def _graph(found: Found) -> Model:
    with Graph().as_default() as graph:
        import_graph_def(found.message, name="")
    return Model(Session(graph=graph), {}, found.message)


def _meta_graph(found: Found) -> Model:
    folder, name = os.path.split(found.path)
    prefix = variables_prefix(found)
    if name == constants.BUNDLE_META_GRAPH_FILENAME:
        session, meta = loader.load_session_bundle_from_path(folder)
        return Model(session, _signatures(meta) or _bundle_signatures(meta), meta.graph_def)
    if prefix is None and _has_variables(found.message.graph_def):
        raise ValueError(
            f"{found.path} has variables, but no checkpoint of that name lies beside it."
        )
    session = Session(graph=Graph())
    with session.graph.as_default():
        saver = import_meta_graph(found.message, clear_devices=True)
    if saver is not None and prefix is not None:
        saver.restore(session, prefix)
    return Model(session, _signatures(found.message), found.message.graph_def)


def _refuse_code(config: dict[str, Any]) -> dict[str, Any]:
    if old_bytecode.holds_code(config):
        raise ValueError(
            f"The layer {config.get('name')!r} is Python code, which no command runs. If you trust "
            "the file, open it with tf.keras.models.load_model and save it with save_format='tf'."
        )
    return config


def _keras(found: Found) -> Model:
    with keras_files.checked_reading(found.path) as file:
        is_standalone = not keras_files.text(file, "keras_version").endswith("-tf")
        is_standalone &= hdf5.release(file) <= hdf5.LAST_RELEASE
        json.loads(keras_files.text(file, "model_config") or "{}", object_hook=_refuse_code)
    session = Session(graph=Graph())
    with session.graph.as_default(), session.as_default():
        state.set_learning_phase(0)
        with lookup.CustomObjectScope(
            {"UpSampling2D": CornerUpSampling2D} if is_standalone else {}
        ):
            model = hdf5.load_model(found.path, compile=False)
        state.get_session(model.weights)  # This starts a stateful layer's states.
    if not model.inputs:
        raise ValueError(f"The model in {found.path} does not say what shape its input has.")
    inputs = {key: each.name for key, each in zip(model.input_names, model.inputs)}
    results = model.outputs
    if model.stateful:  # As in `predict`, each call leaves its states for the next.
        updates = model._updates_of(model, stateful_only=True)
        with session.graph.as_default(), session.graph.control_dependencies(updates):
            results = [ops.identity(each) for each in results]
    outputs = {key: each.name for key, each in zip(model.output_names, results)}
    return Model(session, {"serving_default": Signature(inputs, outputs)})


def _saved_model(found: Found, tags: Iterable[str] | None) -> Model:
    if tags is None:
        metas = found.message.meta_graphs
        tags = metas[0].meta_info_def.tags if len(metas) == 1 else [constants.SERVING]
    session = Session(graph=Graph())
    try:
        meta = loader.load(session, list(tags), os.path.dirname(found.path), clear_devices=True)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    return Model(session, _signatures(meta), meta.graph_def)


def _signatures(meta: Any) -> dict[str, Signature]:
    def names(infos: Any) -> dict[str, str]:
        found = {}
        for key, info in sorted(infos.items()):
            if info.WhichOneof("encoding") == "coo_sparse":
                for part in "indices", "values", "dense_shape":
                    found[f"{key}_{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
            else:
                found[key] = info.name
        return found

    return {
        name: Signature(names(each.inputs), names(each.outputs))
        for name, each in sorted(meta.signature_def.items())
        if not name.startswith("__saved_model")
    }


def _bundle_signatures(meta: Any) -> dict[str, Signature]:
    """A session bundle names its tensors in two generic signatures, or in a default one."""
    packed = meta.collection_def[constants.BUNDLE_SIGNATURES_KEY].any_list.value
    stored = protos.Signatures.FromString(packed[0].value if packed else b"")
    inputs, outputs = (
        {key: each.tensor_name for key, each in sorted(named.generic_signature.map.items())}
        for named in (stored.named_signatures["inputs"], stored.named_signatures["outputs"])
    )
    kind = stored.default_signature.WhichOneof("type")
    if not outputs and kind in ("regression_signature", "classification_signature"):
        fields = getattr(stored.default_signature, kind).ListFields()
        outputs = {described.name: each.tensor_name for described, each in fields}
        inputs = {"input": outputs.pop("input")} if "input" in outputs else {}
    return {"serving_default": Signature(inputs, outputs)} if outputs else {}


_OPENERS = {"graph": _graph, "meta_graph": _meta_graph, "keras": _keras}
