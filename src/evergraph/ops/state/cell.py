"""Cell: the storage behind a variable. A kernel gets one for each `&` input."""

import threading
from typing import Any

import torch

from evergraph.base import errors


def _storage_users(value: torch.Tensor) -> int:
    return torch._C._storage_Use_Count(value.untyped_storage()._cdata)


_SOLE_USER = _storage_users(torch.zeros(1))


class Cell:
    """Reads share the memory, and a write first copies it if any read is still held.

    So a value that was read never changes, and in the usual step nothing is copied. The runtime
    holds `lock` around a kernel that takes the cell.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self.name = name
        self.device = device
        self.lock = threading.RLock()
        self.value: Any = None
        self.lent = False

    @property
    def is_initialized(self) -> bool:
        return self.value is not None

    def current(self) -> Any:
        """The value itself, to be used only while the lock is held."""
        if self.value is None:
            raise errors.FailedPreconditionError.of(
                f"Attempting to use uninitialized value {self.name}"
            )
        return self.value

    def read(self) -> Any:
        """The value as it is now, for keeps."""
        with self.lock:
            value = self.current()
            self.lent = True
            return value.detach() if isinstance(value, torch.Tensor) else value

    def writable(self) -> Any:
        """The contiguous value, which the caller may change in place."""
        value = self.current()
        if self.lent:
            if not isinstance(value, torch.Tensor):
                self.value = value.copy()
            elif _storage_users(value) > _SOLE_USER:
                self.value = value.clone()
            self.lent = False
        return self.value

    def assign(self, new: Any) -> None:
        """Stores a copy, in the same memory if it can."""
        old = self.value
        if not isinstance(new, torch.Tensor):
            self.value, self.lent = new, True
        elif old is not None and old.shape == new.shape and old.dtype == new.dtype:
            self.writable().copy_(new)
        else:
            self.value = new.to(self.device, memory_format=torch.contiguous_format, copy=True)
            self.lent = False
