"""Writing files so that a crash leaves the old contents or the new, and TensorFlow's I/O errors."""

import contextlib
import errno
import os
import re
import socket
import stat
import uuid
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from evergraph.base import errors
from evergraph.base.text import path_to_str

_ERROR_OF_ERRNO: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), errors.PermissionDeniedError),
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY), errors.FailedPreconditionError),
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG), errors.InvalidArgumentError),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM),
        errors.ResourceExhaustedError,
    ),
}
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_STAGED_HERE = re.compile(rf"\.evergraph-{_HOST}-(\d{{1,9}})-\w+\.tmp")


def as_path(path: Any) -> str:
    """A local path, from text, bytes or a path object."""
    path = path_to_str(path)
    if not isinstance(path, str | bytes):
        raise TypeError(f"Expected binary or unicode string, got {path!r}")
    path = os.fsdecode(path).removeprefix("file://")
    if "\0" in path:
        raise errors.InvalidArgumentError.of(f"The path {path!r} holds a NUL character.")
    if scheme := re.match(r"([a-z][a-z0-9]+)://", path):
        raise errors.UnimplementedError.of(
            f"File system scheme '{scheme[1]}' not implemented (file: '{path}'). "
            "Copy the files to a local folder, or mount them."
        )
    return path


@contextlib.contextmanager
def op_errors(path: str) -> Iterator[None]:
    """Turns an OSError into the OpError that TensorFlow raised for it."""
    try:
        yield
    except OSError as error:
        cls = _ERROR_OF_ERRNO.get(error.errno, errors.UnknownError)
        raise cls.of(f"{path}; {error.strerror or error}") from None


def open_regular(path: str) -> BinaryIO:
    """Opens a file for random access. A pipe is refused, since opening one waits for ever."""
    with op_errors(path):
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
            raise errors.FailedPreconditionError.of(f"{path}; Not a regular file")
        return open(path, "rb")


def size_of(file: BinaryIO) -> int:
    return file.seek(0, os.SEEK_END)


def folder_of(path: str) -> str:
    return os.path.dirname(path) or "."


def sync_folder(folder: str) -> None:
    """Makes the renames done in a folder durable, where the file system can."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)


def staged_name(path: str) -> str:
    """A fresh hidden name beside `path`, which no pattern for checkpoints matches."""
    name = f".evergraph-{_HOST}-{os.getpid()}-{uuid.uuid4().hex}.tmp"
    return os.path.join(os.path.dirname(path), name)


def is_abandoned(pid: int) -> bool:
    if os.name != "posix":
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


def sweep(folder: str) -> None:
    """Removes what killed processes of this host had staged in a folder."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if (match := _STAGED_HERE.fullmatch(name)) and is_abandoned(int(match[1])):
                remove(os.path.join(folder, name))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def publish(staged: str, path: str) -> None:
    os.replace(staged, path)
    sync_folder(folder_of(path))


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, whole and synced, when the block ends well."""
    staged = staged_name(path)
    with op_errors(path):
        try:
            with open(staged, "xb") as file:
                yield file
                sync(file)
            publish(staged, path)
        finally:
            remove(staged)


def write_atomically(path: str, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)
