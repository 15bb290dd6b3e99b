"""Rules for ops that make arrays: fills, pads and one-hot rows."""

from typing import Any

import numpy as np
import torch

from evergraph.compiler import functions
from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.registry import Tracer, lowers
from evergraph.ir.refusals import Misfit
from evergraph.ir.sizes import is_symbolic, same
from evergraph.ir.views import constant, is_shape
from evergraph.ops.arrays.common import as_list, only
from evergraph.ops.arrays.slicing import python_index
from evergraph.runtime.program import Step


@lowers("Fill")
def _(tracer: Tracer, step: Step, sizes: Any, value: Array) -> Array:
    return value.reshape(()).expand(as_list(sizes))


lowers("ZerosLike")(lambda tracer, step, x: x.full(x.shape, 0))
lowers("OnesLike")(lambda tracer, step, x: x.full(x.shape, 1))


def positions(like: Array, count: int, trailing: int = 0) -> Array:
    """0, 1, 2 and so on in `like`'s type, with that many axes after them."""
    if is_symbolic(count):
        (counted,) = like.flow.routine("count", [], [((count,), np.dtype(np.int64))])
        return like.viewing(counted).to(like.dtype).reshape(count, *[1] * trailing)
    numbers = np.arange(count, dtype=like.view.dtype).reshape(count, *[1] * trailing)
    return like.viewing(constant(numbers))


@lowers("OneHot")
def _(tracer: Tracer, step: Step, indices: Array, depth: Any, on: Array, off: Array) -> Array:
    axis = range(indices.ndim + 1)[step.op.attrs["axis"]]
    if only(depth) < 0:
        raise Misfit("a negative depth")
    indices = indices if indices.dtype is torch.int64 else indices.to(torch.int32)
    classes = positions(indices, only(depth), indices.ndim - axis)
    return functions.where(indices.unsqueeze(axis) == classes, on.reshape(()), off.reshape(()))


def placed(x: Array, shape: list[int], index: Any, filler: Array | None = None) -> Array:
    filler = x.full((), 0) if filler is None else filler.reshape(())
    return x.viewing(x.flow.assemble(tuple(shape), [(index, x.view)], filler.view))


def padded(x: Array, pairs: list[list[int]], value: Array | None = None) -> Array:
    if len(pairs) != x.ndim or not all(map(is_shape, pairs)):
        raise Misfit("bad paddings")
    if all(same(n, 0) for pair in pairs for n in pair):
        return x
    index = [slice(before, before + size) for (before, _), size in zip(pairs, x.shape)]
    return placed(x, [sum(pair) + size for pair, size in zip(pairs, x.shape)], index, value)


lowers("Pad", "PadV2")(lambda tracer, step, *operands: padded(*operands))


@lowers("StridedSliceGrad")
def _(
    tracer: Tracer, step: Step, shape: list[int], begin: Any, end: Any, strides: Any, dy: Array
) -> Array:
    if not is_shape(shape):
        raise Misfit("a negative size")
    return placed(dy, shape, python_index(len(shape), begin, end, strides, step.op.attrs))
