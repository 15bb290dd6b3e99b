"""Keras 2.2's initializers, whose numbers follow from NumPy's seed."""

import copy
import math
from typing import Any

import numpy as np

from evergraph.keras import state
from evergraph.keras.layers.keras_layer import parameters_of
from evergraph.variables.initializers import Orthogonal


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
    if hasattr(initializer, "seed"):
        initializer = copy.copy(initializer)
        initializer.seed = state.seed_or_drawn(initializer.seed)
    return initializer(shape, dtype=dtype)
