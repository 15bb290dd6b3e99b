"""Datasets that come from tensors, numbers or Python."""

import weakref
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import Function, Operation, attr
from evergraph.ops.context import Context
from evergraph.ops.datasets.shuffling import random_words, seeds_for
from evergraph.ops.datasets.source import (
    INFINITE,
    Call,
    Element,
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
from evergraph.ops.values import from_numpy, to_numpy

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
    arrays = list(zip(map(to_numpy, components), Toutput_types))

    def one(row: int) -> Element:
        return [each[row] if type(each) is torch.Tensor else each[row, ...] for each in components]

    def many(rows: list[int]) -> Element:
        chosen = np.array(rows)
        return [from_numpy(array[chosen], dtype) for array, dtype in arrays]

    return Source.of_rows(Rows(lambda run: iter(range(count)), one, many), count)


@SPARSE_TENSOR_SLICE.kernel
def _(indices: Any, values: Any, shape: Any, *, Tvalues: DType) -> Source:
    parts = map(to_numpy, (indices, values, shape))
    boxes = boxed_rows(*parts, T=Tvalues, out_type=dtypes.variant)
    types = dtypes.int64, Tvalues, dtypes.int64
    return of_elements([list(map(from_numpy, box, types)) for box in boxes])


def _numbers(numbers: Any) -> Element:
    return [torch.from_numpy(np.array(numbers, np.int64))]


@RANGE.kernel
def _(start: int, stop: int, step: int) -> Source:
    scalars(start=start, stop=stop, step=step)
    require(step, "step must be a non-zero integer.")
    size = max(0, -((start - stop) // step))
    return Source.of_rows(
        Rows(lambda run: iter(range(start, stop, step)), _numbers, _numbers), size
    )


@RANDOM.kernel
def _(seed: int, seed2: int, *, op: Operation) -> Source:
    rows = Rows(lambda run: random_words(*seeds_for(run, op, seed, seed2)), _numbers, _numbers)
    return Source.of_rows(rows, INFINITE)


class _Generating(Stage):
    def __init__(self, start: Call, step: Call, finish: Call) -> None:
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
    calls = [Call(context, function, values) for function, values in zip(functions, captured)]

    def start(run: Pass) -> _Generating:
        return _Generating(*calls)

    return Source(start, is_slow=True)
