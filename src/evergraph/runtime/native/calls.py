"""What a tape is made of: buffers, views of them, and kernel calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.runtime.native.jit import Kernel

FLOAT32 = np.dtype(np.float32)


class Buffer:
    """A span of memory that has no address until a tape gives it one.

    One with `contents` is a constant table, which the tape itself places.
    """

    __slots__ = ("contents", "nbytes")

    def __init__(self, nbytes: int, contents: np.ndarray | None = None) -> None:
        self.nbytes = nbytes
        self.contents = contents

    def __repr__(self) -> str:
        return f"<Buffer of {self.nbytes} bytes at {id(self):#x}>"


class View(NamedTuple):
    """An array inside a buffer. The offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        expected = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides)):
            if size != 1 and stride != expected:
                return self.size == 0
            expected *= size
        return True

    def reshaped(self, *shape: int) -> View:
        """The contiguous array of `shape` that starts where this one does."""
        return View(self.buffer, self.offset, shape, contiguous_strides(shape), self.dtype)

    def shifted(self, elements: int) -> View:
        return View(self.buffer, self.offset + elements, self.shape, self.strides, self.dtype)


class Call:
    """Runs `kernel(args, task, thread)` for each task, in any order and on any threads.

    Each arg fills one 8-byte word: an int, a float (as a double), a View (the address of its
    first element) or a Kernel (its address). A kernel that indexes scratch space by `thread`
    sets `threads` to the number it has room for; 0 allows any.
    """

    __slots__ = ("args", "kernel", "reads", "tasks", "threads", "writes")

    def __init__(
        self,
        kernel: Kernel,
        args: Sequence[Any],
        tasks: int,
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
        threads: int = 0,
    ) -> None:
        self.kernel = kernel
        self.args = args
        self.tasks = tasks
        self.reads = reads
        self.writes = writes
        self.threads = threads

    def __repr__(self) -> str:
        return f"<Call of {self.kernel.name} in {self.tasks} tasks>"


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def scratch(*shape: int, dtype: np.dtype = FLOAT32) -> View:
    """A contiguous view of a new buffer."""
    buffer = Buffer(math.prod(shape) * dtype.itemsize)
    return View(buffer, 0, shape, contiguous_strides(shape), dtype)


def constant(array: np.ndarray) -> View:
    """A contiguous view of a constant table."""
    array = np.array(array, order="C")
    strides = contiguous_strides(array.shape)
    return View(Buffer(array.nbytes, array), 0, array.shape, strides, array.dtype)


def thread_count() -> int:
    return torch.get_num_threads()
