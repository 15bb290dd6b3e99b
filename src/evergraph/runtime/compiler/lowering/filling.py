"""Rules for ops that make arrays: fills, pads, one-hot rows and random numbers."""

import math
from typing import Any

import numpy as np
import torch

from evergraph.ops.arrays.common import as_list, only
from evergraph.ops.arrays.slicing import python_index
from evergraph.ops.random.streams import BLOCKS_PER_NUMBER, stream_of
from evergraph.runtime.compiler import functions, philox
from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.dataflow import constant
from evergraph.runtime.compiler.lowering.registry import Tracer, in_float32, lowers
from evergraph.runtime.program import Step


@lowers("Fill")
def _(tracer: Tracer, step: Step, sizes: Any, value: Array) -> Array:
    return value.reshape(()).expand(as_list(sizes))


lowers("ZerosLike")(lambda tracer, step, x: x.full(x.shape, 0))
lowers("OnesLike")(lambda tracer, step, x: x.full(x.shape, 1))


def positions(like: Array, count: int, trailing: int = 0) -> Array:
    """0, 1, 2 and so on in `like`'s type, with that many axes after them."""
    numbers = np.arange(count, dtype=like.view.dtype).reshape(count, *[1] * trailing)
    return like.viewing(constant(numbers))


@lowers("OneHot")
def _(tracer: Tracer, step: Step, indices: Array, depth: Any, on: Array, off: Array) -> Array:
    axis = range(indices.ndim + 1)[step.op.attrs["axis"]]
    if only(depth) < 0:
        raise ValueError("A negative depth")
    indices = indices if indices.dtype is torch.int64 else indices.to(torch.int32)
    classes = positions(indices, only(depth), indices.ndim - axis)
    return functions.where(indices.unsqueeze(axis) == classes, on.reshape(()), off.reshape(()))


def placed(x: Array, shape: list[int], index: Any, filler: Array | None = None) -> Array:
    filler = x.full((), 0) if filler is None else filler.reshape(())
    return x.viewing(x.flow.assemble(tuple(shape), [(index, x.view)], filler.view))


def padded(x: Array, pairs: list[list[int]], value: Array | None = None) -> Array:
    if len(pairs) != x.ndim or min(map(min, pairs), default=0) < 0:
        raise ValueError("Bad paddings")
    if not any(map(any, pairs)):
        return x
    index = [slice(before, before + size) for (before, _), size in zip(pairs, x.shape)]
    return placed(x, [sum(pair) + size for pair, size in zip(pairs, x.shape)], index, value)


lowers("Pad", "PadV2")(lambda tracer, step, *operands: padded(*operands))


@lowers("StridedSliceGrad")
def _(
    tracer: Tracer, step: Step, shape: list[int], begin: Any, end: Any, strides: Any, dy: Array
) -> Array:
    if min(shape, default=0) < 0:
        raise ValueError("A negative size")
    return placed(dy, shape, python_index(len(shape), begin, end, strides, step.op.attrs))


def _uniform(tracer: Tracer, step: Step, sizes: list[int]) -> Array:
    """At least as many numbers as the sizes ask for, as a vector."""
    if min(sizes, default=0) < 0:
        raise ValueError("A negative size")
    stream, count = stream_of(step.op, tracer.context), math.prod(sizes)

    def next_state() -> torch.Tensor:
        words = stream.key, stream.family, stream.reserve(count * BLOCKS_PER_NUMBER)
        return torch.from_numpy(np.array(words, np.uint64))

    state = tracer.outside([3], torch.int64)
    tracer.sources.append((next_state, state.view))
    length = -(-count // philox.BATCH) * philox.BATCH
    (numbers,) = tracer.flow.routine(
        philox.uniform, [state.view], [((length,), np.dtype(np.float32))]
    )
    return state.viewing(numbers)


@lowers("RandomUniform", when=in_float32)
def _(tracer: Tracer, step: Step, shape: Any) -> Array:
    sizes = as_list(shape)
    return _uniform(tracer, step, sizes)[: math.prod(sizes)].reshape(sizes)


@lowers("RandomStandardNormal", when=in_float32)
def _(tracer: Tracer, step: Step, shape: Any) -> Array:
    sizes = as_list(shape)
    numbers = _uniform(tracer, step, sizes)
    radius = (functions.clamp(numbers[0::2], min=1e-7).log() * -2).sqrt()
    angle = numbers[1::2] * (2 * math.pi)
    pairs = functions.stack([angle.sin() * radius, angle.cos() * radius], 1)
    return pairs.reshape(-1)[: math.prod(sizes)].reshape(sizes)
