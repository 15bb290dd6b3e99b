"""What `tf.compat` and `tf.version` hold besides text conversions."""

import datetime
import numbers
from typing import Any

import numpy as np

GRAPH_DEF_VERSION = 134
GRAPH_DEF_VERSION_MIN_CONSUMER = 0
GRAPH_DEF_VERSION_MIN_PRODUCER = 0
GIT_VERSION = "evergraph"
COMPILER_VERSION = "none"

_COMPATIBILITY_HORIZON = datetime.date(2019, 8, 21)

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def forward_compatible(year: int, month: int, day: int) -> bool:
    return datetime.date(year, month, day) < _COMPATIBILITY_HORIZON


def dimension_value(dimension: Any) -> int | None:
    return getattr(dimension, "value", dimension)


def dimension_at_index(shape: Any, index: int) -> Any:
    return shape[index]
