"""Locally connected layers: convolutions with a kernel of its own at each place."""

import math
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, TensorShape
from evergraph.keras.layers.convolutional import Conv2D
from evergraph.keras.layers.core import add_setting_weight
from evergraph.keras.layers.settings import configure_with
from evergraph.ops.neural.geometry import channels, spatial


class LocallyConnected2D(Conv2D):
    implementation: int

    def build(self, input_shape: Any) -> None:
        if self.padding != "valid" or self.implementation != 1:
            raise ValueError(f'{self.name} supports only padding="valid" and implementation=1.')
        shape = TensorShape(input_shape).as_list()
        if None in shape[1:]:
            raise ValueError(
                f"All but the batch size of {self.name}'s input must be defined: {shape}"
            )
        geometry = zip(spatial(shape, self._format), self.kernel_size, self.strides)
        self._places = [(size - window) // stride + 1 for size, window, stride in geometry]
        patch = math.prod(self.kernel_size) * channels(shape, self._format)
        self.kernel = add_setting_weight(
            self, "kernel", [math.prod(self._places), patch, self.filters]
        )
        self.bias = (
            add_setting_weight(self, "bias", [*self._places, self.filters])
            if self.use_bias
            else None
        )
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        first, rank = self.data_format == "channels_first", self.rank
        x = ops.transpose(inputs, [0, *range(2, rank + 2), 1]) if first else inputs
        window, strides = (
            [1] * (3 - rank) + [*each, 1] for each in (self.kernel_size, self.strides)
        )
        patches = ops.extract_image_patches(
            x[:, None] if rank == 1 else x, window, strides, [1] * 4, "VALID"
        )
        count, size = self.kernel.shape.as_list()[:2]
        patches = ops.reshape(patches, [-1, count, math.prod(self.kernel_size), x.shape[-1].value])
        patches = ops.transpose(patches, [1, 0, 3, 2] if first else [1, 0, 2, 3])
        y = ops.transpose(
            ops.matmul(ops.reshape(patches, [count, -1, size]), self.kernel), [1, 0, 2]
        )
        y = ops.reshape(y, [-1, *self._places, self.filters])
        y = ops.transpose(y, [0, rank + 1, *range(1, rank + 1)]) if first else y
        # With channels first, Keras reshapes the bias and does not transpose it.
        return self.activation(y + ops.reshape(self.bias, y.shape[1:]) if self.use_bias else y)


_SETTINGS = {name: x for name, x in Conv2D.settings.items() if name != "dilation_rate"}  # type: ignore[attr-defined]
configure_with(LocallyConnected2D, _SETTINGS | {"implementation": 1})


class LocallyConnected1D(LocallyConnected2D):
    rank = 1
