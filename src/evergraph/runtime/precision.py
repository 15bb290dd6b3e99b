"""How runs round: denormals are flushed, and products may take their inputs in bfloat16."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph.base import dtypes, settings
from evergraph.graph import Operation

_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D", "Conv3D", "DepthwiseConv2d")
_DENORMAL = 5e-324


def flushing_denormals(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """As TensorFlow's kernels did. The mode is this thread's, and that of any that it starts."""
    if not _DENORMAL:  # The mode is on already.
        return function(*inputs)
    try:
        torch.set_flush_denormal(True)
        return function(*inputs)
    finally:
        torch.set_flush_denormal(False)


def uses_bfloat16() -> bool:
    return settings.PRECISION.get() == "bf16"


def can_narrow(op: Operation) -> bool:
    return op.definition.type.startswith(_PRODUCTS) and op.outputs[0].dtype is dtypes.float32


def narrowed(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*inputs: torch.Tensor) -> torch.Tensor:
        narrow = [x.bfloat16() if x.is_floating_point() else x for x in inputs]
        if inputs[-1].is_cpu:  # Most CPUs emulate bfloat16, slowly. Compiled code does better.
            return kernel(*[x.float() if x.is_floating_point() else x for x in narrow])
        return kernel(*narrow).float()

    return call
