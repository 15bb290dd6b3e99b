"""The `checkpoint` file, which lists a folder's checkpoints and names the latest."""

import ntpath
import os
import re
from collections.abc import Sequence
from typing import Any

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.formats import files, limits, proto_files, protos, recognise
from evergraph.formats.checkpoints import checkpoint_exists


def state_path(folder: Any, latest_filename: str | None = None) -> str:
    return os.path.join(files.as_path(folder), latest_filename or "checkpoint")


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """A CheckpointState. Relative paths are rewritten to count from a relative `save_dir`."""
    folder, latest = files.as_path(save_dir), files.as_path(model_checkpoint_path)
    paths = [files.as_path(path) for path in all_model_checkpoint_paths or []]
    if not paths or paths[-1] != latest:
        paths.append(latest)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(
            "Checkpoint timestamps, if provided, must match checkpoint paths (got paths "
            f"{paths} and timestamps {all_model_checkpoint_timestamps})"
        )
    if not os.path.isabs(folder):
        paths = [p if os.path.isabs(p) else os.path.relpath(p, folder or ".") for p in paths]
    return protos.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
    *,
    save_relative_paths: bool = False,
) -> None:
    path = state_path(save_dir, latest_filename)
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    if save_relative_paths:
        paths = state.all_model_checkpoint_paths
        folder = files.folder_of(path)
        paths[:] = [os.path.relpath(p, folder) if os.path.isabs(p) else p for p in paths]
        state.model_checkpoint_path = paths[-1]
    if path == state.model_checkpoint_path:
        raise RuntimeError(
            f"Save path '{path}' conflicts with path used for checkpoint state. Use another."
        )
    proto_files.write_message(path, state, as_text=True)


def _is_checkpoint(prefix: str) -> bool:
    try:
        return (
            not os.path.isdir(prefix)
            and checkpoint_exists(prefix)
            or (os.path.exists(f"{prefix}.index"))
        )
    except errors.OpError:  # A path on a file system that is not this machine's.
        return False


def _locate(folder: str, written: str) -> str:
    """Where a listed checkpoint is. A folder that was moved holds it under its last name."""
    path = written if "://" in written else os.path.join(folder, written)
    beside = os.path.join(folder, ntpath.basename(written))
    return beside if not _is_checkpoint(path) and _is_checkpoint(beside) else path


def parse_state(data: bytes) -> Any:
    """The CheckpointState in a file's bytes; ValueError if there is none."""
    text = proto_files.decode_text(data)
    # A typed Windows path has single backslashes. A written one has none but in these escapes.
    lines = [
        line.replace("\\", "\\\\")
        if "\\" in re.sub(r"""\\([\\'"]|[23][0-7]{2})""", "", line)
        else line
        for line in text.split("\n")
    ]
    return proto_files.parse_text("\n".join(lines), protos.CheckpointState)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """A folder's CheckpointState, with paths that can be opened; None if it has no sound one."""
    folder, path = files.as_path(checkpoint_dir), state_path(checkpoint_dir, latest_filename)
    if not os.path.exists(path):
        return None
    try:
        state = parse_state(proto_files.read_bytes(path, limits.STATE_FILE_BYTES))
    except (ValueError, errors.OpError) as error:
        notice(f"{path} is ignored, since it cannot be read: {error}.{recognise.hint(path)}")
        return None
    written = state.model_checkpoint_path
    if not written:
        raise ValueError(f"Invalid checkpoint state loaded from {folder}: {path} names none.")
    state.model_checkpoint_path = found = _locate(folder, written)
    if found != os.path.join(folder, written) and _is_checkpoint(found):
        notice(f"{path} names {written}, which is not there; using {found}.")
    paths = state.all_model_checkpoint_paths
    paths[:] = [_locate(folder, each) for each in paths]
    return state


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint last saved in a folder, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if _is_checkpoint(state.model_checkpoint_path):
        return state.model_checkpoint_path
    notice(f"Couldn't match files for checkpoint {state.model_checkpoint_path}")
    return None
