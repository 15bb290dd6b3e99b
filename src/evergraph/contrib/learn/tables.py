"""Small data sets from CSV files, and fetching a data set's files."""

import collections
import csv
import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import gfile
from evergraph.base.downloads import download
from evergraph.formats.proto_files import decode_text

Dataset = collections.namedtuple("Dataset", ["data", "target"])
Datasets = collections.namedtuple("Datasets", ["train", "validation", "test"])


def _rows(filename: Any) -> list[list[str]]:
    with gfile.GFile(filename, "rb") as file:
        return [row for row in csv.reader(io.StringIO(decode_text(file.read()))) if row]


def _split_columns(
    rows: Sequence[list[str]], target_dtype: Any, features_dtype: Any, target_column: int
) -> Dataset:
    targets = [row.pop(target_column) for row in rows]
    return Dataset(np.array(rows, features_dtype), np.array(targets, target_dtype))


def load_csv_with_header(
    filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    """The header starts with the numbers of rows and of features."""
    header, *rows = _rows(filename) or [[]]
    try:
        count, width = (int(size) for size in header[:2])
    except ValueError:
        raise ValueError(
            f"{filename} must start with its numbers of rows and features, but starts {header}"
        ) from None
    if len(rows) > count or any(len(row) != width + 1 for row in rows):
        raise ValueError(f"{filename} does not hold {count} rows of {width} features and a target")
    read = _split_columns(rows, target_dtype, features_dtype, target_column)
    # Rows that the header promises and the file lacks are zeros.
    table = Dataset(np.zeros((count, width), features_dtype), np.zeros(count, target_dtype))
    if rows:
        table.data[: len(rows)], table.target[: len(rows)] = read
    return table


def load_csv_without_header(
    filename: Any, target_dtype: Any, features_dtype: Any, target_column: int = -1
) -> Dataset:
    return _split_columns(_rows(filename), target_dtype, features_dtype, target_column)


def shrink_csv(filename: str, ratio: int) -> None:
    """Writes every `ratio`th row to `NAME_small.csv`."""
    stem, extension = os.path.splitext(filename)
    with gfile.GFile(f"{stem}_small{extension}", "w") as file:
        csv.writer(file).writerows(_rows(filename)[::ratio])


def load_iris(data_path: str | None = None) -> Dataset:
    if data_path is not None:
        return load_csv_with_header(data_path, int, float)
    try:
        from sklearn import datasets
    except ImportError:
        raise ImportError("load_iris needs scikit-learn, or a CSV file as data_path") from None
    return Dataset(*datasets.load_iris(return_X_y=True))


def load_boston(data_path: str | None = None) -> Dataset:
    if data_path is None:
        raise ValueError("Evergraph does not ship the Boston data: pass its CSV file as data_path")
    return load_csv_with_header(data_path, float, float)


def maybe_download(filename: str, work_directory: Any, source_url: str) -> str:
    gfile.makedirs(work_directory)
    path = os.path.join(work_directory, filename)
    if not gfile.exists(path):
        download(source_url, gfile.local_path(path))
        print("Successfully downloaded", filename, gfile.stat(path).length, "bytes.")
    return path
