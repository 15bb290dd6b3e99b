"""QuantizeAndDequantize: floats rounded to a few bits' levels, which lie evenly about zero."""

from typing import Any

import torch

from evergraph.graph import OpDef, Operation, Tensor, TensorLike, attr, convert_to_tensor
from evergraph.ops.values import Value

__all__ = ["quantize_and_dequantize"]

_SHARED: dict[str, Any] = {"T": attr.FLOATING, "signed_input": attr.BOOL(True)}
_INPUTS = "input: T, input_min: T, input_max: T"
FIRST = OpDef(
    "QuantizeAndDequantize(input: T) -> T", num_bits=attr.INT(8), range_given=attr.BOOL(False),
    input_min=attr.FLOAT(0), input_max=attr.FLOAT(0), **_SHARED,
)  # fmt: skip
SECOND = OpDef(
    f"QuantizeAndDequantizeV2({_INPUTS}) -> T", num_bits=attr.INT(8), range_given=attr.BOOL(False),
    round_mode=attr.one_of("HALF_TO_EVEN", "HALF_UP")("HALF_TO_EVEN"),
    narrow_range=attr.BOOL(False), **_SHARED,
)  # fmt: skip
THIRD = OpDef(
    f"QuantizeAndDequantizeV3({_INPUTS}, #num_bits: int32) -> T", range_given=attr.BOOL(True),
    narrow_range=attr.BOOL(False), **_SHARED,
)  # fmt: skip


def quantize_and_dequantize(
    input: TensorLike, input_min: Any, input_max: Any, signed_input: bool = True, num_bits: int = 8,
    range_given: bool = False, round_mode: str = "HALF_TO_EVEN", name: str | None = None,
    narrow_range: bool = False,
) -> Tensor:  # fmt: skip
    return SECOND(
        convert_to_tensor(input), input_min, input_max, signed_input=signed_input,
        num_bits=num_bits, range_given=range_given, round_mode=round_mode,
        narrow_range=narrow_range, name=name,
    )  # fmt: skip


def _coarsened(x: Value, *given: Any, op: Operation) -> Value:
    attrs = op.attrs
    bits, is_signed = given[2] if given[2:] else attrs["num_bits"], attrs["signed_input"]
    if not 0 < bits < 62 + (not is_signed):
        raise ValueError(f"num_bits is out of range: {bits}")
    if not x.numel():
        return x
    stated = given[:2] or (attrs["input_min"], attrs["input_max"])
    low, high = map(float, stated if attrs["range_given"] else torch.aminmax(x))
    if low > high:
        raise ValueError(f"Invalid range: input_min {low} > input_max {high}")
    last = 2 ** (bits - is_signed) - 1
    first = (attrs.get("narrow_range", False) - 1 - last) * is_signed
    # The end that needs the larger step is met exactly.
    scales = [code / end for code, end in ((first, low), (last, high)) if code * end > 0]
    if not scales:
        return torch.zeros_like(x)
    levels = (x * min(scales)).clamp(first, last) if attrs["range_given"] else x * min(scales)
    is_up = attrs.get("round_mode") == "HALF_UP"
    return (torch.floor(levels + 0.5) if is_up else torch.round(levels)) / min(scales)


for _definition in FIRST, SECOND, THIRD:
    _definition.shape(lambda x, *others: x.shape)
    _definition.kernel(_coarsened)
    _definition.gradient(lambda op, grad: [grad, *[None] * (len(op.inputs) - 1)])
