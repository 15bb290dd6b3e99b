"""Evenly spaced numbers, and running sums and products."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.docstrings import documented
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import positive_axis
from evergraph.ops.math.formulas import widened
from evergraph.ops.static import static_int, static_value
from evergraph.ops.values import Value

__all__ = ["cumprod", "cumsum", "cumulative_logsumexp", "linspace", "range"]

RANGE = OpDef("Range(start: Tidx, limit: Tidx, delta: Tidx) -> Tidx", Tidx=attr.REAL(dtypes.int32))
RANGE.no_gradient()
_PROMOTION = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Tensor:
    """The numbers from `start` up to but not including `limit`, `delta` apart."""
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        given = {"start": start, "limit": limit, "delta": delta}
        bounds = [convert_to_tensor(x, None, key, dtype) for key, x in given.items()]
        if dtype is None:
            found = [x.dtype.base_dtype for x in bounds]
            if any(each not in _PROMOTION for each in found):
                raise TypeError(f"tf.range takes {_PROMOTION}, but was given {found}")
            dtype = max(found, key=_PROMOTION.index)
        return RANGE(*(ops.cast(x, dtype) for x in bounds), name=scope)


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0:
        raise ValueError("Requires delta != 0")
    if limit < start if delta > 0 else limit > start:
        order, sign = ("<=", ">") if delta > 0 else (">=", "<")
        raise ValueError(f"Requires start {order} limit when delta {sign} 0: {start}/{limit}")
    if start.dtype.kind != "f":
        return len(builtins.range(start, limit, delta))
    if not np.isfinite(steps := abs((limit - start) / delta)):
        raise ValueError(f"Requires finite bounds: {start}/{limit}/{delta}")
    return math.ceil(steps)


@RANGE.shape
def _(*bounds: Tensor) -> Any:
    for bound in bounds:
        bound.shape.assert_has_rank(0)
    values = [static_value(bound) for bound in bounds]
    return [None if any(value is None for value in values) else _range_length(*values)]


@RANGE.kernel
def _(start: Value, limit: Value, delta: Value) -> Value:
    first, last, step = (x.numpy(force=True).reshape(()) for x in (start, limit, delta))
    try:
        length = _range_length(first, last, step)
    except ValueError as error:
        raise errors.InvalidArgumentError.of(str(error)) from None
    if not start.is_floating_point():
        return torch.arange(int(first), int(last), int(step), dtype=start.dtype)
    # Adding step after step rounds as TensorFlow does.
    steps = np.full(length, step)
    steps[:1] = first
    return torch.as_tensor(np.cumsum(steps, dtype=steps.dtype))


LIN_SPACE = OpDef(
    "LinSpace(start: T, stop: T, #num: Tidx) -> T", T=attr.FLOATING, Tidx=attr.INDEX(dtypes.int32)
)
LIN_SPACE.no_gradient()


def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    return LIN_SPACE(start, stop, num, name=name)


@LIN_SPACE.shape
def _(start: Tensor, stop: Tensor, num: Tensor) -> Any:
    for each in (start, stop, num):
        each.shape.assert_has_rank(0)
    if (count := static_int(num)) is not None and count <= 0:
        raise ValueError(f"Requires num > 0: {count}")
    return [count]


@LIN_SPACE.kernel
def _(start: Value, stop: Value, num: int) -> Value:
    if num <= 0:
        raise errors.InvalidArgumentError.of(f"Requires num > 0: {num}")
    if num == 1:
        return start.reshape(1)
    steps = torch.arange(num - 1, dtype=start.dtype, device=start.device)
    return torch.cat([start + (stop - start) / (num - 1) * steps, stop.reshape(1)])


def _scan(op_type: str, scan: Callable[[Value, int], Value], neutral: int | None) -> OpDef:
    """An exclusive scan starts from `neutral`; None stands for the lowest number."""
    definition = OpDef(
        f"{op_type}(x: T, #axis: Tidx) -> T",
        exclusive=attr.BOOL(False),
        reverse=attr.BOOL(False),
        T=attr.NUMERIC,
        Tidx=attr.INDEX(dtypes.int32),
    )
    definition.shape(lambda x, axis: x.shape)

    @definition.kernel
    @widened
    def _(x: Value, axis: int, *, exclusive: bool, reverse: bool) -> Value:
        axis = positive_axis(axis, x.ndim, "scan axis")
        x = x.flip(axis) if reverse else x
        if exclusive and x.shape[axis]:
            first = torch.full_like(
                x.narrow(axis, 0, 1), torch.finfo(x.dtype).min if neutral is None else neutral
            )
            x = torch.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
        result = scan(x, axis)
        return result.flip(axis) if reverse else result

    return definition


CUMSUM = _scan("Cumsum", lambda x, axis: x.cumsum(axis, dtype=x.dtype), 0)
CUMPROD = _scan("Cumprod", lambda x, axis: x.cumprod(axis, dtype=x.dtype), 1)
CUMULATIVE_LOGSUMEXP = _scan("CumulativeLogsumexp", torch.logcumsumexp, None)


def _backwards(definition: OpDef, op: Operation, x: Tensor) -> Tensor:
    exclusive, reverse = op.attrs["exclusive"], op.attrs["reverse"]
    return definition(x, op.inputs[1], exclusive=exclusive, reverse=not reverse)


CUMSUM.gradient(lambda op, g: [_backwards(CUMSUM, op, g), None])
CUMPROD.gradient(lambda op, g: [_backwards(CUMSUM, op, g * op.outputs[0]) / op.inputs[0], None])


@CUMULATIVE_LOGSUMEXP.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    def part(g: Tensor) -> Tensor:
        logs = ops.where_v2(g > 0, ops.log(ops.where_v2(g > 0, g, 1)) - op.outputs[0], g.dtype.min)
        return ops.exp(_backwards(CUMULATIVE_LOGSUMEXP, op, logs) + op.inputs[0])

    return [part(grad) - part(-grad), None]


def _builder(definition: OpDef, public_name: str) -> Callable[..., Tensor]:
    def build(
        x: TensorLike,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return definition(x, axis, exclusive=exclusive, reverse=reverse, name=name)

    build.__name__ = build.__qualname__ = public_name
    return build


cumsum = documented(_builder(CUMSUM, "cumsum"), "The running sum along an axis.")
cumprod = _builder(CUMPROD, "cumprod")
cumulative_logsumexp = _builder(CUMULATIVE_LOGSUMEXP, "cumulative_logsumexp")
