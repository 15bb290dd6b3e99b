"""Distributions that are drawn by way of gamma variates."""

import hashlib
import math
from typing import Any

from evergraph import ops
from evergraph.distributions.base import FULLY_REPARAMETERIZED, Distribution, RegisterKL, same_type
from evergraph.distributions.located import open_uniform
from evergraph.graph import Tensor


def another_seed(seed: int | None, purpose: str) -> int | None:
    """A seed for a second stream, since two ops with one seed would draw the same numbers."""
    if seed is None:
        return None
    return int.from_bytes(hashlib.sha256(f"{seed}{purpose}".encode()).digest()[:4], "big") >> 1


class Gamma(Distribution):
    _old_keywords = {"alpha": "concentration", "beta": "rate"}

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        a, b = same_type(concentration, rate)
        super().__init__(a.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.concentration, self.rate = self._positive(a), self._positive(b)
        self._shaped_by = [(a, 0), (b, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, b, x = self.concentration, self.rate, self._positive(x)
        return ops.xlogy(a - 1, x) - b * x - ops.lgamma(a) + a * ops.log(b)

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.igamma(self.concentration, self.rate * self._positive(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - ops.log(self.rate) + ops.lgamma(a) + (1 - a) * ops.digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / ops.square(self.rate)

    def _mode(self) -> Tensor:
        return self._defined_if(self.concentration > 1, (self.concentration - 1) / self.rate)


@RegisterKL(Gamma, Gamma)
def _(p: Gamma, q: Gamma, name: str | None = None) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    shapes = (a - b) * ops.digamma(a) + ops.lgamma(b) - ops.lgamma(a)
    return shapes - b * ops.log(ratio) + a * (ratio - 1)


class Exponential(Gamma):
    _old_keywords = {"lam": "rate"}

    def __init__(
        self,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Exponential",
    ) -> None:
        super().__init__(1.0, rate, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return -ops.log(open_uniform(self._shape_of(n), self.dtype, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * x


class Beta(Distribution):
    _old_keywords = {"a": "concentration1", "b": "concentration0"}

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        if concentration1 is None or concentration0 is None:
            raise ValueError("Beta needs both concentration1 and concentration0.")
        a, b = same_type(concentration1, concentration0)
        super().__init__(a.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.concentration1, self.concentration0 = self._positive(a), self._positive(b)
        self.total_concentration = self.concentration1 + self.concentration0
        self._shaped_by = [(a, 0), (b, 0)]

    def _as_dirichlet(self) -> "Dirichlet":
        pair = [self._batched(x) for x in (self.concentration1, self.concentration0)]
        return Dirichlet(ops.stack(pair, -1), self.validate_args, self.allow_nan_stats)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._as_dirichlet().sample(n, seed)[..., 0]

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._as_dirichlet().log_prob(ops.stack([x, 1 - x], -1))

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.betainc(self.concentration1, self.concentration0, x)

    def _entropy(self) -> Tensor:
        return self._as_dirichlet().entropy()

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._as_dirichlet().variance()[..., 0]

    def _mode(self) -> Tensor:
        return self._as_dirichlet().mode()[..., 0]


def simplex_covariance(shares: Tensor) -> Tensor:
    """The covariance of a one-hot vector with this mean."""
    return ops.matrix_diag(shares) - ops.expand_dims(shares, -1) * ops.expand_dims(shares, -2)


class Dirichlet(Distribution):
    _old_keywords = {"alpha": "concentration"}

    def __init__(
        self,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Dirichlet",
    ) -> None:
        [a] = same_type(concentration)
        super().__init__(a.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.concentration = self._positive(a)
        self.total_concentration = ops.reduce_sum(self.concentration, -1)
        self._total = ops.expand_dims(self.total_concentration, -1)
        self._shaped_by = [(a, 1)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = ops.random_gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return draws / ops.reduce_sum(draws, -1, True)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._checked(
            x, ops.assert_positive, lambda x: ops.assert_near(ops.reduce_sum(x, -1), 1)
        )
        return ops.reduce_sum(ops.xlogy(self.concentration - 1, x), -1) - ops.lbeta(
            self.concentration
        )

    def _mean_logs(self) -> Tensor:
        return ops.digamma(self.concentration) - ops.digamma(self._total)

    def _entropy(self) -> Tensor:
        a = self.concentration
        return ops.lbeta(a) - ops.reduce_sum((a - 1) * self._mean_logs(), -1)

    def _mean(self) -> Tensor:
        return self.concentration / self._total

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self._total)

    def _covariance(self) -> Tensor:
        return simplex_covariance(self._mean()) / ops.expand_dims(1 + self._total, -1)

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        shares = excess / ops.reduce_sum(excess, -1, True)
        return self._defined_if(ops.reduce_all(excess > 0, -1, True), shares)


@RegisterKL(Dirichlet, Dirichlet)
def _dirichlet_divergence(p: Dirichlet, q: Dirichlet, name: str | None = None) -> Tensor:
    a, b = p.concentration, q.concentration
    return ops.reduce_sum((a - b) * p._mean_logs(), -1) - ops.lbeta(a) + ops.lbeta(b)


@RegisterKL(Beta, Beta)
def _(p: Beta, q: Beta, name: str | None = None) -> Tensor:
    return _dirichlet_divergence(p._as_dirichlet(), q._as_dirichlet())


class StudentT(Distribution):
    _old_keywords = {"mu": "loc", "sigma": "scale"}

    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        df, self.loc, self.scale = same_type(df, loc, scale)
        super().__init__(df.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.df = self._positive(df)
        self._shaped_by = [(df, 0), (self.loc, 0), (self.scale, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        normal = ops.random_normal(self._shape_of(n), dtype=self.dtype, seed=seed)
        half = self._batched(self.df / 2)
        spread = ops.random_gamma([n], half, half, self.dtype, another_seed(seed, "spread"))
        return normal * ops.rsqrt(spread) * self.scale + self.loc

    def _log_normalizer(self) -> Tensor:
        ratio = ops.lgamma(self.df / 2) - ops.lgamma((self.df + 1) / 2)
        return ops.log(abs(self.scale)) + 0.5 * ops.log(self.df * math.pi) + ratio

    def _log_prob(self, x: Tensor) -> Tensor:
        z = (x - self.loc) / self.scale
        return -0.5 * (self.df + 1) * ops.log1p(z * z / self.df) - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        z = (x - self.loc) / abs(self.scale)
        tail = 0.5 * ops.betainc(self.df / 2, 0.5, self.df / (z * z + self.df))
        return ops.where_v2(z < 0, tail, 1 - tail)

    def _entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        gap = ops.digamma(half) - ops.digamma(self.df / 2)
        return self._batched(self._log_normalizer() + half * gap)

    def _mean(self) -> Tensor:
        return self._defined_if(self.df > 1, self._mode())

    def _variance(self) -> Tensor:
        finite = ops.square(self.scale) * self.df / ops.where_v2(self.df > 2, self.df - 2, 1)
        return self._defined_if(
            self.df > 1, self._batched(ops.where_v2(self.df > 2, finite, math.inf))
        )

    def _mode(self) -> Tensor:
        return self._batched(self.loc)
