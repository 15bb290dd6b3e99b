"""Sizes: a small integer tensor whose elements are expressions in a trace's symbols.

Shape arithmetic is worked out on these while tracing, just as it is on constants.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes
from evergraph.graph import Operation
from evergraph.ir import views
from evergraph.ir.refusals import Unsupported, expect
from evergraph.ir.sizes import is_symbolic
from evergraph.ops.values import torch_dtype


class Sizes:
    __slots__ = ("dtype", "items")

    def __init__(self, items: np.ndarray, dtype: torch.dtype) -> None:
        self.items, self.dtype = items, dtype

    shape = property(lambda self: self.items.shape)

    def numel(self) -> int:
        return self.items.size

    def tolist(self) -> Any:
        return self.items.tolist()

    @classmethod
    def __torch_function__(cls, function: Any, *arguments: Any, **keywords: Any) -> Any:
        raise Unsupported(f"torch.{function.__name__} of sizes that change")


def sizes_tensor(items: Any, dtype: torch.dtype) -> Sizes | torch.Tensor:
    """A plain tensor if every item is a number."""
    items = np.array(items, object)
    if is_symbolic(*items.flat):
        return Sizes(items, dtype)
    return torch.tensor(items.tolist(), dtype=dtype, device="cpu").reshape(items.shape)


def _items(value: Any) -> np.ndarray:
    return value.items if type(value) is Sizes else value.numpy().astype(object)


def _truncated(x: Any, y: Any) -> Any:
    return x // y if (x >= 0) == (y >= 0) else -(-x // y)


# `max`, `min` and the comparisons guard their outcome, which keeps later expressions simple.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "AddV2": operator.add, "AddN": lambda *terms: sum(terms),
    "Sub": operator.sub, "Mul": operator.mul, "Neg": operator.neg, "Abs": abs,
    "Square": lambda x: x * x, "FloorDiv": operator.floordiv, "FloorMod": operator.mod,
    "Div": _truncated, "Maximum": max, "Minimum": min,
    "Equal": operator.eq, "NotEqual": operator.ne, "Less": operator.lt, "LessEqual": operator.le,
    "Greater": operator.gt, "GreaterEqual": operator.ge,
    "Select": lambda c, x, y: x if c else y, "SelectV2": lambda c, x, y: x if c else y,
    "Cast": lambda x: x, "ZerosLike": lambda x: 0, "OnesLike": lambda x: 1,
}  # fmt: skip
_REDUCING: dict[str, Callable[..., Any]] = {"Prod": math.prod, "Sum": sum, "Max": max, "Min": min}
_RESULT_TYPES = (dtypes.int32, dtypes.int64, dtypes.bool)


def _concat_offsets(axis: Any, *shapes: Any) -> list[Any]:
    rows, axis = [shape.tolist() for shape in shapes], axis.item()
    offsets = np.zeros((len(rows), len(rows[0])), object)
    offsets[:, axis] = list(itertools.accumulate((row[axis] for row in rows[:-1]), initial=0))
    return list(offsets)


def _broadcast(first: Any, second: Any) -> list[Any]:
    shape = views.common_shape(first.tolist(), second.tolist())
    for each in (first, second):
        expect(all(old in (new, 1) for old, new in zip(each.tolist()[::-1], shape[::-1])))
    return [shape]


_OTHERS: dict[str, Callable[..., Any]] = {
    "ConcatOffset": _concat_offsets,
    "BroadcastArgs": _broadcast,
}


def can_work_out(op: Operation) -> bool:
    definition = op.definition
    is_known = any(definition.type in table for table in (_ELEMENTWISE, _REDUCING, _OTHERS))
    has_kernel = definition.moves_data or definition.forwards
    takes_lists = all(argument.as_python for argument in definition.inputs)
    is_integer = all(output.dtype in _RESULT_TYPES for output in op.outputs)
    return is_integer and (is_known or has_kernel or takes_lists)


def worked_out(op: Operation, kernel: Callable[..., Any], values: Sequence[Any]) -> Any:
    """The op's results for inputs that are Sizes or constants. None if their shapes would be
    symbolic, or the op is not one for sizes."""
    definition = op.definition
    if not can_work_out(op) or any(getattr(v, "dtype", None) is None for v in values):
        return None
    if definition.type in _ELEMENTWISE:
        function = _ELEMENTWISE[definition.type]
        if definition.type == "Cast" and op.outputs[0].dtype is dtypes.bool:
            function = bool
        results = [np.frompyfunc(function, len(values), 1)(*map(_items, values))]
    elif definition.type in _REDUCING:
        x, axes = values
        if len(x.shape) != 1 or axes.numel() != 1:
            return None
        result = _REDUCING[definition.type](x.tolist())
        results = [[result] if op.attrs["keep_dims"] else result]
    elif definition.type in _OTHERS:
        results = _OTHERS[definition.type](*values)
    elif definition.moves_data:
        if (results := _moved(op, kernel, values)) is None:  # type: ignore[assignment]
            return None
    else:
        return kernel(*values)
    tensors = [sizes_tensor(each, torch_dtype(t.dtype)) for each, t in zip(results, op.outputs)]
    return tensors[0] if definition.has_one_output else tensors


def _moved(op: Operation, kernel: Callable[..., Any], values: Sequence[Any]) -> list[Any] | None:
    """Runs the kernel on each item's place in a pool. Place 0, what padding gives, is zero."""
    pool, places, data = [0], [], op.definition.outputs[0].type_attr
    for argument, value in zip(op.definition.input_arguments(op.attrs), values):
        if argument.type_attr == data and not argument.as_python:
            places.append(torch.arange(len(pool), len(pool) + value.numel()).reshape(value.shape))
            pool += _items(value).flat
        elif type(value) is Sizes:
            return None
        else:
            places.append(value)
    results = kernel(*places)
    pick = functools.partial(np.take, np.array(pool, object))
    return [pick(each.numpy()) for each in ([results] if op.definition.has_one_output else results)]
