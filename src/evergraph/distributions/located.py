"""Distributions that are a standard one, shifted and stretched."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.distributions.base import FULLY_REPARAMETERIZED, Distribution, RegisterKL, same_type
from evergraph.graph import Tensor, TensorShape, convert_to_tensor

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def open_uniform(shape: Any, dtype: Any, seed: int | None) -> Tensor:
    """Uniform numbers that are never zero."""
    return ops.random_uniform(shape, np.finfo(dtype.as_numpy_dtype).tiny, 1.0, dtype, seed)


class _LocationScale(Distribution):
    """A subclass describes its standard form, which is symmetric about zero."""

    _old_keywords = {"mu": "loc", "sigma": "scale"}
    _standard_entropy: float
    _standard_stddev: float
    _standard_log_prob: Callable[[Tensor], Tensor]
    _standard_cdf: Callable[[Tensor], Tensor]
    _standard_quantile: Callable[[Tensor], Tensor]
    _standard_draws: Callable[[Tensor, int | None], Tensor]

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        loc, scale = same_type(loc, scale)
        super().__init__(
            loc.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )
        self.loc, self.scale = loc, self._positive(scale)
        self._shaped_by = [(loc, 0), (scale, 0)]
        self._batch_shape()

    @classmethod
    def param_shapes(cls, sample_shape: Any, name: Any = None) -> dict[str, Tensor]:
        return dict.fromkeys(("loc", "scale"), convert_to_tensor(sample_shape, "int32", name))

    @classmethod
    def param_static_shapes(cls, sample_shape: Any) -> dict[str, TensorShape]:
        return dict.fromkeys(("loc", "scale"), TensorShape(sample_shape))

    def _standardized(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return ops.log(self._standard_cdf(z))

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._standard_draws(self._shape_of(n), seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._standard_log_prob(self._standardized(x)) - ops.log(self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return self._standard_cdf(self._standardized(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(self._standardized(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._standard_cdf(-self._standardized(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(-self._standardized(x))

    def _quantile(self, p: Tensor) -> Tensor:
        return self._standard_quantile(p) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._batched(self._standard_entropy + ops.log(self.scale))

    def _mean(self) -> Tensor:
        return self._batched(self.loc)

    def _mode(self) -> Tensor:
        return self._batched(self.loc)

    def _stddev(self) -> Tensor:
        return self._batched(self.scale * self._standard_stddev)


class Normal(_LocationScale):
    _standard_entropy = 0.5 + HALF_LOG_TWO_PI
    _standard_stddev = 1.0

    def _standard_draws(self, shape: Tensor, seed: int | None) -> Tensor:
        return ops.random_normal(shape, dtype=self.dtype, seed=seed)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -0.5 * ops.square(z) - HALF_LOG_TWO_PI

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return 0.5 * ops.erfc(-z / math.sqrt(2))

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        # Far to the left the cdf underflows, and its asymptotic series takes over.
        edge = -20.0 if self.dtype.size == 8 else -10.0
        far, near = ops.minimum(z, edge), ops.maximum(z, edge)
        series = ops.polyval([-15.0, 3.0, -1.0, 1.0], 1 / ops.square(far))
        tail = self._standard_log_prob(far) + ops.log(series / -far)
        upper = ops.log1p(-self._standard_cdf(-ops.maximum(z, 0)))
        return ops.where_v2(
            z > 0, upper, ops.where_v2(z < edge, tail, ops.log(self._standard_cdf(near)))
        )

    def _standard_quantile(self, p: Tensor) -> Tensor:
        # Newton's method on the lower tail's log cdf, which is concave, converges from the left.
        target = ops.log(ops.minimum(p, 1 - p))
        z = -ops.sqrt(-2 * target)
        for _ in range(6):
            found = self._standard_log_cdf(z)
            z -= (found - target) * ops.exp(found - self._standard_log_prob(z))
        z = ops.where_v2(ops.is_inf(target), -math.inf, z)
        return ops.where_v2(p <= 0.5, z, -z)


class NormalWithSoftplusScale(Normal):
    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(loc, ops.softplus(scale), validate_args, allow_nan_stats, name)


@RegisterKL(Normal, Normal)
def _(a: Normal, b: Normal, name: str | None = None) -> Tensor:
    ratio = ops.square(a.scale / b.scale)
    return 0.5 * (ops.square((a.loc - b.loc) / b.scale) + ratio - 1 - ops.log(ratio))


class Laplace(_LocationScale):
    _standard_entropy = 1 + math.log(2)
    _standard_stddev = math.sqrt(2)

    def _standard_draws(self, shape: Tensor, seed: int | None) -> Tensor:
        lowest = np.nextafter(*np.array([-1, 0], self.dtype.as_numpy_dtype))
        u = ops.random_uniform(shape, lowest, 1.0, self.dtype, seed)
        return -ops.sign(u) * ops.log1p(-abs(u))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -abs(z) - math.log(2)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return ops.exp(self._standard_log_cdf(z))

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return ops.where_v2(z <= 0, z - math.log(2), ops.log1p(-0.5 * ops.exp(-abs(z))))

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return -ops.sign(p - 0.5) * ops.log1p(-abs(2 * p - 1))


class Logistic(_LocationScale):
    _standard_entropy = 2.0
    _standard_stddev = math.pi / math.sqrt(3)

    def _standard_draws(self, shape: Tensor, seed: int | None) -> Tensor:
        return self._standard_quantile(open_uniform(shape, self.dtype, seed))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z - 2 * ops.softplus(-z)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return ops.sigmoid(z)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return ops.log_sigmoid(z)

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return ops.log(p) - ops.log1p(-p)


class Cauchy(_LocationScale):
    _standard_entropy = math.log(4 * math.pi)

    def _standard_draws(self, shape: Tensor, seed: int | None) -> Tensor:
        return self._standard_quantile(ops.random_uniform(shape, dtype=self.dtype, seed=seed))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -ops.log1p(ops.square(z)) - math.log(math.pi)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return ops.atan(z) / math.pi + 0.5

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return ops.tan(math.pi * (p - 0.5))

    def _mean(self) -> Tensor:
        if not self.allow_nan_stats:
            raise ValueError("A Cauchy distribution has no moments, and allow_nan_stats is False.")
        return self._batched(self.loc * math.nan)

    _stddev = _mean


class Uniform(Distribution):
    _old_keywords = {"a": "low", "b": "high"}

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        low, high = same_type(low, high)
        super().__init__(
            low.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )
        self.low, self.high = self._checked(low, lambda x: ops.assert_less(x, high)), high
        self._shaped_by = [(low, 0), (high, 0)]

    def range(self, name: str = "range") -> Tensor:
        return ops.subtract(self.high, self.low, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = ops.random_uniform(self._shape_of(n), dtype=self.dtype, seed=seed)
        return self.low + self.range() * draws

    def _prob(self, x: Tensor) -> Tensor:
        density = ops.where_v2((x < self.low) | (x >= self.high), 0, 1 / self.range())
        return ops.where_v2(ops.is_nan(x), x, density)

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.clip_by_value((x - self.low) / self.range(), 0, 1)

    def _entropy(self) -> Tensor:
        return ops.log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / math.sqrt(12)
