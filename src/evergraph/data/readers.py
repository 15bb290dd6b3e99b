"""The datasets that read files."""

import os
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data import arguments, specs
from evergraph.data.arguments import count
from evergraph.data.dataset import Dataset, build
from evergraph.graph import Operation, Tensor, convert_to_tensor
from evergraph.ops.datasets import files

_RECORD = specs.TensorSpec([], dtypes.string)
_BUFFER_BYTES = 256 << 10


def _names(filenames: Any) -> Tensor:
    given = nest.map_structure(
        lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name, filenames
    )
    names = convert_to_tensor(given, name="filenames", preferred_dtype=dtypes.string)
    if names.dtype.base_dtype is not dtypes.string:
        raise TypeError("`filenames` must be a `tf.Tensor` or `tf.data.Dataset` of `tf.string`.")
    return ops.reshape(names, [-1], name="flat_filenames")


def _records(filenames: Any, read: Callable[[Tensor], Tensor], parallel_reads: Any) -> Tensor:
    if not isinstance(filenames, Dataset):
        if parallel_reads is None:
            return read(_names(filenames))
        filenames = Dataset.from_tensor_slices(_names(filenames))
    if filenames.output_types is not dtypes.string:
        raise TypeError("`filenames` must be a `tf.data.Dataset` of `tf.string` elements.")
    if filenames.output_shapes.rank not in (0, None):
        raise TypeError("`filenames` must be a `tf.data.Dataset` of scalar `tf.string` elements.")

    def read_one_file(name: Tensor) -> Dataset:
        return Dataset(read(name), _RECORD)

    if parallel_reads is None:
        return filenames.flat_map(read_one_file)._variant_tensor
    return filenames.interleave(read_one_file, parallel_reads)._variant_tensor


class _DelimitedRecords(Dataset):
    _definition: Any

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        def read(names: Tensor) -> Tensor:
            kind = arguments.text(compression_type, "compression_type")
            return self._definition(names, kind, count(buffer_size, "buffer_size", _BUFFER_BYTES))

        super().__init__(_records(filenames, read, num_parallel_reads), _RECORD)


class TFRecordDataset(_DelimitedRecords):
    """The records of TFRecord files, as strings."""

    _definition = files.TF_RECORD


class TextLineDataset(_DelimitedRecords):
    _definition = files.TEXT_LINE


class FixedLengthRecordDataset(Dataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        def read(names: Tensor) -> Tensor:
            return files.FIXED_LENGTH(
                names,
                count(header_bytes, "header_bytes", 0),
                count(record_bytes, "record_bytes"),
                count(footer_bytes, "footer_bytes", 0),
                count(buffer_size, "buffer_size", _BUFFER_BYTES),
                arguments.text(compression_type, "compression_type"),
            )

        super().__init__(_records(filenames, read, num_parallel_reads), _RECORD)


class CsvDataset(Dataset):
    """A column's default is a value, or a bare type if every record must have that column."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
    ) -> None:
        defaults = [
            ops.constant([], each) if isinstance(each, dtypes.DType) else convert_to_tensor(each)
            for each in record_defaults
        ]
        spec = tuple(specs.TensorSpec([], each.dtype) for each in defaults)
        variant = build(
            files.CSV,
            spec,
            _names(filenames),
            arguments.text(compression_type, "compression_type"),
            count(buffer_size, "buffer_size", _BUFFER_BYTES),
            arguments.flag(header, "header"),
            field_delim,
            arguments.flag(use_quote_delim, "use_quote_delim"),
            na_value,
            count(select_cols, "select_cols") if select_cols is not None else count([], "all"),
            defaults,
        )
        super().__init__(variant, spec)


class SqlDataset(Dataset):
    def __init__(
        self, driver_name: Any, data_source_name: Any, query: Any, output_types: Any
    ) -> None:
        spec = nest.map_structure(lambda each: each.with_shape([]), specs.from_legacy(output_types))
        super().__init__(build(files.SQL, spec, driver_name, data_source_name, query), spec)


class TFRecordWriter:
    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename = arguments.text(filename, "filename")
        self._compression_type = arguments.text(compression_type, "compression_type")

    def write(self, dataset: Dataset) -> Operation:
        spec = specs.get_structure(dataset)
        if not (isinstance(spec, specs.Spec) and _RECORD.is_compatible_with(spec)):
            raise TypeError(f"`dataset` must produce scalar `DT_STRING` tensors, not {spec}")
        return files.TO_TF_RECORD(dataset._variant_tensor, self._filename, self._compression_type)
