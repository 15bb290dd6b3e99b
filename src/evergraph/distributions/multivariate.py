"""Normal distributions over vectors."""

from typing import Any

from evergraph import ops
from evergraph.distributions.base import FULLY_REPARAMETERIZED, Distribution, RegisterKL, same_type
from evergraph.distributions.located import HALF_LOG_TWO_PI
from evergraph.graph import Tensor


class _MultivariateNormal(Distribution):
    """loc + scale @ noise, where the scale is `_tril`, or else just `_diagonal`."""

    _tril: Tensor | None = None

    def __init__(
        self, loc: Any, diagonal: Tensor, validate_args: bool, allow_nan_stats: bool, name: str
    ) -> None:
        super().__init__(
            diagonal.dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )
        self.loc = ops.zeros_like(diagonal) if loc is None else loc
        self._diagonal = self._checked(diagonal, lambda x: ops.assert_none_equal(x, 0))
        self._shaped_by = [(diagonal, 1), (self.loc, 1)]
        self._batch_shape()

    def _scale_matrix(self) -> Tensor:
        return ops.matrix_diag(self._diagonal) if self._tril is None else self._tril

    def _unscaled(self, columns: Tensor) -> Tensor:
        if self._tril is None:
            return columns / ops.expand_dims(self._diagonal, -1)
        inverse = ops.matrix_triangular_solve(
            self._tril, ops.matrix_diag(ops.ones_like(self._diagonal))
        )
        return inverse @ columns

    def _squared_length(self, columns: Tensor) -> Tensor:
        return ops.reduce_sum(ops.square(self._unscaled(columns)), [-2, -1])

    def _log_volume(self, per_axis: float = 0.0) -> Tensor:
        return ops.reduce_sum(ops.log(abs(self._diagonal)) + per_axis, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        noise = ops.random_normal(self._shape_of(n, True), dtype=self.dtype, seed=seed)
        return self.loc + (
            noise * self._diagonal if self._tril is None else ops.matvec(self._tril, noise)
        )

    def _log_prob(self, x: Tensor) -> Tensor:
        distance = self._squared_length(ops.expand_dims(x - self.loc, -1))
        return -0.5 * distance - self._log_volume(HALF_LOG_TWO_PI)

    def _entropy(self) -> Tensor:
        return self._batched(self._log_volume(0.5 + HALF_LOG_TWO_PI))

    def _mean(self) -> Tensor:
        return ops.broadcast_to(self.loc, self._shape_of(None, True))

    _mode = _mean

    def _covariance(self) -> Tensor:
        scale = self._scale_matrix()
        return ops.matmul(scale, scale, transpose_b=True)

    def _variance(self) -> Tensor:
        if self._tril is None:
            return ops.square(self._diagonal)
        return ops.matrix_diag_part(self._covariance())


class MultivariateNormalDiag(_MultivariateNormal):
    _old_keywords = {"mu": "loc", "diag_stdev": "scale_diag", "diag_stddev": "scale_diag"}

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        loc, diagonal, extra = same_type(loc, scale_diag, scale_identity_multiplier)
        if diagonal is None:
            if loc is None:
                raise ValueError(
                    "Cannot infer `event_shape` unless `loc` or `scale_diag` is given."
                )
            diagonal = (ops.ones if extra is None else ops.zeros)(ops.shape(loc)[-1:], loc.dtype)
        if extra is not None:
            diagonal += ops.expand_dims(extra, -1)
        super().__init__(loc, diagonal, validate_args, allow_nan_stats, name=name)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    def __init__(
        self,
        loc: Any,
        scale_diag: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiagWithSoftplusScale",
    ) -> None:
        super().__init__(loc, ops.softplus(scale_diag), None, validate_args, allow_nan_stats, name)


class MultivariateNormalTriL(_MultivariateNormal):
    _old_keywords = {"mu": "loc", "chol": "scale_tril"}

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        if loc is None and scale_tril is None:
            raise ValueError("Must specify one or both of `loc`, `scale_tril`.")
        loc, scale = same_type(loc, scale_tril)
        scale = ops.eye(ops.shape(loc)[-1], dtype=loc.dtype) if scale is None else scale
        super().__init__(
            loc, ops.matrix_diag_part(scale), validate_args, allow_nan_stats, name=name
        )
        self._tril = ops.matrix_band_part(scale, -1, 0)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    _old_keywords = {"mu": "loc", "sigma": "covariance_matrix"}

    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        loc, covariance = same_type(loc, covariance_matrix)
        scale = None if covariance is None else ops.cholesky(covariance)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


@RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _(a: _MultivariateNormal, b: _MultivariateNormal, name: str | None = None) -> Tensor:
    if a._tril is None and b._tril is None:
        spread = b._squared_length(ops.expand_dims(a._diagonal, -1))
    else:
        spread = b._squared_length(a._scale_matrix())
    distance = b._squared_length(ops.expand_dims(a.loc - b.loc, -1))
    return b._log_volume() - a._log_volume(0.5) + 0.5 * (spread + distance)
