"""What compiled code assumes about its inputs, as the parts of a key, and their stand-ins."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from evergraph.compiler.size_values import sizes_tensor
from evergraph.compiler.tracing import Tracer
from evergraph.ops.control.list_value import TensorList

LARGEST_SIZES = 16


def value_signature(value: Any) -> Hashable:
    """For a tensor whose values the code is compiled for. A few integers may become symbols."""
    items = (value if value.ndim == 1 else value.reshape(-1)).tolist()
    if len(items) <= LARGEST_SIZES and str(value.dtype) in ("torch.int32", "torch.int64"):
        return tuple(value.shape), torch.Size(items)
    return tuple(value.shape), frozenset([tuple(items)])  # Keys are not searched inside a set.


def value_stand_in(value: Any, signature: Any) -> Any:
    shape, items = signature
    if isinstance(items, tuple):
        return sizes_tensor(np.array(items, object).reshape(shape), value.dtype)
    return value.to("cpu", copy=True) if isinstance(value, torch.Tensor) else value


def _is_bookkeeping(item: Any) -> bool:
    """Whether a list's element is a saved index, shape or condition, or no tensor at all."""
    if not isinstance(item, torch.Tensor):
        return not isinstance(item, TensorList)
    return item.dtype in (torch.int32, torch.bool) and item.ndim <= 1 and item.numel() <= 8


def signature(value: Any, by_value: bool, tensors: list[torch.Tensor]) -> Hashable:
    """The tensors that the code will read join `tensors`."""
    if isinstance(value, TensorList):
        items = sorted(value.written().items())
        return len(value), *[(i, signature(x, _is_bookkeeping(x), tensors)) for i, x in items]
    if by_value:
        return value_signature(value)
    tensors.append(value.contiguous())
    return value.shape


def stand_in(tracer: Tracer, value: Any, by_value: bool, signature: Any) -> Any:
    if isinstance(value, TensorList):
        length, *items = signature
        return TensorList(length).with_items(
            {i: stand_in(tracer, value[i], _is_bookkeeping(value[i]), each) for i, each in items}
        )
    return value_stand_in(value, signature) if by_value else tracer.input(signature, value.dtype)
