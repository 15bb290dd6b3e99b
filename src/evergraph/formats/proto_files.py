"""Files that hold one protobuf message, in binary or as text: .pb, .pbtxt, .meta."""

import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from evergraph.formats import files, limits, protos, recognise
from evergraph.formats.text_files import wide_encoding

_NOT_STRUCTURE = re.compile(r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|#.*""")


def decode_text(data: bytes) -> str:
    """Text as any editor saves it: with a byte order mark or not, and with any line ends."""
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not valid {error.encoding} text") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def parse_text(text: str, cls: Any) -> Any:
    """A message from its text form; ValueError says where the text is wrong."""
    depth = 0
    for bracket in re.findall(r"[{}<>]", _NOT_STRUCTURE.sub("", text)):
        depth += 1 if bracket in "{<" else -1
        if depth > limits.MESSAGE_NESTING:
            raise ValueError(f"messages nest deeper than the limit of {limits.MESSAGE_NESTING}")
    try:
        return text_format.Merge(text, cls(), descriptor_pool=protos.POOL)
    except (text_format.Error, TypeError, OverflowError, DecodeError) as error:
        raise ValueError(str(error)[:300].rstrip(".")) from None


def looks_like_text(data: bytes) -> bool:
    return bool(wide_encoding(data)) or not re.search(
        rb"[\x00-\x08\x0e-\x19\x1b-\x1f]", data[:4096]
    )


def parse_message(data: bytes, cls: Any) -> Any:
    """A message from either form; ValueError if it is neither."""
    if not data:
        raise ValueError("it has no contents")
    if looks_like_text(data):
        return parse_text(decode_text(data), cls)
    try:
        return cls.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise ValueError("it is damaged, cut short, or another kind of file") from None


def read_bytes(path: str, limit: int = limits.MESSAGE_BYTES) -> bytes:
    with files.open_regular(path) as file, files.op_errors(path):
        if (size := files.size_of(file)) > limit:
            raise ValueError(f"its {size} bytes are past the limit of {limit}")
        file.seek(0)
        return file.read()


def read_message(path: Any, cls: Any) -> Any:
    """The message in a file. One that cannot be parsed is an OSError, as in TensorFlow."""
    path = files.as_path(path)
    try:
        return parse_message(read_bytes(path), cls)
    except ValueError as error:
        raise OSError(
            f"Cannot parse file {path} as a {cls.DESCRIPTOR.name}: {error}.{recognise.hint(path)}"
        ) from None


def to_text(message: Any) -> str:
    return text_format.MessageToString(message, as_utf8=False)


def write_message(path: Any, message: Any, as_text: bool = False) -> None:
    """Writes a message, atomically."""
    data = to_text(message).encode() if as_text else message.SerializeToString(deterministic=True)
    files.write_atomically(files.as_path(path), data)
