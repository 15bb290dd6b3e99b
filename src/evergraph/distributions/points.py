"""Distributions whose mass is gathered at one point, or at the whole numbers."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.distributions.base import NOT_REPARAMETERIZED, Distribution, same_type
from evergraph.graph import Tensor, convert_to_tensor


class _PointMass(Distribution):
    _event_axes: int

    def __init__(
        self, loc: Any, atol: Any = None, rtol: Any = None, validate_args: bool = False,
        allow_nan_stats: bool = True, name: str | None = None,
    ) -> None:  # fmt: skip
        self.loc = convert_to_tensor(loc, name="loc")
        self.loc.shape.with_rank_at_least(self._event_axes)
        dtype = self.loc.dtype.base_dtype
        super().__init__(dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.atol, self.rtol = (
            self._checked(convert_to_tensor(0 if x is None else x, dtype), ops.assert_non_negative)
            for x in (atol, rtol)
        )
        self._slack = self.atol + self.rtol * abs(self.loc)
        self._shaped_by = [(self.loc, self._event_axes)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.broadcast_to(self.loc, self._shape_of(n, event=True))

    def _prob(self, x: Tensor) -> Tensor:
        is_near = abs(x - self.loc) <= self._slack
        return ops.cast(ops.reduce_all(is_near, -1) if self._event_axes else is_near, self.dtype)

    def _mean(self) -> Tensor:
        return ops.identity(self.loc)

    _mode = _mean

    def _variance(self) -> Tensor:
        return ops.zeros_like(self.loc)


class Deterministic(_PointMass):
    _event_axes = 0

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.cast(x >= self.loc - self._slack, self.dtype)


class VectorDeterministic(_PointMass):
    _event_axes = 1


class QuantizedDistribution(Distribution):
    """Another distribution's values, rounded up and then clipped to `low` and `high`."""

    _old_keywords = {"lower_cutoff": "low", "upper_cutoff": "high"}

    def __init__(
        self, distribution: Distribution, low: Any = None, high: Any = None,
        validate_args: bool = False, name: str = "QuantizedDistribution",
    ) -> None:  # fmt: skip
        self.distribution, dtype = distribution, distribution.dtype
        super().__init__(
            dtype, NOT_REPARAMETERIZED, validate_args, distribution.allow_nan_stats, name=name
        )
        _, low, high = same_type(ops.zeros([], dtype), low, high)
        if low is not None and high is not None:
            low = self._checked(low, lambda x: ops.assert_less(x, high))
        self.low, self.high = (x if x is None else self._whole(x) for x in (low, high))

    def _whole(self, x: Tensor) -> Tensor:
        problem = "Values must be whole numbers."
        return self._checked(x, lambda x: ops.assert_equal(x, ops.round(x), message=problem))

    def _batch_shape(self) -> Any:
        return self.distribution.batch_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self.distribution.batch_shape_tensor()

    def _event_shape(self) -> Any:
        return self.distribution.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self.distribution.event_shape_tensor()

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = ops.ceil(self.distribution.sample(n, seed))
        draws = draws if self.low is None else ops.maximum(draws, self.low)
        return draws if self.high is None else ops.minimum(draws, self.high)

    def _cut(self, tail: Callable[[Any], Tensor], x: Tensor, below: float, above: float) -> Tensor:
        result = tail(x)
        if self.low is not None:
            result = ops.where_v2(x < self.low, below, result)
        return result if self.high is None else ops.where_v2(x >= self.high, above, result)

    def _cdf(self, x: Tensor) -> Tensor:
        return self._cut(self.distribution.cdf, ops.floor(x), 0.0, 1.0)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._cut(self.distribution.log_cdf, ops.floor(x), -math.inf, 0.0)

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._cut(self.distribution.survival_function, ops.ceil(x), 1.0, 0.0)

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._cut(self.distribution.log_survival_function, ops.ceil(x), 0.0, -math.inf)

    def _ends(self, x: Tensor, lower: Callable[..., Tensor], upper: Callable[..., Tensor]) -> Any:
        """The two tails that differ by the mass at x, on the side where they are small."""
        x = self._whole(x)
        is_right = upper(x) < lower(x)
        larger = ops.where_v2(is_right, upper(x - 1), lower(x))
        return larger, ops.where_v2(is_right, upper(x), lower(x - 1))

    def _prob(self, x: Tensor) -> Tensor:
        larger, smaller = self._ends(x, self._cdf, self._survival_function)
        return larger - smaller

    def _log_prob(self, x: Tensor) -> Tensor:
        larger, smaller = self._ends(x, self._log_cdf, self._log_survival_function)
        return larger + ops.log(-ops.expm1(smaller - larger))
