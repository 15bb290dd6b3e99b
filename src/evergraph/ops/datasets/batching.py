"""Datasets that join consecutive elements, or take them apart."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.graph import Operation, attr
from evergraph.ops.arrays.common import bracketed, invalid
from evergraph.ops.datasets.background import Ahead
from evergraph.ops.datasets.columns import Column, columns_of
from evergraph.ops.datasets.interleaving import Flattening
from evergraph.ops.datasets.source import (
    STRUCTURE,
    BadElement,
    Cursor,
    Element,
    Pass,
    Source,
    Stage,
    dataset_op,
    located,
    of_elements,
    require,
    scalars,
)
from evergraph.ops.sparse.converting import boxed
from evergraph.ops.values import split_rows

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


def _stacked(columns: Sequence[Column]) -> Element:
    batch = []
    for place, column in enumerate(columns):
        try:
            batch.append(column.stacked())
        except ValueError:
            shapes = [each.shape for each in column.items()]
            if (odd := next((i for i, x in enumerate(shapes) if x != shapes[0]), None)) is None:
                raise
            raise BadElement(
                f"Cannot batch tensors with different shapes in component {place}. First element "
                f"had shape {bracketed(shapes[0])} and element {odd} had shape "
                f"{bracketed(shapes[odd])}. Use padded_batch, or give them one shape first."
            ) from None
    return batch


def _grouped(
    source: Source,
    combine: Callable[[Sequence[Column]], Element],
    op: Operation,
    size: int,
    only_whole: bool,
) -> Source:
    scalars(batch_size=size, drop_remainder=only_whole)
    require(size > 0, "Batch size must be greater than zero.")
    rows = source.rows
    join = _blaming(op, lambda tokens: combine(rows.many(tokens)))

    def start(run: Pass) -> Cursor:
        batches = map(join, _Batching(rows.open(run), size, only_whole))
        return Ahead(run, batches, max(1, rows.ahead // size)) if rows.ahead else batches

    count = source.size // size if only_whole else -(-source.size // size)
    return Source(start, source.size if source.size < 0 else count, None, source.is_slow)


@BATCH.kernel
@_FIRST_BATCH.kernel
def batched(source: Source, size: int, only_whole: bool = False, *, op: Operation) -> Source:
    return _grouped(source, _stacked, op, size, only_whole)


def _padded(column: Column, shape: list[int], padding: np.ndarray) -> np.ndarray:
    if odd := column.ranks() - {len(shape)}:
        raise BadElement(
            "All elements in a batch must have the same rank as the padded shape: expected rank "
            f"{len(shape)} but got element with rank {odd.pop()}"
        )
    if not shape:
        return column.stacked()
    shapes = column.shapes()
    longest = shapes.max(0).tolist()
    if any(0 <= wanted < found for wanted, found in zip(shape, longest)):
        raise errors.DataLossError.of(
            f"Attempted to pad to a smaller size than the input element: {longest} to {shape}."
        )
    batch: Any = np.full([column.count, *map(max, shape, longest)], padding)
    if len(shape) == 1:
        batch[np.arange(batch.shape[1]) < shapes] = column.flat()[0]
    else:
        for row, array in enumerate(column.items()):
            batch[(row, *map(slice, array.shape))] = array
    return batch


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
) -> Source:
    require(all(isinstance(each, list) for each in shapes), "All padded shapes must be vectors")
    require(not any(each.ndim for each in paddings), "All padding values must be scalars")

    def join(columns: Sequence[Column]) -> Element:
        try:
            return list(map(_padded, columns, shapes, paddings))
        except errors.DataLossError as error:
            raise located(error, op) from None

    return _grouped(source, join, op, size, only_whole)


@DENSE_TO_SPARSE_BATCH.kernel
def _(source: Source, size: int, shape: list[int], *, op: Operation) -> Source:
    require(isinstance(shape, list), "row_shape must be a vector")
    require(min(shape, default=0) >= -1, f"Shape {shape} has dimensions with values below -1")

    def join(columns: Sequence[Column]) -> Element:
        arrays = columns[0].items()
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

    return _grouped(source, join, op, size, False)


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
        return zip(*(x if is_boxed else split_rows(x) for x, is_boxed in zip(batch, are_boxed)))

    are_boxed = [dtype is dtypes.variant for dtype in op.attrs["output_types"]]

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
    join = _blaming(op, lambda window: _stacked(columns_of(window)))
    return _windows(source, join, size, shift, stride, True)
