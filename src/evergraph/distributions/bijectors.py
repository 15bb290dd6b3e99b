"""Invertible functions, and the distributions that they make of others."""

import functools
from collections.abc import Sequence
from typing import Any

from evergraph import ops
from evergraph.distributions.base import Distribution
from evergraph.distributions.helpers import softplus_inverse
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope


class Bijector:
    """A subclass writes `_forward`, `_inverse` and at least one of the two log determinants."""

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        ranks = [n for n in (forward_min_event_ndims, inverse_min_event_ndims) if n is not None]
        if len(set(ranks)) != 1:
            raise ValueError(
                "Must specify `forward_min_event_ndims` or `inverse_min_event_ndims`. Bijectors "
                "that change the rank of an event are not supported."
            )
        self.forward_min_event_ndims = self.inverse_min_event_ndims = ranks[0]
        self.graph_parents, self.is_constant_jacobian = graph_parents or [], is_constant_jacobian
        self.validate_args, self.dtype = validate_args, dtype
        self.name = name or type(self).__name__.lower()
        # Inverting a result gives back its source exactly, even where the function saturates.
        self._sources: dict[Tensor, Tensor] = {}

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement forward.")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement inverse.")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if type(self)._inverse_log_det_jacobian is Bijector._inverse_log_det_jacobian:
            raise NotImplementedError(f"{type(self).__name__} implements no log_det_jacobian.")
        return -self._inverse_log_det_jacobian(self.forward(x))

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return -self._forward_log_det_jacobian(self.inverse(y))

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        with name_scope(self.name), name_scope(name):
            x = convert_to_tensor(x)
            y = self._forward(x)
            self._sources[y] = x
            return y

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        with name_scope(self.name), name_scope(name):
            y = convert_to_tensor(y)
            return self._sources[y] if y in self._sources else self._inverse(y)

    def _over_events(self, method: Any, x: Any, event_ndims: int, name: str) -> Tensor:
        least = self.forward_min_event_ndims
        if event_ndims < least:
            raise ValueError(
                f"event_ndims ({event_ndims}) must be larger than min_event_ndims ({least})"
            )
        with name_scope(self.name), name_scope(name):
            x = convert_to_tensor(x)
            each = convert_to_tensor(method(x), x.dtype)
            if event_ndims == least:
                return each
            each += ops.zeros(ops.shape(x)[-event_ndims : -least or None], x.dtype.base_dtype)
            return ops.reduce_sum(each, list(range(least - event_ndims, 0)))

    def forward_log_det_jacobian(
        self, x: Any, event_ndims: int, name: str = "forward_log_det_jacobian"
    ) -> Tensor:
        return self._over_events(self._forward_log_det_jacobian, x, event_ndims, name)

    def inverse_log_det_jacobian(
        self, y: Any, event_ndims: int, name: str = "inverse_log_det_jacobian"
    ) -> Tensor:
        return self._over_events(self._inverse_log_det_jacobian, y, event_ndims, name)


class _Elementwise(Bijector):
    def __init__(self, validate_args: bool = False, name: str | None = None) -> None:
        super().__init__(validate_args=validate_args, forward_min_event_ndims=0, name=name)


class Identity(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.constant(0, x.dtype)


class Exp(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(
            ops.with_dependencies([ops.assert_positive(y)], y) if self.validate_args else y
        )

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class Sigmoid(_Elementwise):
    def _forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.log(y) - ops.log1p(-y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log_sigmoid(x) + ops.log_sigmoid(-x)


class Softplus(_Elementwise):
    def __init__(
        self, hinge_softness: Any = None, validate_args: bool = False, name: str = "softplus"
    ) -> None:
        super().__init__(validate_args, name)
        self.hinge_softness = hinge_softness
        self._softness = 1.0 if hinge_softness is None else hinge_softness

    def _forward(self, x: Tensor) -> Tensor:
        return ops.softplus(x / self._softness) * self._softness

    def _inverse(self, y: Tensor) -> Tensor:
        return softplus_inverse(y / self._softness) * self._softness

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log_sigmoid(x / self._softness)


class AffineScalar(_Elementwise):
    def __init__(
        self,
        shift: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        name: str = "affine_scalar",
    ) -> None:
        super().__init__(validate_args, name)
        self.shift, self.scale, self.is_constant_jacobian = shift, scale, True
        self._shift, self._scale = 0.0 if shift is None else shift, 1.0 if scale is None else scale

    def _forward(self, x: Tensor) -> Tensor:
        return x * self._scale + self._shift

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self._shift) / self._scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log(abs(convert_to_tensor(self._scale, x.dtype)))


class Invert(Bijector):
    def __init__(
        self, bijector: Bijector, validate_args: bool = False, name: str | None = None
    ) -> None:
        rank, name = bijector.forward_min_event_ndims, name or f"invert_{bijector.name}"
        super().__init__(None, bijector.is_constant_jacobian, validate_args, None, rank, name=name)
        self.bijector = bijector

    def _forward(self, x: Tensor) -> Tensor:
        return self.bijector.inverse(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.bijector.forward(y)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return self.bijector.forward_log_det_jacobian(y, self.forward_min_event_ndims)


class Chain(Bijector):
    """Applies the last bijector first."""

    def __init__(
        self,
        bijectors: Sequence[Bijector] | None = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self.bijectors = list(bijectors or ())
        rank = max((each.forward_min_event_ndims for each in self.bijectors), default=0)
        is_constant = all(each.is_constant_jacobian for each in self.bijectors)
        super().__init__(None, is_constant, validate_args, None, rank, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, each: each.forward(x), reversed(self.bijectors), x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda y, each: each.inverse(y), self.bijectors, y)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        total = ops.constant(0, y.dtype)
        for each in self.bijectors:
            total += each.inverse_log_det_jacobian(y, self.forward_min_event_ndims)
            y = each.inverse(y)
        return total


class TransformedDistribution(Distribution):
    """`batch_shape` and `event_shape` repeat a distribution that has none of its own."""

    def __init__(
        self,
        distribution: Distribution,
        bijector: Bijector | None = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        inner = self.distribution = distribution
        self.bijector = bijector or Identity()
        kind = inner.reparameterization_type
        super().__init__(inner.dtype, kind, validate_args, inner.allow_nan_stats, name=name)
        self._batch, self._event = (
            TensorShape([] if s is None else s) for s in (batch_shape, event_shape)
        )
        is_repeated = self._batch.rank or self._event.rank
        if (is_repeated and inner.batch_shape.rank != 0) or (
            self._event.rank and inner.event_shape.rank != 0
        ):
            raise ValueError("base distribution not scalar, so its shapes cannot be overridden")

    def _batch_shape(self) -> TensorShape:
        return self._batch + self.distribution.batch_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self.distribution.batch_shape_tensor()

    def _event_shape(self) -> TensorShape:
        return self._event + self.distribution.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self.distribution.event_shape_tensor()

    def sample(
        self, sample_shape: Any = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        with self._name_scope(name):
            leading = ops.to_int32(ops.reshape(sample_shape, [-1]))
            shape = ops.concat([leading, (self._batch + self._event).as_list()], 0)
            return self.bijector.forward(self.distribution.sample(shape, seed))

    def _log_prob(self, y: Tensor) -> Tensor:
        inner = self.distribution.log_prob(self.bijector.inverse(y))
        inner = ops.reduce_sum(inner, list(range(-len(self._event), 0)))
        return inner + self.bijector.inverse_log_det_jacobian(y, len(self.event_shape))

    def _cdf(self, y: Tensor) -> Tensor:
        if self._event.rank:
            raise NotImplementedError("cdf is not implemented when overriding event_shape")
        return self.distribution.cdf(self.bijector.inverse(y))
