"""CSV lines, serialized tensors, and Examples in JSON."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.base.old_signatures import name_was_at
from evergraph.formats import protos, tensors
from evergraph.graph import Tensor, TensorLike, attr
from evergraph.ops.strings.common import each, elementwise_op, host_op, shown
from evergraph.ops.strings.converting import NUMBER_TYPES, number_reader, plain_numbers
from evergraph.ops.values import type_name

__all__ = ["decode_csv", "decode_json_example", "parse_tensor", "serialize_tensor"]

DECODE_CSV = host_op(
    "DecodeCSV(records: string, record_defaults: *OUT_TYPE) -> *OUT_TYPE",
    field_delim=attr.STRING(","),
    use_quote_delim=attr.BOOL(True),
    na_value=attr.STRING(""),
    select_cols=attr.INTS([]),
)
_FEW_RECORDS = 16
_QUOTED = re.compile(rb'"((?:[^"]|"")*)"')


@name_was_at(3)
def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Any = None,
) -> list[Tensor]:
    if select_cols is not None:
        if list(select_cols) != sorted(set(select_cols)) or min(select_cols, default=0) < 0:
            raise ValueError("select_cols is not strictly increasing, or has a negative value.")
        if len(select_cols) != len(record_defaults):
            raise ValueError("Length of select_cols and record_defaults do not match.")
    return DECODE_CSV(
        records,
        record_defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


@DECODE_CSV.shape
def _(records: Tensor, defaults: list[Tensor]) -> Any:
    for default in defaults:
        if default.dtype.base_dtype not in (*NUMBER_TYPES, dtypes.string):
            raise TypeError(f"A CSV column is float, int or string, not {default.dtype.name}")
        if (default.shape.with_rank_at_most(1).num_elements() or 0) > 1:
            raise ValueError(
                "Shape of a default must be a length-0 or length-1 vector, or a scalar"
            )
    return records.shape


def split_fields(line: bytes, delimiter: bytes, quotes: bool) -> list[bytes]:
    if len(delimiter) != 1:
        raise ValueError("field_delim should be only 1 char")
    line = line.strip(b"\r\n")
    if not (quotes and b'"' in line):
        return line.split(delimiter) if line else []
    fields, start = [], 0
    while start <= len(line):
        if line[start : start + 1] == b'"':
            match = _QUOTED.match(line, start)
            if not match or line[match.end() : match.end() + 1] not in (b"", delimiter):
                raise errors.InvalidArgumentError.of(
                    "Quoted field has to end with quote followed by delim or end, and a quote "
                    f"inside it has to be escaped by another quote: {shown(line)}"
                )
            field, end = match[1].replace(b'""', b'"'), match.end()
        else:
            end = line.find(delimiter, start) % (len(line) + 1)
            field = line[start:end]
            if b'"' in field:
                raise errors.InvalidArgumentError.of(
                    f"Unquoted fields cannot have quotes/CRLFs inside: {shown(line)}"
                )
        fields.append(field)
        start = end + 1
    return fields


def field_reader(
    column: int, default: Any, dtype: DType, na_value: bytes
) -> Callable[[bytes, Any], Any]:
    """Gives what reads one field. That also takes the record's number, for its errors."""
    convert = bytes if dtype is dtypes.string else number_reader(dtype)
    defaults, missing = default.reshape(-1).tolist(), (b"", na_value)

    def read(field: bytes, number: Any) -> Any:
        if field in missing:
            if defaults:
                return defaults[0]
            problem = f"is required but missing in record {number}".rstrip() + "!"
        else:
            try:
                return convert(field)
            except ValueError:
                where = f"in record {number}".rstrip()
                problem = f"{where} is not a valid {type_name(dtype)}: {shown(field)}"
        raise errors.InvalidArgumentError.of(f"Field {column} {problem}")

    return read


@DECODE_CSV.kernel
def _(
    records: np.ndarray,
    defaults: list[np.ndarray],
    *,
    OUT_TYPE: list[DType],
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: list[int],
) -> list[np.ndarray]:
    delimiter, missing = attr.encode(field_delim), attr.encode(na_value)
    rows = [split_fields(line, delimiter, use_quote_delim) for line in records.flat]
    if select_cols:
        rows = [[row[column] for column in select_cols if column < len(row)] for row in rows]
    for number, row in enumerate(rows):
        if len(row) != len(defaults):
            raise errors.InvalidArgumentError.of(
                f"Expect {len(defaults)} fields but have {len(row)} in record {number}"
            )
    columns = []
    for column, (default, dtype) in enumerate(zip(defaults, OUT_TYPE)):
        fields: list[bytes] = [row[column] for row in rows]
        values: Any = None
        if len(fields) > _FEW_RECORDS and b"" not in fields and missing not in fields:
            values = fields if dtype is dtypes.string else plain_numbers(fields, dtype)
        if values is None:
            read = field_reader(column, default, dtype, missing)
            values = list(map(read, fields, range(len(fields))))
        columns.append(np.asarray(values, dtype.as_numpy_dtype).reshape(records.shape))
    return columns


PARSE_TENSOR = host_op("ParseTensor(serialized: string) -> out_type")
SERIALIZE_TENSOR = host_op("SerializeTensor(tensor: T) -> serialized: string")
SERIALIZE_TENSOR.shape(lambda tensor: [])
DECODE_JSON = elementwise_op("DecodeJSONExample(json_examples: string) -> binary_examples: string")


def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    return PARSE_TENSOR(serialized, out_type=out_type, name=name)


def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    return SERIALIZE_TENSOR(tensor, name=name)


def decode_json_example(json_examples: Any, name: str | None = None) -> Tensor:
    return DECODE_JSON(json_examples, name=name)


@PARSE_TENSOR.kernel
def _(serialized: np.ndarray, *, out_type: DType) -> np.ndarray:
    try:
        proto = protos.TensorProto.FromString(serialized.item())
        found = dtypes.as_dtype(proto.dtype)
    except (DecodeError, TypeError):
        raise ValueError("Could not parse `serialized` as TensorProto") from None
    if found is not out_type:
        raise errors.InvalidArgumentError.of(
            f"Type mismatch between parsed tensor ({type_name(found)}) and dtype "
            f"({type_name(out_type)})"
        )
    return tensors.from_proto(proto)


@SERIALIZE_TENSOR.kernel
def _(array: np.ndarray, *, T: DType) -> bytes:
    if T is dtypes.string:
        return tensors.to_proto(array, T).SerializeToString()
    return protos.TensorProto(
        dtype=T.as_datatype_enum,
        tensor_shape=tensors.shape_to_proto(array.shape),
        tensor_content=tensors.to_stored(array, T).tobytes(),
    ).SerializeToString()


@DECODE_JSON.kernel
def _(texts: np.ndarray) -> np.ndarray:
    try:
        return each(lambda t: json_format.Parse(t, protos.Example()).SerializeToString(), texts)
    except json_format.ParseError as error:
        raise ValueError(f"Error while parsing JSON: {error}") from None
