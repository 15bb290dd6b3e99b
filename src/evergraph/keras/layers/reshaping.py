"""Layers that rearrange, pad, crop or repeat their input."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import channel_order, choice, configured, op_format, sizes
from evergraph.ops.core.shaping import reshaped_sizes
from evergraph.ops.neural.geometry import arranged, spatial


def _batch_size(x: Tensor) -> Any:
    return x.shape[0].value or ops.shape(x)[0]


@configured
class Flatten(KerasLayer):
    data_format: Any = None

    def configure(self) -> None:
        self.data_format, self.input_spec = channel_order(self.data_format), InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Tensor:
        x = convert_to_tensor(inputs)
        if self.data_format == "channels_first" and len(x.shape) > 2:
            x = ops.transpose(x, [0, *range(2, len(x.shape)), 1])
        width = x.shape[1:].num_elements()
        y = ops.reshape(x, [-1, width] if width else [_batch_size(x), -1])
        y.set_shape([x.shape[0], width])
        return y


@configured
class Reshape(KerasLayer):
    target_shape: Any

    def call(self, inputs: Any) -> Tensor:
        target = [int(size) for size in self.target_shape]
        known = reshaped_sizes(inputs.shape[1:].sizes, target)
        wanted = [-1 if size is None else size for size in known]
        return ops.reshape(inputs, [_batch_size(inputs), *wanted])


@configured
class Permute(KerasLayer):
    dims: Any

    def call(self, inputs: Any) -> Tensor:
        return ops.transpose(inputs, [0, *self.dims])


@configured
class RepeatVector(KerasLayer):
    n: Any

    def call(self, inputs: Any) -> Tensor:
        return ops.tile(ops.expand_dims(inputs, 1), [1, self.n, 1])


def repeat_elements(x: Any, rep: int, axis: int) -> Tensor:
    x = convert_to_tensor(x)
    axis %= len(x.shape)
    times = [rep if each == axis + 1 else 1 for each in range(len(x.shape) + 1)]
    running = ops.shape(x)
    grown = [running[each] if n is None else n for each, n in enumerate(x.shape.as_list())]
    grown[axis] *= rep
    return ops.reshape(ops.tile(ops.expand_dims(x, axis + 1), times), grown)


class _Spatial(KerasLayer):
    rank = 2
    data_format: Any

    def configure(self) -> None:
        self.data_format = channel_order(self.data_format)
        self._format = op_format(self.data_format, self.rank)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def _ends(self, amounts: Any, name: str) -> list[Any]:
        """An amount for each end of each spatial axis."""
        if self.rank == 1 or np.isscalar(amounts):
            amounts = [amounts] * self.rank
        if len(amounts) != self.rank:
            raise ValueError(f"`{name}` should have {self.rank} elements. Found: {amounts}")
        return [sizes(each, 2, name) for each in amounts]

    def _spelled_out(self, amounts: Any, name: str) -> Any:
        ends = tuple(map(tuple, self._ends(amounts, name)))
        return ends[0] if self.rank == 1 else ends


@configured
class ZeroPadding2D(_Spatial):
    padding: Any = 1
    data_format: Any = None

    def configure(self) -> None:
        super().configure()
        self.padding = self._spelled_out(self.padding, "padding")

    def call(self, inputs: Any) -> Tensor:
        ends = self._ends(self.padding, "padding")
        return ops.pad(inputs, arranged((0, 0), ends, (0, 0), self._format))


@configured
class ZeroPadding1D(ZeroPadding2D):
    padding: Any = 1
    data_format = "channels_last"
    rank = 1


class ZeroPadding3D(ZeroPadding2D):
    rank = 3


@configured
class Cropping2D(_Spatial):
    cropping: Any = 0
    data_format: Any = None

    def configure(self) -> None:
        super().configure()
        self.cropping = self._spelled_out(self.cropping, "cropping")

    def call(self, inputs: Any) -> Tensor:
        kept = [slice(a, -b or None) for a, b in self._ends(self.cropping, "cropping")]
        return inputs[tuple(arranged(slice(None), kept, slice(None), self._format))]


@configured
class Cropping1D(Cropping2D):
    cropping: Any = 1
    data_format = "channels_last"
    rank = 1


@configured
class Cropping3D(Cropping2D):
    cropping: Any = 1
    data_format: Any = None
    rank = 3


@configured
class UpSampling2D(_Spatial):
    size: Any = 2
    data_format: Any = None
    interpolation: str = "nearest"
    centers_pixels = True  # The `keras` package did not.

    def configure(self) -> None:
        super().configure()
        self.size = self.size if self.rank == 1 else tuple(sizes(self.size, self.rank, "size"))

    def call(self, inputs: Any) -> Tensor:
        factors = sizes(self.size, self.rank, "size")
        if choice(self.interpolation, "interpolation", "nearest", "bilinear") == "nearest":
            for axis, factor in zip(spatial(range(self.rank + 2), self._format), factors):
                inputs = repeat_elements(inputs, factor, axis)
            return inputs
        first = self.data_format == "channels_first"
        x = ops.transpose(inputs, [0, 2, 3, 1]) if first else inputs
        y = ops.resize_bilinear(
            x, ops.shape(x)[1:3] * factors, half_pixel_centers=self.centers_pixels
        )
        y.set_shape([None, x.shape[1] * factors[0], x.shape[2] * factors[1], None])
        return ops.transpose(y, [0, 3, 1, 2]) if first else y


@configured
class UpSampling1D(UpSampling2D):
    size: Any = 2
    data_format = "channels_last"
    rank = 1


@configured
class UpSampling3D(UpSampling2D):
    size: Any = 2
    data_format: Any = None
    rank = 3
