"""Datasets that come from tensors, numbers or Python."""

import weakref
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import Function, Operation, attr
from evergraph.ops.context import Context
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.columns import Column
from evergraph.ops.datasets.shuffling import random_words, seeds_for
from evergraph.ops.datasets.source import (
    INFINITE,
    Element,
    Opener,
    Pass,
    Rows,
    Source,
    Stage,
    dataset_op,
    of_elements,
    require,
    scalars,
)
from evergraph.ops.sparse.converting import boxed_rows

TENSOR, TENSOR_SLICE = (
    dataset_op(f"{kind}Dataset(components: *Toutput_types)", False, output_shapes=attr.SHAPES)
    for kind in ("Tensor", "TensorSlice")
)
SPARSE_TENSOR_SLICE = dataset_op(
    "SparseTensorSliceDataset(indices: int64, values: Tvalues, dense_shape: int64)", False
)
RANGE = dataset_op("RangeDataset(#start: int64, #stop: int64, #step: int64)")
RANDOM = dataset_op("RandomDataset(#seed: int64, #seed2: int64)")
GENERATOR = dataset_op(
    "GeneratorDataset(init_func_other_args: *Tinit_func_args, next_func_other_args: "
    "*Tnext_func_args, finalize_func_other_args: *Tfinalize_func_args)",
    init_func=attr.FUNCTION,
    next_func=attr.FUNCTION,
    finalize_func=attr.FUNCTION,
)

TENSOR.kernel(lambda components: of_elements([components]))


@TENSOR_SLICE.kernel
def slices(components: Element, *, Toutput_types: list[DType]) -> Source:
    require(all(each.ndim for each in components), "All components must be at least 1-dimensional")
    count = len(components[0])
    require(
        all(len(each) == count for each in components),
        "All components must have the same size in the 0th dimension, but they have "
        f"{[len(each) for each in components]}",
    )

    marked = [(each, dtype is dtypes.variant) for each, dtype in zip(components, Toutput_types)]

    def one(row: int) -> Element:
        return [each[row] if is_variant else each[row, ...] for each, is_variant in marked]

    def many(rows: list[int]) -> list[Column]:
        chosen = np.array(rows)
        return [
            Column(list(each[chosen])) if is_variant else Column(stacked=each[chosen])
            for each, is_variant in marked
        ]

    return Source.of_rows(Rows(lambda run: iter(range(count)), one, many), count)


@SPARSE_TENSOR_SLICE.kernel
def _(indices: Any, values: Any, shape: Any, *, Tvalues: DType) -> Source:
    if (np.diff(indices[:, 0]) < 0).any():
        raise errors.UnimplementedError.of(
            "The SparseTensor must be ordered in the batch dimension: pass it through "
            "tf.sparse_reorder."
        )
    boxes = boxed_rows(indices, values, shape, T=Tvalues, out_type=dtypes.variant)
    return of_elements(boxes.tolist())


def _counted(start: Opener, size: int) -> Source:
    def many(numbers: list[int]) -> list[Column]:
        return [Column(stacked=np.array(numbers, np.int64))]

    return Source.of_rows(Rows(start, lambda number: [np.array(number, np.int64)], many), size)


@RANGE.kernel
def _(start: int, stop: int, step: int) -> Source:
    scalars(start=start, stop=stop, step=step)
    require(step, "step must be a non-zero integer.")
    size = max(0, -((start - stop) // step))
    return _counted(lambda run: iter(range(start, stop, step)), size)


@RANDOM.kernel
def _(seed: int, seed2: int, *, op: Operation) -> Source:
    return _counted(lambda run: random_words(*seeds_for(run, op, seed, seed2)), INFINITE)


class _Generating(Stage):
    def __init__(self, start: BoundFunction, step: BoundFunction, finish: BoundFunction) -> None:
        self._start, self._step, self._finish = start, step, finish
        self._state: Element | None = None
        self._finalizer: Any = None

    def __next__(self) -> Element:
        if self._state is None:
            self._state = self._start(())
            self._finalizer = weakref.finalize(self, self._finish, self._state)
            self._finalizer.atexit = False
        if not self._finalizer.alive:
            raise StopIteration
        try:
            return self._step.or_end(self._state)
        except StopIteration:
            self._finalizer()
            raise


@GENERATOR.kernel
def _(
    *captured: list[Any],
    context: Context,
    init_func: Function,
    next_func: Function,
    finalize_func: Function,
) -> Source:
    functions = init_func, next_func, finalize_func
    calls = [
        BoundFunction(context, function, values) for function, values in zip(functions, captured)
    ]

    def start(run: Pass) -> _Generating:
        return _Generating(*calls)

    return Source(start, is_slow=True)
