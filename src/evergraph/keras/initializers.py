"""tf.keras.initializers: TensorFlow's own, with narrower defaults for the random ones."""

from typing import Any

from evergraph.base import dtypes
from evergraph.keras import lookup
from evergraph.variables import initializers as plain


class RandomUniform(plain.RandomUniform):
    def __init__(
        self, minval: Any = -0.05, maxval: Any = 0.05, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(minval, maxval, seed, dtype)


class RandomNormal(plain.RandomNormal):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(mean, stddev, seed, dtype)


class TruncatedNormal(plain.TruncatedNormal):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(mean, stddev, seed, dtype)


_KNOWN: dict[str, Any] = {
    "constant": plain.Constant,
    "glorot_normal": plain.GlorotNormal,
    "glorot_uniform": plain.GlorotUniform,
    "he_normal": plain.he_normal,
    "he_uniform": plain.he_uniform,
    "identity": plain.Identity,
    "lecun_normal": plain.lecun_normal,
    "lecun_uniform": plain.lecun_uniform,
    "normal": RandomNormal,
    "one": plain.Ones,
    "ones": plain.Ones,
    "orthogonal": plain.Orthogonal,
    "random_normal": RandomNormal,
    "random_uniform": RandomUniform,
    "truncated_normal": TruncatedNormal,
    "uniform": RandomUniform,
    "VarianceScaling": plain.VarianceScaling,
}
_KNOWN |= {each.__name__: each for each in _KNOWN.values()}


def zeros(dtype: Any = dtypes.float32) -> plain.Zeros:
    """A zeros initializer, also under release 0.12, which refuses to make one for a program."""
    initializer = object.__new__(plain.Zeros)
    initializer.dtype = dtypes.as_dtype(dtype)
    return initializer


_KNOWN |= dict.fromkeys(["zero", "zeros", "Zeros"], zeros)


def get(identifier: Any) -> Any:
    return lookup.resolve(identifier, _KNOWN, "initializer")


deserialize = lookup.deserializer(get)
