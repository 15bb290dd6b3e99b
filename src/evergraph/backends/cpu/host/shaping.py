"""Array kernels that ask for a shape, or rearrange elements by position."""

import functools
import math
import operator
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import LARGEST, Array, require, result_type
from evergraph.backends.cpu.host.language import along, native
from evergraph.graph import Operation
from evergraph.ops.arrays.slicing import python_index, slice_sizes
from evergraph.runtime.array_kernels import array_kernel


@array_kernel("Shape", always=True, any_form=True)
def _shape(op: Operation, known: list[Any]) -> Any:
    dtype = result_type(op)
    return lambda x: np.array(tuple(x.shape), dtype)


@array_kernel("Size", always=True, any_form=True)
def _size(op: Operation, known: list[Any]) -> Any:
    dtype = result_type(op)
    return lambda x: np.array(math.prod(x.shape), dtype)


@array_kernel("BroadcastGradientArgs", always=True)
def _broadcast_axes(op: Operation, known: list[Any]) -> Any:
    kernel: Any = op.definition.kernel_function

    @functools.lru_cache(64)
    def axes(first: tuple[int, ...], second: tuple[int, ...]) -> list[Array]:
        return [each.numpy() for each in kernel(list(first), list(second), T=op.attrs["T"])]

    return lambda first, second: axes(tuple(first.tolist()), tuple(second.tolist()))


@array_kernel("Identity")
def _identity(op: Operation, known: list[Any]) -> Any:
    return np.asarray


@array_kernel("Reshape")
def _reshape(op: Operation, known: list[Any]) -> Any:
    if known[1] is not None and known[1].ndim == 1 and known[1].min(initial=0) >= -1:
        fixed = known[1].tolist()
        return lambda x, shape: x.reshape(fixed)

    def reshape(x: Array, shape: Array) -> Array:
        sizes = shape.tolist()
        require(not sizes or min(sizes) >= -1)  # To NumPy any negative size is the open one.
        return x.reshape(sizes)

    return reshape


@array_kernel("ExpandDims")
def _expand_dims(op: Operation, known: list[Any]) -> Any:
    if known[1] is None or known[1].size != 1:
        return None
    axis, whole = known[1].item(), (slice(None),)
    index = (*whole * axis, None, ...) if axis >= 0 else (..., None, *whole * (-1 - axis))
    return lambda x, axis: x[index]


@array_kernel("Squeeze")
def _squeeze(op: Operation, known: list[Any]) -> Any:
    return operator.methodcaller("squeeze", tuple(op.attrs["squeeze_dims"]) or None)


@array_kernel("StridedSlice")
def _strided_slice(op: Operation, known: list[Any]) -> Any:
    def index(rank: int, begin: Array, end: Array, strides: Array) -> tuple[Any, ...]:
        return *python_index(rank, begin.tolist(), end.tolist(), strides.tolist(), op.attrs), ...

    if any(each is None for each in known[1:]):
        return lambda x, *bounds: x[index(x.ndim, *bounds)]
    for_rank = functools.cache(lambda rank: index(rank, *known[1:]))
    return lambda x, *bounds: x[for_rank(x.ndim)]


@array_kernel("Slice")
def _slice(op: Operation, known: list[Any]) -> Any:
    def cut(x: Any, begin: Array, size: Array) -> Array:
        starts, sizes = begin.tolist(), size.tolist()
        part = x[(*map(slice, starts, map(operator.add, starts, sizes)), ...)]
        if (
            list(part.shape) == sizes
            and len(starts) == x.ndim
            and min([*starts, part.size - 1]) >= 0
        ):
            return part
        ends = map(operator.add, starts, slice_sizes(x.shape, starts, sizes))
        return x[(*map(slice, starts, ends), ...)]

    return cut


@array_kernel("Pad", "PadV2")
def _pad(op: Operation, known: list[Any]) -> Any:
    def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
        require(paddings.shape == (x.ndim, 2) and x.size <= LARGEST)
        sizes, index = [], []
        for size, (before, after) in zip(x.shape, paddings.tolist()):
            require(before >= 0 <= after)
            sizes.append(before + size + after)
            index.append(slice(before, before + size))
        result = (
            np.zeros(sizes, x.dtype) if value is None else np.full(sizes, value.item(), x.dtype)
        )
        result[tuple(index)] = x
        return result

    return None if result_type(op).kind == "O" and len(op.inputs) == 2 else pad


@native(short_rows=True)
def _reverse_rows(x: Array, out: Array) -> None:
    for n in along(x, out):
        for i in along(out[n]):
            source, target = x[n, x.shape[1] - 1 - i], out[n, i]
            for j in along(source, target):
                target[j] = source[j]


@array_kernel("ReverseV2")
def _reverse(op: Operation, known: list[Any]) -> Any:
    def reverse(x: Array, axes: Array) -> Array:
        if axes.shape == (0,):
            return x
        (axis,) = axes.tolist()
        shape, out = (-1, x.shape[axis], math.prod(x.shape[axis:][1:])), np.empty(x.shape, x.dtype)
        _reverse_rows(x.reshape(shape), out.reshape(shape))
        return out

    return reverse


@array_kernel("Transpose")
def _transpose(op: Operation, known: list[Any]) -> Any:
    def transpose(x: Array, order: Array) -> Array:
        require(x.size <= LARGEST // 16)  # What follows may copy it, which NumPy does slowly.
        return x.transpose(order.tolist())

    return transpose


@array_kernel("Pack")
def _pack(op: Operation, known: list[Any]) -> Any:
    axis, dtype = op.attrs["axis"], result_type(op)
    if len(op.inputs) == 1 and axis == 0:
        return operator.itemgetter(None)
    if axis == 0 and dtype.kind != "O":
        return lambda *parts: np.array(parts, dtype)
    return lambda *parts: np.stack(parts, axis)


@array_kernel("Unpack")
def _unpack(op: Operation, known: list[Any]) -> Any:
    places = [(place, ...) for place in range(len(op.outputs))]

    def unpack(x: Array) -> list[Array]:
        require(len(x) == len(places))
        return [x[place] for place in places]

    return unpack if op.attrs["axis"] == 0 else None


@array_kernel("ConcatV2")
def _concat(op: Operation, known: list[Any]) -> Any:
    return lambda *inputs: np.concatenate(inputs[:-1], inputs[-1].item())


@array_kernel("Split")
def _split(op: Operation, known: list[Any]) -> Any:
    count = len(op.outputs)

    def split(axis: Array, x: Array) -> list[Array]:
        size, rest = divmod(x.shape[axis.item()], count)
        require(not rest)
        before = (slice(None),) * (axis.item() % x.ndim)
        return [x[(*before, slice(n * size, (n + 1) * size))] for n in range(count)]

    return split


@array_kernel("Fill")
def _fill(op: Operation, known: list[Any]) -> Any:
    def fill(sizes: Array, value: Array) -> Array:
        require(sizes.ndim == 1 and not value.ndim)
        result = np.empty(sizes.tolist(), value.dtype)
        result.fill(value[()])
        return result

    return fill


@array_kernel("ZerosLike")
def _zeros_like(op: Operation, known: list[Any]) -> Any:
    dtype = result_type(op)
    return None if dtype.kind == "O" else lambda x: np.zeros(x.shape, dtype)
