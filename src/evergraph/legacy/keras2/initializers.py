"""Keras 2.2's initializers, whose numbers follow from NumPy's seed."""

import copy
import functools
import math
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.keras import state
from evergraph.keras.layers.keras_layer import parameters_of
from evergraph.legacy.keras2.stand_ins import StandsFor
from evergraph.variables.initializers import Identity, Initializer, Orthogonal


def _orthogonal(shape: Any, gain: Any, seed: Any) -> np.ndarray:
    if seed is not None:
        np.random.seed(seed)
    normal = np.random.normal(size=(math.prod(shape[:-1]), shape[-1]))
    left, _, right = np.linalg.svd(normal, full_matrices=False)
    return gain * (left if left.shape == normal.shape else right).reshape(shape)


def initial_value(initializer: Any, shape: Any, dtype: Any) -> Any:
    """A program's initializer gets a tuple, and the dtype's name if it takes one."""
    if not initializer.__module__.startswith("evergraph."):
        given = {"dtype": dtype.name} if "dtype" in parameters_of(initializer) else {}
        return initializer(tuple(shape), **given)
    if isinstance(initializer, Orthogonal):
        return _orthogonal(shape, initializer.gain, initializer.seed)
    if isinstance(initializer, Identity) and len(shape) == 2 and not max(shape) % min(shape):
        side = min(shape)  # It is repeated along the longer one.
        return initializer.gain * np.tile(np.eye(side), [size // side for size in shape])
    if hasattr(initializer, "seed"):
        initializer = copy.copy(initializer)
        initializer.seed = state.seed_or_drawn(initializer.seed)
    return initializer(shape, dtype=dtype)


@functools.cache
def _stand_in(cls: type) -> type:
    def __call__(self: Any, shape: Any, dtype: Any = None, partition_info: Any = None) -> Any:
        (plain := copy.copy(self)).__class__ = cls
        if partition_info is not None:
            return plain(shape, dtype, partition_info)
        return initial_value(plain, shape, dtypes.as_dtype(dtype or state.floatx()))

    members = {"__call__": __call__, "_original": cls, "_made_by": (_stand_in, (cls,))}
    return StandsFor(cls.__name__, (cls,), members | {"__module__": __name__})


def _differs(cls: Any) -> bool:
    is_stock = cls.__module__.startswith(("evergraph.keras.", "evergraph.variables."))
    return (
        is_stock
        and issubclass(cls, Initializer)
        and not {"seed", "gain"}.isdisjoint(parameters_of(cls))
    )


def own_version(maker: Any) -> Any:
    """A class or function of `keras.initializers`, for a program that calls what it makes."""
    if isinstance(maker, type):
        return _stand_in(maker) if _differs(maker) else maker

    @functools.wraps(maker)
    def make(*args: Any, **kwargs: Any) -> Any:
        cls: type = type(made := maker(*args, **kwargs))
        if _differs(cls):
            (made := copy.copy(made)).__class__ = _stand_in(cls)
        return made

    return make
