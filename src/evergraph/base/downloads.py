"""Fetches a file that a program asks for by address, and opens what came without trusting it."""

import hashlib
import os
import pickle
import shutil
import tarfile
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

_SILENCE_SECONDS = 60


def file_hash(path: str, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def download(url: str, path: str, expected: str | None = None, algorithm: str = "sha256") -> None:
    """The file appears whole, and with the `expected` hash, or not at all."""
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        with (
            open(partial, "wb") as file,
            urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as response,
        ):
            shutil.copyfileobj(response, file)
            announced = response.headers.get("Content-Length")
            if announced is not None and file.tell() < int(announced):
                raise OSError(f"only {file.tell()} of {announced} bytes arrived")
        if expected and (found := file_hash(partial, algorithm)) != expected.lower():
            raise ValueError(
                f"The file at {url} has the {algorithm} hash {found}, not {expected}. It was "
                "damaged on the way or has changed, so it was not kept."
            )
        os.replace(partial, path)
    except OSError as error:
        raise OSError(
            f"Could not download {url}: {error}. Fetch it another way and save it as {path}."
        ) from error
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def extract_tar(path: str, folder: str) -> None:
    """Unpacks files, folders and links, none of which may lead out of `folder`."""
    root = os.path.join(os.path.realpath(folder), "")

    # tarfile's own filter is absent before Python 3.10.12 and 3.11.4; Debian 12 has 3.11.2.
    def checked(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in tar:
            places = [os.path.join(root, member.name)]
            if is_link := member.issym() or member.islnk():
                start = os.path.dirname(places[0]) if member.issym() else root
                places.append(os.path.join(start, member.linkname))
            inside = all((os.path.realpath(each) + os.sep).startswith(root) for each in places)
            if not (inside and (is_link or member.isfile() or member.isdir())):
                raise ValueError(f"{path} holds {member.name!r}, which is not a file in {folder}.")
            member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
            yield member

    with tarfile.open(path) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(root, checked(tar))


class _ArrayUnpickler(pickle.Unpickler):
    _ALLOWED = {
        "ndarray": np.ndarray,
        "dtype": np.dtype,
        "_reconstruct": np.empty(0).__reduce__()[0],
        "_frombuffer": np.empty(1).__reduce_ex__(5)[0],
        "scalar": np.int8().__reduce__()[0],
    }

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return str.encode
        if module.split(".")[0] == "numpy" and name in self._ALLOWED:
            return self._ALLOWED[name]
        raise pickle.UnpicklingError(
            f"The file asks to run {module}.{name}, but a data set may hold only arrays, numbers, "
            "text and their containers."
        )


def unpickle_data(file: Any, encoding: str) -> Any:
    """As `pickle.load`, but the file cannot run code."""
    return _ArrayUnpickler(file, encoding=encoding).load()
