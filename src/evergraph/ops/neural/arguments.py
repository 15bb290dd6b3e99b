"""Arguments that releases spelled differently."""

from typing import Any

from evergraph.ops.arrays.common import renamed


def either(name: str, value: Any, other_name: str, other: Any) -> Any:
    """The value of an argument that goes by two names."""
    return renamed(other_name, other, name, value)
