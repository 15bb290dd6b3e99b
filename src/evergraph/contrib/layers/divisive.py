"""Generalized divisive normalization, which image compression models use as their activation."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.gradients import custom_gradient
from evergraph.graph import Tensor, TensorShape
from evergraph.nn.scoped_layer import Layer
from evergraph.variables.initializers import constant_initializer


def _at_least(value: Any, bound: float) -> Tensor:
    """A maximum whose gradient can still raise a value that has fallen below the bound."""

    @custom_gradient
    def clipped(x: Tensor) -> Any:
        return ops.maximum(x, bound), lambda g: g * ops.cast((x >= bound) | (g < 0), g.dtype)

    return clipped(ops.identity(value))


class GDN(Layer):
    """y[i] = x[i] / sqrt(beta[i] + sum_j(gamma[j, i] * x[j]**2)), or times it if `inverse`."""

    def __init__(
        self, inverse: bool = False, beta_min: float = 1e-6, gamma_init: float = 0.1,
        reparam_offset: float = 2**-18, data_format: str = "channels_last",
        activity_regularizer: Any = None, trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        if data_format not in ("channels_first", "channels_last"):
            raise ValueError(f"Unsupported `data_format` for GDN layer: {data_format}.")
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.inverse, self.data_format = inverse, data_format
        self._beta_min, self._gamma_init, self._pedestal = beta_min, gamma_init, reparam_offset**2
        self._axis = 1 if data_format == "channels_first" else -1

    def _non_negative(self, name: str, start: np.ndarray, least: float) -> Tensor:
        """Kept as a square root, so that small values learn slowly."""
        initializer = constant_initializer(np.sqrt(start + self._pedestal))
        root = self.add_weight(name, start.shape, self.dtype, initializer)
        return ops.square(_at_least(root, (least + self._pedestal) ** 0.5)) - self._pedestal

    def build(self, input_shape: Any) -> None:
        depth = TensorShape(input_shape)[self._axis].value
        if depth is None:
            raise ValueError("The channel dimension of the inputs to `GDN` must be defined.")
        self.beta = self._non_negative("reparam_beta", np.ones(depth), self._beta_min)
        self.gamma = self._non_negative("reparam_gamma", self._gamma_init * np.eye(depth), 0)
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        rank = len(inputs.shape)
        pooled = ops.tensordot(ops.square(inputs), self.gamma, [[self._axis % rank], [0]])
        norm = ops.sqrt(pooled + self.beta)
        if self._axis == 1:
            norm = ops.transpose(norm, [0, rank - 1, *range(1, rank - 1)])
        return inputs * norm if self.inverse else inputs / norm


def gdn(
    inputs: Any, inverse: bool = False, beta_min: float = 1e-6, gamma_init: float = 0.1,
    reparam_offset: float = 2**-18, data_format: str = "channels_last",
    activity_regularizer: Any = None, trainable: bool = True, name: Any = None, reuse: Any = None,
) -> Tensor:  # fmt: skip
    settings = inverse, beta_min, gamma_init, reparam_offset, data_format, activity_regularizer
    return GDN(*settings, trainable, name, _scope=name, _reuse=reuse)(inputs)
