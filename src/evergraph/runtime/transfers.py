"""Moves values between devices, and runs an op's kernel on one."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph.base import errors
from evergraph.ops.control.list_value import TensorList
from evergraph.ops.state.cell import Cell

HOST = torch.device("cpu")
# PyTorch crashes when two threads use Metal. This is always the last lock that a thread takes.
METAL = threading.RLock()
_UNGUARDED = contextlib.nullcontext()

Kernel = Callable[..., Any]


def guard(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """To be held by whatever gives the device work."""
    return METAL if device.type == "mps" else _UNGUARDED


def moved(value: Any, device: torch.device) -> Any:
    """A tensor or list on that device, which may be the same one. Others pass unchanged."""
    if type(value) is TensorList:
        pairs = ((index, item, moved(item, device)) for index, item in value.written().items())
        changed = {index: new for index, old, new in pairs if new is not old}
        return value.with_items(changed) if changed else value
    if not isinstance(value, torch.Tensor) or value.device == device:
        return value
    if value.is_cpu and device.type == "cuda":
        # A copy from pageable memory would wait for all the work that the device has queued.
        # Pinning copies, so the caller may change a fed array while the upload is under way.
        return value.contiguous().pin_memory().to(device, non_blocking=True)
    with guard(device), guard(value.device):
        return value.to(device)


def read_on(cell: Cell, device: torch.device) -> Any:
    """A variable's value on another device. It is sent once for each time that it is written."""
    with cell.lock:
        if cell.copies is None:
            cell.copies = {}
        if device not in cell.copies:
            cell.copies[device] = moved(cell.current(), device)
        return cell.copies[device]


def giving_host_values(function: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
    return lambda *inputs: [moved(value, HOST) for value in function(*inputs)]


def is_out_of_memory(error: BaseException) -> bool:
    phrases = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    is_kind = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_kind or isinstance(error, RuntimeError) and any(p in str(error) for p in phrases)


def making_tensors_on(device: torch.device, kernel: Kernel) -> Kernel:
    def call(*inputs: Any) -> Any:
        with device:
            return kernel(*inputs)

    return call


def guarded(device: torch.device, kernel: Kernel) -> Kernel:
    def call(*inputs: Any) -> Any:
        with guard(device):
            return kernel(*inputs)

    return call if device.type == "mps" else kernel


class OrOnHost:
    """The one rule for an op that a device lacks: what fails there, but not on the host, runs on
    the host from then on. Bad input thus gets the same error on every device."""

    def __init__(self, on_device: Kernel, on_host: Kernel, device: torch.device) -> None:
        self._on_device, self._on_host, self._device = on_device, on_host, device
        self._is_lacking = False

    def __call__(self, *inputs: Any) -> Any:
        if not self._is_lacking:
            try:
                return self._on_device(*inputs)
            except Exception as error:
                if isinstance(error, errors.OpError) or is_out_of_memory(error):
                    raise
        cells = {each: _on_host(each) for each in inputs if isinstance(each, Cell)}
        results = self._on_host(
            *[cells[each] if isinstance(each, Cell) else moved(each, HOST) for each in inputs]
        )
        self._is_lacking = True
        for cell, changed in cells.items():
            cell.assign(changed.current())
        if isinstance(results, list | tuple):
            return [moved(each, self._device) for each in results]
        return moved(results, self._device)


def _on_host(cell: Cell) -> Cell:
    twin = Cell(cell.name, HOST)
    twin.shape, twin.value = cell.shape, moved(cell.value, HOST)
    return twin
