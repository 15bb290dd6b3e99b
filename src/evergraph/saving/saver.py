"""Saver: writes a graph's variables to checkpoints, and reads them back."""

import contextlib
import numbers
import os
import re
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from evergraph.base import errors, logging, releases
from evergraph.formats import checkpoint_state, checkpoints, files, protos, recognise
from evergraph.formats.checkpoint_base import CheckpointReader
from evergraph.graph import Graph, GraphKeys, get_collection, get_default_graph
from evergraph.saving import meta_graph, restore_checks, saveables
from evergraph.saving.object_checkpoints import keys_by_name
from evergraph.saving.saver_builder import BaseSaverBuilder
from evergraph.session import Session

_LIKELY_CAUSE = {
    errors.NotFoundError: "a Variable name or other graph key that is missing from the checkpoint",
    errors.InvalidArgumentError: "a mismatch between the current graph and the graph from the "
    "checkpoint",
}


class Saver:
    """Saves and restores variables. A save is atomic, and a failed restore changes nothing."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = protos.SaverDef.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if defer_build and var_list:
            raise ValueError(
                "If `var_list` is provided then build cannot be deferred. Either set "
                "defer_build=False or var_list=None."
            )
        self.saver_def = saver_def
        self._var_list = var_list
        self._reshape = reshape
        self._sharded = sharded
        self._max_to_keep = max_to_keep
        self._keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self._name = name
        self._restore_sequentially = restore_sequentially
        self._builder = builder
        self._allow_empty = allow_empty
        self._write_version = write_version
        self._pad_step_number = pad_step_number
        self._save_relative_paths = save_relative_paths
        self._filename = filename
        self._is_built = self._is_empty = False
        self._last_checkpoints: list[tuple[str, float]] = []
        self._renamed_savers: dict[tuple[tuple[str, str], ...], Saver] = {}
        if not defer_build:
            self.build()

    def build(self) -> None:
        if self._is_built:
            return
        if not self.saver_def:
            if self._var_list is None:
                self._var_list = get_collection(GraphKeys.GLOBAL_VARIABLES)
                self._var_list += get_collection(GraphKeys.SAVEABLE_OBJECTS)
            if isinstance(self._var_list, filter | map):  # Python 2 made lists of these.
                self._var_list = list(self._var_list)
            if hasattr(self._var_list, "__len__") and not len(self._var_list):
                if not self._allow_empty:
                    raise ValueError(
                        "No variables to save. Make the Saver after the variables, in their graph."
                    )
                self._is_built = self._is_empty = True
                return
            self.saver_def = (self._builder or BaseSaverBuilder(self._write_version)).build(
                self._var_list,
                reshape=self._reshape,
                sharded=self._sharded,
                max_to_keep=self._max_to_keep,
                keep_checkpoint_every_n_hours=self._keep_checkpoint_every_n_hours,
                name=self._name,
                restore_sequentially=self._restore_sequentially,
                filename=self._filename,
            )
        elif self._name:
            self.saver_def = _renamed(self.saver_def, lambda name: f"{self._name}/{name}")
        if not isinstance(self.saver_def, protos.SaverDef):
            raise ValueError(f"saver_def must be a saver_pb2.SaverDef: {self.saver_def}")
        for field in ("save_tensor_name", "restore_op_name"):
            if not getattr(self.saver_def, field):
                raise ValueError(f"saver_def must specify the {field}: {self.saver_def}")
        self._write_version = self.saver_def.version
        self._next_checkpoint_time = time.time() + self._seconds_between_kept
        self._is_built = True

    @property
    def _seconds_between_kept(self) -> float:
        return self.saver_def.keep_checkpoint_every_n_hours * 3600

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        if export_scope is None:
            return self.saver_def
        prefix = export_scope.rstrip("/") + "/"
        if not all(getattr(self.saver_def, field).startswith(prefix) for field in _NAME_FIELDS):
            return None
        return _renamed(self.saver_def, lambda name: name.removeprefix(prefix))

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> "Saver":
        return Saver(saver_def=saver_def, name=import_scope)

    @property
    def last_checkpoints(self) -> list[str]:
        """The checkpoints that this Saver has not yet deleted, oldest first."""
        return [prefix for prefix, _ in self._last_checkpoints]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        # An infinite time makes each of them one of those that are kept for good.
        self._last_checkpoints = [(prefix, np.inf) for prefix in last_checkpoints]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Any) -> None:
        self._last_checkpoints = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        self._last_checkpoints = [
            (prefix, mtime)
            for prefix in checkpoint_paths
            for mtime in checkpoints.get_checkpoint_mtimes([prefix])
        ]

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Writes a checkpoint and returns its prefix, which `restore` takes."""
        if not self._is_built:
            raise RuntimeError("`build()` should be called before save if defer_build==True")
        if not hasattr(sess, "run"):
            raise TypeError(f"'sess' must be a Session; {sess}")
        prefix = files.as_path(save_path)
        latest_filename = latest_filename or "checkpoint"
        if os.path.dirname(latest_filename):
            raise ValueError("'latest_filename' must not contain path components")
        if global_step is not None:
            step = _step_number(sess, global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        elif os.path.basename(prefix) == latest_filename and not self._sharded:
            raise ValueError(
                f"'latest_filename' collides with 'save_path': '{latest_filename}' and '{prefix}'"
            )
        folder = os.path.dirname(prefix)

        def write_graph() -> None:
            if write_meta_graph:
                with sess.graph.as_default():
                    self.export_meta_graph(
                        checkpoints.meta_graph_path(prefix, meta_graph_suffix),
                        strip_default_attrs=strip_default_attrs,
                        save_debug_info=save_debug_info,
                    )

        if self._is_empty:
            write_graph()
            return None
        try:
            feed = {self.saver_def.filename_tensor_name: os.fsencode(prefix)}
            written = os.fsdecode(sess.run(self.saver_def.save_tensor_name, feed))
        except (errors.NotFoundError, errors.FailedPreconditionError):
            if os.path.isdir(folder or "."):
                raise
            raise ValueError(f"Parent directory of {prefix} doesn't exist, can't save.") from None
        # The state file names a checkpoint only once its .meta is there too. But the weights are
        # what cannot be made again, so they are listed even if the graph cannot be written.
        try:
            write_graph()
        finally:
            if write_state:
                self._record(written, folder, latest_filename, meta_graph_suffix)
        return written

    def _record(self, prefix: str, folder: str, latest_filename: str, meta_suffix: str) -> None:
        """Lists a new checkpoint in the state file, and only then deletes the oldest."""
        kept, dropped = self._last_checkpoints, []
        if most := self.saver_def.max_to_keep:
            same = os.path.abspath(prefix + ".index")
            kept = [each for each in kept if os.path.abspath(each[0] + ".index") != same]
            kept.append((prefix, time.time()))
            if len(kept) > max(most, 1):
                dropped.append(kept.pop(0))
        checkpoint_state.update_checkpoint_state(
            folder,
            prefix,
            [each for each, _ in kept],
            latest_filename,
            save_relative_paths=self._save_relative_paths,
        )
        self._last_checkpoints = kept
        for old, saved_at in dropped:
            if saved_at > self._next_checkpoint_time:
                self._next_checkpoint_time += self._seconds_between_kept
            elif os.path.realpath(old + ".index") != os.path.realpath(prefix + ".index"):
                try:
                    checkpoints.remove_checkpoint(old, self.saver_def.version, meta_suffix)
                except errors.OpError as error:
                    logging.warning("Could not delete an old checkpoint: %s", error)

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Any = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        return meta_graph.export_meta_graph(
            filename,
            graph=get_default_graph(),
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
            save_debug_info=save_debug_info,
        )

    def restore(self, sess: Any, save_path: Any) -> None:
        """Sets the variables from a checkpoint. They need not be initialized first."""
        if self._is_empty:
            return
        if not self._is_built:
            raise RuntimeError("`build()` should be called before restore if defer_build==True")
        if save_path is None:
            raise ValueError(
                "Can't load save_path when it is None. tf.train.latest_checkpoint gives None for a "
                "folder with no checkpoint."
            )
        prefix = files.as_path(save_path)
        if not checkpoints.checkpoint_exists(prefix):
            message = f"The passed save_path is not a valid checkpoint: {prefix}."
            message += recognise.checkpoint_hint(prefix)
            has_folder = os.path.isdir(files.folder_of(prefix))
            if releases.MISSING_CHECKPOINT_IS_NOT_FOUND.meant or not has_folder:
                raise errors.NotFoundError.of(message)
            raise ValueError(message)
        logging.info("Restoring parameters from %s", prefix)
        with _explained(), checkpoints.shared_reader(prefix) as reader:
            saver_def = self._saver_for(reader, sess).saver_def
            restore_op = sess.graph.as_operation(saver_def.restore_op_name)
            filename = sess.graph.as_graph_element(saver_def.filename_tensor_name)
            large = restore_checks.check_restore(reader, restore_op, filename)
            loaded = _loaded_in_place(sess, reader, large)
            sess.run(restore_op, {filename: os.fsencode(prefix), **loaded})

    def _saver_for(self, reader: CheckpointReader, sess: Any) -> "Saver":
        """This Saver, or one that uses an object-based checkpoint's keys, or asks for less.

        A variable that may be absent, and is, gets its initial value.
        """
        if self._var_list is None:
            return self
        keys, named = keys_by_name(reader), self._var_list
        listed = named.values() if isinstance(named, dict) else named
        if not keys and not any(hasattr(each, "_may_be_absent") for each in listed):
            return self
        named = named if isinstance(named, dict) else saveables.op_list_to_dict(named)
        if all(map(reader.has_tensor, named)):
            return self
        keys = keys or {name: name for name in named if reader.has_tensor(name)}
        absent = [named[name] for name in named.keys() - keys.keys()]
        if len(absent) == len(named) or not all(hasattr(x, "_may_be_absent") for x in absent):
            return self
        sess.run([each.initializer for each in absent])
        renaming = tuple((name, keys[name]) for name in named if name in keys)
        if renaming not in self._renamed_savers:
            with sess.graph.as_default():
                renamed = {key: named[name] for name, key in renaming}
                self._renamed_savers[renaming] = Saver(renamed, reshape=self._reshape)
        return self._renamed_savers[renaming]


_NAME_FIELDS = ("filename_tensor_name", "save_tensor_name", "restore_op_name")


def _renamed(saver_def: Any, rename: Any) -> Any:
    copy = protos.SaverDef.FromString(saver_def.SerializeToString())
    for field in _NAME_FIELDS:
        setattr(copy, field, rename(getattr(copy, field)).replace("//", "/"))
    return copy


def _loaded_in_place(session: Any, reader: CheckpointReader, reads: list[Any]) -> dict[Any, Any]:
    """Reads large tensors straight into their variables. Fed, they are not read a second time."""
    loaded = {}
    for read in reads if isinstance(session, Session) else ():
        with session.memory_of(read.variable) as memory:
            if memory is not None:
                reader.read_into(read.name, read.spec, memory)
                loaded[read.tensor] = memory
    return loaded


def _step_number(session: Any, step: Any) -> int:
    if not isinstance(step, numbers.Integral | np.ndarray):
        step = session.run(step)
    return int(np.asarray(step).item())


@contextlib.contextmanager
def _explained() -> Any:
    try:
        yield
    except (errors.NotFoundError, errors.InvalidArgumentError) as error:
        error.message = (
            "Restoring from checkpoint failed. This is most likely due to "
            f"{_LIKELY_CAUSE[type(error)]}.\n\n{error.message}"
        )
        raise


meta_graph.register_proto_function(
    GraphKeys.SAVERS, protos.SaverDef, meta_graph.own_proto, Saver.from_proto
)


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Rebuilds the graph and its collections. Gives a Saver for its variables, if it has any."""
    return saver_for(
        *meta_graph.import_into(meta_graph_or_file, clear_devices, import_scope, **kwargs),
        kwargs.get("graph"),
    )


def _cudnn_saver_def(graph_def: Any) -> Any:
    """Only a saver that the graph holds knows the keys of a cuDNN layer's gates."""
    names = {node.name for node in graph_def.node}
    for node in graph_def.node:
        scope = node.name.rpartition("/")[0]
        ends = [f"{scope}/{end}" for end in ("Const", "control_dependency", "restore_all")]
        if node.op.startswith("CudnnRNNCanonicalToParams") and names.issuperset(ends):
            return protos.SaverDef(
                filename_tensor_name=f"{ends[0]}:0", save_tensor_name=f"{ends[1]}:0",
                restore_op_name=ends[2], max_to_keep=5, version=protos.SaverDef.V2,
            )  # fmt: skip
    return None


def saver_for(meta: Any, scope: str, graph: Graph | None = None) -> Saver | None:
    with (graph or get_default_graph()).as_default() as graph:
        if meta.HasField("saver_def"):
            return Saver(saver_def=meta.saver_def, name=scope or None)
        if own := _cudnn_saver_def(meta.graph_def):
            return Saver(saver_def=own, name=scope or None)
        saved = GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS
        pattern = re.escape(scope) if scope else None
        return Saver() if any(graph.get_collection(key, pattern) for key in saved) else None
