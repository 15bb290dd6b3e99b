"""Moments, norms and other summaries of activations."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import OpDef, Tensor, TensorLike, attr, convert_to_tensor, name_scope
from evergraph.ops.values import Value

__all__ = [
    "l2_loss", "l2_normalize", "moments", "normalize_moments", "sufficient_statistics",
    "weighted_moments", "zero_fraction",
]  # fmt: skip

Name = str | None

L2_LOSS = OpDef("L2Loss(t: T) -> T", traceable=True, T=attr.FLOATING)
L2_LOSS.shape(lambda x: [])
L2_LOSS.gradient(lambda op, grad: op.inputs[0] * grad)


@L2_LOSS.kernel
def _(x: Value) -> Value:
    return torch.sum(x * x) / 2


def l2_loss(t: TensorLike, name: Name = None) -> Tensor:
    """Half the sum of the squares."""
    return L2_LOSS(t, name=name)


def l2_normalize(
    x: TensorLike, axis: Any = None, epsilon: Any = 1e-12, name: Name = None, dim: Any = None
) -> Tensor:
    """The tensor, scaled so that its Euclidean norm along `axis` is 1."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        squares = ops.reduce_sum(ops.square(x), renamed("dim", dim, "axis", axis), keepdims=True)
        return ops.multiply(x, ops.rsqrt(ops.maximum(squares, epsilon)), name=scope)


def zero_fraction(value: TensorLike, name: Name = None) -> Tensor:
    with name_scope(name, "zero_fraction", [value]):
        x = convert_to_tensor(value, name="value")
        zeros = ops.equal(x, ops.zeros([], x.dtype.base_dtype))
        return ops.identity(ops.reduce_mean(ops.cast(zeros, dtypes.float32)), "fraction")


def _finished(pair: Any, axes: Any, keepdims: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    if not keepdims:
        squeezed = None if axes is None else ops.constant_value(convert_to_tensor(axes))
        if squeezed is None or not squeezed.size:
            pair = [ops.reduce_sum(each, axes) for each in pair]
        else:
            pair = [ops.squeeze(each, squeezed.reshape(-1).tolist()) for each in pair]
    return ops.cast(pair[0], dtype), ops.cast(pair[1], dtype)


def _widened(x: Tensor) -> Tensor:
    return ops.cast(x, dtypes.float32) if x.dtype == dtypes.float16 else x


def moments(
    x: TensorLike, axes: Any, shift: Any = None, name: Name = None, keep_dims: Any = None,
    keepdims: Any = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The mean and variance. `shift` only ever helped rounding, which two passes make needless."""
    with name_scope(name, "moments", [x]):
        x = convert_to_tensor(x, name="x")
        wide = _widened(x)
        mean = ops.reduce_mean(wide, axes, keepdims=True, name="mean")
        squares = ops.squared_difference(wide, ops.stop_gradient(mean))
        variance = ops.reduce_mean(squares, axes, keepdims=True, name="variance")
        keepdims = renamed("keep_dims", keep_dims, "keepdims", keepdims)
        return _finished((mean, variance), axes, keepdims, x.dtype.base_dtype)


def weighted_moments(
    x: TensorLike, axes: Any, frequency_weights: Any, name: Name = None, keep_dims: Any = None,
    keepdims: Any = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    with name_scope(name, "weighted_moments", [x, frequency_weights]):
        x = convert_to_tensor(x, name="x")
        wide = _widened(x)
        weights = ops.cast(frequency_weights, wide.dtype.base_dtype)
        total = ops.reduce_sum(weights + ops.zeros_like(wide), axes, keepdims=True)
        mean = ops.reduce_sum(weights * wide, axes, keepdims=True) / total
        squares = weights * ops.squared_difference(wide, mean)
        variance = ops.reduce_sum(squares, axes, keepdims=True) / total
        keepdims = renamed("keep_dims", keep_dims, "keepdims", keepdims)
        return _finished((mean, variance), axes, keepdims, x.dtype.base_dtype)


def sufficient_statistics(
    x: TensorLike, axes: Any, shift: Any = None, keep_dims: Any = None, name: Name = None,
    keepdims: Any = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:  # fmt: skip
    keepdims = bool(renamed("keep_dims", keep_dims, "keepdims", keepdims))
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x = convert_to_tensor(x, name="x")
        axes = list(set(axes))
        sizes = ops.gather(ops.shape(x), ops.constant(axes, dtypes.int32) % ops.rank(x))
        count = ops.cast(ops.reduce_prod(sizes), x.dtype.base_dtype, name="count")
        if shift is not None:
            shift = convert_to_tensor(shift, x.dtype, name="shift")
            x = x - shift
        total = ops.reduce_sum(x, axes, keepdims=keepdims, name="mean_ss")
        squares = ops.reduce_sum(ops.square(x), axes, keepdims=keepdims, name="var_ss")
        return count, total, squares, shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: Name = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        divisor = ops.reciprocal(counts, name="divisor")
        centre = ops.multiply(mean_ss, divisor, name="mean" if shift is None else "shifted_mean")
        mean = centre if shift is None else ops.add(centre, shift, name="mean")
        return mean, ops.subtract(variance_ss * divisor, ops.square(centre), name="variance")
