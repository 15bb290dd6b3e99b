"""Lists in which some rows have extra axes of length 1, which NumPy once overlooked.

`[reward, reward + q[i]]`, where `q[i]` has one element, is common in reinforcement learning.
"""

from typing import Any

import numpy as np


def array_of_uneven_rows(value: Any, dtype: Any = None) -> np.ndarray:
    """`np.asarray(value, dtype)`, with those axes dropped."""
    try:
        return np.asarray(value, dtype)
    except ValueError:
        if not isinstance(value, list | tuple | np.ndarray) or not np.iterable(value):
            raise
        rows = [array_of_uneven_rows(row, dtype) for row in value]
        shape = min((row.shape for row in rows), key=len)
        if any(row.shape != (1,) * (row.ndim - len(shape)) + shape for row in rows):
            raise
    return np.stack([row.reshape(shape) for row in rows])
