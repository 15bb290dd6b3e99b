"""tf.keras.utils: helpers for arrays, batches and cached files."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from evergraph.base import downloads


def to_categorical(y: Any, num_classes: Any = None, dtype: Any = "float32") -> np.ndarray:
    labels = np.array(y, int)
    labels = labels[..., 0] if labels.ndim > 1 and labels.shape[-1] == 1 else labels
    rows = np.zeros((*labels.shape, num_classes or labels.max() + 1), dtype)
    np.put_along_axis(rows, labels[..., None], 1, -1)
    return rows


def normalize(x: Any, axis: int = -1, order: Any = 2) -> np.ndarray:
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)


class Sequence:
    """Batches by index. Subclasses define `__getitem__` and `__len__`."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def on_epoch_end(self) -> None:
        """Called after each pass."""

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


def _extract(path: str, archive_format: Any) -> None:
    kinds = ("tar", "zip") if archive_format == "auto" else archive_format or ()
    if "tar" in kinds and tarfile.is_tarfile(path):
        downloads.extract_tar(path, os.path.dirname(path))
    elif "zip" in kinds and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(os.path.dirname(path))


def cache_folder(cache_subdir: str = "datasets", cache_dir: Any = None) -> str:
    home = cache_dir or os.environ.get("KERAS_HOME") or "~/.keras"
    return os.path.join(os.path.expanduser(home), cache_subdir)


def get_file(
    fname: str, origin: str, untar: bool = False, md5_hash: str | None = None,
    file_hash: str | None = None, cache_subdir: str = "datasets", hash_algorithm: str = "auto",
    extract: bool = False, archive_format: Any = "auto", cache_dir: Any = None,
) -> str:  # fmt: skip
    """The path of a cached file, which is fetched if it is absent or has the wrong hash."""
    target = os.path.join(cache_folder(cache_subdir, cache_dir), fname)
    path, expected = f"{target}.tar.gz" if untar else target, file_hash or md5_hash
    if untar and os.path.exists(target):
        return target
    if hash_algorithm == "auto":
        hash_algorithm = "sha256" if len(expected or "") == 64 else "md5"
    if not os.path.exists(path) or (
        expected and downloads.file_hash(path, hash_algorithm) != expected.lower()
    ):
        print("Downloading data from", origin)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        downloads.download(origin, path, expected, hash_algorithm)
    if untar:
        try:
            _extract(path, "tar")
        except BaseException:
            shutil.rmtree(target, ignore_errors=True)  # The next call would take it for whole.
            raise
    elif extract:
        _extract(path, archive_format)
    return target
