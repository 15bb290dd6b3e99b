"""Initializers: callables that take a shape and a dtype, and build a variable's first value."""

import inspect
import math
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.base.dtypes import DType
from evergraph.graph import Tensor, TensorShape

# The standard deviation of a unit normal that is cut off at two.
_TRUNCATED_STDDEV = 0.87962566103423978


class Initializer:
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = inspect.signature(type(self).__init__).parameters
        config = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return {key: each.name if isinstance(each, DType) else each for key, each in config.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Initializer":
        return cls(**config)


def _floating(dtype: Any) -> DType:
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"Expected floating point type, got {dtype}.")
    return dtype


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple | int | TensorShape | Tensor | np.ndarray)


class _Filled(Initializer):
    """In 0.12, `zeros_initializer` was itself a function of the shape; both uses work here."""

    _builder: str

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if "shape" not in kwargs and not (args and _is_shape(args[0])):
            return super().__new__(cls)
        if not releases.OLD_SPELLINGS.accepted:
            raise TypeError(
                f"Cannot convert a shape to a TensorFlow DType: since 1.0, tf.{cls._builder}"
                f"_initializer takes only a dtype. For the value itself, use tf.{cls._builder}."
            )
        plain = super().__new__(cls)
        plain.dtype = dtypes.float32
        return plain(*args, **kwargs)

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return getattr(ops, self._builder)(shape, dtype or self.dtype)


class Zeros(_Filled):
    """Starts a variable at zero."""

    _builder = "zeros"

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        if not releases.CALLED_ZEROS_INITIALIZER.accepted:
            raise TypeError(
                "zeros_initializer() missing 1 required positional argument: 'shape'. In 0.12 it "
                "is a function of the shape: pass `initializer=tf.zeros_initializer`, not called."
            )
        super().__init__(dtype)


class Ones(_Filled):
    _builder = "ones"


class Constant(Initializer):
    """Starts a variable at a given number, list or array."""

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(
                f"Invalid type for initial value: {type(value)} (expected Python scalar, list or "
                "tuple of values, or numpy.ndarray). Pass a tensor as `initializer=` itself."
            )
        self.value = value
        self.dtype = dtypes.as_dtype(dtype)
        self._verify_shape = verify_shape

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: Any = None, verify_shape: Any = None
    ) -> Tensor:
        verify = self._verify_shape if verify_shape is None else verify_shape
        return ops.constant(self.value, dtype or self.dtype, shape, verify_shape=verify)


class RandomUniform(Initializer):
    """Starts a variable at numbers spread evenly between two bounds."""

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return ops.random_uniform(shape, self.minval, self.maxval, dtype or self.dtype, self.seed)


class _Normal(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed
        self.dtype = _floating(dtype)


class RandomNormal(_Normal):
    """Starts a variable at normally distributed numbers."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return ops.random_normal(shape, self.mean, self.stddev, dtype or self.dtype, self.seed)


class TruncatedNormal(_Normal):
    """Starts a variable at normal numbers within two deviations of the mean."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return ops.truncated_normal(shape, self.mean, self.stddev, dtype or self.dtype, self.seed)


def _whole_sizes(shape: Any, partition_info: Any) -> list[int]:
    return [int(size) for size in (shape if partition_info is None else partition_info.full_shape)]


def fans(shape: Any) -> tuple[int, int]:
    """How many inputs feed a unit, and how many units an input feeds."""
    sizes = [int(size) for size in shape]
    if len(sizes) < 2:
        return math.prod(sizes), math.prod(sizes)
    window = math.prod(sizes[:-2])
    return sizes[-2] * window, sizes[-1] * window


class UniformUnitScaling(Initializer):
    def __init__(
        self,
        factor: Any = 1.0,
        seed: Any = None,
        dtype: Any = dtypes.float32,
        full_shape: Any = None,
    ) -> None:
        self.factor, self.seed, self.dtype = factor, seed, _floating(dtype)
        self._full_shape = full_shape

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        whole = shape if self._full_shape is None else self._full_shape
        inputs = max(math.prod(_whole_sizes(whole, partition_info)[:-1]), 1)
        limit = math.sqrt(3 / inputs) * self.factor
        return ops.random_uniform(shape, -limit, limit, dtype or self.dtype, self.seed)


class VarianceScaling(Initializer):
    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        if scale <= 0:
            raise ValueError("`scale` must be positive float.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Invalid `mode` argument: {mode!r}. Use fan_in, fan_out or fan_avg.")
        distribution = distribution.lower()
        if distribution not in ("normal", "uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(
                f"Invalid `distribution` argument: {distribution!r}. Use uniform, "
                "truncated_normal or untruncated_normal."
            )
        self.scale, self.mode, self.distribution = scale, mode, distribution
        self.seed, self.dtype = seed, _floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        fan_in, fan_out = fans(_whole_sizes(shape, partition_info))
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev, dtype = math.sqrt(self.scale / max(1.0, fan)), dtype or self.dtype
        if self.distribution == "uniform":
            limit = math.sqrt(3) * stddev
            return ops.random_uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return ops.random_normal(shape, 0.0, stddev, dtype, self.seed)
        return ops.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


class Orthogonal(Initializer):
    def __init__(self, gain: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        if isinstance(seed, DType):  # Up to 1.0 the dtype came before the seed.
            seed, dtype = None if isinstance(dtype, DType) else dtype, seed
        self.gain, self.seed, self.dtype = gain, seed, _floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = _whole_sizes(shape, None)
        if len(sizes) < 2:
            raise ValueError("The tensor to initialize must be at least two-dimensional")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = ops.qr(ops.random_normal(tall, dtype=dtype or self.dtype, seed=self.seed))
        # QR alone favours some signs; this makes every orthogonal matrix equally likely.
        q *= ops.sign(ops.diag_part(r))
        return self.gain * ops.reshape(ops.transpose(q) if rows < columns else q, sizes)


class Identity(Initializer):
    def __init__(self, gain: Any = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain, self.dtype = gain, _floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = _whole_sizes(shape, partition_info)
        if len(sizes) != 2:
            raise ValueError("Identity matrix initializer can only be used for 2D matrices.")
        matrix = ops.eye(sizes[0], sizes[1], dtype=dtype or self.dtype)
        if partition_info is not None:
            matrix = ops.slice(matrix, partition_info.var_offset, shape)
        return self.gain * matrix


constant_initializer = Constant
glorot_normal_initializer = GlorotNormal
glorot_uniform_initializer = GlorotUniform
identity_initializer = Identity
ones_initializer = Ones
orthogonal_initializer = Orthogonal
random_normal_initializer = RandomNormal
random_uniform_initializer = RandomUniform
truncated_normal_initializer = TruncatedNormal
uniform_unit_scaling_initializer = UniformUnitScaling
variance_scaling_initializer = VarianceScaling
zeros_initializer = Zeros
