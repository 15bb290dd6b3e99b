"""Datasets that join consecutive elements, or take them apart."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.interleaving import Flattening
from evergraph.ops.datasets.source import (
    STRUCTURE,
    BadElement,
    Cursor,
    Element,
    Pass,
    Rows,
    Source,
    Stage,
    dataset_op,
    located,
    of_elements,
    require,
    scalars,
    stacked,
)
from evergraph.ops.sparse.converting import boxed
from evergraph.ops.values import from_numpy, split_rows, to_numpy

_SIZED = "input_dataset: variant, #batch_size: int64"
_PADDED = f"{_SIZED}, #padded_shapes: N*int64, padding_values: *Toutput_types"
_SHAPES = {"output_shapes": STRUCTURE["output_shapes"]}
BATCH = dataset_op(
    f"BatchDatasetV2({_SIZED}, #drop_remainder: bool)", parallel_copy=attr.BOOL(False)
)
PADDED_BATCH = dataset_op(
    f"PaddedBatchDatasetV2({_PADDED}, #drop_remainder: bool)",
    False,
    parallel_copy=attr.BOOL(False),
    **_SHAPES,
)
_FIRST_BATCH = dataset_op(f"BatchDataset({_SIZED})")
_FIRST_PADDED_BATCH = dataset_op(f"PaddedBatchDataset({_PADDED})", False, **_SHAPES)
DENSE_TO_SPARSE_BATCH = dataset_op(f"DenseToSparseBatchDataset({_SIZED}, #row_shape: int64)")
UNBATCH = dataset_op("UnbatchDataset(input_dataset: variant)")
WINDOW = dataset_op(
    "WindowDataset(input_dataset: variant, #size: int64, #shift: int64, #stride: int64, "
    "#drop_remainder: bool)"
)
SLIDING_WINDOW = dataset_op(
    "SlidingWindowDataset(input_dataset: variant, #window_size: int64, #window_shift: int64, "
    "#window_stride: int64)"
)


class _Batching(Stage):
    def __init__(self, items: Cursor, size: int, only_whole: bool) -> None:
        self._items, self._size, self._least = items, size, size if only_whole else 1

    def __next__(self) -> list[Any]:
        items = list(itertools.islice(self._items, self._size))
        if len(items) < self._size:
            self._items = iter(())
        if len(items) < self._least:
            raise StopIteration
        return items


def _blaming(op: Operation, join: Callable[[Any], Element]) -> Callable[[Any], Element]:
    def joined(items: Any) -> Element:
        try:
            return join(items)
        except BadElement as error:
            raise located(invalid(str(error)), op) from None

    return joined


def _grouped(source: Source, rows: Rows, op: Operation, size: int, only_whole: bool) -> Source:
    scalars(batch_size=size, drop_remainder=only_whole)
    require(size > 0, "Batch size must be greater than zero.")
    join = _blaming(op, rows.many)

    def start(run: Pass) -> Cursor:
        batches = map(join, _Batching(rows.open(run), size, only_whole))
        return Ahead(run, batches, max(1, rows.ahead // size)) if rows.ahead else batches

    count = source.size // size if only_whole else -(-source.size // size)
    return Source(start, source.size if source.size < 0 else count, None, source.is_slow)


@BATCH.kernel
@_FIRST_BATCH.kernel
def batched(source: Source, size: int, only_whole: bool = False, *, op: Operation) -> Source:
    return _grouped(source, source.rows, op, size, only_whole)


def _padded(column: Any, shape: list[int], padding: np.ndarray, dtype: DType) -> Any:
    arrays = list(map(to_numpy, column))
    if odd := {array.ndim for array in arrays} - {len(shape)}:
        raise BadElement(
            "All elements in a batch must have the same rank as the padded shape: expected rank "
            f"{len(shape)} but got element with rank {odd.pop()}"
        )
    if not shape:
        return from_numpy(np.stack(arrays), dtype)
    longest = list(map(max, zip(*(array.shape for array in arrays))))
    if any(0 <= wanted < found for wanted, found in zip(shape, longest)):
        raise errors.DataLossError.of(
            f"Attempted to pad to a smaller size than the input element: {longest} to {shape}."
        )
    batch = np.full([len(arrays), *map(max, shape, longest)], padding)
    for row, array in zip(batch, arrays):
        row[tuple(map(slice, array.shape))] = array
    return from_numpy(batch, dtype)


@PADDED_BATCH.kernel
@_FIRST_PADDED_BATCH.kernel
def _(
    source: Source,
    size: int,
    shapes: list[list[int]],
    paddings: list[Any],
    only_whole: bool = False,
    *,
    op: Operation,
    Toutput_types: list[DType],
) -> Source:
    require(all(isinstance(each, list) for each in shapes), "All padded shapes must be vectors")
    require(not any(each.ndim for each in paddings), "All padding values must be scalars")
    paddings = list(map(to_numpy, paddings))

    def join(elements: list[Element]) -> Element:
        try:
            return list(map(_padded, zip(*elements), shapes, paddings, Toutput_types))
        except errors.DataLossError as error:
            raise located(error, op) from None

    return _grouped(source, Rows(source.open, many=join), op, size, only_whole)


@DENSE_TO_SPARSE_BATCH.kernel
def _(source: Source, size: int, shape: list[int], *, op: Operation) -> Source:
    require(isinstance(shape, list), "row_shape must be a vector")
    require(min(shape, default=0) >= -1, f"Shape {shape} has dimensions with values below -1")

    def join(elements: list[Element]) -> Element:
        arrays = [to_numpy(element[0]) for element in elements]
        for array in arrays:
            if array.ndim != len(shape) or any(0 <= n < m for n, m in zip(shape, array.shape)):
                raise BadElement(
                    f"Input element had shape ({list(array.shape)}) that is incompatible with, or "
                    f"larger than, the row shape ({shape})."
                )
        places = [np.indices((1, *each.shape)).reshape(len(shape) + 1, -1).T for each in arrays]
        for row, indices in enumerate(places):
            indices[:, 0] = row
        extent = [len(arrays), *map(max, zip(shape, *(array.shape for array in arrays)))]
        parts = np.concatenate(places), np.concatenate(arrays, None), np.array(extent, np.int64)
        return [boxed(*parts, T=dtypes.variant, out_type=dtypes.variant)]

    return _grouped(source, Rows(source.open, many=join), op, size, False)


@UNBATCH.kernel
def _(source: Source, *, op: Operation) -> Source:
    def split(batch: Element) -> Any:
        if not all(value.ndim for value in batch):
            raise BadElement("Input element must have a non-scalar value in each component.")
        if len({len(value) for value in batch}) > 1:
            raise BadElement(
                "Input element must have the same batch size in each component, not "
                f"{[len(value) for value in batch]}."
            )
        return zip(*map(split_rows, batch))

    return source.then(lambda run, batches: Flattening(run, map(_blaming(op, split), batches)))


class _Sliding(Stage):
    """Gives lists of elements."""

    def __init__(self, items: Cursor, size: int, shift: int, stride: int, only_whole: bool) -> None:
        self._items, self._shift, self._stride = items, shift, stride
        self._span = (size - 1) * stride + 1
        self._least = self._span if only_whole else 1
        self._held: deque[Element] = deque()
        self._skips = 0

    def __next__(self) -> list[Element]:
        held = self._held
        while len(held) < self._span and (element := next(self._items, None)) is not None:
            if self._skips:
                self._skips -= 1
            else:
                held.append(element)
        if len(held) < self._span:
            self._items = iter(())
        if len(held) < self._least:
            raise StopIteration
        window = list(held)[:: self._stride]
        self._skips = max(0, self._shift - len(held))
        for _ in range(self._shift - self._skips):
            held.popleft()
        return window


def _windows(source: Source, join: Any, size: int, shift: int, stride: int, whole: bool) -> Source:
    for name, value in {"size": size, "shift": shift, "stride": stride}.items():
        require(isinstance(value, int) and value > 0, f"Window {name} must be greater than zero.")
    starts = max(0, source.size - (size - 1) * stride * whole)
    count = source.size if source.size < 0 else -(-starts // shift)
    return source.then(
        lambda run, items: map(join, _Sliding(items, size, shift, stride, whole)), count
    )


def _as_datasets(window: list[Element]) -> Element:
    return [of_elements([[value] for value in column]) for column in zip(*window)]


WINDOW.kernel(lambda source, *geometry: _windows(source, _as_datasets, *geometry))


@SLIDING_WINDOW.kernel
def _(source: Source, size: int, shift: int, stride: int, *, op: Operation) -> Source:
    return _windows(source, _blaming(op, stacked), size, shift, stride, True)
