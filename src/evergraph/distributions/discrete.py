"""Distributions over classes and counts."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.distributions.base import NOT_REPARAMETERIZED, Distribution, RegisterKL, same_type
from evergraph.distributions.gammas import Dirichlet, another_seed, simplex_covariance
from evergraph.graph import Tensor, TensorShape, convert_to_tensor


class Chances(Distribution):
    """Given by either `logits` or `probs`: of the classes on the last axis, or of a yes."""

    _old_keywords = {"p": "probs"}
    _class_axes = 1

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        if (logits is None) == (probs is None):
            raise ValueError("Must pass probs or logits, but not both.")
        given = convert_to_tensor(probs if logits is None else logits)
        if not given.dtype.is_floating:
            raise TypeError(f"logits and probs must have a floating type, not {given.dtype.name}.")
        given.shape.with_rank_at_least(self._class_axes)
        dtype = dtype or given.dtype
        super().__init__(dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self._shaped_by = [(given, self._class_axes)]
        with self._name_scope(self.name):
            if probs is None:
                self.logits = given
                self.probs = (ops.softmax if self._class_axes else ops.sigmoid)(given)
            else:
                self.probs = self._checked(given, ops.assert_non_negative, self._assert_total)
                self.logits = ops.log(self.probs)
                if not self._class_axes:
                    self.logits -= ops.log1p(-self.probs)

    def _assert_total(self, probs: Tensor) -> Any:
        if self._class_axes:
            return ops.assert_near(ops.reduce_sum(probs, -1), 1, message="probs does not sum to 1.")
        return ops.assert_less_equal(probs, 1, message="probs has components greater than 1.")


def assert_whole(x: Tensor) -> Any:
    return ops.assert_equal(x, abs(ops.round(x)), message="Values must be non-negative integers.")


def weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """weights * logs, where an impossible outcome that has no weight counts for nothing."""
    return weights * ops.where_v2(ops.equal(weights, 0) & ~ops.is_finite(logs), 0, logs)


class Bernoulli(Chances):
    _class_axes = 0

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = ops.random_uniform(self._shape_of(n), dtype=self.probs.dtype, seed=seed)
        return ops.cast(draws < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = ops.cast(x, self.logits.dtype)
        x = self._checked(x, assert_whole, lambda x: ops.assert_less_equal(x, 1))
        return weighted(x, ops.log_sigmoid(self.logits)) + weighted(
            1 - x, ops.log_sigmoid(-self.logits)
        )

    def _entropy(self) -> Tensor:
        p, logits = self.probs, self.logits
        return weighted(p, ops.softplus(-logits)) + weighted(1 - p, ops.softplus(logits))

    def _mean(self) -> Tensor:
        return ops.identity(self.probs)

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return ops.cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Tensor:
    yes, no = (
        weighted(ops.sigmoid(x), ops.log_sigmoid(x) - ops.log_sigmoid(y))
        for x, y in ((a.logits, b.logits), (-a.logits, -b.logits))
    )
    return yes + no


def _drawn_classes(logits: Tensor, n: Any, seed: int | None) -> Tensor:
    shape = ops.shape(logits)
    draws = ops.multinomial(
        ops.reshape(logits, [-1, shape[-1]]), n, seed, output_dtype=dtypes.int32
    )
    return ops.reshape(ops.transpose(draws), ops.concat([[n], shape[:-1]], 0))


class _Classes(Chances):
    event_size = property(lambda self: ops.shape(self.logits)[-1])

    def _entropy(self) -> Tensor:
        return -ops.reduce_sum(weighted(self.probs, ops.log_softmax(self.logits)), -1)


class Categorical(_Classes):
    def _event_shape(self) -> TensorShape:
        return TensorShape([])

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.cast(_drawn_classes(self.logits, n, seed), self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = ops.to_int32(self._checked(x, assert_whole))
        x += ops.zeros(self.batch_shape_tensor(), dtypes.int32)
        logits = self.logits + ops.expand_dims(ops.zeros_like(x, self.logits.dtype), -1)
        return -ops.sparse_softmax_cross_entropy_with_logits(labels=x, logits=logits)

    def _cdf(self, x: Tensor) -> Tensor:
        # As in TensorFlow 1, this is the chance of a class below `x`.
        below = ops.range(self.event_size) < ops.expand_dims(ops.to_int32(x), -1)
        return ops.reduce_sum(ops.where_v2(below, self.probs, 0), -1)

    def _mode(self) -> Tensor:
        return ops.cast(ops.argmax(self.logits, -1), self.dtype)


class OneHotCategorical(_Classes):
    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.one_hot(_drawn_classes(self.logits, n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._checked(ops.cast(x, self.logits.dtype), assert_whole, self._assert_total)
        return ops.reduce_sum(weighted(x, ops.log_softmax(self.logits)), -1)

    def _mode(self) -> Tensor:
        return ops.one_hot(ops.argmax(self.logits, -1), self.event_size, dtype=self.dtype)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Tensor:
        return simplex_covariance(self.probs)


@RegisterKL(Categorical, Categorical)
@RegisterKL(OneHotCategorical, OneHotCategorical)
def _(a: _Classes, b: _Classes, name: str | None = None) -> Tensor:
    gaps = ops.log_softmax(a.logits) - ops.log_softmax(b.logits)
    return ops.reduce_sum(weighted(ops.softmax(a.logits), gaps), -1)


class _Counts(Distribution):
    """How often each class comes up in `total_count` draws."""

    total_count: Tensor

    def _drawn_counts(self, logits: Tensor, seed: int | None) -> Tensor:
        most = ops.to_int32(ops.reduce_max(self.total_count))
        draws = _drawn_classes(logits, most, seed)
        turns = ops.cumsum(ops.ones_like(draws, self.dtype))
        draws = ops.where_v2(turns <= self.total_count, draws, -1)
        return ops.reduce_sum(ops.one_hot(draws, ops.shape(logits)[-1], dtype=self.dtype), 0)

    def _log_orderings(self, counts: Tensor) -> Tensor:
        counts = self._checked(
            counts,
            assert_whole,
            lambda x: ops.assert_equal(ops.reduce_sum(x, -1), self.total_count),
        )
        return ops.lgamma(self.total_count + 1) - ops.reduce_sum(ops.lgamma(counts + 1), -1)

    def _variance(self) -> Tensor:
        return ops.matrix_diag_part(self._covariance())


class Multinomial(_Counts):
    _old_keywords = {"n": "total_count", "p": "probs"}

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        chances = Chances(logits, probs, None, validate_args)
        super().__init__(
            chances.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )
        self.logits, self.probs = chances.logits, chances.probs
        self.total_count = self._checked(convert_to_tensor(total_count, self.dtype), assert_whole)
        self._shaped_by = [(self.probs, 1), (self.total_count, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._drawn_counts(ops.broadcast_to(self.logits, self._shape_of(n, True)), seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return ops.reduce_sum(weighted(x, ops.log_softmax(self.logits)), -1) + self._log_orderings(
            x
        )

    def _mean(self) -> Tensor:
        return ops.expand_dims(self.total_count, -1) * self.probs

    def _covariance(self) -> Tensor:
        return self.total_count[..., None, None] * simplex_covariance(self.probs)


class DirichletMultinomial(_Counts):
    _old_keywords = {"n": "total_count", "alpha": "concentration"}

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        count, a = same_type(total_count, concentration)
        super().__init__(a.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self.total_count, self.concentration = (
            self._checked(count, assert_whole),
            self._positive(a),
        )
        self.total_concentration = ops.reduce_sum(self.concentration, -1)
        self._shaped_by = [(a, 1), (count, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        prior = Dirichlet(ops.broadcast_to(self.concentration, self._shape_of(None, True)))
        return self._drawn_counts(ops.log(prior.sample(n, seed)), another_seed(seed, "counts"))

    def _log_prob(self, x: Tensor) -> Tensor:
        return (
            ops.lbeta(self.concentration + x)
            - ops.lbeta(self.concentration)
            + self._log_orderings(x)
        )

    def _mean(self) -> Tensor:
        return (self.total_count / self.total_concentration)[..., None] * self.concentration

    def _covariance(self) -> Tensor:
        scale = self.total_count * (self.total_count + self.total_concentration)
        return scale[..., None, None] * Dirichlet(self.concentration).covariance()


class Poisson(Distribution):
    _old_keywords = {"lam": "rate"}

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Must specify exactly one of `rate` and `log_rate`.")
        [given] = same_type(log_rate if rate is None else rate)
        super().__init__(
            given.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )
        self.rate = ops.exp(given) if rate is None else self._positive(given)
        self.log_rate = given if rate is None else ops.log(self.rate)
        self._shaped_by = [(given, 0)]

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.random_poisson(self.rate, [n], self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._checked(x, assert_whole) * self.log_rate - ops.lgamma(x + 1) - self.rate

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.igammac(self._checked(x, assert_whole) + 1, self.rate)

    def _mean(self) -> Tensor:
        return ops.identity(self.rate)

    _variance = _mean

    def _mode(self) -> Tensor:
        return ops.floor(self.rate)
