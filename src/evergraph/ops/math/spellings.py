"""Arguments that TensorFlow renamed, and that programs give under either name."""

from typing import Any


def either(new_name: str, new: Any, old_name: str, old: Any) -> Any:
    if old is not None and new is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{new_name}'")
    return new if old is None else old
