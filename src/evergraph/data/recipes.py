"""Whole pipelines from files to batches of features."""

import collections
import csv
import gzip
import itertools
import os
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, gfile, nest
from evergraph.base.dtypes import DType
from evergraph.data import transformations
from evergraph.data.dataset import Dataset
from evergraph.data.readers import CsvDataset, TFRecordDataset
from evergraph.formats.text_files import lines_of

# Each holds all that those before it do.
_CSV_TYPES = dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64, dtypes.string


def _in_epochs(
    dataset: Dataset, epochs: Any, shuffle: bool, buffer_size: Any, seed: Any
) -> Dataset:
    if shuffle:
        dataset = dataset.shuffle(buffer_size, seed)
    return dataset if epochs == 1 else dataset.repeat(epochs)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Any = TFRecordDataset,
    label_key: Any = None,
    reader_args: Any = None,
    num_epochs: Any = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    if label_key is not None and label_key not in features:
        raise ValueError(
            f"The `label_key` provided ({label_key!r}) must be one of the `features` keys."
        )
    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    records = files.interleave(
        lambda name: reader(name, *reader_args or ()), reader_num_threads or 1
    )
    if isinstance(records.element_spec, tuple):
        records = records.map(lambda _key, record: record)
    records = _in_epochs(records, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    batches = records.batch(batch_size, drop_final_batch or num_epochs is None)
    parsed = batches.apply(transformations.parse_example_dataset(features, parser_num_threads))
    if label_key is not None:
        parsed = parsed.map(lambda columns: (columns, columns.pop(label_key)))
    return parsed.prefetch(prefetch_buffer_size)


def read_batch_features(
    file_pattern: Any,
    batch_size: Any,
    features: Any,
    reader: Any = TFRecordDataset,
    reader_args: Any = None,
    randomize_input: bool = True,
    num_epochs: Any = None,
    capacity: Any = 10000,
) -> Any:
    dataset = make_batched_features_dataset(
        file_pattern, batch_size, features, reader, None, reader_args, num_epochs, randomize_input,
        capacity,
    )  # fmt: skip
    return dataset.make_one_shot_iterator().get_next()


def _matching(file_pattern: Any) -> list[str]:
    if not (patterns := nest.flatten(file_pattern)):
        raise ValueError("File pattern is empty.")
    names = [name for pattern in patterns for name in sorted(gfile.glob(os.fspath(pattern)))]
    if not names:
        raise ValueError(f"No files match {file_pattern}.")
    return names


def _rows(name: str, compression: Any, delimiter: str, quotes: bool) -> Iterator[list[str]]:
    if compression not in (None, "", "GZIP"):
        raise ValueError(
            f"compression_type ({compression}) is not supported for probing columns. Give "
            "`column_names` and `column_defaults`."
        )
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    opener: Any = gzip.open if compression else open
    with opener(name, "rb") as file:
        lines = (line for each in lines_of(file, name) for line in each.splitlines(True))
        texts = (line.decode(errors="replace") for line in lines)
        yield from csv.reader(texts, delimiter=delimiter, quoting=quoting)


def _holds(dtype: DType, field: str) -> bool:
    try:
        number = int(field) if dtype.is_integer else float(field)
    except ValueError:
        return False
    return dtype is dtypes.float64 or not (number < dtype.min or number > dtype.max)


def _default_for(fields: list[str]) -> Any:
    fitting = (t for t in _CSV_TYPES[:-1] if fields and all(_holds(t, each) for each in fields))
    dtype = next(fitting, dtypes.string)
    return ops.constant(["" if dtype is dtypes.string else 0], dtype)


def _chosen_places(chosen: Any, names: list[str]) -> list[int]:
    places = set()
    for column in chosen:
        if column not in (range(len(names)) if isinstance(column, int) else names):
            raise ValueError(
                f"Value {column!r} specified in select_columns is not a valid column index or name."
            )
        places.add(column if isinstance(column, int) else names.index(column))
    if len(places) != len(chosen):
        raise ValueError("select_columns contains duplicate columns")
    return sorted(places)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Any = None,
    column_defaults: Any = None,
    label_name: Any = None,
    select_columns: Any = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: Any = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    num_parallel_reads: Any = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: Any = None,
    ignore_errors: bool = False,
) -> Dataset:
    paths = _matching(file_pattern)
    dialect = compression_type, field_delim, use_quote_delim
    if column_names is None:
        if not header:
            raise ValueError("Cannot infer column names without a header line.")
        column_names, *others = (next(_rows(path, *dialect), None) for path in paths)
        if column_names is None or any(each != column_names for each in others):
            raise ValueError("Files have different column names in the header row, or no header.")
    names = list(column_names)
    if len(set(names)) != len(names):
        raise ValueError(f"Cannot have duplicate column names. They are {names}.")
    places = None if select_columns is None else _chosen_places(select_columns, names)
    if column_defaults is None:
        bodies = (itertools.islice(_rows(path, *dialect), header, None) for path in paths)
        sample = list(
            itertools.islice(itertools.chain.from_iterable(bodies), num_rows_for_inference)
        )
        for number, row in enumerate(sample, 1):
            if len(row) != len(names):
                raise ValueError(
                    "Problem inferring types: CSV row has different number of fields than "
                    f"expected. Split at {field_delim!r}, row {number} is {row or 'blank'}, and "
                    f"the columns are {names}."
                )
        column_defaults = [
            _default_for([row[place] for row in sample if row[place] not in ("", na_value)])
            for place in places or range(len(names))
        ]
    names = names if places is None else [names[place] for place in places]
    if len(column_defaults) != len(names):
        raise ValueError("`column_defaults` must have one default for each selected column.")
    if label_name is not None and label_name not in names:
        raise ValueError("`label_name` provided must be one of the columns.")

    def read(path: Any) -> Dataset:
        rows = CsvDataset(
            path, column_defaults, compression_type, None, header, field_delim, use_quote_delim,
            na_value, places,
        )  # fmt: skip
        return rows.apply(transformations.ignore_errors()) if ignore_errors else rows

    def named(*columns: Any) -> Any:
        features = collections.OrderedDict(zip(names, columns))
        return features if label_name is None else (features, features.pop(label_name))

    files = Dataset.from_tensor_slices(paths)
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    rows = files.interleave(read, num_parallel_reads or 1)
    rows = _in_epochs(rows, num_epochs, shuffle, shuffle_buffer_size, shuffle_seed)
    return rows.batch(batch_size, num_epochs is None).map(named).prefetch(prefetch_buffer_size)
