"""Keeps Python's collector and the C allocator from slowing plans and steps."""

import contextlib
import ctypes
import functools
import gc
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and drops few."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def keep_freed_pages() -> None:
    """Otherwise glibc hands each step's tensors back to the system, and faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def share_one_heap() -> None:
    """For threads that come and go: each would leave freed pages in a heap of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def give_back_garbage() -> None:
    """For when much has been dropped that no later step will need again."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
