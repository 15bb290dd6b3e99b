"""Buffers, and strided views that rearrange an array without moving it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.ir.refusals import Misfit, expect
from evergraph.ir.sizes import all_same, ceil_divide, exact_quotient, is_symbolic, same, settled

Shape = tuple[Any, ...]  # Of ints and Sizes.


class Buffer:
    """A span of memory that has no address until a back end gives it one.

    One with `contents` is a constant, and one that `holds` a Size has its value as an int64. One
    that is `external` is an input or an output. `writers` are the tasks that fill it.
    """

    __slots__ = ("contents", "external", "holds", "nbytes", "writers")

    def __init__(self, nbytes: Any, contents: np.ndarray | None = None, holds: Any = None) -> None:
        self.nbytes, self.contents, self.holds = nbytes, contents, holds
        self.writers: list[Any] = []
        self.external = False

    def __repr__(self) -> str:
        return f"<Buffer of {self.nbytes} bytes at {id(self):#x}>"


class View(NamedTuple):
    """An array inside a buffer. The offset and strides count elements."""

    buffer: Buffer
    offset: Any
    shape: Shape
    strides: Shape
    dtype: np.dtype

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return all(same(stride, 1) for _, stride in runs(self.shape, self.strides)) or not self.size

    @property
    def number(self) -> Any:
        """The one value that all its elements are known to have, or None."""
        contents = self.buffer.contents
        return contents.item() if contents is not None and contents.size == 1 else None

    def reshaped(self, *shape: Any) -> View:
        """The contiguous array of `shape` that starts where this one does."""
        return View(self.buffer, self.offset, shape, contiguous_strides(shape), self.dtype)

    def shifted(self, elements: Any) -> View:
        return View(self.buffer, self.offset + elements, self.shape, self.strides, self.dtype)


def contiguous_strides(shape: Sequence[Any]) -> Shape:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def fresh(shape: Shape, dtype: np.dtype) -> View:
    """A contiguous view of a new buffer."""
    shape = settled(shape)
    return View(
        Buffer(math.prod(shape) * dtype.itemsize), 0, shape, contiguous_strides(shape), dtype
    )


def constant(array: np.ndarray) -> View:
    array = np.asarray(array, order="C")
    buffer = Buffer(array.nbytes, array)
    return View(buffer, 0, array.shape, contiguous_strides(array.shape), array.dtype)


@functools.lru_cache(2048)
def runs(shape: Shape, strides: Shape) -> tuple[tuple[Any, Any], ...]:
    """The fewest (size, stride) axes that visit the same elements in order, innermost first."""
    merged: list[tuple[Any, Any]] = []
    for size, stride in zip(shape[::-1], strides[::-1]):
        if same(size, 1):
            continue
        if merged and same(stride, merged[-1][0] * merged[-1][1]):
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, stride))
    return tuple(merged)


@functools.lru_cache(2048)
def strides_for(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that give the same elements another shape, if there are any."""
    if any(same(size, 0) for size in shape):
        return contiguous_strides(new_shape)
    remaining = list(runs(shape, strides))[::-1]
    result = []
    for size in new_shape[::-1]:
        if same(size, 1):
            result.append(0)
            continue
        if not remaining:
            return None
        left, stride = remaining.pop()
        if (rest := exact_quotient(left, size)) is None:
            return None
        result.append(stride)
        if not same(rest, 1):
            remaining.append((rest, stride * size))
    return None if remaining else tuple(result[::-1])


def is_whole(view: View) -> bool:
    """Whether the view visits all of its buffer, in order."""
    fills = same(view.offset, 0) and same(view.size * view.dtype.itemsize, view.buffer.nbytes)
    return fills and view.is_contiguous


def same_elements(first: View, second: View) -> bool:
    """Whether two views of one buffer visit the same elements in the same order."""
    walks = [[view.offset, *sum(runs(view.shape, view.strides), ())] for view in (first, second)]
    return all_same(*walks)


def is_shape(sizes: Sequence[Any]) -> bool:
    return all(size >= 0 for size in sizes)


def inferred_shape(size: Any, shape: Sequence[Any]) -> Shape:
    """`shape` with its -1 worked out."""
    known = math.prod(n for n in shape if n != -1)
    sizes = settled(size // known if n == -1 and known else n for n in shape)
    if math.prod(sizes) != size or not is_shape(sizes) or list(shape).count(-1) > 1:
        raise Misfit(f"{size} elements for the shape {shape}")
    return sizes


def common_shape(*shapes: Sequence[Any]) -> Shape:
    """What the shapes broadcast to, if `broadcast` finds that they do."""
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes))
    return tuple(next((size for size in sizes if not same(size, 1)), 1) for sizes in axes)


def broadcast(view: View, shape: Shape) -> View:
    if all_same(view.shape, shape):
        return view
    shape = settled(shape)
    added = len(shape) - len(view.shape)
    if added < 0 or any(old not in (new, 1) for old, new in zip(view.shape, shape[added:])):
        raise Misfit(f"shapes {view.shape} and {shape}, which do not broadcast")
    axes = zip(view.shape, shape[added:], view.strides)
    kept = (stride if old == new and not same(old, 1) else 0 for old, new, stride in axes)
    return View(view.buffer, view.offset, shape, (*[0] * added, *kept), view.dtype)


def permuted(view: View, axes: Sequence[int]) -> View:
    shape, strides = (tuple(each[axis] for axis in axes) for each in view[2:4])
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def _picked(item: slice, size: Any) -> tuple[Any, Any, int]:
    """The start, count and step of `range(size)[item]`."""
    if not is_symbolic(size, item.start, item.stop, item.step):
        picked = range(size)[item]
        return picked.start if picked else 0, len(picked), picked.step
    step = 1 if item.step is None else item.step.__index__()
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        given += size if given < 0 else 0
        return low if given < low else high if given > high else given

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = bound(item.start, first), bound(item.stop, last)
    count = ceil_divide(stop - start if step > 0 else start - stop, abs(step))
    return (start, count, step) if count > 0 else (0, 0, step)


def indexed(view: View, index: Sequence[Any]) -> View:
    """NumPy's basic indexing, by ints, slices and None."""
    offset, axis, shape, strides = view.offset, 0, [], []
    for item in index:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        size, stride = view.shape[axis], view.strides[axis]
        axis += 1
        if isinstance(item, slice):
            start, count, step = _picked(item, size)
            shape.append(count)
            strides.append(step * stride)
        else:
            start = item + size if item < 0 else item
            expect(0 <= start < size, "an index out of range")
        offset += start * stride
    shape += view.shape[axis:]
    return View(view.buffer, offset, settled(shape), (*strides, *view.strides[axis:]), view.dtype)
