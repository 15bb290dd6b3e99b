"""Writes session bundles, the format that TensorFlow Serving read before SavedModel."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from evergraph.base.text import as_bytes
from evergraph.formats import files, protos
from evergraph.graph import (
    Operation,
    Tensor,
    add_to_collection,
    get_default_graph,
    get_default_session,
)
from evergraph.saving.saved_model import constants
from evergraph.saving.saved_model.builder import add_packed, asset_path


class Path(NamedTuple):
    path: str
    export_version: int


def _bindings(**tensors: Any) -> dict[str, Any]:
    return {key: {"tensor_name": each.name} for key, each in tensors.items() if each is not None}


def regression_signature(input_tensor: Tensor, output_tensor: Tensor) -> Any:
    return protos.Signature(
        regression_signature=_bindings(input=input_tensor, output=output_tensor)
    )


def classification_signature(
    input_tensor: Tensor, classes_tensor: Any = None, scores_tensor: Any = None
) -> Any:
    bindings = _bindings(input=input_tensor, classes=classes_tensor, scores=scores_tensor)
    return protos.Signature(classification_signature=bindings)


def generic_signature(name_tensor_map: Mapping[str, Tensor]) -> Any:
    bindings = {key: protos.TensorBinding(tensor_name=x.name) for key, x in name_tensor_map.items()}
    return protos.Signature(generic_signature={"map": bindings})


def gfile_copy_callback(files_to_copy: Mapping[str, str], export_dir_path: str) -> None:
    for source, name in files_to_copy.items():
        with files.op_errors(source):
            shutil.copyfile(source, os.path.join(export_dir_path, name))


class Exporter:
    """`init` records what to serve in the default graph; each `export` then writes one version."""

    def __init__(self, saver: Any) -> None:
        self._saver = saver
        self._assets: dict[str, str] | None = None
        self._copy_assets: Any = None

    def init(
        self,
        graph_def: Any = None,
        init_op: Operation | None = None,
        clear_devices: bool = False,
        default_graph_signature: Any = None,
        named_graph_signatures: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        assets_callback: Callable[..., None] | None = gfile_copy_callback,
    ) -> None:
        if self._assets is not None:
            raise RuntimeError("init should be called only once")
        if not isinstance(init_op, Operation | None):
            raise TypeError(f"init_op needs to be an Operation: {init_op}")
        paths = {tensor.name: asset_path(tensor) for tensor in assets_collection or ()}
        self._assets = {path: os.path.basename(path) for path in paths.values()}
        if len(set(self._assets.values())) < len(self._assets):
            raise ValueError(
                f"A bundle's assets must have different file names: {list(self._assets)}"
            )
        self._copy_assets = assets_callback
        if graph_def is not None or clear_devices:
            served = protos.GraphDef()
            served.CopyFrom(get_default_graph().as_graph_def() if graph_def is None else graph_def)
            for node in served.node if clear_devices else ():
                node.ClearField("device")
            add_packed(constants.BUNDLE_GRAPH_KEY, served)
        if init_op is not None:
            add_to_collection(constants.BUNDLE_INIT_OP_KEY, init_op)
        signatures = protos.Signatures(
            default_signature=default_graph_signature, named_signatures=named_graph_signatures
        )
        add_packed(constants.BUNDLE_SIGNATURES_KEY, signatures)
        for name, path in paths.items():
            asset = protos.AssetFile(
                tensor_binding={"tensor_name": name}, filename=self._assets[path]
            )
            add_packed(constants.BUNDLE_ASSETS_KEY, asset)

    def export(
        self,
        export_dir_base: Any,
        global_step_tensor: Any,
        sess: Any = None,
        exports_to_keep: Any = None,
    ) -> bytes:
        """Writes a folder named after the step. It gets that name only once it is complete."""
        if self._assets is None:
            raise RuntimeError("init must be called first")
        sess, base = sess or get_default_session(), files.as_path(export_dir_base)
        folder = os.path.join(base, f"{int(sess.run(global_step_tensor)):08d}")
        if os.path.exists(folder):
            raise RuntimeError(
                f"Overwriting exports can cause corruption and are not allowed: {folder}"
            )
        staged = f"{folder}-tmp"
        with files.op_errors(staged):
            os.makedirs(staged, exist_ok=True)
        self._saver.save(sess, os.path.join(staged, constants.BUNDLE_NAME), write_state=False)
        if self._copy_assets and self._assets:
            os.makedirs(assets := os.path.join(staged, constants.ASSETS_DIRECTORY), exist_ok=True)
            self._copy_assets(self._assets, assets)
        with files.op_errors(folder):
            os.rename(staged, folder)
        if exports_to_keep is not None:
            _remove_others(base, exports_to_keep)
        return as_bytes(folder)


def _remove_others(base: str, choose: Callable[[list[Path]], list[Path]]) -> None:
    names = sorted(name for name in os.listdir(base) if re.fullmatch(r"\d{8}", name))
    versions = [Path(os.path.join(base, name), int(name)) for name in names]
    for version in set(versions) - set(choose(versions)):
        shutil.rmtree(version.path)


def largest_export_versions(n: int) -> Callable[[list[Path]], list[Path]]:
    """For `exports_to_keep`: the newest `n`."""
    return lambda paths: sorted(paths, key=lambda path: -path.export_version)[:n][::-1]
