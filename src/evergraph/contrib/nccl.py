"""Reductions across towers. Each tower's result is placed on that tower's device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor


def _reduced(combine: Callable[[Any, Any], Tensor], tensors: Sequence[Any]) -> Tensor:
    if not tensors:
        raise ValueError("Must pass >0 tensors to all reduce operations")
    return functools.reduce(combine, tensors)


def _for_each_tower(combine: Callable[[Any, Any], Tensor], tensors: Sequence[Any]) -> list[Tensor]:
    total, copies = _reduced(combine, tensors), []
    for tensor in map(convert_to_tensor, tensors):
        with tensor.graph.device(tensor.device):
            copies.append(ops.identity(total))
    return copies


all_sum = functools.partial(_for_each_tower, ops.add)
all_prod = functools.partial(_for_each_tower, ops.multiply)
all_min = functools.partial(_for_each_tower, ops.minimum)
all_max = functools.partial(_for_each_tower, ops.maximum)
reduce_sum = functools.partial(_reduced, ops.add)


def broadcast(tensor: Any) -> Tensor:
    return ops.identity(tensor)
