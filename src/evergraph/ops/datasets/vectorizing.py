"""Runs a mapped function once for a whole batch, where that gives the same results.

A function with no state can wait until after a shuffle, a repeat and the batching. Each of its
ops then runs once, on values that have the batch as an extra first axis.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.graph import Effect, Function, Operation, Tensor
from evergraph.ops import kernels
from evergraph.ops.context import Context
from evergraph.ops.datasets.source import Call, Element, Rows, stacked
from evergraph.ops.parsing.example_ops import parsed_batch
from evergraph.ops.values import from_numpy, to_numpy

# These treat each item of one input alike, whatever its shape. The number says which input.
_ITEMWISE = {"LookupTableFindV2": 1} | dict.fromkeys([
    "AsString", "Cast", "DecodeBase64", "DecodeCSV", "DecodeRaw", "Identity", "StaticRegexReplace",
    "StopGradient", "StringLength", "StringLower", "StringStrip", "StringToHashBucket",
    "StringToHashBucketFast", "StringToHashBucketStrong", "StringToNumber", "StringUpper",
], 0)  # fmt: skip
_MAPPED_BY_TORCH = {
    "ConcatV2", "ExpandDims", "Max", "Mean", "Min", "Pack", "Pad", "ReverseV2", "Select", "Slice",
    "Split", "SplitV", "Squeeze", "StridedSlice", "Sum", "Tile", "Transpose", "Unpack",
}  # fmt: skip
_SHAPE_QUERIES = {"Shape", "Size", "Rank"}


class _Step(NamedTuple):
    op: Operation
    kernel: Callable[..., Any]


def _aligned(kernel: Any, varies: list[bool], *inputs: Any) -> Any:
    """Broadcasting goes by the last axes, so the batch's axis is moved out of its way."""
    rank = max(value.ndim - flag for value, flag in zip(inputs, varies))
    return kernel(
        *(
            x.reshape(len(x), *[1] * (rank + 1 - x.ndim), *x.shape[1:])
            if flag and x.ndim <= rank
            else x
            for x, flag in zip(inputs, varies)
        )
    )


def _parsed(op: Operation, serialized: np.ndarray, *defaults: Any) -> list[Any]:
    arrays = parsed_batch(serialized, list(map(to_numpy, defaults)), op.attrs)
    return list(map(from_numpy, arrays, op.attrs["Tdense"]))


def _for_batches(op: Operation, varies: list[bool]) -> Callable[..., Any] | None:
    """The op's kernel, for a batch of each input that `varies`."""
    definition, kernel = op.definition, kernels.bind(op, None)
    kind, varying = definition.type, [place for place, flag in enumerate(varies) if flag]
    if not varying or varying == [_ITEMWISE.get(kind)]:
        return kernel
    if kind in _SHAPE_QUERIES:
        return lambda batch: kernel(batch[0, ...])
    if varying == [0]:
        if kind == "Reshape":
            return lambda batch, shape: batch.reshape(len(batch), *shape.tolist())
        if kind == "OneHot" and op.attrs["axis"] == -1:
            return kernel
        if kind == "ParseSingleExample":
            is_regular = all(shape.is_fully_defined() for shape in op.attrs["dense_shapes"])
            return (
                functools.partial(_parsed, op)
                if is_regular and not op.attrs["num_sparse"]
                else None
            )
    arguments = definition.input_arguments(op.attrs)
    if any(t.dtype.kind in "so" for t in op.inputs) or any(arguments[i].as_python for i in varying):
        return None
    if kind in _MAPPED_BY_TORCH:
        return torch.vmap(kernel, tuple(0 if flag else None for flag in varies))
    return functools.partial(_aligned, kernel, varies) if definition.formula else None


class _Batchwise:
    def __init__(self, function: Function) -> None:
        self._inputs, self._results = function.parameters + function.captured, function.results
        self._varying: set[Tensor] = set(function.parameters)
        self._constants: dict[Tensor, Any] = {}
        self._steps: list[_Step] = []
        sees_variables = any(t.dtype.is_ref or "_alias" in t.op.attrs for t in function.captured)
        self.works = not sees_variables and all(map(self._add, function.ops))

    def _add(self, op: Operation) -> bool:
        kind = op.definition.type
        if kind == "Const":
            self._constants[op.outputs[0]] = from_numpy(op.attrs["value"], op.outputs[0].dtype)
        if kind in ("Const", "BlockParameter"):
            return True
        has_state = op.definition.effect is not Effect.NONE and kind not in _ITEMWISE
        varies = [tensor in self._varying for tensor in op.inputs]
        if has_state or op.blocks or not (kernel := _for_batches(op, varies)):
            return False
        self._steps.append(_Step(op, kernel))
        if any(varies) and kind not in _SHAPE_QUERIES:
            self._varying.update(op.outputs)
        return True

    def __call__(self, count: int, *inputs: Any) -> Element:
        values = self._constants | dict(zip(self._inputs, inputs))
        for op, kernel in self._steps:
            results = kernel(*[values[tensor] for tensor in op.inputs])
            values.update(zip(op.outputs, [results] if op.definition.has_one_output else results))
        return [
            values[each] if each in self._varying else stacked([[values[each]]] * count)[0]
            for each in self._results
        ]


def deferred(rows: Rows, call: Call, op: Operation, context: Context) -> Rows | None:
    """`rows`, with the call added to the work that is left; None if it cannot wait."""
    batchwise = context.private(op, lambda: _Batchwise(call.function))
    if not batchwise.works:
        return None

    def one(token: Any) -> Element:
        return call(rows.one(token))

    def many(tokens: list[Any]) -> Element:
        if batchwise.works:
            with contextlib.suppress(Exception):
                return batchwise(len(tokens), *rows.many(tokens), *call.captured)
        # This raises the error for a bad element. If none is bad, they differ in shape.
        batch = stacked(list(map(one, tokens)))
        batchwise.works = False
        return batch

    return rows._replace(one=one, many=many)
