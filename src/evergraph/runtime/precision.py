"""Opt-in mixed precision: float32 products and convolutions take their inputs in bfloat16."""

import os
from collections.abc import Callable
from typing import Any

import torch

from evergraph.base import dtypes
from evergraph.graph import Operation

ENVIRONMENT_VARIABLE = "EVERGRAPH_PRECISION"
_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D", "Conv3D", "DepthwiseConv2d")


def uses_bfloat16() -> bool:
    precision = os.environ.get(ENVIRONMENT_VARIABLE) or "float32"
    if precision not in ("float32", "bf16"):
        raise ValueError(f"{ENVIRONMENT_VARIABLE} is {precision!r}, but must be float32 or bf16.")
    return precision == "bf16"


def can_narrow(op: Operation) -> bool:
    return op.definition.type.startswith(_PRODUCTS) and op.outputs[0].dtype is dtypes.float32


def narrowed(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*inputs: torch.Tensor) -> torch.Tensor:
        narrow = [x.bfloat16() if x.is_floating_point() else x for x in inputs]
        if inputs[-1].is_cpu:  # Most CPUs emulate bfloat16, slowly. Compiled code does better.
            return kernel(*[x.float() if x.is_floating_point() else x for x in narrow])
        return kernel(*narrow).float()

    return call
