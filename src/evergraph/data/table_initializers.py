"""What fills a fixed lookup table: tensors, or the lines of a text file."""

import os
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    GraphKeys,
    Operation,
    Tensor,
    add_to_collection,
    convert_to_tensor,
    init_scope,
    is_tensor,
    name_scope,
)
from evergraph.ops.inputs import table_ops
from evergraph.ops.static import static_value


def lifted(value: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """A tensor outside any function or loop, since a table that is made there is filled once."""
    with init_scope():
        tensor = convert_to_tensor(value, dtype, name)
        known = None if tensor.op.block is None else static_value(tensor)
        return tensor if known is None else ops.constant(known, tensor.dtype, name=name)


class TextFileIndex:
    WHOLE_LINE = table_ops.WHOLE_LINE
    LINE_NUMBER = table_ops.LINE_NUMBER


class TableInitializerBase:
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))

    key_dtype = property(lambda self: self._key_dtype)
    value_dtype = property(lambda self: self._value_dtype)

    def initialize(self, table: Any) -> Operation:
        for role in ("key", "value"):
            own, wanted = (getattr(each, f"{role}_dtype") for each in (self, table))
            if own.base_dtype is not wanted:
                raise TypeError(f"Invalid {role} dtype, expected {wanted} but got {own}.")
        op = self._fill(table.resource_handle)
        add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
        return op

    def table_name(self) -> str | None:
        """Tables that would be filled alike are one table, under this name."""
        return None

    def _fill(self, handle: Any) -> Operation:
        raise NotImplementedError


class KeyValueTensorInitializer(TableInitializerBase):
    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = lifted(keys, key_dtype, "keys")
        self._values = lifted(values, value_dtype, "values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype.base_dtype, self._values.dtype.base_dtype)

    def _fill(self, handle: Any) -> Operation:
        with name_scope(self._name):
            for each in (self._keys, self._values):
                each.shape.with_rank(1).merge_with(self._keys.shape)
            return table_ops.IMPORT(handle, self._keys, self._values)


def _check_column(role: str, index: int, dtype: dtypes.DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"Invalid {role} index {index}.")
    if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
        wanted = "int64"
    elif index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
        wanted = "integer or string"
    else:
        return
    raise ValueError(f"Signature mismatch. {role.title()}s must be {wanted}, got {dtype}.")


class TextFileInitializer(TableInitializerBase):
    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        if not is_tensor(filename) and not filename:
            raise ValueError(f"Filename required for {name or 'a table'}.")
        super().__init__(key_dtype, value_dtype)
        _check_column("key", key_index, self.key_dtype)
        _check_column("value", value_index, self.value_dtype)
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"Invalid vocab_size {vocab_size}.")
        if len(delimiter) != 1:
            raise ValueError(f"delimiter should be only 1 char, not {delimiter!r}")
        self._filename = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        self._name = name or "text_file_init"
        sized = "" if vocab_size is None else f"_{vocab_size}"
        self._shared_name = f"hash_table_{self._filename}{sized}_{key_index}_{value_index}"
        self._attrs: dict[str, Any] = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
        }

    def table_name(self) -> str | None:
        if is_tensor(self._filename):
            return None
        types = self.key_dtype.name, self.value_dtype.name
        return "_".join([self._shared_name, *types, str(ord(self._attrs["delimiter"]))])

    def _fill(self, handle: Any) -> Operation:
        with name_scope(self._name):
            path = lifted(self._filename, dtypes.string, "asset_filepath")
            path.shape.with_rank(0)
            if path.op.type == "Const":
                add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
            return table_ops.INITIALIZE_FROM_FILE(handle, path, **self._attrs)


class TextFileStringTableInitializer(TextFileInitializer):
    def __init__(
        self,
        filename: Any,
        key_column_index: int = TextFileIndex.LINE_NUMBER,
        value_column_index: int = TextFileIndex.WHOLE_LINE,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_string_table_init",
    ) -> None:
        columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


class TextFileIdTableInitializer(TextFileInitializer):
    def __init__(
        self,
        filename: Any,
        key_column_index: int = TextFileIndex.WHOLE_LINE,
        value_column_index: int = TextFileIndex.LINE_NUMBER,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_id_table_init",
        key_dtype: Any = dtypes.string,
    ) -> None:
        columns = key_dtype, key_column_index, dtypes.int64, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)
