"""Keeps Python's collector and the C allocator from slowing plans and steps."""

import contextlib
import ctypes
import functools
import gc
import mmap
import platform
import re
from collections.abc import Iterator
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Read-only mappings of these libraries in which the loader has changed no page.
_UNCHANGED_CODE = re.compile(
    rb"^(\w+)-(\w+) r-.p .*/lib(?:torch|llvmlite).*\n(?:[A-Z].*\n)*?"
    rb"Anonymous: +0 .*\n(?:[A-Z].*\n)*?Swap: +0 ",
    re.MULTILINE,
)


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


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For imports. The collector never looks at what they make, which also shortens the exit."""
    gc.collect()
    with collector_paused():
        yield
    gc.freeze()
    _unmap_start_up_code()


def _unmap_start_up_code() -> None:
    """Loading torch and LLVM touches 90 MB of their files once. What is used again comes back."""
    if platform.libc_ver()[0] == "glibc":
        with contextlib.suppress(OSError):
            for bounds in _UNCHANGED_CODE.findall(Path("/proc/self/smaps").read_bytes()):
                start, end = (int(each, 16) for each in bounds)
                span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
                ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)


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
