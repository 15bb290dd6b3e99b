"""Fake quantization: floats rounded as a few bits would hold them, with a gradient that passes."""

from typing import Any

import torch

from evergraph.graph import OpDef, Operation, Tensor, attr
from evergraph.ops.values import Value

__all__ = [
    "fake_quant_with_min_max_args", "fake_quant_with_min_max_args_gradient",
    "fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_gradient",
    "fake_quant_with_min_max_vars_per_channel", "fake_quant_with_min_max_vars_per_channel_gradient",
]  # fmt: skip

_BITS: dict[str, Any] = {"num_bits": attr.INT(8), "narrow_range": attr.BOOL(False)}
_FIXED: dict[str, Any] = {"min": attr.FLOAT(-6), "max": attr.FLOAT(6), **_BITS}
_INPUTS = "inputs: float32, min: float32, max: float32"
_BACKPROPS = "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32"

ARGS = OpDef("FakeQuantWithMinMaxArgs(inputs: float32) -> float32", **_FIXED)
ARGS_GRADIENT = OpDef(
    "FakeQuantWithMinMaxArgsGradient(gradients: float32, inputs: float32) -> float32", **_FIXED
)
VARS, PER_CHANNEL = (
    OpDef(f"FakeQuantWithMinMax{kind}({_INPUTS}) -> float32", **_BITS)
    for kind in ("Vars", "VarsPerChannel")
)
VARS_GRADIENT, PER_CHANNEL_GRADIENT = (
    OpDef(f"{each.type}Gradient(gradients: float32, {_INPUTS}) -> {_BACKPROPS}", **_BITS)
    for each in (VARS, PER_CHANNEL)
)


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    return ARGS(inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name)


def fake_quant_with_min_max_args_gradient(
    gradients: Any,
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    return ARGS_GRADIENT(
        gradients, inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name
    )


def _builder(definition: OpDef) -> Any:
    def build(
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return definition(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name)

    return build


def _gradient_builder(definition: OpDef) -> Any:
    def build(
        gradients: Any,
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Any:
        return definition(
            gradients, inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name
        )

    return build


fake_quant_with_min_max_vars = _builder(VARS)
fake_quant_with_min_max_vars_per_channel = _builder(PER_CHANNEL)
fake_quant_with_min_max_vars_gradient = _gradient_builder(VARS_GRADIENT)
fake_quant_with_min_max_vars_per_channel_gradient = _gradient_builder(PER_CHANNEL_GRADIENT)


def _grid(op: Operation, x: Value, bounds: tuple[Value, ...]) -> tuple[Value, Value, Value]:
    """The lowest and highest level and the step, shifted so that zero is a level."""
    low, high = bounds or x.new_tensor([op.attrs["min"], op.attrs["max"]])
    if not 2 <= op.attrs["num_bits"] <= 16 or not (bounds or low < high):
        raise ValueError("num_bits must be between 2 and 16, and min smaller than max")
    first, last = int(op.attrs["narrow_range"]), 2 ** op.attrs["num_bits"] - 1
    step = (high - low) / (last - first)
    zero = torch.floor((first - low / step).nan_to_num().clamp(first, last) + 0.5)
    return (first - zero) * step, (last - zero) * step, step


def _quantized(x: Value, *bounds: Value, op: Operation) -> Value:
    low, high, step = _grid(op, x, bounds)
    levels = torch.floor((x.clamp(low, high) - low) / step + 0.5)
    return torch.where(step == 0, 0, levels * step + low)


def _backprops(grad: Value, x: Value, *bounds: Value, op: Operation) -> Any:
    low, high, step = _grid(op, x, bounds)
    below, above = (x < low) & (step != 0), (x > high) & (step != 0)
    inside = grad * ~(below | above)
    if not bounds:
        return inside
    return inside, (grad * below).sum_to_size(low.shape), (grad * above).sum_to_size(low.shape)


def _gradient(op: Operation, grad: Tensor) -> Any:
    backward = {ARGS: ARGS_GRADIENT, VARS: VARS_GRADIENT, PER_CHANNEL: PER_CHANNEL_GRADIENT}
    return backward[op.definition](
        grad, *op.inputs, **{name: op.attrs[name] for name in op.definition.attrs}
    )


for _definition in (ARGS, VARS, PER_CHANNEL):
    _definition.shape(lambda x, *bounds: x.shape)
    _definition.kernel(_quantized)
    _definition.gradient(_gradient)
for _definition in (ARGS_GRADIENT, VARS_GRADIENT, PER_CHANNEL_GRADIENT):
    _definition.shape(
        lambda grad, x, *bounds: [x.shape, *(b.shape for b in bounds)] if bounds else x.shape
    )
    _definition.kernel(_backprops)
