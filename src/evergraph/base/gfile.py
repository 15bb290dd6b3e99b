"""`tf.gfile` and `tf.io.gfile`, on the local file system, raising TensorFlow's errors."""

import contextlib
import errno
import fnmatch
import os
import re
import shutil
import stat as file_modes
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from evergraph.base import errors, releases
from evergraph.base.text import as_bytes, as_text

_ERROR_OF_ERRNO = {
    number: error
    for error, numbers in {
        errors.NotFoundError: (errno.ENOENT, errno.ENODEV, errno.ENXIO),
        errors.AlreadyExistsError: (errno.EEXIST,),
        errors.PermissionDeniedError: (errno.EACCES, errno.EPERM, errno.EROFS),
        errors.FailedPreconditionError: (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.EBUSY),
        errors.ResourceExhaustedError: (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE),
        errors.InvalidArgumentError: (errno.EINVAL, errno.ENAMETOOLONG),
    }.items()
    for number in numbers
}
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9.]*)://")
_WILDCARD = re.compile(r"[*?\[\\]")


def local_path(path: Any) -> str:
    """The local path that a string, bytes, Path or `file://` address names."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"Expected binary or unicode string, got {path!r}")
    text = os.fsdecode(path)
    scheme = _SCHEME.match(text)
    if scheme and scheme[1] != "file":
        raise errors.UnimplementedError.of(
            f"File system scheme '{scheme[1]}' not implemented (file: '{text}'). "
            "Evergraph reads local paths: copy or mount the files."
        )
    return text.removeprefix("file://")


@contextlib.contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turns an OSError into the error that TensorFlow raised for it."""
    try:
        yield
    except OSError as error:
        kind = _ERROR_OF_ERRNO.get(error.errno or 0, errors.UnknownError)
        raise kind.of(f"{error.filename or path}; {error.strerror or error}") from None


class _DecodableText(str):
    """Text for programs of the releases whose `read` gave bytes, which they then decoded."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.encode().decode(encoding, errors)


class GFile:
    """A file that is opened by its first read or write."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError.of(
                f"mode is not 'r' or 'w' or 'a' or 'r+' or 'w+' or 'a+': got {mode!r}"
            )
        self.name = os.fspath(name) if isinstance(name, os.PathLike) else name
        self.mode = mode
        self._reader: IO[bytes] | None = None
        self._writer: IO[bytes] | None = None

    def _reading(self) -> IO[bytes]:
        if self._reader is None:
            if "r" not in self.mode and "+" not in self.mode:
                raise errors.PermissionDeniedError.of(f"File isn't open for reading: {self.name}")
            with reporting(self.name):
                self._reader = open(local_path(self.name), "rb")  # noqa: SIM115
        self.flush()
        return self._reader

    def _writing(self) -> IO[bytes]:
        if self._writer is None:
            if "r" in self.mode and "+" not in self.mode:
                raise errors.PermissionDeniedError.of(f"File isn't open for writing: {self.name}")
            mode = "ab" if "a" in self.mode else "wb"
            with reporting(self.name):
                self._writer = open(local_path(self.name), mode)  # noqa: SIM115
        return self._writer

    def read(self, n: int = -1) -> Any:
        data = self._reading().read(n)
        if "b" in self.mode:
            return data
        try:
            text = data.decode()
        except UnicodeDecodeError:
            if releases.GFILE_READS_BYTES.accepted:
                return data
            raise
        return _DecodableText(text) if releases.GFILE_READS_BYTES.meant else text

    def readline(self) -> Any:
        line = self._reading().readline().replace(b"\r", b"")
        return line if "b" in self.mode else as_text(line)

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        is_buffer = isinstance(file_content, memoryview)
        with reporting(self.name):
            self._writing().write(file_content if is_buffer else as_bytes(file_content))

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        if (offset is None) == (position is None):
            raise TypeError("seek() takes either `offset` or, as it was first called, `position`")
        if whence not in (0, 1, 2):
            raise errors.InvalidArgumentError.of(f"Invalid whence argument: {whence}")
        with reporting(self.name):
            self._reading().seek(offset or position or 0, whence)

    def tell(self) -> int:
        can_read = "r" in self.mode or "+" in self.mode
        return (self._reading() if can_read else self._writing()).tell()

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        if self._writer is not None:
            with reporting(self.name):
                self._writer.flush()

    def close(self) -> None:
        files, self._reader, self._writer = (self._reader, self._writer), None, None
        with reporting(self.name):
            for file in filter(None, files):
                file.close()

    def __del__(self) -> None:
        if hasattr(self, "_writer"):
            self.close()

    def __enter__(self) -> "GFile":
        return self

    def __exit__(self, *raised: Any) -> None:
        self.close()

    def __iter__(self) -> "GFile":
        return self

    def __next__(self) -> Any:
        line = self.readline()
        if not line:
            raise StopIteration
        return line

    next = __next__


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def exists(path: Any) -> bool:
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    return os.path.isdir(local_path(path))


def stat(path: Any) -> FileStatistics:
    with reporting(path):
        found = os.stat(local_path(path))
    return FileStatistics(found.st_size, found.st_mtime_ns, file_modes.S_ISDIR(found.st_mode))


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern or a list of them, sorted. `*` matches a leading dot too."""
    if not isinstance(pattern, str | bytes | os.PathLike):
        return [path for each in pattern for path in glob(each)]
    pattern = local_path(pattern)
    if not pattern:
        return []
    folder = os.path.dirname(_WILDCARD.split(pattern, maxsplit=1)[0])
    parts = [part for part in pattern[len(folder) :].split("/") if part]
    paths = [folder or "."]
    with reporting(paths[0]):
        os.scandir(paths[0]).close()
    for part in parts:
        paths = [os.path.join(path, name) for path in paths for name in _matching(path, part)]
    return paths


def _matching(folder: str, pattern: str) -> list[str]:
    if not _WILDCARD.search(pattern):
        return [pattern] if os.path.lexists(os.path.join(folder, pattern)) else []
    # fnmatch has no backslash, and negates a set with "!".
    pattern = re.sub(r"\\(.)|\[\^", lambda m: f"[{m[1]}]" if m[1] else "[!", pattern)
    try:
        return sorted(fnmatch.filter(os.listdir(folder), pattern))
    except OSError:
        return []


def listdir(path: Any) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError.of(f"Could not find directory {local_path(path)}")
    with reporting(path):
        return sorted(os.listdir(local_path(path)))


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    top = local_path(top)
    try:
        names = listdir(top)
    except errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    folders: list[str] = []
    files: list[str] = []
    for name in names:
        (folders if isdir(os.path.join(top, name)) else files).append(name)
    if topdown:
        yield top, folders, files
    for name in folders:
        yield from walk(os.path.join(top, name), topdown, onerror)
    if not topdown:
        yield top, folders, files


def mkdir(path: Any) -> None:
    with reporting(path), contextlib.suppress(FileExistsError):
        os.mkdir(local_path(path))


def makedirs(path: Any) -> None:
    with reporting(path), contextlib.suppress(FileExistsError):
        os.makedirs(local_path(path) or ".")


def remove(path: Any) -> None:
    with reporting(path):
        os.remove(local_path(path))


def rmtree(path: Any) -> None:
    path = local_path(path)
    if not os.path.lexists(path):
        raise errors.NotFoundError.of(f"{path} not found")
    with reporting(path):
        if os.path.islink(path):
            os.remove(path)
        else:
            shutil.rmtree(path)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    with reporting(src), contextlib.suppress(shutil.SameFileError):
        shutil.copyfile(local_path(src), _destination(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    with reporting(src):
        os.replace(local_path(src), _destination(dst, overwrite))


def _destination(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError.of(f"file already exists: {local_path(path)}")
    return local_path(path)


# `tf.gfile` has the same functions under other names, and so do their parameters.


def Copy(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    copy(oldpath, newpath, overwrite)


def DeleteRecursively(dirname: Any) -> None:
    rmtree(dirname)


def Exists(filename: Any) -> bool:
    return exists(filename)


def Glob(filename: Any) -> list[str]:
    return glob(filename)


def IsDirectory(dirname: Any) -> bool:
    return isdir(dirname)


def ListDirectory(dirname: Any) -> list[str]:
    return listdir(dirname)


def MakeDirs(dirname: Any) -> None:
    makedirs(dirname)


def MkDir(dirname: Any) -> None:
    mkdir(dirname)


def Remove(filename: Any) -> None:
    remove(filename)


def Rename(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    rename(oldname, newname, overwrite)


def Stat(filename: Any) -> FileStatistics:
    return stat(filename)


def Walk(top: Any, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    return walk(top, in_order)


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with GFile(filename, "w") as file:
        file.write(file_content)


def atomic_write_string_to_file(filename: Any, contents: Any, overwrite: bool = True) -> None:
    draft = f"{local_path(filename)}.tmp{os.urandom(8).hex()}"
    try:
        write_string_to_file(draft, contents)
        rename(draft, filename, overwrite)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)
