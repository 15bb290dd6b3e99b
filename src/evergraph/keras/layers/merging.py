"""Layers that combine a list of inputs."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.keras import backend
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import configured, sizes


class _Merge(KerasLayer):
    takes_two = False

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        """Keras's name, because programs override it."""
        raise NotImplementedError

    def call(self, inputs: Any) -> Tensor:
        count = len(inputs) if isinstance(inputs, list | tuple) else 1
        if count < 2 or (self.takes_two and count > 2):
            wanted = "exactly" if self.takes_two else "at least"
            raise ValueError(
                f"A `{type(self).__name__}` layer should be called on a list of {wanted} 2 inputs."
            )
        return self._merge_function(list(inputs))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        masks = [ops.cast(each, "bool") for each in mask or () if each is not None]
        return functools.reduce(ops.logical_and, masks) if masks else None


class _Elementwise(_Merge):
    builder = "add"

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        """Inputs of lower rank gain axes just after the batch."""
        rank = max(x.shape.rank or 0 for x in inputs)
        for index, x in enumerate(inputs):
            for _ in range(rank - (x.shape.rank or rank)):
                inputs[index] = ops.expand_dims(inputs[index], 1)
        return functools.reduce(getattr(ops, self.builder), inputs)


class Add(_Elementwise):
    pass


class Subtract(_Elementwise):
    builder, takes_two = "subtract", True


class Multiply(_Elementwise):
    builder = "multiply"


class Maximum(_Elementwise):
    builder = "maximum"


class Minimum(_Elementwise):
    builder = "minimum"


class Average(_Elementwise):
    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        return super()._merge_function(inputs) / len(inputs)


@configured
class Concatenate(_Merge):
    axis: int = -1

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        return ops.concat(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if all(each is None for each in mask or ()):
            return None
        if self.axis in (-1, len(inputs[0].shape) - 1):
            return super().compute_mask(inputs, mask)
        full = [
            ops.ones(ops.shape(x)[:-1], "bool") if m is None else ops.cast(m, "bool")
            for x, m in zip(inputs, mask)
        ]
        return ops.concat(full, self.axis % len(inputs[0].shape))


@configured
class Dot(_Merge):
    axes: Any
    normalize: bool = False
    takes_two = True

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        axes = sizes(self.axes, 2, "axes")
        x, y = map(ops.l2_normalize, inputs, axes) if self.normalize else inputs
        return backend.batch_dot(x, y, axes)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return None


@configured
class Attention(KerasLayer):
    """Dot-product attention over `[query, value]` or `[query, value, key]`."""

    use_scale: bool = False
    causal: bool = False

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", (), initializer="ones") if self.use_scale else 1.0
        self.built = True

    def scores(self, query: Tensor, key: Tensor) -> Tensor:
        return ops.matmul(query, key, transpose_b=True) * self.scale

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        if not isinstance(inputs, list) or len(inputs) not in (2, 3):
            raise ValueError(
                f"{self.name} must be called on [query, value] or [query, value, key]."
            )
        query_mask, value_mask = (mask or [None, None])[:2]
        scores = self.scores(inputs[0], inputs[-1])
        allowed = ops.ones_like(scores)
        allowed = ops.matrix_band_part(allowed, -1, 0) if self.causal else allowed
        if value_mask is not None:
            allowed *= ops.cast(ops.expand_dims(value_mask, -2), scores.dtype)
        y = ops.matmul(ops.softmax(scores - 1e9 * (1 - allowed)), inputs[1])
        return y if query_mask is None else y * ops.cast(ops.expand_dims(query_mask, -1), y.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask[0] if mask else None


@configured
class AdditiveAttention(Attention):
    use_scale: bool = True
    causal: bool = False

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight("scale", input_shape[1][-1:]) if self.use_scale else 1.0
        self.built = True

    def scores(self, query: Tensor, key: Tensor) -> Tensor:
        sums = ops.expand_dims(query, -2) + ops.expand_dims(key, -3)
        return ops.reduce_sum(self.scale * ops.tanh(sums), -1)


def as_function(cls: Any) -> Callable[..., Tensor]:
    return lambda inputs, *args, **kwargs: cls(*args, **kwargs)(inputs)


add, subtract, multiply, average = map(as_function, (Add, Subtract, Multiply, Average))
maximum, minimum, concatenate, dot = map(as_function, (Maximum, Minimum, Concatenate, Dot))
