"""Arguments that releases spelled differently."""

from typing import Any


def either(name: str, value: Any, other_name: str, other: Any) -> Any:
    """The value of an argument that goes by two names."""
    if value is not None and other is not None:
        raise ValueError(f"Cannot specify both '{name}' and '{other_name}'")
    return other if value is None else value
