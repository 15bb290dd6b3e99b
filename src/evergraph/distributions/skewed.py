"""Continuous distributions with a bound at zero, beyond those of tf.distributions."""

import math
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    same_type,
)
from evergraph.distributions.gammas import Gamma
from evergraph.distributions.located import Normal
from evergraph.graph import Tensor


class Chi2(Gamma):
    def __init__(
        self, df: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Chi2"
    ) -> None:
        [self.df] = same_type(df)
        super().__init__(self.df / 2, 0.5, validate_args, allow_nan_stats, name)


class InverseGamma(Distribution):
    _old_keywords = Gamma._old_keywords

    def __init__(
        self, concentration: Any, rate: Any, validate_args: bool = False,
        allow_nan_stats: bool = True, name: str = "InverseGamma",
    ) -> None:  # fmt: skip
        a, b = same_type(concentration, rate)
        super().__init__(a.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.concentration, self.rate = self._positive(a), self._positive(b)
        self._shaped_by = [(a, 0), (b, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return 1 / ops.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, b, x = self.concentration, self.rate, self._positive(x)
        return a * ops.log(b) - ops.lgamma(a) - (a + 1) * ops.log(x) - b / x

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.igammac(self.concentration, self.rate / self._positive(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a + ops.log(self.rate) + ops.lgamma(a) - (1 + a) * ops.digamma(a)

    def _mean(self) -> Tensor:
        return self._defined_if(self.concentration > 1, self.rate / (self.concentration - 1))

    def _variance(self) -> Tensor:
        a = self.concentration
        return self._defined_if(a > 2, ops.square(self.rate / (a - 1)) / (a - 2))

    def _mode(self) -> Tensor:
        return self.rate / (1 + self.concentration)


class HalfNormal(Distribution):
    def __init__(
        self, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True,
        name: str = "HalfNormal",
    ) -> None:  # fmt: skip
        [s] = same_type(scale)
        super().__init__(s.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.scale = self._positive(s)
        self._whole = Normal(0.0, self.scale)
        self._shaped_by = [(s, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return abs(self._whole.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return ops.where_v2(x < 0, -math.inf, self._whole.log_prob(x) + math.log(2))

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.erf(ops.relu(x) / self.scale / math.sqrt(2))

    def _quantile(self, p: Tensor) -> Tensor:
        return self._whole.quantile((1 + p) / 2)

    def _entropy(self) -> Tensor:
        return self._whole.entropy() - math.log(2)

    def _mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    def _variance(self) -> Tensor:
        return ops.square(self.scale) * (1 - 2 / math.pi)


class Kumaraswamy(Distribution):
    def __init__(
        self, concentration1: Any = None, concentration0: Any = None, validate_args: bool = False,
        allow_nan_stats: bool = True, name: str = "Kumaraswamy",
    ) -> None:  # fmt: skip
        if concentration1 is None or concentration0 is None:
            raise ValueError("Kumaraswamy needs both concentration1 and concentration0.")
        a, b = same_type(concentration1, concentration0)
        super().__init__(a.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.concentration1, self.concentration0 = self._positive(a), self._positive(b)
        self._shaped_by = [(a, 0), (b, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._quantile(ops.random_uniform(self._shape_of(n), dtype=self.dtype, seed=seed))

    def _quantile(self, p: Tensor) -> Tensor:
        return (-ops.expm1(ops.log1p(-p) / self.concentration0)) ** (1 / self.concentration1)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return ops.log(a * b) + (a - 1) * ops.log(x) + (b - 1) * ops.log1p(-(x**a))

    def _cdf(self, x: Tensor) -> Tensor:
        return -ops.expm1(self.concentration0 * ops.log1p(-(x**self.concentration1)))

    def _entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = ops.digamma(b + 1) + np.euler_gamma
        return (1 - 1 / b) + (1 - 1 / a) * harmonic - ops.log(a * b)

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, self.concentration0
        return b * ops.exp(ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(a + b))

    def _mean(self) -> Tensor:
        return self._moment(1)

    def _variance(self) -> Tensor:
        return self._moment(2) - ops.square(self._moment(1))

    def _mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self._defined_if((a > 1) & (b > 1), ((a - 1) / (a * b - 1)) ** (1 / a))
