"""Writes a SavedModel. Its .pb file comes last, so a folder that has one is complete."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping
from typing import Any

from evergraph import ops
from evergraph.base.text import as_bytes, as_text
from evergraph.formats import files, proto_files, protos
from evergraph.graph import (
    GraphKeys,
    Operation,
    Tensor,
    control_dependencies,
    get_collection,
    get_default_graph,
)
from evergraph.saving.saved_model import constants
from evergraph.saving.saved_model.signatures import predict_signature_def
from evergraph.saving.saver import Saver
from evergraph.variables import global_variables, local_variables_initializer, variables_initializer


def _check_signatures(signatures: Mapping[str, Any]) -> None:
    if constants.INIT_OP_SIGNATURE_KEY in signatures:
        raise KeyError(f'SignatureDef map key "{constants.INIT_OP_SIGNATURE_KEY}" is reserved.')
    for signature in signatures.values():
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            if not info.WhichOneof("encoding") or not info.dtype:
                raise AssertionError(
                    "All TensorInfo protos used in the SignatureDefs must have a name and a dtype. "
                    f"Make them with build_tensor_info: {info}"
                )


def add_packed(key: str, message: Any) -> None:
    """Adds the message to a collection, as a protobuf Any."""
    packed = protos.CollectionDef.AnyList().value.add()
    packed.Pack(message)
    get_default_graph().add_to_collection(key, packed)


def asset_path(tensor: Any) -> str:
    if not isinstance(tensor, Tensor) or tensor.op.type != "Const" or tensor.dtype.kind != "s":
        raise TypeError(f"Asset path tensor must be a constant of dtype string, not {tensor!r}.")
    if tensor.op.attrs["value"].size != 1:
        raise TypeError("Asset path tensor must be a scalar.")
    return os.fsdecode(tensor.op.attrs["value"].item())


def _set_main_op(main_op: Any) -> None:
    if main_op is None:
        return
    if not isinstance(main_op, Operation):
        raise TypeError(f"main_op needs to be an Operation: {main_op!r}")
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if get_collection(key):
            raise ValueError(
                f"Graph already contains one or more main ops under the collection {key}."
            )
    get_default_graph().add_to_collection(constants.MAIN_OP_KEY, main_op)


class SavedModelBuilder:
    def __init__(self, export_dir: Any) -> None:
        self._folder = files.as_path(export_dir)
        if os.path.exists(self._folder) and os.listdir(self._folder):
            raise AssertionError(
                "Export directory already exists, and isn't empty. Please choose a different "
                f"export directory, or delete all its contents: {self._folder}"
            )
        with files.op_errors(self._folder):
            os.makedirs(self._folder, exist_ok=True)
        self._model = protos.SavedModel(
            saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION
        )
        self._has_variables = False

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the session's graph, and saves its variables for all the model's graphs."""
        if self._has_variables:
            raise AssertionError(
                "Graph state including variables and assets has already been saved. Please invoke "
                "`add_meta_graph()` instead."
            )
        with sess.graph.as_default():
            saver = self._prepare(
                signature_def_map, assets_collection, main_op or legacy_init_op, saver
            )
            folder = os.path.join(self._folder, constants.VARIABLES_DIRECTORY)
            os.makedirs(folder, exist_ok=True)
            prefix = os.path.join(folder, constants.VARIABLES_FILENAME)
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            self._add(saver, tags, signature_def_map, clear_devices, strip_default_attrs)
        self._has_variables = True

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph, which shares the variables that are saved already."""
        if not self._has_variables:
            raise AssertionError(
                "Graph state including variables and assets has not been saved yet. Please invoke "
                "`add_meta_graph_and_variables()` first."
            )
        saver = self._prepare(
            signature_def_map, assets_collection, main_op or legacy_init_op, saver
        )
        self._add(saver, tags, signature_def_map, clear_devices, strip_default_attrs)

    def _prepare(self, signatures: Any, assets: Any, main_op: Any, saver: Saver | None) -> Saver:
        _check_signatures(signatures or {})
        for tensor in assets or ():
            name = self._copy_asset(asset_path(tensor))
            asset = protos.AssetFileDef(tensor_info={"name": tensor.name}, filename=name)
            add_packed(constants.ASSETS_KEY, asset)
        _set_main_op(main_op)
        return saver or Saver(sharded=True, allow_empty=True)

    def _copy_asset(self, path: str) -> str:
        """The copy's name, which is numbered if another file has taken the original's."""
        folder, stem = (
            os.path.join(self._folder, constants.ASSETS_DIRECTORY),
            os.path.basename(path),
        )
        with files.op_errors(path):
            os.makedirs(folder, exist_ok=True)
            name, number = stem, 0
            while os.path.exists(target := os.path.join(folder, name)):
                if filecmp.cmp(path, target, shallow=False):
                    return name
                number += 1
                name = f"{stem}_{number}"
            with open(path, "rb") as source, files.atomic_file(target) as copy:
                shutil.copyfileobj(source, copy)
        return name

    def _add(
        self, saver: Saver, tags: Any, signatures: Any, clear_devices: bool, strip: bool
    ) -> None:
        meta = saver.export_meta_graph(clear_devices=clear_devices, strip_default_attrs=strip)
        meta.meta_info_def.tags.extend(map(as_text, tags))
        for key, signature in (signatures or {}).items():
            meta.signature_def[key].CopyFrom(signature)
        self._model.meta_graphs.append(meta)

    def save(self, as_text: bool = False) -> bytes:
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        proto_files.write_message(path := os.path.join(self._folder, name), self._model, as_text)
        return as_bytes(path)


def simple_save(
    session: Any,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
) -> None:
    signature = predict_signature_def(inputs, outputs)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
        session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        main_op=legacy_init_op,
        clear_devices=True,
    )
    builder.save()


def main_op() -> Operation:
    """Initializes all variables and tables."""
    return ops.group(
        variables_initializer(global_variables()),
        local_variables_initializer(),
        get_collection(GraphKeys.TABLE_INITIALIZERS),
    )


def main_op_with_restore(restore_op_name: Any) -> Operation:
    with control_dependencies([main_op()]):
        return ops.group(get_default_graph().as_operation(restore_op_name))
