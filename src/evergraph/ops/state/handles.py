"""Values that one run leaves under a handle, for a later run to take up."""

import itertools
import weakref
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.text import as_text
from evergraph.graph import Effect, OpDef, Operation, Tensor, TensorLike
from evergraph.ops.core.sources import placeholder

__all__ = ["delete_session_tensor", "get_session_handle", "get_session_tensor"]

_numbers = itertools.count()
_live: "weakref.WeakValueDictionary[str, TensorHandle]" = weakref.WeakValueDictionary()


class TensorHandle:
    """Holds a run's result for as long as the program holds it. It can be fed as it is."""

    def __init__(self, value: np.ndarray, op: Operation) -> None:
        self.handle = f"{op.name};{next(_numbers)};{op.device}"
        self._value = value.copy()
        _live[self.handle] = self

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(_look_up(self.handle)._value, dtype)

    def eval(self) -> Any:
        return np.asarray(self)[()]

    def delete(self) -> None:
        _live.pop(self.handle, None)

    def __str__(self) -> str:
        return self.handle


def _look_up(handle: str) -> TensorHandle:
    if (found := _live.get(handle)) is None:
        raise errors.InvalidArgumentError.of(
            f"The tensor with handle '{handle}' is not in the session store. It stays there only "
            "while the program keeps the object that run() returned."
        )
    return found


_OPTIONS: dict[str, Any] = {"effect": Effect.STATE, "on_host": True}
GET_HANDLE = OpDef("GetSessionHandleV2(value: T) -> resource", **_OPTIONS)
GET_HANDLE.shape(lambda value: [])
GET_HANDLE.kernel(lambda value, *, op: TensorHandle(value, op))
GET_TENSOR = OpDef("GetSessionTensor(handle: string) -> dtype", **_OPTIONS)
GET_TENSOR.kernel(lambda handle: np.asarray(_look_up(as_text(handle.item()))))
DELETE_TENSOR = OpDef("DeleteSessionTensor(handle: string)", **_OPTIONS)
DELETE_TENSOR.kernel(lambda handle: _look_up(as_text(handle.item())).delete())
GET_HANDLE.no_gradient()
GET_TENSOR.no_gradient()


def get_session_handle(data: TensorLike, name: str | None = None) -> Tensor:
    return GET_HANDLE(data, name=name or "GetSessionHandle")


def get_session_tensor(handle: str, dtype: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """A placeholder for any handle, and the value that it leads to."""
    holder = placeholder(dtypes.string)
    return holder, GET_TENSOR(holder, dtype=dtype, name=name)


def delete_session_tensor(handle: str, name: str | None = None) -> tuple[Tensor, Operation]:
    holder = placeholder(dtypes.string)
    return holder, DELETE_TENSOR(holder, name=name)
