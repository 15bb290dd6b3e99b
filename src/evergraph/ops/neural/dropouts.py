"""Dropout."""

import numbers
from typing import Any

from evergraph import ops
from evergraph.base.old_signatures import renamed
from evergraph.graph import Tensor, TensorLike, convert_to_tensor, is_tensor, name_scope

__all__ = ["dropout"]


def dropout(
    x: TensorLike, keep_prob: Any = None, noise_shape: Any = None, seed: Any = None,
    name: str | None = None, rate: Any = None,
) -> Tensor:  # fmt: skip
    """Zeroes each element with the chance `rate = 1 - keep_prob`, and scales the rest up."""
    if renamed("keep_prob", keep_prob, "rate", rate) is None:
        raise ValueError("You must provide a rate to dropout.")
    with name_scope(name, "dropout", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(
                "x has to be a floating point tensor since it's going to be scaled. "
                f"Got a {x.dtype} tensor instead."
            )
        if isinstance(keep_prob, list | tuple):
            raise ValueError(f"keep_prob must be a number or a scalar tensor, not {keep_prob}.")
        rate = 1.0 - keep_prob if rate is None else rate
        if isinstance(rate, numbers.Real):
            if not 0 <= float(rate) < 1:
                raise ValueError(
                    f"rate must be a scalar tensor or a float in the range [0, 1), got {rate:g}"
                )
            if rate == 0:
                return x
        rate = convert_to_tensor(rate, x.dtype, name="rate")
        rate.shape.assert_has_rank(0)
        sizes = _noise_shape(x, noise_shape)
        noise = ops.random_uniform(sizes, seed=seed, dtype=x.dtype.base_dtype)
        y = x * (1 / (1 - rate)) * ops.cast(noise >= rate, x.dtype.base_dtype)
        y.set_shape(x.shape)
        return y


def _noise_shape(x: Tensor, noise_shape: Any) -> Any:
    if noise_shape is None:
        return ops.shape(x)
    if is_tensor(noise_shape):
        return noise_shape
    sizes = [getattr(size, "value", size) if not is_tensor(size) else size for size in noise_shape]
    return [
        ops.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes, -len(sizes))
    ]
