"""Pooling layers."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import channel_order, choice, configured, op_format, sizes
from evergraph.ops.neural.geometry import spatial


@configured
class _Pooling(KerasLayer):
    pool_size: Any = 2
    strides: Any = None
    padding: Any = "valid"
    data_format: Any = None
    rank = 2
    averages = False

    def configure(self) -> None:
        self.pool_size = sizes(self.pool_size, self.rank, "pool_size")
        strides = self.pool_size if self.strides is None else self.strides
        self.strides = sizes(strides, self.rank, "strides")
        self.padding = choice(self.padding, "padding", "valid", "same")
        self.data_format = channel_order(self.data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any) -> Tensor:
        pool = ops.avg_pool_v2 if self.averages else ops.max_pool_v2
        data_format = op_format(self.data_format, self.rank)
        return pool(inputs, self.pool_size, self.strides, self.padding.upper(), data_format)


@configured
class _GlobalPooling(KerasLayer):
    data_format: Any = None
    rank = 2
    averages = False

    def configure(self) -> None:
        self.data_format = channel_order(self.data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        axes = list(spatial(range(self.rank + 2), op_format(self.data_format, self.rank)))
        if not self.averages:
            return ops.reduce_max(inputs, axes)
        if mask is None or self.rank != 1:
            return ops.reduce_mean(inputs, axes)
        weights = ops.expand_dims(ops.cast(mask, inputs.dtype), 3 - axes[0])
        return ops.reduce_sum(inputs * weights, axes) / ops.reduce_sum(weights, axes)


def _each_rank(base: type, name: str) -> list[Any]:
    fields = {"averages": "Average" in name, "__module__": __name__}
    return [type(f"{name}{rank}D", (base,), fields | {"rank": rank}) for rank in (1, 2, 3)]


MaxPooling1D, MaxPooling2D, MaxPooling3D = _each_rank(_Pooling, "MaxPooling")
AveragePooling1D, AveragePooling2D, AveragePooling3D = _each_rank(_Pooling, "AveragePooling")
GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D = _each_rank(
    _GlobalPooling, "GlobalMaxPooling"
)
GlobalAveragePooling1D, GlobalAveragePooling2D, GlobalAveragePooling3D = _each_rank(
    _GlobalPooling, "GlobalAveragePooling"
)
