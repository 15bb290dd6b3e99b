"""contrib's initializers. Their truncated normal is corrected by 1.3, not as tf's own is."""

import math
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor
from evergraph.variables.initializers import fans


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: Any = None,
    dtype: Any = dtypes.float32,
) -> Any:  # fmt: skip
    if not dtypes.as_dtype(dtype).is_floating:
        raise TypeError("Cannot create initializer for non-floating point type.")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"Unknown mode {mode} [FAN_IN, FAN_OUT, FAN_AVG]")

    def _initializer(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Tensor:
        inward, outward = fans([int(size) for size in shape])
        count = {"FAN_IN": inward, "FAN_OUT": outward, "FAN_AVG": (inward + outward) / 2}[mode]
        if uniform:
            limit = math.sqrt(3 * factor / count)
            return ops.random_uniform(shape, -limit, limit, dtype, seed=seed)
        return ops.truncated_normal(shape, 0.0, math.sqrt(1.3 * factor / count), dtype, seed=seed)

    return _initializer


def xavier_initializer(uniform: bool = True, seed: Any = None, dtype: Any = dtypes.float32) -> Any:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer
