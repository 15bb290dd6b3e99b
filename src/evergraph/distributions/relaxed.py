"""Continuous stand-ins for discrete distributions, whose samples have gradients.

See Maddison, Mnih and Teh, "The Concrete Distribution" (2016).
"""

from typing import Any

from evergraph import ops
from evergraph.distributions.base import FULLY_REPARAMETERIZED
from evergraph.distributions.discrete import Chances
from evergraph.distributions.located import Logistic, open_uniform
from evergraph.graph import Tensor, convert_to_tensor


class ExpRelaxedOneHotCategorical(Chances):
    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(logits, probs, dtype, validate_args, allow_nan_stats, name)
        self.reparameterization_type = FULLY_REPARAMETERIZED
        self.temperature = self._positive(convert_to_tensor(temperature, self.dtype))

    event_size = property(lambda self: ops.shape(self.logits)[-1])

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        gumbel = -ops.log(-ops.log(open_uniform(self._shape_of(n, True), self.dtype, seed)))
        return ops.log_softmax((gumbel + self.logits) / ops.expand_dims(self.temperature, -1))

    def _log_prob(self, x: Tensor) -> Tensor:
        classes = ops.cast(self.event_size, self.dtype)
        logs = ops.log_softmax(self.logits - x * ops.expand_dims(self.temperature, -1))
        return (
            ops.lgamma(classes)
            + (classes - 1) * ops.log(self.temperature)
            + ops.reduce_sum(logs, -1)
        )


class RelaxedOneHotCategorical(ExpRelaxedOneHotCategorical):
    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.exp(super()._sample_n(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        return super()._log_prob(ops.log(x)) - ops.reduce_sum(ops.log(x), -1)


class RelaxedBernoulli(Chances):
    _class_axes = 0

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        super().__init__(logits, probs, None, validate_args, allow_nan_stats, name)
        self.reparameterization_type = FULLY_REPARAMETERIZED
        self.temperature = self._positive(convert_to_tensor(temperature, self.dtype))
        self._shaped_by = [*self._shaped_by, (self.temperature, 0)]
        self.distribution = Logistic(self.logits / self.temperature, 1 / self.temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return ops.sigmoid(self.distribution.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Tensor:
        yes, no = ops.log(x), ops.log1p(-x)
        return self.distribution.log_prob(yes - no) - yes - no

    def _cdf(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(ops.log(x) - ops.log1p(-x))
