"""Distributions that take any real numbers and make valid parameters of them."""

import inspect
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.distributions.gammas import Beta, Exponential, Gamma, StudentT
from evergraph.distributions.located import Laplace
from evergraph.distributions.skewed import Chi2, InverseGamma
from evergraph.graph import Tensor


def _variant(base: Any, suffix: str, **mappings: Callable[[Any], Tensor]) -> type:
    name, signature = f"{base.__name__}With{suffix}", inspect.signature(base.__init__)

    def initialize(self: Any, *arguments: Any, **keywords: Any) -> None:
        given = {"name": name} | signature.bind(self, *arguments, **keywords).arguments
        base.__init__(**given | {key: make(given[key]) for key, make in mappings.items()})

    initialize.__signature__ = signature  # type: ignore[attr-defined]
    return type(name, (base,), {"__init__": initialize})


def _whole_magnitude(x: Any) -> Tensor:
    return ops.floor(ops.abs(x))


BetaWithSoftplusConcentration = _variant(
    Beta, "SoftplusConcentration", concentration1=ops.softplus, concentration0=ops.softplus
)
Chi2WithAbsDf = _variant(Chi2, "AbsDf", df=_whole_magnitude)
ExponentialWithSoftplusRate = _variant(Exponential, "SoftplusRate", rate=ops.softplus)
GammaWithSoftplusConcentrationRate, InverseGammaWithSoftplusConcentrationRate = (
    _variant(base, "SoftplusConcentrationRate", concentration=ops.softplus, rate=ops.softplus)
    for base in (Gamma, InverseGamma)
)
LaplaceWithSoftplusScale = _variant(Laplace, "SoftplusScale", scale=ops.softplus)
StudentTWithAbsDfSoftplusScale = _variant(
    StudentT, "AbsDfSoftplusScale", df=_whole_magnitude, scale=ops.softplus
)
