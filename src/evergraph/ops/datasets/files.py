"""Datasets that read files, and the op that writes one."""

import contextlib
import operator
import os
import pathlib
import sqlite3
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import records
from evergraph.graph import Effect, OpDef, Operation
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets.columns import Column
from evergraph.ops.datasets.interleaving import Flattening
from evergraph.ops.datasets.iterators import whole_pass
from evergraph.ops.datasets.source import (
    Cursor,
    Element,
    Pass,
    Rows,
    Source,
    dataset_op,
    located,
    require,
    string_value,
)
from evergraph.ops.inputs import record_sources
from evergraph.ops.inputs.files import WINDOW_BITS
from evergraph.ops.parsing.records import field_reader, split_fields
from evergraph.ops.values import as_array

TEXT_LINE, TF_RECORD = (
    dataset_op(
        f"{kind}Dataset(filenames: string, #compression_type: string, #buffer_size: int64)", False
    )
    for kind in ("TextLine", "TFRecord")
)
_FIXED = (
    "filenames: string, #header_bytes: int64, #record_bytes: int64, #footer_bytes: int64, "
    "#buffer_size: int64"
)
FIXED_LENGTH = dataset_op(f"FixedLengthRecordDatasetV2({_FIXED}, #compression_type: string)", False)
_FIRST_FIXED_LENGTH = dataset_op(f"FixedLengthRecordDataset({_FIXED})", False)
CSV = dataset_op(
    "CSVDataset(filenames: string, #compression_type: string, #buffer_size: int64, #header: bool, "
    "#field_delim: string, #use_quote_delim: bool, #na_value: string, #select_cols: int64, "
    "record_defaults: *output_types)"
)
SQL = dataset_op("SqlDataset(#driver_name: string, #data_source_name: string, #query: string)")
TO_TF_RECORD = OpDef(
    "DatasetToTFRecord(input_dataset: variant, #filename: string, #compression_type: string)",
    effect=Effect.WAITS,
)

_second = operator.itemgetter(1)


def _compression(kind: bytes, buffer_size: int = 0) -> str:
    require(buffer_size >= 0, "`buffer_size` must be >= 0 (0 == default)")
    text = kind.decode(errors="replace")
    require(text in ("", *WINDOW_BITS), f'Unsupported compression_type "{text}": use GZIP or ZLIB.')
    return text


def _reading(names: np.ndarray, op: Operation, read: Callable[[str], Cursor]) -> Any:
    """Opens the records of each file in turn. A bad file ends with its error."""
    require(names.ndim <= 1, "`filenames` must be a scalar or a vector.")

    def of_file(run: Pass, name: bytes) -> Cursor:
        try:
            yield from read(run.context.checked_path(name))
        except errors.OpError as error:
            raise located(error, op) from None

    return lambda run: Flattening(run, (of_file(run, name) for name in names.flat))


def _one_string(record: bytes) -> Element:
    return (string_value(record),)


def _many_strings(found: list[bytes]) -> list[Column]:
    return [Column(stacked=np.fromiter(found, object, len(found)))]


def _strings(names: np.ndarray, op: Operation, read: Callable[[str], Cursor]) -> Source:
    return Source.of_rows(Rows(_reading(names, op, read), _one_string, _many_strings))


@TEXT_LINE.kernel
def _(names: np.ndarray, kind: bytes, buffer_size: int, *, op: Operation) -> Source:
    compression = _compression(kind, buffer_size)
    return _strings(names, op, lambda p: map(_second, record_sources.text_lines(p, 0, compression)))


@TF_RECORD.kernel
def _(names: np.ndarray, kind: bytes, buffer_size: int, *, op: Operation) -> Source:
    compression = _compression(kind, buffer_size)
    return _strings(names, op, lambda path: records.read_records(path, compression))


@FIXED_LENGTH.kernel
@_FIRST_FIXED_LENGTH.kernel
def _(
    names: np.ndarray,
    header: int,
    length: int,
    footer: int,
    buffer_size: int,
    kind: bytes = b"",
    *,
    op: Operation,
) -> Source:
    compression = _compression(kind, buffer_size)
    require(length > 0, "`record_bytes` must be > 0")
    require(header >= 0 and footer >= 0, "`header_bytes` and `footer_bytes` must be >= 0")

    def read(path: str) -> Cursor:
        if not compression and os.path.isfile(path):
            body = os.path.getsize(path) - header - footer
            require(
                body % length == 0,
                f"Excluding the header ({header} bytes) and footer ({footer} bytes), input file "
                f'"{path}" has body length {body} bytes, which is not an exact multiple of the '
                f"record length ({length} bytes).",
            )
        found = record_sources.fixed_length_records(path, length, header, footer, 0, compression)
        return map(_second, found)

    return _strings(names, op, read)


@CSV.kernel
def _(
    names: np.ndarray,
    kind: bytes,
    buffer_size: int,
    header: bool,
    delimiter: bytes,
    quotes: bool,
    missing: bytes,
    chosen: list[int],
    defaults: list[Any],
    *,
    op: Operation,
    output_types: list[DType],
) -> Source:
    compression = _compression(kind, buffer_size)
    require(len(delimiter) == 1, "field_delim should be only 1 char")
    require(len(chosen) in (0, len(defaults)), "select_cols should match output size")
    require(chosen == sorted(set(chosen)), "select_cols should be strictly increasing indices")
    require(min(chosen, default=0) >= 0, "select_cols should be non-negative indices")
    readers = [
        field_reader(place, default, dtype, missing)
        for place, (default, dtype) in enumerate(zip(defaults, output_types))
    ]

    def read(path: str) -> Cursor:
        lines = record_sources.csv_records(path, compression, delimiter, quotes)
        require(not header or next(lines, None), f"Can't read header of file {path}")
        return lines

    def parsed(record: tuple[str, int, bytes]) -> list[Any]:
        path, number, line = record
        try:
            fields = split_fields(line, delimiter, quotes) or [b""]
            fields = (
                [fields[place] for place in chosen if place < len(fields)] if chosen else fields
            )
            if len(fields) != len(readers):
                raise invalid(f"Expect {len(readers)} fields but have {len(fields)} in record")
            return [reader(field, "") for reader, field in zip(readers, fields)]
        except errors.OpError as error:
            where = f"{error.message} (line {number} of {path})"
            raise located(invalid(where), op) from None

    lines = _reading(names, op, read)
    return _tabular(lambda run: map(parsed, lines(run)), output_types)


def _tabular(opener: Callable[[Pass], Cursor], types: list[DType]) -> Source:
    """For rows of Python values."""

    def one(row: Any) -> Element:
        return list(map(as_array, row, types))

    return Source.of_rows(
        Rows(opener, one, lambda rows: [Column(stacked=x) for x in one(zip(*rows))])
    )


def _from_sql(value: Any, dtype: DType) -> Any:
    if dtype is not dtypes.string:
        return np.array(float(value) if isinstance(value, str) else value or 0).astype(
            dtype.as_numpy_dtype
        )
    return value if isinstance(value, bytes) else str("" if value is None else value).encode()


@SQL.kernel
def _(driver: bytes, name: bytes, query: bytes, *, output_types: list[DType]) -> Source:
    require(
        driver == b"sqlite",
        f"The database type, {driver.decode()}, is not supported by SqlDataset. Use 'sqlite'.",
    )

    def rows(run: Pass) -> Cursor:
        address = pathlib.Path(run.context.checked_path(name)).absolute().as_uri() + "?mode=ro"
        try:
            connection = sqlite3.connect(address, uri=True, check_same_thread=False)
            with contextlib.closing(connection):
                for row in connection.execute(query.decode()):
                    require(
                        len(row) == len(output_types),
                        f"The number of columns in query ({len(row)}) must match the number of "
                        f"elements in output_types ({len(output_types)}).",
                    )
                    yield list(map(_from_sql, row, output_types))
        except sqlite3.Error as error:
            raise errors.UnknownError.of(f"SQLite failed on {name.decode()}: {error}") from None

    return _tabular(rows, output_types)


@TO_TF_RECORD.kernel
def _(source: Source, name: bytes, kind: bytes, *, context: Context) -> tuple:
    writer = records.TFRecordWriter(context.checked_path(name), _compression(kind))
    with writer, whole_pass(source, context) as elements:
        for (record,) in elements:
            writer.write(record.item())
    return ()
