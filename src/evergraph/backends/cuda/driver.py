"""The few calls of NVIDIA's driver that load PTX and launch it on PyTorch's stream and memory."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from typing import Any

import torch

_OUT_OF_MEMORY = 2


class DriverError(Exception):
    pass


@functools.cache
def library() -> Any:
    name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise DriverError(f"NVIDIA's driver cannot be loaded: {error}") from None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        text = c_char_p()
        library().cuGetErrorString(status, byref(text))
        kind = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else DriverError
        raise kind(f"{name}: {(text.value or b'unknown error').decode()} ({status})")


def version() -> str:
    """The latest CUDA release that the driver serves."""
    number = c_int()
    _call("cuDriverGetVersion", byref(number))
    return f"{number.value // 1000}.{number.value % 1000 // 10}"


@functools.cache
def _primary_context(index: int) -> c_void_p:
    """The one that PyTorch works in."""
    device, context = c_int(), c_void_p()
    _call("cuInit", c_uint(0))
    _call("cuDeviceGet", byref(device), c_int(index))
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def _within(device: torch.device) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(device.index))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@functools.cache
def load(ptx: str, name: str, device: torch.device) -> c_void_p:
    """The kernel of that name, which the driver compiles for the device. It stays loaded."""
    module, function = c_void_p(), c_void_p()
    with _within(device):
        _call("cuModuleLoadData", byref(module), c_char_p(ptx.encode()))
        _call("cuModuleGetFunction", byref(function), module, c_char_p(name.encode()))
    return function


def launch(
    function: c_void_p, device: torch.device, blocks: int, threads: int, words: Sequence[int]
) -> None:
    """Queues a kernel, each of whose parameters is eight bytes, behind PyTorch's own work."""
    values = (ctypes.c_int64 * len(words))(*words)
    first = ctypes.addressof(values)
    parameters = (c_void_p * len(words))(*range(first, first + 8 * len(words), 8))
    stream = c_void_p(torch.cuda.current_stream(device).cuda_stream)
    sizes = map(c_uint, (blocks, 1, 1, threads, 1, 1, 0))
    with _within(device):
        _call("cuLaunchKernel", function, *sizes, stream, parameters, None)
