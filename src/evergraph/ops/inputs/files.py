"""Ops on whole files, and on raw bytes."""

import os
import zlib
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors, gfile
from evergraph.base.dtypes import DType
from evergraph.base.old_signatures import renamed
from evergraph.formats import files
from evergraph.graph import Effect, OpDef, Operation, Tensor, TensorLike, attr
from evergraph.ops.context import Context

__all__ = ["decode_compressed", "decode_raw", "matching_files", "read_file", "write_file"]

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}

READ_FILE = OpDef("ReadFile(filename: string) -> string", effect=Effect.STATE, on_host=True)
WRITE_FILE = OpDef("WriteFile(filename: string, contents: string)", effect=Effect.STATE)
MATCHING_FILES = OpDef(
    "MatchingFiles(pattern: string) -> string", effect=Effect.STATE, on_host=True
)
DECODE_RAW = OpDef(
    "DecodeRaw(bytes: string) -> out_type",
    on_host=True,
    out_type=attr.one_of(
        *(each for each in dtypes.ALL if each.kind in "fiucb" and each is not dtypes.bfloat16)
    ),
    little_endian=attr.BOOL(True),
)
DECODE_COMPRESSED = OpDef(
    "DecodeCompressed(bytes: string) -> string",
    on_host=True,
    compression_type=attr.one_of("", *WINDOW_BITS)(""),
)
for _each in (READ_FILE, MATCHING_FILES, DECODE_RAW, DECODE_COMPRESSED):
    _each.no_gradient()


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's whole contents, as a string."""
    return READ_FILE(filename, name=name)


def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> Operation:
    return WRITE_FILE(filename, contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    return MATCHING_FILES(pattern, name=name)


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: TensorLike | None = None,
) -> Tensor:
    """Each string's bytes, read as a vector of numbers of the type `out_type`."""
    data = renamed("input_bytes", input_bytes, "bytes", bytes)
    if out_type is None:
        raise ValueError("decode_raw() missing 1 positional argument: 'out_type'")
    return DECODE_RAW(data, out_type=out_type, little_endian=little_endian, name=name)


def decode_compressed(
    bytes: TensorLike, compression_type: str = "", name: str | None = None
) -> Tensor:
    return DECODE_COMPRESSED(bytes, compression_type=compression_type, name=name)


def _one(value: np.ndarray, name: str) -> bytes:
    if value.ndim:
        raise errors.InvalidArgumentError.of(
            f"Input {name} tensor must be scalar, but had shape: {list(value.shape)}"
        )
    return value.item()


def contents_of(path: str) -> bytes:
    with files.op_errors(path), open(files.as_path(path), "rb", buffering=0) as file:
        return file.read()


READ_FILE.shape(lambda filename: filename.shape.with_rank(0))


@READ_FILE.kernel
def _(filename: np.ndarray, *, context: Context) -> bytes:
    return contents_of(context.checked_path(_one(filename, "filename")))


@WRITE_FILE.shape
def _(filename: Tensor, contents: Tensor) -> None:
    filename.shape.with_rank(0)
    contents.shape.with_rank(0)


@WRITE_FILE.kernel
def _(filename: np.ndarray, contents: np.ndarray, *, context: Context) -> tuple:
    path = files.as_path(context.checked_path(_one(filename, "filename")))
    data = _one(contents, "contents")
    with files.op_errors(path):
        os.makedirs(files.folder_of(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
    return ()


@MATCHING_FILES.shape
def _(pattern: Tensor) -> Any:
    pattern.shape.with_rank_at_most(1)
    return [None]


@MATCHING_FILES.kernel
def _(patterns: np.ndarray, *, context: Context) -> list[bytes]:
    found = [path for each in patterns.flat for path in gfile.glob(context.checked_path(each))]
    for path in found:
        context.checked_path(path)
    return sorted(map(os.fsencode, found))


DECODE_RAW.shape(lambda data: data.shape.concatenate([None]))


@DECODE_RAW.kernel
def _(data: np.ndarray, *, out_type: DType, little_endian: bool) -> np.ndarray:
    strings = data.reshape(-1).tolist()
    length = len(strings[0]) if strings else 0
    for index, each in enumerate(strings):
        if len(each) != length:
            raise errors.InvalidArgumentError.of(
                "DecodeRaw requires input strings to all be the same size, but element "
                f"{index} has size {len(each)} != {length}"
            )
    stored = np.dtype(out_type.as_numpy_dtype).newbyteorder("<" if little_endian else ">")
    if length % stored.itemsize:
        raise errors.InvalidArgumentError.of(
            f"Input to DecodeRaw has length {length} that is not a multiple of {stored.itemsize}, "
            f"the size of {out_type.name}. Decode with the type that the bytes were written in."
        )
    raw = bytearray().join(strings)
    is_bool = stored.kind == "b"
    numbers = np.frombuffer(raw, np.uint8) != 0 if is_bool else np.frombuffer(raw, stored)
    return numbers.reshape(*data.shape, length // stored.itemsize)


DECODE_COMPRESSED.shape(lambda data: data.shape)


@DECODE_COMPRESSED.kernel
def _(data: np.ndarray, *, compression_type: str) -> np.ndarray:
    if not compression_type:
        return data
    try:
        plain = [zlib.decompress(each, WINDOW_BITS[compression_type]) for each in data.flat]
    except zlib.error as error:
        raise errors.DataLossError.of(f"inflate() failed: {error}") from None
    return np.array(plain, object).reshape(data.shape)
