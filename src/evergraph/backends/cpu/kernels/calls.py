"""What a tape is made of: calls of kernels on views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.backends.cpu.kernels.jit import Kernel
from evergraph.ir.views import Buffer, View, constant, contiguous_strides, fresh

__all__ = ["Buffer", "Call", "View", "constant", "contiguous_strides", "scratch", "thread_count"]

FLOAT32 = np.dtype(np.float32)
# The words that each tape keeps for itself. Once the status is not zero, no further call runs.
STATUS, DEADLINE, TURNS_DONE = range(3)
CONTROL = fresh((3,), np.dtype(np.int64))


class KernelChoice(NamedTuple):
    """The kernel whose place is a Size."""

    place: Any
    kernels: Sequence[Kernel]


class Call:
    """Runs `kernel(args, task, thread)` for each task, in any order and on any threads.

    Each arg fills one 8-byte word: an int or a Size, a float (as a double), a View (the address of
    its first element) or a Kernel (its address). A kernel that indexes scratch space by `thread`
    sets `threads` to the number it has room for; 0 allows any. The call is skipped if it has a
    boolean scalar `when`, and that is false.
    """

    __slots__ = ("args", "kernel", "reads", "tasks", "threads", "when", "writes")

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
        self.when: View | None = None

    def __repr__(self) -> str:
        return f"<Call of {self.kernel.name} in {self.tasks} tasks>"


def scratch(*shape: int, dtype: np.dtype = FLOAT32) -> View:
    """A contiguous view of a new buffer."""
    return fresh(shape, dtype)


def thread_count() -> int:
    return torch.get_num_threads()
