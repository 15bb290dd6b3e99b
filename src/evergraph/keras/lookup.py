"""Finds what a Keras argument names: `activation="relu"`, `kernel_initializer="he_normal"`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from evergraph.base.messages import did_you_mean

_custom_objects: dict[str, Any] = {}


def get_custom_objects() -> dict[str, Any]:
    return _custom_objects


class CustomObjectScope:
    """Within it, the program's own classes and functions are found by name."""

    def __init__(self, *args: Mapping[str, Any] | None) -> None:
        self.custom_objects = args

    def __enter__(self) -> "CustomObjectScope":
        self.backup = dict(_custom_objects)
        for objects in self.custom_objects:
            _custom_objects.update(objects or {})
        return self

    def __exit__(self, *exception: Any) -> None:
        _custom_objects.clear()
        _custom_objects.update(self.backup)


class Config(dict[str, Any]):
    """An object's class name and config. In memory it keeps the class, which need not be known."""

    def __init__(self, instance: Any, **more: Any) -> None:
        super().__init__(class_name=type(instance).__name__, config=instance.get_config(), **more)
        self.cls = type(instance)


def resolve(identifier: Any, known: Mapping[str, Any], kind: str, makes: bool = True) -> Any:
    """The object for a name, a config or itself. If `makes`, the known things are factories."""
    if identifier is None or callable(identifier):
        return identifier
    name, config = identifier, {}
    if isinstance(identifier, dict):
        name, config = identifier.get("class_name"), identifier.get("config", {})
    if not isinstance(name, str):
        raise ValueError(f"Could not interpret {kind} identifier: {identifier!r}")
    found = getattr(identifier, "cls", None) or _custom_objects.get(name, known.get(name))
    if found is None:
        raise ValueError(
            f"Unknown {kind}: {name}.{did_you_mean(name, [*known, *_custom_objects])} "
            "If it is the program's own, pass it in `custom_objects`."
        )
    if isinstance(found, type):
        return found.from_config(config) if hasattr(found, "from_config") else found(**config)
    is_factory = isinstance(identifier, dict) or (makes and name not in _custom_objects)
    return found(**config) if is_factory else found


def deserializer(get: Callable[[Any], Any]) -> Callable[..., Any]:
    def deserialize(config: Any, custom_objects: Any = None) -> Any:
        with CustomObjectScope(custom_objects):
            return get(config)

    return deserialize


def deserialize_keras_object(
    identifier: Any, module_objects: Any = None, custom_objects: Any = None,
    printable_module_name: str = "object",
) -> Any:  # fmt: skip
    with CustomObjectScope(custom_objects):
        return resolve(identifier, module_objects or {}, printable_module_name, makes=False)


def serialize(instance: Any) -> Any:
    if hasattr(instance, "get_config") and not isinstance(instance, type):
        return Config(instance)
    return instance and instance.__name__


def public_names(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The functions and classes that a module's `globals()` offer by name."""
    return {
        name: value
        for name, value in namespace.items()
        if name[0] != "_" and (inspect.isfunction(value) or inspect.isclass(value))
    }


# Where Model and Sequential claim to be, once `import tensorflow` gives Evergraph.
MODELS_HOME = "tensorflow.python.keras.engine."


def subclasses(base: type) -> dict[str, Any]:
    """Keras's own classes that derive from `base`, by name."""
    found, pending = {}, [base]
    while pending:
        cls = pending.pop(0)
        if cls.__module__.startswith(("evergraph.keras.", "evergraph.nn.columns.", MODELS_HOME)):
            found[cls.__name__] = cls
            pending += cls.__subclasses__()
    return found
