"""What tensors are while a graph runs, and the way to and from NumPy.

Numbers are torch tensors, which no kernel may change in place. Strings are NumPy object arrays of
bytes. A resource or variant is any Python object.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes
from evergraph.base.dtypes import DType

Value = torch.Tensor
_LARGE = 4096  # Elements, from which copying without the GIL pays.

_TORCH_TYPES: dict[DType, torch.dtype] = {
    dtype: getattr(torch, np.dtype(dtype.as_numpy_dtype).name)
    for dtype in dtypes.ALL
    if dtype.kind not in "so"
} | {dtypes.bfloat16: torch.bfloat16}


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH_TYPES[dtype.base_dtype]


def type_name(dtype: DType) -> str:
    """As the errors of a run spell it."""
    return {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)


def as_array(value: Any, dtype: DType) -> Any:
    """Resources and variants pass unchanged."""
    return value if dtype.kind == "o" else np.asarray(value, dtype.as_numpy_dtype)


def from_numpy(array: Any, dtype: DType) -> Any:
    """The run-time value for an array or Python value. It shares the array's memory if it can."""
    if dtype.kind == "o":
        return array
    array = np.asarray(array, dtype.as_numpy_dtype)
    if dtype.kind == "s":
        return array
    if not array.flags.carray or 1 in array.shape:
        array = _torch_compatible(array)
    value = torch.from_numpy(array)
    return value.bfloat16() if dtype.base_dtype is dtypes.bfloat16 else value


def _torch_compatible(array: np.ndarray) -> np.ndarray:
    # NumPy calls an array contiguous whatever the stride of an axis of size one.
    return array if array.flags.carray and min(array.strides, default=0) >= 0 else array.copy()


def to_numpy(value: Any) -> Any:
    """An array that may share the value's memory. Resources and variants pass unchanged."""
    if not isinstance(value, torch.Tensor):
        return value
    try:
        return value.numpy()
    except (TypeError, RuntimeError):
        return (value.float() if value.dtype is torch.bfloat16 else value).numpy(force=True)


def together(values: Sequence[Any]) -> Sequence[Any]:
    """The values on one device. A list's elements may have been written from several."""
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    if len(devices) < 2:
        return values
    device = max(devices, key=str)  # Any GPU comes after "cpu".
    return [value.to(device) for value in values]


def split_rows(value: Any) -> Sequence[Any]:
    if isinstance(value, np.ndarray):
        return [value[row, ...] for row in range(len(value))]
    return value.unbind()  # A tensor, or the compiler's stand-in for one.


def stack_values(column: Sequence[Any]) -> Any:
    first = column[0]
    if not isinstance(first, np.ndarray):
        return np.fromiter(column, object, len(column))
    if first.dtype != object:
        return np.array(column) if first.size < _LARGE else np.stack(column)
    if any(each.ndim for each in column):
        return np.stack(column)
    return np.fromiter(map(np.ndarray.item, column), object, len(column))
