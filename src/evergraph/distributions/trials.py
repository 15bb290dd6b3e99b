"""Counts in a run of independent yes-or-no trials."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.distributions.discrete import Chances, assert_whole, weighted
from evergraph.distributions.gammas import another_seed
from evergraph.distributions.located import open_uniform
from evergraph.graph import Tensor, convert_to_tensor


class _Trials(Chances):
    _class_axes = 0

    def _log_chance(self, successes: Any, failures: Any) -> Tensor:
        """Of one particular order of outcomes."""
        logits = self.logits
        yes, no = ops.log_sigmoid(logits), ops.log_sigmoid(-logits)
        return weighted(successes, yes) + weighted(failures, no)


class _CountedTrials(_Trials):
    _old_keywords = {"n": "total_count", "p": "probs"}

    def __init__(
        self, total_count: Any, logits: Any = None, probs: Any = None, validate_args: bool = False,
        allow_nan_stats: bool = True, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(logits, probs, None, validate_args, allow_nan_stats, name)
        count = convert_to_tensor(total_count, self.dtype)
        self.total_count = self._checked(count, ops.assert_non_negative)
        self._shaped_by = [*self._shaped_by, (count, 0)]

    def _cumulative(self, a: Tensor, b: Tensor) -> Tensor:
        zero = ops.zeros_like(a + b + self.probs)
        return ops.betainc(a + zero, b + zero, 1 - self.probs + zero)


class Binomial(_CountedTrials):
    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        most = ops.cast(ops.reduce_max(self.total_count), dtypes.int32)
        shape = ops.concat([self._shape_of(n), [most]], 0)
        hits = ops.random_uniform(shape, dtype=self.dtype, seed=seed) < self.probs[..., None]
        counted = ops.cast(ops.range(most), self.dtype) < self.total_count[..., None]
        return ops.reduce_sum(ops.cast(hits & counted, self.dtype), -1)

    def _possible(self, x: Tensor) -> Tensor:
        return self._checked(x, assert_whole, lambda x: ops.assert_less_equal(x, self.total_count))

    def _log_prob(self, x: Tensor) -> Tensor:
        n, x = self.total_count, self._possible(x)
        orders = ops.lgamma(n + 1) - ops.lgamma(x + 1) - ops.lgamma(n - x + 1)
        return orders + self._log_chance(x, n - x)

    def _cdf(self, x: Tensor) -> Tensor:
        left = self.total_count - self._possible(x)
        return ops.where_v2(left > 0, self._cumulative(ops.where_v2(left > 0, left, 1), x + 1), 1)

    def _mean(self) -> Tensor:
        return self.total_count * self.probs

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self.probs)

    def _mode(self) -> Tensor:
        return ops.floor((1 + self.total_count) * self.probs)


class NegativeBinomial(_CountedTrials):
    """The successes before `total_count` failures."""

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        rate = ops.random_gamma([n], self.total_count, ops.exp(-self.logits), self.dtype, seed)
        return ops.random_poisson(rate, [], self.dtype, another_seed(seed, "successes"))

    def _log_prob(self, x: Tensor) -> Tensor:
        n, x = self.total_count, self._checked(x, assert_whole)
        return ops.lgamma(n + x) - ops.lgamma(x + 1) - ops.lgamma(n) + self._log_chance(x, n)

    def _cdf(self, x: Tensor) -> Tensor:
        return self._cumulative(self.total_count, self._checked(x, assert_whole) + 1)

    def _mean(self) -> Tensor:
        return self.total_count * ops.exp(self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / ops.sigmoid(-self.logits)

    def _mode(self) -> Tensor:
        return ops.floor(ops.relu(self.total_count - 1) * ops.exp(self.logits))


class Geometric(_Trials):
    """The failures before the first success."""

    def __init__(
        self, logits: Any = None, probs: Any = None, validate_args: bool = False,
        allow_nan_stats: bool = True, name: str = "Geometric",
    ) -> None:  # fmt: skip
        super().__init__(logits, probs, None, validate_args, allow_nan_stats, name)
        self.probs = self._positive(self.probs)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = open_uniform(self._shape_of(n), self.dtype, seed)
        return ops.floor(ops.log(draws) / ops.log1p(-self.probs))

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._log_chance(ops.ones_like(x), ops.floor(self._checked(x, assert_whole)))

    def _cdf(self, x: Tensor) -> Tensor:
        tries = ops.relu(ops.floor(self._checked(x, assert_whole)) + 1)
        return -ops.expm1(self._log_chance(ops.zeros_like(x), tries))

    def _entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs) / self.probs

    def _mean(self) -> Tensor:
        return ops.exp(-self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / self.probs

    def _mode(self) -> Tensor:
        return ops.zeros_like(self.probs)
