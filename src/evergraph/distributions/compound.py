"""Distributions made of others: products and mixtures."""

from typing import Any

from evergraph import ops
from evergraph.distributions.base import (
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    kl_divergence,
)
from evergraph.distributions.discrete import Categorical
from evergraph.distributions.gammas import another_seed
from evergraph.graph import Tensor, TensorShape


class Independent(Distribution):
    """Treats the last batch axes of a distribution as part of its event."""

    def __init__(
        self,
        distribution: Distribution,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        inner = self.distribution = distribution
        kind = inner.reparameterization_type
        super().__init__(inner.dtype, kind, validate_args, inner.allow_nan_stats, name=name)
        rank, count = inner.batch_shape.rank, ops.constant_value(reinterpreted_batch_ndims)
        if reinterpreted_batch_ndims is None and rank is not None:
            count = max(rank - 1, 0)
        if count is None or (rank is not None and count > rank):
            raise ValueError(
                "reinterpreted_batch_ndims must be a constant, and cannot exceed the rank "
                f"of the batch shape {inner.batch_shape}"
            )
        self.reinterpreted_batch_ndims = int(count)

    def _split(self, batch: Any) -> tuple[Any, Any]:
        count = self.reinterpreted_batch_ndims
        return (batch[:-count], batch[-count:]) if count else (batch, batch[:0])

    def _summed(self, x: Tensor) -> Tensor:
        return ops.reduce_sum(x, list(range(-self.reinterpreted_batch_ndims, 0)))

    def _batch_shape(self) -> TensorShape:
        return self._split(self.distribution.batch_shape)[0]

    def _batch_shape_tensor(self) -> Tensor:
        return self._split(self.distribution.batch_shape_tensor())[0]

    def _event_shape(self) -> TensorShape:
        return self._split(self.distribution.batch_shape)[1] + self.distribution.event_shape

    def _event_shape_tensor(self) -> Tensor:
        moved = self._split(self.distribution.batch_shape_tensor())[1]
        return ops.concat([moved, self.distribution.event_shape_tensor()], 0)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._summed(self.distribution.log_prob(x))

    def _entropy(self) -> Tensor:
        return self._summed(self.distribution.entropy())

    def _mean(self) -> Tensor:
        return self.distribution.mean()

    def _variance(self) -> Tensor:
        return self.distribution.variance()

    def _mode(self) -> Tensor:
        return self.distribution.mode()


@RegisterKL(Independent, Independent)
def _(a: Independent, b: Independent, name: str | None = None) -> Tensor:
    same_split = a.reinterpreted_batch_ndims == b.reinterpreted_batch_ndims
    if not (same_split and a.event_shape.is_compatible_with(b.event_shape)):
        raise ValueError(f"Event shapes do not match: {a.event_shape} and {b.event_shape}.")
    return a._summed(kl_divergence(a.distribution, b.distribution))


class _Mixture(Distribution):
    def __init__(
        self,
        chooser: Categorical,
        part: Distribution,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str,
    ) -> None:
        if not isinstance(chooser, Categorical):
            raise TypeError(
                f"A mixture's weights must be a Categorical distribution, not {chooser}"
            )
        if part.event_shape.rank is None:
            raise ValueError("The rank of the components' events must be known before the run.")
        super().__init__(part.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self._chooser, self._part, self._axis = chooser, part, -1 - part.event_shape.rank

    def _each(self, method: str) -> Tensor:
        """A statistic of every component, along the axis before the event's."""
        raise NotImplementedError

    def _each_at(self, method: str, x: Tensor) -> Tensor:
        """A function of `x` under every component, along the last axis."""
        raise NotImplementedError

    def _each_sample(self, n: Any, seed: int | None) -> Tensor:
        raise NotImplementedError

    def _event_shape(self) -> TensorShape:
        return self._part.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self._part.event_shape_tensor()

    def _mixed(self, weights: Tensor, values: Tensor) -> Tensor:
        for _ in range(-1 - self._axis):
            weights = ops.expand_dims(weights, -1)
        return ops.reduce_sum(weights * values, self._axis)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        logits = self._chooser.logits
        logits += ops.expand_dims(ops.zeros(self.batch_shape_tensor(), logits.dtype), -1)
        chosen = Categorical(logits).sample(n, another_seed(seed, "choice"))
        mask = ops.one_hot(chosen, self._chooser.event_size, dtype=self.dtype)
        return self._mixed(mask, self._each_sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        weights = ops.log_softmax(self._chooser.logits)
        return ops.reduce_logsumexp(self._each_at("log_prob", x) + weights, -1)

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.reduce_sum(self._each_at("cdf", x) * self._chooser.probs, -1)

    def _mean(self) -> Tensor:
        return self._mixed(self._chooser.probs, self._each("mean"))

    def _variance(self) -> Tensor:
        offsets = self._each("mean") - ops.expand_dims(self._mean(), self._axis)
        return self._mixed(self._chooser.probs, self._each("variance") + ops.square(offsets))


class Mixture(_Mixture):
    def __init__(
        self,
        cat: Categorical,
        components: list[Distribution],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        if not components:
            raise ValueError("components must be a non-empty list or tuple")
        super().__init__(cat, components[0], validate_args, allow_nan_stats, name)
        if not cat.logits.shape[-1].is_compatible_with(len(components)):
            raise ValueError(
                f"cat.num_classes != len(components): {cat.logits.shape[-1]} vs. {len(components)}"
            )
        for component in components:
            cat.batch_shape.assert_is_compatible_with(component.batch_shape)
        self.cat, self.components, self.num_components = cat, list(components), len(components)

    def _batch_shape(self) -> TensorShape:
        return self.cat.batch_shape.merge_with(self._part.batch_shape)

    def _batch_shape_tensor(self) -> Tensor:
        return self.cat.batch_shape_tensor()

    def _each(self, method: str) -> Tensor:
        return ops.stack([getattr(each, method)() for each in self.components], self._axis)

    def _each_at(self, method: str, x: Tensor) -> Tensor:
        return ops.stack([getattr(each, method)(x) for each in self.components], -1)

    def _each_sample(self, n: Any, seed: int | None) -> Tensor:
        draws = [
            part.sample(n, another_seed(seed, str(i))) for i, part in enumerate(self.components)
        ]
        return ops.stack(draws, self._axis)

    def entropy_lower_bound(self, name: str = "entropy_lower_bound") -> Tensor:
        with self._name_scope(name):
            entropies = ops.stack([each.entropy() for each in self.components], -1)
            return ops.reduce_sum(entropies * self.cat.probs, -1)


class MixtureSameFamily(_Mixture):
    def __init__(
        self,
        mixture_distribution: Categorical,
        components_distribution: Distribution,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        chooser, parts = mixture_distribution, components_distribution
        super().__init__(chooser, parts, validate_args, allow_nan_stats, name)
        chooser.logits.shape[-1].assert_is_compatible_with(
            parts.batch_shape.with_rank_at_least(1)[-1]
        )
        self.mixture_distribution, self.components_distribution = chooser, parts

    def _batch_shape(self) -> TensorShape:
        return self._part.batch_shape[:-1]

    def _batch_shape_tensor(self) -> Tensor:
        return self._part.batch_shape_tensor()[:-1]

    def _each(self, method: str) -> Tensor:
        return getattr(self._part, method)()

    def _each_at(self, method: str, x: Tensor) -> Tensor:
        return getattr(self._part, method)(ops.expand_dims(x, self._axis))

    def _each_sample(self, n: Any, seed: int | None) -> Tensor:
        return self._part.sample(n, seed)
