"""Loads a SavedModel, or the session bundle that came before it."""

import glob
import os
from collections.abc import Iterable
from typing import Any

from evergraph.base.text import as_text
from evergraph.formats import files, proto_files, protos
from evergraph.graph import Graph, GraphKeys
from evergraph.saving import meta_graph
from evergraph.saving.saved_model import constants
from evergraph.saving.saver import import_meta_graph, saver_for
from evergraph.session.session import Session
from evergraph.variables.slices import with_scope

_FILE_NAMES = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT


def _model_file(folder: str) -> str | None:
    return next(filter(os.path.exists, (os.path.join(folder, name) for name in _FILE_NAMES)), None)


def maybe_saved_model_directory(export_dir: Any) -> bool:
    return _model_file(files.as_path(export_dir)) is not None


def parse_saved_model(export_dir: Any) -> Any:
    folder = files.as_path(export_dir)
    if path := _model_file(folder):
        return proto_files.read_message(path, protos.SavedModel)
    nearby = [
        os.path.dirname(folder),
        *sorted(glob.glob(os.path.join(glob.escape(folder), "*")))[::-1],
    ]
    hint = next((f" There is one in {each}." for each in nearby if each and _model_file(each)), "")
    raise OSError(
        f"SavedModel file does not exist at: {folder}/{{{'|'.join(_FILE_NAMES[::-1])}}}.{hint}"
    )


def _asset_path(folder: str, filename: str) -> str:
    if os.path.isabs(filename) or os.pardir in filename.replace("\\", "/").split("/"):
        raise ValueError(f"The model names an asset outside its own folder: {filename!r}")
    return os.path.join(folder, constants.ASSETS_DIRECTORY, filename)


def _assets_in(meta: Any, key: str) -> list[Any]:
    packed = meta.collection_def[key].any_list.value if key in meta.collection_def else ()
    return [protos.AssetFileDef.FromString(each.value) for each in packed]


def _asset_feeds(assets: Iterable[Any], folder: str, scope: str) -> dict[str, str]:
    return {with_scope(a.tensor_info.name, scope): _asset_path(folder, a.filename) for a in assets}


def _init_op_name(meta: Any, keys: Iterable[str]) -> str | None:
    if (key := constants.INIT_OP_SIGNATURE_KEY) in meta.signature_def:
        return meta.signature_def[key].outputs[key].name
    for key in keys:
        if key in meta.collection_def:
            if len(names := meta.collection_def[key].node_list.value) != 1:
                raise RuntimeError(f"Expected exactly one SavedModel init op. Found: {names}")
            return names[0]
    return None


class SavedModelLoader:
    """The steps of `load`, for programs that map inputs or restore variables themselves."""

    def __init__(self, export_dir: Any) -> None:
        self.export_dir = files.as_path(export_dir)
        self.saved_model = parse_saved_model(export_dir)
        self.variables_path = os.path.join(
            self.export_dir, constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME
        )

    def get_meta_graph_def_from_tags(self, tags: Iterable[str]) -> Any:
        wanted, metas = list(map(as_text, tags)), self.saved_model.meta_graphs
        for meta in metas:
            if set(meta.meta_info_def.tags) == set(wanted):
                return meta
        raise RuntimeError(
            f"MetaGraphDef associated with tags {wanted!r} could not be found in SavedModel. It "
            f"has these sets of tags: {[list(each.meta_info_def.tags) for each in metas]}"
        )

    def load_graph(
        self, graph: Graph, tags: Iterable[str], import_scope: str | None = None,
        return_elements: Any = None, **saver_kwargs: Any,
    ) -> tuple[Any, Any]:  # fmt: skip
        """A Saver, or None where there are no variables; and the `return_elements`."""
        meta = self.get_meta_graph_def_from_tags(tags)
        _, self._scope = meta_graph.import_into(
            meta, import_scope=import_scope, graph=graph, **saver_kwargs
        )
        names = (with_scope(name, self._scope) for name in return_elements or ())
        with graph.as_default():
            return saver_for(meta, self._scope), list(map(graph.as_graph_element, names)) or None

    def restore_variables(self, sess: Any, saver: Any, import_scope: str | None = None) -> None:
        if saver is not None:
            saver.restore(sess, self.variables_path)
        elif sess.graph.get_collection(GraphKeys.GLOBAL_VARIABLES, import_scope):
            raise ValueError("The graph has variables: pass the Saver that `load_graph` gave.")

    def run_init_ops(self, sess: Any, tags: Iterable[str], import_scope: str | None = None) -> None:
        meta, scope = self.get_meta_graph_def_from_tags(tags), import_scope or ""
        if name := _init_op_name(meta, (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY)):
            assets = meta.asset_file_def or _assets_in(meta, constants.ASSETS_KEY)
            sess.run(with_scope(name, scope), _asset_feeds(assets, self.export_dir, scope))

    def load(
        self, sess: Any, tags: Iterable[str], import_scope: str | None = None, **saver_kwargs: Any
    ) -> Any:
        tags = list(tags)
        if saver := self.load_graph(sess.graph, tags, import_scope, **saver_kwargs)[0]:
            self.restore_variables(sess, saver)
        self.run_init_ops(sess, tags, self._scope)
        return self.get_meta_graph_def_from_tags(tags)


def tagged_meta_graph(export_dir: Any, tags: Iterable[str]) -> Any:
    return SavedModelLoader(export_dir).get_meta_graph_def_from_tags(tags)


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Puts the graph that has exactly these tags into the session, ready to run."""
    return SavedModelLoader(export_dir).load(sess, tags, import_scope, **saver_kwargs)


def maybe_session_bundle_dir(export_dir: Any) -> bool:
    return os.path.exists(
        os.path.join(files.as_path(export_dir), constants.BUNDLE_META_GRAPH_FILENAME)
    )


def load_session_bundle_from_path(
    export_dir: Any, target: str = "", config: Any = None, meta_graph_def: Any = None
) -> tuple[Session, Any]:
    """A new session that holds the bundle's graph, ready to run, and the MetaGraphDef."""
    folder = files.as_path(export_dir)
    path = os.path.join(folder, constants.BUNDLE_META_GRAPH_FILENAME)
    if meta_graph_def is None and not os.path.exists(path):
        raise RuntimeError(f"Expected meta graph file missing {path}")
    meta = meta_graph_def or meta_graph.read_meta_graph_file(path)
    if constants.BUNDLE_GRAPH_KEY in meta.collection_def:
        meta.graph_def.ParseFromString(
            meta.collection_def[constants.BUNDLE_GRAPH_KEY].any_list.value[0].value
        )
    session = Session(target, Graph(), config)
    saver = import_meta_graph(meta, graph=session.graph)
    prefix = os.path.join(folder, constants.BUNDLE_NAME)
    if saver is not None:
        is_whole = os.path.exists(prefix) or os.path.exists(f"{prefix}.index")
        saver.restore(session, prefix if is_whole else f"{prefix}-?????-of-?????")
    if name := _init_op_name(meta, [constants.BUNDLE_INIT_OP_KEY]):
        # A bundle's AssetFile has the same fields as an AssetFileDef.
        session.run(name, _asset_feeds(_assets_in(meta, constants.BUNDLE_ASSETS_KEY), folder, ""))
    return session, meta
