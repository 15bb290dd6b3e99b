"""Keras models as SavedModels: a graph for serving, the weights, and the config as an asset."""

import json
import os
import shutil
import tempfile
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.formats import files, proto_files, protos
from evergraph.graph import Graph, GraphKeys
from evergraph.graphdef import editing, import_graph_def
from evergraph.keras import lookup, state
from evergraph.keras.layers.settings import layer_from
from evergraph.keras.models import configs, hdf5
from evergraph.saving import object_checkpoints
from evergraph.saving.saved_model import constants, loader
from evergraph.saving.saved_model.signatures import predict_signature_def
from evergraph.saving.saver import Saver
from evergraph.variables import Variable

_CONFIG = os.path.join(constants.ASSETS_DIRECTORY, "saved_model.json")
_WEIGHTS = os.path.join(constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME)


def _served_tensors(model: Any, input_signature: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if input_signature is not None:
        specs = nest.flatten(input_signature)
        names = [each.name or f"input_{n + 1}" for n, each in enumerate(specs)]
        inputs = [ops.placeholder(x.dtype, x.shape, name) for x, name in zip(specs, names)]
        outputs = model._run(inputs if len(inputs) > 1 else inputs[0], (), {"training": False})
        outputs = nest.flatten(outputs)
        return dict(zip(names, inputs)), {f"output_{n + 1}": y for n, y in enumerate(outputs)}
    if not model.inputs:
        raise ValueError(
            f"Model {model.name} cannot be saved because its input shapes have not been set. Call "
            "`fit` or `predict` first."
        )
    return dict(zip(model.input_names, model.inputs)), dict(zip(model.output_names, model.outputs))


def _serving_graph(model: Any, input_signature: Any) -> Any:
    """A MetaGraphDef with what the outputs need, whatever else the model's graph holds."""
    inputs, outputs = _served_tensors(model, input_signature)
    signature, source = predict_signature_def(inputs, outputs), next(iter(outputs.values())).graph
    weights = set(model.weights)
    keyed = {k: v for k, v in object_checkpoints.variables_by_key(model).items() if v in weights}
    # A stateful layer's states are no weights, so they start from zeros.
    carried = [v for layer in model._family() for v in vars(layer).get("_carried", ())]
    starts = [each.initializer for each in carried]
    starts += source.get_collection(GraphKeys.TABLE_INITIALIZERS)
    kept = [*inputs.values(), *outputs.values(), *starts]
    kept += [x for v in keyed.values() for x in (v.initializer, v.value())]
    names = [each.name.partition(":")[0] for each in kept]
    with Graph().as_default() as graph:
        import_graph_def(editing.extract_sub_graph(source.as_graph_def(), names), name="")
        copies = {key: Variable.from_proto(each.to_proto()) for key, each in keyed.items()}
        for each in copies.values():
            graph.add_to_collection(GraphKeys.GLOBAL_VARIABLES, each)
            if each.trainable:
                graph.add_to_collection(GraphKeys.TRAINABLE_VARIABLES, each)
        main = ops.group([graph.get_operation_by_name(each.name) for each in starts])
        graph.add_to_collection(constants.MAIN_OP_KEY, main)
        meta = Saver(copies, allow_empty=True).export_meta_graph(clear_devices=True)
    meta.meta_info_def.tags.append(constants.SERVING)
    meta.signature_def[constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY].CopyFrom(signature)
    return meta


def save(
    model: Any, folder: str, include_optimizer: bool = True, as_text: bool = False,
    input_signature: Any = None,
) -> None:  # fmt: skip
    """Nothing in the folder is replaced until all its new files are written."""
    saved = protos.SavedModel(saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION)
    saved.meta_graphs.append(_serving_graph(model, input_signature))
    name = constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
    with files.op_errors(folder):
        os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staged:
        for each in (_CONFIG, _WEIGHTS):
            os.mkdir(os.path.join(staged, os.path.dirname(each)))
        session = state.get_session(model.weights)
        object_checkpoints.write(model, os.path.join(staged, _WEIGHTS), session)
        if model._has_config:
            training = hdf5.training_config(model) if include_optimizer else None
            described = configs.with_versions(model) | {"training_config": training}
            with open(os.path.join(staged, _CONFIG), "w", encoding="utf-8") as file:
                file.write(configs.to_json(described))
        else:
            files.remove(os.path.join(folder, _CONFIG))
        proto_files.write_message(os.path.join(staged, name), saved, as_text)
        shutil.copytree(staged, folder, copy_function=os.replace, dirs_exist_ok=True)


def export_saved_model(
    model: Any, saved_model_path: Any, custom_objects: Any = None, as_text: bool = False,
    input_signature: Any = None, serving_only: bool = False,
) -> None:  # fmt: skip
    """Only the graph for serving is written. No copy is made, so no `custom_objects` are needed."""
    folder = files.as_path(saved_model_path)
    if os.path.exists(folder) and os.listdir(folder):
        raise AssertionError(f"Export directory already exists, and isn't empty: {folder}")
    save(model, folder, not serving_only, as_text, input_signature)


def _described(folder: str) -> str:
    """The config is an asset, or else where TensorFlow 1.15's `Model.save` put it."""
    if os.path.exists(path := os.path.join(folder, _CONFIG)):
        with open(path, encoding="utf-8") as file:
            return file.read()
    meta = loader.parse_saved_model(folder).meta_graphs[0]
    for root in meta.object_graph_def.nodes[:1]:
        if "layers" in json.loads(root.user_object.metadata or "{}").get("config", ()):
            return root.user_object.metadata
    release = meta.meta_info_def.tensorflow_version
    raise ValueError(
        f"The SavedModel {folder}, from TensorFlow {release}, holds no config from which to make "
        "a Keras model. Run its signatures with tf.saved_model.loader.load."
    )


def load_from_saved_model(saved_model_path: Any, custom_objects: Any = None) -> Any:
    return load_model(saved_model_path, custom_objects, compile=False)


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    """The model in an HDF5 file or a SavedModel's folder.

    A Lambda layer in the file is code that runs: open only a file that you trust.
    """
    if not (isinstance(filepath, str | bytes | os.PathLike) and os.path.isdir(filepath)):
        return hdf5.load_model(filepath, custom_objects, compile)
    folder = files.as_path(filepath)
    text = _described(folder)
    with lookup.CustomObjectScope(custom_objects):
        model = layer_from(configs.from_json(text))
        if compile and (training := json.loads(text).get("training_config")):
            hdf5.compile_as_saved(model, training)
    model.load_weights(os.path.join(folder, _WEIGHTS))
    return model
