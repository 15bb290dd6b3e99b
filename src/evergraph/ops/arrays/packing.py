"""Floats packed into small integers and back, as in frozen graphs with quantized weights."""

from typing import Any, NamedTuple

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import OpDef, Tensor, TensorLike, attr

__all__ = ["dequantize", "quantize", "quantize_v2"]

_RANGE = "min_range: float32, max_range: float32"
_OPTIONS: dict[str, Any] = {
    "on_host": True,
    "T": attr.one_of(*(each for each in dtypes.ALL if each.is_quantized)),
    "mode": attr.one_of("MIN_COMBINED", "MIN_FIRST", "SCALED")("MIN_COMBINED"),
}
QUANTIZE = OpDef(
    f"QuantizeV2(input: float32, {_RANGE}) -> output: T, output_min: float32, output_max: float32",
    **_OPTIONS,
    round_mode=attr.one_of("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")("HALF_AWAY_FROM_ZERO"),
)
DEQUANTIZE = OpDef(f"Dequantize(input: T, {_RANGE}) -> float32", **_OPTIONS)
QUANTIZE.shape(lambda x, low, high: [x.shape, [], []])
DEQUANTIZE.shape(lambda x, low, high: x.shape)


class Quantized(NamedTuple):
    output: Tensor
    output_min: Tensor
    output_max: Tensor


def quantize(
    input: TensorLike, min_range: Any, max_range: Any, T: Any, mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO", name: str | None = None,
) -> Quantized:  # fmt: skip
    made = QUANTIZE(input, min_range, max_range, T=T, mode=mode, round_mode=round_mode, name=name)
    return Quantized(*made)


def quantize_v2(
    input: TensorLike, min_range: Any, max_range: Any, T: Any, mode: str = "MIN_COMBINED",
    name: str | None = None, round_mode: str = "HALF_AWAY_FROM_ZERO",
) -> Quantized:  # fmt: skip
    return quantize(input, min_range, max_range, T, mode, round_mode, name)


def dequantize(
    input: TensorLike,
    min_range: Any,
    max_range: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
) -> Tensor:
    return DEQUANTIZE(input, min_range, max_range, mode=mode, name=name)


def rounded(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


def _codes(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtype.as_numpy_dtype)
    return limits.min, limits.max


def _scaled_step(low: float, high: float, dtype: DType) -> float:
    """The least step between codes with which zero stays zero and both ends fit."""
    first, last = _codes(dtype)
    return max(high / last, low / first if first else 0.0)


@QUANTIZE.kernel
def _(x: np.ndarray, least: Any, most: Any, *, T: DType, mode: str, round_mode: str) -> Any:
    if most < least:
        raise errors.InvalidArgumentError.of("input_max_range must be larger than input_min_range.")
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise errors.InvalidArgumentError.of(f"{round_mode} needs the mode SCALED, not {mode}.")
    first, last = _codes(T)
    # The range always holds zero, and is never narrower than a hundredth of its ends.
    low = min(0.0, least.item())
    high = max(0.0, most.item(), low + max(1.0, abs(least.item()), abs(most.item())) / 100)
    x, scale = x.astype(np.float64), (last - first) / (high - low)
    if mode == "SCALED":
        step = _scaled_step(low, high, T)
        low, high = first * step, last * step
        to_whole = np.rint if round_mode == "HALF_TO_EVEN" else rounded
        codes = to_whole(x / step)
    elif mode == "MIN_FIRST":
        codes = rounded(x * scale) - rounded(low * scale) + first
    else:
        codes = rounded((x.clip(low, high) - low) * scale + first)
    return codes.clip(first, last), low, high


@DEQUANTIZE.kernel
def _(codes: np.ndarray, least: Any, most: Any, *, T: DType, mode: str) -> Any:
    (first, last), low, high = _codes(T), least.item(), most.item()
    if mode == "SCALED":
        return codes * _scaled_step(low, high, T)
    step = (high - low) / (last - first)
    if mode == "MIN_FIRST" and step:
        low = rounded(low / step) * step
    return (codes.astype(np.float64) - first) * step + low
