"""Works out which of TensorFlow's formats a path holds, from its contents rather than its name."""

import os
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from evergraph.base import errors
from evergraph.formats import files, limits, proto_files, protos, recognise, records
from evergraph.formats.checkpoint_state import latest_checkpoint, parse_state
from evergraph.formats.checkpoints import checkpoint_exists


@dataclass
class Found:
    """`kind` is checkpoint, graph, meta_graph, saved_model, keras, records or events."""

    kind: str
    path: str
    message: Any = None
    compression: str = ""


def _is_graph(graph: Any) -> bool:
    return bool(graph.node) and all(node.name and node.op for node in graph.node)


_MESSAGES = [
    ("graph", protos.GraphDef, _is_graph),
    ("meta_graph", protos.MetaGraphDef, lambda meta: _is_graph(meta.graph_def)),
    ("saved_model", protos.SavedModel, lambda model: bool(model.meta_graphs)),
]


def identify(path: Any) -> Found:
    path = files.as_path(path)
    if os.path.exists(f"{path}.index"):
        return Found("checkpoint", path)
    if os.path.isdir(path):
        return _in_folder(path)
    if not os.path.exists(path):
        if checkpoint_exists(path):
            return Found("checkpoint", path)
        raise errors.NotFoundError.of(
            f"{path}; No such file or checkpoint.{recognise.checkpoint_hint(path)}"
        )
    if recognise.is_hdf5(path):
        return Found("keras", path)
    prefix = recognise.prefix_of(path)
    if prefix and not path.endswith(".meta") and os.path.exists(f"{prefix}.index"):
        return Found("checkpoint", prefix)
    if (compression := records.compression_of(path)) is not None:
        kind = "events" if _holds_events(path, compression) else "records"
        return Found(kind, path, compression=compression)
    with files.open_regular(path) as file:
        file.seek(max(0, files.size_of(file) - 8))
        if file.read(8) == recognise.TABLE_MAGIC:
            return Found("checkpoint", path)
    return _from_message(path)


def _holds_events(path: str, compression: str) -> bool:
    try:
        first = next(records.read_records(path, compression), b"")
        return protos.Event.FromString(first).file_version.startswith("brain.Event")
    except DecodeError:
        return False


def _from_message(path: str) -> Found:
    reasons = []
    try:
        data = proto_files.read_bytes(path)
    except ValueError as error:
        raise errors.DataLossError.of(
            f"{path} is no checkpoint or record file, and {error}."
        ) from None
    for kind, cls, is_plausible in _MESSAGES:
        try:
            message = proto_files.parse_message(data, cls)
        except ValueError as error:
            reasons.append(str(error))
            continue
        if is_plausible(message):
            return Found(kind, path, message)
    if len(data) <= limits.STATE_FILE_BYTES and _is_state(data):
        return _latest(*os.path.split(path))
    # Each wrong guess at a text file fails on its first field; the right one gets further.
    reason = next((each for each in reasons if "has no field named" not in each), None)
    raise errors.DataLossError.of(
        f"{path} is not a checkpoint, graph, SavedModel, TFRecord or event file."
        + (
            recognise.checkpoint_hint(path)
            or (f" Read as a graph: {reason or reasons[0]}." if reasons else "")
        )
    )


def _is_state(data: bytes) -> bool:
    try:
        return bool(parse_state(data).model_checkpoint_path)
    except ValueError:
        return False


def _latest(folder: str, state_name: str) -> Found:
    if prefix := latest_checkpoint(folder, state_name):
        return Found("checkpoint", prefix)
    raise errors.NotFoundError.of(
        f"{os.path.join(folder, state_name)} names no checkpoint that is there."
        + recognise.checkpoint_hint(folder or ".")
    )


def _in_folder(folder: str) -> Found:
    with files.op_errors(folder):
        names = sorted(n for n in os.listdir(folder) if os.path.isfile(os.path.join(folder, n)))
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if name in names:
            return _from_message(os.path.join(folder, name))
    if "checkpoint" in names:
        return _latest(folder, "checkpoint")
    candidates = [n for n in names if n.endswith(".index")] or [
        n
        for n in names
        if "tfevents" in n or n.endswith((".pb", ".pbtxt", ".meta", ".h5", ".hdf5"))
    ]
    if len(candidates) == 1:
        return identify(os.path.join(folder, candidates[0]))
    raise errors.NotFoundError.of(
        f"{folder} holds no SavedModel and no `checkpoint` file, so name one of its files"
        + (f": {', '.join(candidates[:10])}." if candidates else ".")
    )


def variables_prefix(found: Found) -> str | None:
    """The checkpoint that is, or goes with, what was found."""
    if found.kind == "checkpoint":
        return found.path
    if found.kind == "saved_model":
        prefix = os.path.join(os.path.dirname(found.path), "variables", "variables")
    elif found.kind == "meta_graph" and found.path.endswith(".meta"):
        prefix = found.path.removesuffix(".meta")
    else:
        return None
    options = prefix, f"{prefix}-?????-of-?????"
    return next((each for each in options if checkpoint_exists(each)), None)
