"""Cell: the storage behind a variable. A kernel gets one for each `&` input."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from evergraph.base import errors


def _storage_users(value: torch.Tensor) -> int:
    return torch._C._storage_Use_Count(value.untyped_storage()._cdata)


_ADOPTED_BYTES = 64 << 20
_SOLE_USER = _storage_users(torch.zeros(1))


def _is_worth_adopting(value: torch.Tensor) -> bool:
    storage = value.untyped_storage()
    # Memory that cannot be resized is NumPy's, and the program may change it.
    is_own = storage.resizable() and storage.nbytes() == value.nbytes and value.is_contiguous()
    return is_own and value.nbytes >= _ADOPTED_BYTES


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
        self.shape: Any = None  # The value's, which torch is slow to give. Read it under the lock.
        self.lent = False
        self.copies: dict[torch.device, Any] | None = None  # Of the value, on other devices.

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
        value, self.copies = self.current(), None
        if self.lent:
            if not isinstance(value, torch.Tensor):
                self.value = value.copy()
            elif _storage_users(value) > _SOLE_USER:
                self.value = value.clone()
            self.lent = False
        return self.value

    @contextlib.contextmanager
    def overwritten(self, shape: list[int], dtype: torch.dtype) -> Iterator[torch.Tensor]:
        """Locked memory to fill with the next value: the present one's, if it fits."""
        with self.lock:
            old, self.copies = self.value, None
            fits = old is not None and list(old.shape) == shape and old.dtype == dtype
            value = self.writable() if fits else torch.empty(shape, dtype=dtype, device=self.device)
            yield value
            self.shape, self.value, self.lent = value.shape, value, False

    def assign(self, new: Any) -> None:
        """Stores a copy, in the same memory if it can. A large new value is shared instead."""
        old, self.copies = self.value, None
        if not isinstance(new, torch.Tensor):
            self.shape, self.value, self.lent = getattr(new, "shape", None), new, True
        elif old is not None and old.shape == new.shape and old.dtype == new.dtype:
            if new.data_ptr() != old.data_ptr() or new.stride() != old.stride():
                self.writable().copy_(new)
        elif new.device == self.device and _is_worth_adopting(new):
            self.shape, self.value, self.lent = new.shape, new.detach(), True
        else:
            own = new.to(self.device, memory_format=torch.contiguous_format, copy=True)
            self.shape, self.value, self.lent = own.shape, own, False
