"""Event files, which TensorBoard reads."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from evergraph.base import errors
from evergraph.formats import files, protos, records


class EventFile:
    """Appends events to a new file in a folder. Each is in the file when `write` returns."""

    def __init__(self, folder: str, suffix: str = "", prefix: str = "events") -> None:
        now = time.time()
        name = f"{prefix}.out.tfevents.{int(now):010d}.{socket.gethostname()}{suffix}"
        self.path = os.path.join(folder, name)
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None
        with files.op_errors(self.path):
            self._open()

    def _open(self) -> BinaryIO:
        os.makedirs(files.folder_of(self.path), exist_ok=True)
        # Writers made in the same second share a name. Appending whole records loses nothing.
        self._file = file = open(self.path, "ab", buffering=0)  # noqa: SIM115
        if not files.size_of(file):
            _append(file, protos.Event(wall_time=time.time(), file_version="brain.Event:2"))
        return file

    def write(self, event: Any) -> None:
        with self._lock, files.op_errors(self.path):
            # Programs clear their log folder after they have made a writer.
            if self._file is not None and not os.path.exists(self.path):
                self._file.close()
                self._file = None
            _append(self._file or self._open(), event)

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
                self._file = None

    def __del__(self) -> None:
        self.close()


def _append(file: BinaryIO, event: Any) -> None:
    data = memoryview(records.frame(event.SerializeToString()))
    written = 0
    try:
        while written < len(data):
            written += file.write(data[written:])
    except OSError:
        # Half a record would hide every event written after the disk has room again.
        if written:
            file.truncate(file.tell() - written)
        raise


def summary_iterator(path: Any) -> Iterator[Any]:
    """Each Event in a file."""
    for number, record in enumerate(records.read_records(path)):
        try:
            event = protos.Event.FromString(record)
        except DecodeError:
            raise errors.DataLossError.of(f"Record {number} of {path} is not an Event.") from None
        yield event
