"""`tensorflow.python.util.deprecation`, which programs import to silence TensorFlow's warnings."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Evergraph deprecates nothing, so there is nothing to silence."""
    yield


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    if old_value is not None and new_value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{new_name}'")
    return new_value if old_value is None else old_value
