"""`@configured`: a layer's constructor and `get_config`, made from its annotated settings."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from evergraph.graph import Dimension
from evergraph.keras import activations, constraints, initializers, lookup, regularizers, state
from evergraph.keras.layers.keras_layer import KerasLayer

Class = TypeVar("Class", bound=type)
REQUIRED = inspect.Parameter.empty


def layer_from(config: Any) -> Any:
    """The layer that a config describes. Anything else stays: a cell may be any object."""
    if isinstance(config, list | tuple):
        return [layer_from(each) for each in config]
    if not isinstance(config, dict):
        return config
    return lookup.resolve(config, lookup.subclasses(KerasLayer), "layer")


# A setting with one of these endings may be given by name, as in `activation="relu"`.
_RESOLVERS: dict[str, Callable[[Any], Any]] = {
    "activation": activations.get,
    "cell": layer_from,
    "cells": layer_from,
    "layer": layer_from,
    "constraint": constraints.get,
    "initializer": initializers.get,
    "regularizer": regularizers.get,
}
_BASE_SETTINGS = ("activity_regularizer", "name", "trainable")


def signature_of(settings: dict[str, Any], *more: inspect.Parameter) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    named = [inspect.Parameter(name, kind, default=value) for name, value in settings.items()]
    return inspect.Signature([*named, *more])


def bound(signature: inspect.Signature, name: str, args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        arguments = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{name}() {error}") from None
    arguments.apply_defaults()
    return arguments.arguments


def configured(cls: Class) -> Class:
    """The settings are the class's annotations, in order.

    The constructor stores each as an attribute, then calls `configure` if there is one.
    """
    names = inspect.get_annotations(cls)
    return configure_with(cls, {name: vars(cls).get(name, REQUIRED) for name in names})


def configure_with(cls: Any, settings: dict[str, Any]) -> Any:
    rest = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)
    signature = signature_of({"self": REQUIRED} | settings, rest)
    for name in settings.keys() & vars(cls).keys() & set(_BASE_SETTINGS):
        delattr(cls, name)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = bound(signature, cls.__name__, (self, *args), kwargs)
        options = given["kwargs"] | {name: given[name] for name in _BASE_SETTINGS if name in given}
        _plain_base(self, cls, "__init__").__init__(self, **options)
        for name in settings.keys() - set(_BASE_SETTINGS):
            resolve = _RESOLVERS.get(name.rpartition("_")[2])
            setattr(self, name, resolve(given[name]) if resolve else given[name])
        if hasattr(self, "configure"):
            self.configure()

    def get_config(self: Any) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in settings}
        return _plain_base(self, cls, "get_config").get_config(self) | {
            name: _described(value) if name.rpartition("_")[2] in _RESOLVERS else value
            for name, value in values.items()
        }

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    cls.settings, cls.__init__, cls.get_config = settings, __init__, get_config
    return cls


def _plain_base(layer: Any, cls: type, method: str) -> Any:
    """The next class to define a method by hand. A class's settings replace its parents'."""
    later = type(layer).__mro__[type(layer).__mro__.index(cls) :]
    return next(each for each in later if method in vars(each) and "settings" not in vars(each))


def _described(value: Any) -> Any:
    """Keras's own things go by name or config. A user's function stays as it is."""
    if isinstance(value, list):
        return [_described(each) for each in value]
    if isinstance(value, KerasLayer) and not value._uses_variable_scope:
        return lookup.Config(value)
    is_ours = getattr(value, "__module__", "").startswith("evergraph.")
    name = getattr(value, "__name__", None)
    if is_ours and name and activations.is_known(value):
        return name
    return (
        lookup.serialize(value) if is_ours and not name and hasattr(value, "get_config") else value
    )


def sizes(value: Any, n: int, name: str) -> tuple[int, ...]:
    """`n` integers, from that many or from one."""
    try:
        items = [value] * n if isinstance(value, numbers.Integral | Dimension) else list(value)
        if len(items) == n:
            return tuple(int(each) for each in items)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"The `{name}` argument must be a tuple of {n} integers. Received: {value}")


def choice(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"The `{name}` argument must be one of {choices}. Received: {value}")
    return value.lower()


def channel_order(data_format: str | None) -> str:
    given = data_format or state.image_data_format()
    return choice(given, "data_format", "channels_first", "channels_last")


def op_format(data_format: str, rank: int) -> str:
    """The ops' name for a layer's data format, such as NHWC."""
    inner = "DHW"[-rank:]
    return f"NC{inner}" if data_format == "channels_first" else f"N{inner}C"


def conv_output_length(
    input_length: int | None, filter_size: int, padding: str, stride: int, dilation: int = 1
) -> int | None:
    reach = (filter_size - 1) * dilation
    gained = {"same": 0, "causal": 0, "valid": -reach, "full": reach}[padding]
    return None if input_length is None else -(-(input_length + gained) // stride)


def deconv_output_length(
    input_length: int | None, filter_size: int, padding: str, stride: int
) -> int | None:
    gained = {"same": 0, "valid": max(filter_size - stride, 0), "full": 2 - stride - filter_size}
    return None if input_length is None else input_length * stride + gained[padding]
