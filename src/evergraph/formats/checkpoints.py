"""Finds, opens and removes checkpoints of either version."""

import contextlib
import glob
import os
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from evergraph.base import errors
from evergraph.formats import files, protos, recognise
from evergraph.formats.bundle_reader import BundleReader
from evergraph.formats.bundle_writer import data_files
from evergraph.formats.checkpoint_base import CheckpointReader
from evergraph.formats.checkpoint_v1 import V1Reader


def v1_files(pattern: str) -> list[str]:
    """The files that a V1 path names: itself, or the matches of a pattern for its shards."""
    if os.path.exists(pattern):
        return [pattern]
    if shards := re.fullmatch(r"(.*)(-\?{5}-of-[\d?]{5})", pattern, re.DOTALL):
        pattern = glob.escape(shards[1]) + shards[2]
    return [] if os.path.basename(pattern) in ("", ".") else sorted(glob.glob(pattern))


def _main_files(prefix: str) -> list[str]:
    return [f"{prefix}.index"] if os.path.exists(f"{prefix}.index") else v1_files(prefix)


def files_of(prefix: str) -> list[str]:
    """The files that opening this checkpoint may read."""
    return _main_files(prefix) + data_files(prefix)


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bool(_main_files(files.as_path(checkpoint_prefix)))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """When each checkpoint was written, leaving out those that are not there."""
    found = (_main_files(files.as_path(prefix)) for prefix in checkpoint_prefixes)
    return [os.stat(paths[0]).st_mtime for paths in found if paths]


def open_checkpoint(filepattern: Any) -> CheckpointReader:
    """Opens the V2 checkpoint with this prefix, or the V1 checkpoint in these files."""
    path = files.as_path(filepattern)
    if os.path.exists(f"{path}.index"):
        return BundleReader(path)
    if os.path.isdir(path):
        raise errors.DataLossError.of(
            f"Unable to open table file {path}: Is a directory.{recognise.checkpoint_hint(path)}"
        )
    if paths := v1_files(path):
        return V1Reader(path, paths)
    failure, hint = "Unsuccessful TensorSliceReader constructor", recognise.checkpoint_hint(path)
    if os.path.isdir(files.folder_of(path)):
        raise errors.NotFoundError.of(
            f"{failure}: Failed to find any matching files for {path}.{hint}"
        )
    raise errors.InvalidArgumentError.of(
        f"{failure}: Failed to get matching files on {path}.{hint}"
    )


_shared: dict[tuple[int, str], CheckpointReader] = {}


@contextlib.contextmanager
def shared_reader(path: str) -> Iterator[CheckpointReader]:
    """Opens a checkpoint. Until the block ends, this thread gets the same reader for that path.

    So all the ops of one restore read the same files, even if they are replaced or deleted.
    """
    key = threading.get_ident(), path
    if key in _shared:
        yield _shared[key]
        return
    with open_checkpoint(path) as reader:
        _shared[key] = reader
        try:
            yield reader
        finally:
            del _shared[key]


def meta_graph_path(prefix: str, suffix: str = "meta") -> str:
    return re.sub(r"-[\d?]{5}-of-\d{5}$", "", prefix) + "." + suffix


def remove_checkpoint(
    checkpoint_prefix: Any,
    checkpoint_format_version: int = protos.SaverDef.V2,
    meta_graph_suffix: str = "meta",
) -> None:
    prefix = files.as_path(checkpoint_prefix)
    if checkpoint_format_version == protos.SaverDef.V2:
        # The index goes first, so that no half-deleted checkpoint looks whole.
        paths = [f"{prefix}.index", *data_files(prefix)]
    else:
        paths = v1_files(prefix)
    for path in [*paths, meta_graph_path(prefix, meta_graph_suffix)]:
        with files.op_errors(path):
            files.remove(path)
