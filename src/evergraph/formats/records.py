"""TFRecord files, plain or compressed, and the `tf.python_io` interface to them."""

import io
import os
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.formats import files, limits, recognise
from evergraph.formats.coding import masked_crc

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_BUFFER_BYTES = 256 << 10
_PIECE_BYTES = 16 << 20
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


class TFRecordOptions:
    """How a TFRecord file is compressed. The settings after the type are zlib's."""

    compression_type_map = {1: "ZLIB", 2: "GZIP", 0: ""}

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """ "GZIP", "ZLIB" or "", for options, a TFRecordCompressionType, a name or None."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        if isinstance(options, bytes):
            options = options.decode(errors="replace")
        if not options:
            return ""
        for number, name in cls.compression_type_map.items():
            if options in (number, name):
                return name
        raise ValueError(f'Not a valid compression_type: "{options}". Give "GZIP", "ZLIB" or "".')


def frame(record: bytes) -> bytes:
    """A record as it lies in a file."""
    length = len(record).to_bytes(8, "little")
    return b"".join(
        (length, _CHECKSUM.pack(masked_crc(length)), record, _CHECKSUM.pack(masked_crc(record)))
    )


class TFRecordWriter:
    """Writes records to a new file."""

    _file: BinaryIO | None = None

    def __init__(self, path: Any, options: Any = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(options)
        self._path = files.as_path(path)
        self._lock = threading.Lock()
        self._flush_mode = options.flush_mode
        self._compressor = None
        if kind := options.get_compression_type_string(options):
            self._compressor = zlib.compressobj(
                _given(options.compression_level, zlib.Z_DEFAULT_COMPRESSION),
                _given(options.compression_method, zlib.DEFLATED),
                _given(options.window_bits, _WINDOW_BITS[kind]),
                _given(options.mem_level, 9),
                _given(options.compression_strategy, zlib.Z_DEFAULT_STRATEGY),
            )
        with files.op_errors(self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115

    def _open_file(self) -> BinaryIO:
        if self._file is None:
            raise errors.FailedPreconditionError.of(
                f"Writer not initialized or previously closed: {self._path}"
            )
        return self._file

    def write(self, record: bytes | str) -> None:
        # Python 2 programs write `str`.
        record = record.encode() if isinstance(record, str) else record
        if not isinstance(record, bytes | bytearray | memoryview):
            raise TypeError(f"expected bytes, {type(record).__name__} found")
        data = frame(bytes(record))
        with self._lock, files.op_errors(self._path):
            file = self._open_file()
            if self._compressor:
                data = self._compressor.compress(data)
                if self._flush_mode not in (None, zlib.Z_NO_FLUSH, zlib.Z_FINISH):
                    data += self._compressor.flush(self._flush_mode)
            file.write(data)

    def flush(self) -> None:
        with self._lock, files.op_errors(self._path):
            file = self._open_file()
            if self._compressor:
                file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            file.flush()

    def close(self) -> None:
        if self._file is None:
            return
        with self._lock, files.op_errors(self._path):
            file, self._file = self._file, None
            with file:
                if self._compressor:
                    file.write(self._compressor.flush())

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Many programs never close their writer.
        self.close()


def _given(value: int | None, default: int) -> int:
    return default if value is None else value


class Inflater(io.RawIOBase):
    """The contents of one zlib or gzip stream, or of several in a row, in bounded pieces."""

    def __init__(self, file: BinaryIO, path: str, window_bits: int) -> None:
        self._file, self._path, self._window_bits = file, path, window_bits
        self._stream: Any = None
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = self._pending or self._file.read(_BUFFER_BYTES)
            if self._stream is None:
                if not data:
                    return 0
                self._stream = zlib.decompressobj(self._window_bits)
            piece = self._stream.decompress(data, len(buffer))
            self._pending = self._stream.unconsumed_tail
            if self._stream.eof:
                self._pending, self._stream = self._stream.unused_data, None
            elif not data and not piece:
                notice(f"{self._path} ends before its compressed stream does: it may be cut short.")
                return 0
            if piece:
                buffer[: len(piece)] = piece
                return len(piece)


def compression_of(path: str) -> str | None:
    """How a TFRecord file is compressed, judged by its first record; None if it is no such file."""
    with files.open_regular(path) as file:
        head = file.read(4096)
    if recognise.starts_a_record(head):
        return ""
    for kind, window_bits in _WINDOW_BITS.items():
        try:
            if recognise.starts_a_record(zlib.decompressobj(window_bits).decompress(head, 12)):
                return kind
        except zlib.error:
            continue
    return None


def _hint(path: str, asked: str) -> str:
    actual = compression_of(path) if os.path.isfile(path) else asked
    if actual is None:
        return recognise.hint(path)
    if actual == asked:
        return ""
    state = f"compressed with {actual}" if actual else "not compressed"
    return f" The file is {state}: give compression_type={actual!r}."


def _read_large(stream: Any, length: int) -> bytes:
    """Reads in pieces, so that a length that lies allocates no more than the file holds."""
    pieces = []
    while length and (piece := stream.read(min(length, _PIECE_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def read_records(path: Any, options: Any = None) -> Iterator[bytes]:
    """Each record of a file, checked. `options` is anything that names a compression type."""
    kind = TFRecordOptions.get_compression_type_string(options)
    path = files.as_path(path)

    def damaged(what: str) -> errors.OpError:
        return errors.DataLossError.of(f"{what} in {path}.{_hint(path, kind)}")

    with files.op_errors(path), open(path, "rb", _BUFFER_BYTES) as file:
        stream: Any = file
        if kind:
            bits = _given(getattr(options, "window_bits", None), _WINDOW_BITS[kind])
            stream = io.BufferedReader(Inflater(file, path, bits))
        offset = 0
        try:
            while len(header := stream.read(12)) == 12:
                length, checksum = _HEADER.unpack(header)
                if masked_crc(header[:8]) != checksum:
                    raise damaged(f"corrupted record at {offset}")
                if length > limits.MESSAGE_BYTES:
                    raise damaged(f"record size too large ({length} bytes) at {offset}")
                small = length <= _PIECE_BYTES
                record = stream.read(length) if small else _read_large(stream, length)
                if len(footer := stream.read(4)) < 4:
                    raise damaged(f"truncated record at {offset}")
                if masked_crc(record) != _CHECKSUM.unpack(footer)[0]:
                    raise damaged(f"corrupted record at {offset + 12}")
                yield record
                offset += length + 16
        except zlib.error as error:
            reason = re.sub(r"Error (-?\d+) while decompressing data", r"error \1", str(error))
            raise damaged(f"inflate() failed with {reason}, after record byte {offset}") from None
        if header:
            # TensorFlow takes a cut-off header for the end of the file.
            notice(f"{path} is cut short: {len(header)} bytes follow its last whole record.")


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    return read_records(path, options)
