"""Layers that apply an activation."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import Tensor, TensorShape
from evergraph.keras import activations
from evergraph.keras.layers.core import add_setting_weight
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import configured


class _Elementwise(KerasLayer):
    supports_masking = True


@configured
class Activation(_Elementwise):
    activation: Any

    def call(self, inputs: Any) -> Tensor:
        return self.activation(inputs)


@configured
class ReLU(_Elementwise):
    max_value: Any = None
    negative_slope: float = 0
    threshold: float = 0

    def call(self, inputs: Any) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


@configured
class LeakyReLU(_Elementwise):
    alpha: float = 0.3

    def call(self, inputs: Any) -> Tensor:
        return activations.relu(inputs, self.alpha)


@configured
class ThresholdedReLU(_Elementwise):
    theta: float = 1.0

    def call(self, inputs: Any) -> Tensor:
        return activations.relu(inputs, threshold=self.theta)


@configured
class ELU(_Elementwise):
    alpha: float = 1.0

    def call(self, inputs: Any) -> Tensor:
        return activations.elu(inputs, self.alpha)


@configured
class Softmax(_Elementwise):
    axis: int = -1

    def call(self, inputs: Any) -> Tensor:
        return ops.softmax(inputs, self.axis)


@configured
class PReLU(_Elementwise):
    alpha_initializer: Any = "zeros"
    alpha_regularizer: Any = None
    alpha_constraint: Any = None
    shared_axes: Any = None

    def build(self, input_shape: Any) -> None:
        shared, sizes = np.ravel(self.shared_axes).tolist(), TensorShape(input_shape).as_list()
        shape = [1 if axis in shared else size for axis, size in enumerate(sizes)][1:]
        self.alpha = add_setting_weight(self, "alpha", shape)
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        return ops.relu(inputs) - self.alpha * ops.relu(-inputs)
