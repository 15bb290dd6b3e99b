"""Finds what a Keras argument names: `activation="relu"`, `kernel_initializer="he_normal"`."""

from collections.abc import Mapping
from typing import Any

from evergraph.base.messages import did_you_mean


def resolve(identifier: Any, known: Mapping[str, Any], kind: str, makes: bool = True) -> Any:
    """The object for a name, a config or itself. If `makes`, the known things are factories."""
    if identifier is None or callable(identifier):
        return identifier
    name, config = identifier, {}
    if isinstance(identifier, dict):
        name, config = identifier["class_name"], identifier.get("config", {})
    if not isinstance(name, str):
        raise ValueError(f"Could not interpret {kind} identifier: {identifier!r}")
    if name not in known:
        raise ValueError(f"Unknown {kind}: {name}.{did_you_mean(name, list(known))}")
    return known[name](**config) if makes else known[name]


def serialize(instance: Any) -> Any:
    if hasattr(instance, "get_config"):
        return {"class_name": type(instance).__name__, "config": instance.get_config()}
    return instance and instance.__name__
