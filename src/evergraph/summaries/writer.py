"""FileWriter, which puts summaries and graphs in event files for TensorBoard."""

import os
import threading
import time
import warnings
from typing import Any

from evergraph.formats import files, proto_files, protos
from evergraph.formats.events import EventFile
from evergraph.graph import Graph, get_default_graph
from evergraph.saving import meta_graph


class FileWriter:
    """Writes summaries and graphs to an event file in `logdir`, for TensorBoard.

    Writes each event at once, which meets any `max_queue` and `flush_secs`. For the same reason
    there is no buffer for writers on one `session` to share.
    """

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir = files.as_path(logdir)
        self._suffix = filename_suffix or ""
        self._file: EventFile | None = EventFile(self._logdir, self._suffix)
        self._described_tags: set[str] = set()
        self._run_tags: set[str] = set()
        if graph is not None or graph_def is not None:
            source, written = _graph_and_def(graph, graph_def)
            self._add(graph_def=written.SerializeToString())
            self.add_meta_graph(meta_graph.export_meta_graph(graph=source, graph_def=written))

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        if (file := self._file) is None:
            warnings.warn(
                "Attempting to use a closed FileWriter: the event is dropped. Call reopen() first.",
                stacklevel=2,
            )
        else:
            file.write(event)

    def _add(self, step: Any = None, **contents: Any) -> None:
        step = None if step is None else int(step.item() if hasattr(step, "item") else step)
        self.add_event(protos.Event(wall_time=time.time(), step=step, **contents))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        # Through bytes, so that TensorBoard's own Summary class is as good as ours.
        if hasattr(summary, "SerializeToString"):
            summary = summary.SerializeToString()
        elif getattr(summary, "dtype", None) == "O" and getattr(summary, "ndim", None) == 0:
            summary = summary.item()
        if not isinstance(summary, bytes):
            raise TypeError(
                f"add_summary takes a Summary, or the bytes that running a summary op gives, not "
                f"{summary!r}."
            )
        summary = protos.Summary.FromString(summary)
        for value in summary.value:
            # TensorBoard reads a tag's metadata only from its first value.
            if value.tag in self._described_tags:
                value.ClearField("metadata")
            self._described_tags.add(value.tag)
        self._add(global_step, summary=summary)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=session_log)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        self._add(global_step, graph_def=_graph_and_def(graph, graph_def)[1].SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        if not isinstance(meta_graph_def, protos.MetaGraphDef):
            raise TypeError(f"meta_graph_def must be type MetaGraphDef, saw {type(meta_graph_def)}")
        self._add(global_step, meta_graph_def=meta_graph_def.SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        if tag in self._run_tags:
            raise ValueError(f"The provided tag was already used for this event type: {tag!r}")
        self._run_tags.add(tag)
        tagged = {"tag": tag, "run_metadata": run_metadata.SerializeToString()}
        self._add(global_step, tagged_run_metadata=tagged)

    def flush(self) -> None:
        """Every event is in the file already."""

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def reopen(self) -> None:
        if self._file is None:
            self._file = EventFile(self._logdir, self._suffix)

    def __enter__(self) -> "FileWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class EventsWriter:
    """The writer under TensorFlow's FileWriter, which some loggers use directly."""

    def __init__(self, file_prefix: Any) -> None:
        folder, prefix = os.path.split(files.as_path(file_prefix))
        self._file = EventFile(folder, prefix=prefix)

    def FileName(self) -> bytes:
        return os.fsencode(self._file.path)

    def WriteEvent(self, event: Any) -> None:
        self._file.write(event)

    def Flush(self) -> None:
        """Every event is in the file already."""

    def Close(self) -> None:
        self._file.close()


def _graph_and_def(graph: Any, graph_def: Any) -> tuple[Graph, Any]:
    """Either argument may hold either kind, since their order changed in an early release."""
    if graph is not None and graph_def is not None:
        raise ValueError("Please pass only graph, or graph_def (deprecated), but not both.")
    given = graph_def if graph is None else graph
    if isinstance(given, Graph):
        return given, given.as_graph_def(add_shapes=True)
    if isinstance(given, protos.GraphDef):
        return Graph(), given
    raise TypeError(
        "The passed graph must be an instance of `Graph` or the deprecated `GraphDef`, not "
        f"{type(given).__name__}."
    )


class FileWriterCache:
    """One FileWriter for each folder, shared by hooks."""

    _cache: dict[str, FileWriter] = {}
    _lock = threading.RLock()

    @staticmethod
    def get(logdir: Any) -> FileWriter:
        logdir = files.as_path(logdir)
        with FileWriterCache._lock:
            if logdir not in FileWriterCache._cache:
                FileWriterCache._cache[logdir] = FileWriter(logdir, get_default_graph())
            return FileWriterCache._cache[logdir]

    @staticmethod
    def clear() -> None:
        with FileWriterCache._lock:
            while FileWriterCache._cache:
                FileWriterCache._cache.popitem()[1].close()


def visualize_embeddings(summary_writer: Any, config: Any) -> None:
    """Puts a ProjectorConfig where TensorBoard's projector looks for it."""
    is_writer = hasattr(summary_writer, "get_logdir")
    folder = summary_writer.get_logdir() if is_writer else files.as_path(summary_writer)
    proto_files.write_message(os.path.join(folder, "projector_config.pbtxt"), config, as_text=True)
