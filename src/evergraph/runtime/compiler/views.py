"""Arithmetic on strided views, which rearranges an array without moving it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from evergraph.runtime.native.calls import View, contiguous_strides

Shape = tuple[int, ...]


@functools.lru_cache(8192)
def runs(shape: Shape, strides: Shape) -> tuple[tuple[int, int], ...]:
    """The fewest (size, stride) axes that visit the same elements in order, innermost first."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(shape[::-1], strides[::-1]):
        if size == 1:
            continue
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, stride))
    return tuple(merged)


@functools.lru_cache(8192)
def strides_for(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that give the same elements another shape, if there are any."""
    if 0 in shape:
        return contiguous_strides(new_shape)
    remaining = list(runs(shape, strides))[::-1]
    result = []
    for size in new_shape[::-1]:
        if size == 1:
            result.append(0)
            continue
        left, stride = remaining.pop()
        if left % size:
            return None
        result.append(stride)
        if left > size:
            remaining.append((left // size, stride * size))
    return tuple(result[::-1])


def is_whole(view: View) -> bool:
    """Whether the view visits all of its buffer, in order."""
    if view.offset or view.size * view.dtype.itemsize != view.buffer.nbytes:
        return False
    return all(stride == 1 for _, stride in runs(view.shape, view.strides))


def same_elements(first: View, second: View) -> bool:
    """Whether two views of one buffer visit the same elements in the same order."""
    return first.offset == second.offset and runs(*first[2:4]) == runs(*second[2:4])


def inferred_shape(size: int, shape: Sequence[int]) -> Shape:
    """`shape` with its -1 worked out."""
    known = math.prod(n for n in shape if n != -1)
    sizes = tuple(size // known if n == -1 and known else n for n in shape)
    if math.prod(sizes) != size or min(sizes, default=0) < 0 or list(shape).count(-1) > 1:
        raise ValueError(f"{size} elements do not fit the shape {shape}")
    return sizes


def broadcast(view: View, shape: Shape) -> View:
    if view.shape == shape:
        return view
    added = len(shape) - len(view.shape)
    if added < 0 or any(old not in (1, new) for old, new in zip(view.shape, shape[added:])):
        raise ValueError(f"{view.shape} does not broadcast to {shape}")
    strides = (0,) * added + tuple(0 if n == 1 else s for n, s in zip(view.shape, view.strides))
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def permuted(view: View, axes: Sequence[int]) -> View:
    shape, strides = (tuple(each[axis] for axis in axes) for each in view[2:4])
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def indexed(view: View, index: Sequence[Any]) -> View:
    """NumPy's basic indexing, by ints, slices and None."""
    offset, axis, shape, strides = view.offset, 0, [], []
    for item in index:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        picked, stride = range(view.shape[axis])[item], view.strides[axis]
        axis += 1
        if isinstance(picked, int):
            offset += picked * stride
        else:
            offset += picked.start * stride if picked else 0
            shape.append(len(picked))
            strides.append(picked.step * stride)
    rest = slice(axis, None)
    return View(
        view.buffer,
        offset,
        (*shape, *view.shape[rest]),
        (*strides, *view.strides[rest]),
        view.dtype,
    )
