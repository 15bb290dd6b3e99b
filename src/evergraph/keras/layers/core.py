"""Dense layers, embeddings, dropout and noise."""

import math
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorShape, convert_to_tensor
from evergraph.keras import regularizers, state
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer, parameters_of
from evergraph.keras.layers.phases import by_phase
from evergraph.keras.layers.settings import channel_order, configured


def add_setting_weight(layer: Any, role: str, shape: Any, name: str | None = None) -> Any:
    """A weight that follows the layer's `<role>_initializer`, regularizer and constraint."""
    kinds = ("initializer", "regularizer", "constraint")
    options = {kind: getattr(layer, f"{role}_{kind}", None) for kind in kinds}
    return layer.add_weight(name or role, shape, **options)


@configured
class Dense(KerasLayer):
    units: Any
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    activity_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    supports_masking = True

    def configure(self) -> None:
        self.units, self.input_spec = int(self.units), InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        dtype = dtypes.as_dtype(self.dtype or state.floatx())
        if not (dtype.is_floating or dtype.is_complex):
            raise TypeError(f"Unable to build `Dense` layer with non-floating point dtype {dtype}")
        depth = TensorShape(input_shape)[-1].value
        if depth is None:
            raise ValueError(
                "The last dimension of the inputs to `Dense` should be defined. Found `None`. "
                "Give it with set_shape or tf.reshape."
            )
        self.input_spec = InputSpec(min_ndim=2, axes={-1: depth})
        self.kernel = add_setting_weight(self, "kernel", [depth, self.units])
        self.bias = add_setting_weight(self, "bias", [self.units]) if self.use_bias else None
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        x = convert_to_tensor(inputs)
        if x.shape.rank == 2:
            y = ops.matmul(ops.cast(x, self.dtype or x.dtype), self.kernel)
        else:
            y = ops.tensordot(x, self.kernel, [[len(x.shape) - 1], [0]])
            y.set_shape(x.shape[:-1].concatenate([self.units]))
        y = ops.bias_add(y, self.bias) if self.use_bias else y
        return y if self.activation is None else self.activation(y)

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        return TensorShape(input_shape).with_rank_at_least(2)[:-1].concatenate([self.units])


@configured
class Embedding(KerasLayer):
    input_dim: int
    output_dim: int
    embeddings_initializer: Any = "uniform"
    embeddings_regularizer: Any = None
    activity_regularizer: Any = None
    embeddings_constraint: Any = None
    mask_zero: bool = False
    input_length: Any = None

    def configure(self) -> None:
        self._dtype = self._dtype or state.floatx()
        self._batch_input_shape = self._batch_input_shape or (None, self.input_length)

    def build(self, input_shape: Any) -> None:
        self.embeddings = add_setting_weight(self, "embeddings", [self.input_dim, self.output_dim])
        self.built = True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return ops.not_equal(inputs, 0) if self.mask_zero else None

    def call(self, inputs: Any) -> Tensor:
        is_index = inputs.dtype in (dtypes.int32, dtypes.int64)
        ids = inputs if is_index else ops.cast(inputs, dtypes.int32)
        return ops.embedding_lookup(self.embeddings, ids)


@configured
class Masking(KerasLayer):
    mask_value: float = 0.0

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return ops.reduce_any(ops.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Any) -> Tensor:
        return inputs * ops.cast(ops.expand_dims(self.compute_mask(inputs), -1), inputs.dtype)


@configured
class Lambda(KerasLayer):
    function: Any
    output_shape: Any = None  # type: ignore[assignment]
    mask: Any = None
    arguments: Any = None

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        offered, names = {"mask": mask, "training": training}, parameters_of(self.function)
        wanted = {name: value for name, value in offered.items() if name in names}
        return self.function(inputs, **wanted | (self.arguments or {}))


@configured
class ActivityRegularization(KerasLayer):
    l1: float = 0.0
    l2: float = 0.0
    supports_masking = True

    def configure(self) -> None:
        self.activity_regularizer = regularizers.L1L2(self.l1, self.l2)


class _Noise(KerasLayer):
    """Disturbs its input while training, and otherwise passes it on."""

    supports_masking = True

    def _op_seed(self, seed: Any) -> Any:
        return seed

    def disturb(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        x = convert_to_tensor(inputs)
        return by_phase(training, lambda: self.disturb(x), lambda: ops.identity(x))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


@configured
class Dropout(_Noise):
    rate: Any
    noise_shape: Any = None
    seed: Any = None

    def disturb(self, x: Tensor) -> Tensor:
        return ops.dropout(
            x, noise_shape=self.noise_shape, seed=self._op_seed(self.seed), rate=self.rate
        )


@configured
class SpatialDropout2D(_Noise):
    rate: Any
    data_format: Any = None
    seed: Any = None
    unused_options = ("noise_shape",)
    rank = 2

    def configure(self) -> None:
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def disturb(self, x: Tensor) -> Tensor:
        first, ones = channel_order(self.data_format) == "channels_first", [1] * self.rank
        sizes = [None, None, *ones] if first else [None, *ones, None]
        return ops.dropout(x, noise_shape=sizes, seed=self._op_seed(self.seed), rate=self.rate)


@configured
class SpatialDropout1D(SpatialDropout2D):
    rate: Any
    seed: Any = None
    data_format = "channels_last"
    rank = 1


class SpatialDropout3D(SpatialDropout2D):
    rank = 3


@configured
class GaussianNoise(_Noise):
    stddev: Any

    def disturb(self, x: Tensor) -> Tensor:
        return x + ops.random_normal(ops.shape(x), 0.0, self.stddev, x.dtype, state.seed_or_drawn())


@configured
class GaussianDropout(_Noise):
    rate: float

    def disturb(self, x: Tensor) -> Tensor:
        return x * ops.random_normal(
            ops.shape(x),
            1.0,
            math.sqrt(self.rate / (1 - self.rate)),
            x.dtype,
            state.seed_or_drawn(),
        )


def alpha_dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """Drops to SELU's floor, and keeps the mean and variance."""
    x, floor = convert_to_tensor(x), -1.7580993408473766
    if isinstance(keep_prob, int | float) and not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be in the range (0, 1], got {keep_prob}")
    if isinstance(keep_prob, int | float) and keep_prob == 1:
        return x
    sizes = ops.shape(x) if noise_shape is None else noise_shape
    kept = ops.floor(keep_prob + ops.random_uniform(sizes, seed=seed, dtype=x.dtype))
    scale = (keep_prob * (1 + (1 - keep_prob) * floor**2)) ** -0.5
    mixed = x * kept + floor * (1 - kept)
    return ops.multiply(mixed - floor * (1 - keep_prob), scale, name=name)


@configured
class AlphaDropout(_Noise):
    rate: float
    noise_shape: Any = None
    seed: Any = None

    def disturb(self, x: Tensor) -> Tensor:
        return alpha_dropout(x, 1 - self.rate, self.noise_shape, state.seed_or_drawn(self.seed))
