"""Feature columns as plain data, so that a Keras model which holds them can be saved."""

import dataclasses
from typing import Any

from evergraph.base import dtypes
from evergraph.keras import initializers, lookup

_PARENTS = "source_column", "categorical_column", "keys", "key", "weight_feature_key"
# Evergraph's own columns, by the name of their class.
KINDS: dict[str, Any] = {}


def parents(column: Any) -> list[Any]:
    found = [getattr(column, name) for name in _PARENTS if hasattr(column, name)]
    return [each for item in found for each in (item if isinstance(item, tuple) else [item])]


def config_of(column: Any) -> dict[str, Any]:
    """Its fields, but for those with a default, which TensorFlow's columns lack."""
    values = ((field, getattr(column, field.name)) for field in dataclasses.fields(column))
    return {each.name: _stored(each.name, x) for each, x in values if x is not each.default}


def _stored(name: str, value: Any) -> Any:
    if name == "keys":
        return tuple(map(serialize_feature_column, value))
    if name.endswith("_column"):
        return serialize_feature_column(value)
    if name in ("initializer", "normalizer_fn"):
        return lookup.serialize(value)
    return value.name if name == "dtype" else value


def tuples(value: Any) -> Any:
    return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value


def from_config(cls: Any, config: dict[str, Any], custom_objects: Any, known: Any) -> Any:
    def restored(name: str, value: Any) -> Any:
        if name == "keys":
            return tuple(deserialize_feature_columns(value, custom_objects, known))
        if name.endswith("_column"):
            return deserialize_feature_column(value, custom_objects, known)
        if name == "initializer":
            return initializers.get(value)
        if name == "normalizer_fn":
            return lookup.deserialize_keras_object(value, printable_module_name="function")
        return dtypes.as_dtype(value) if name == "dtype" else tuples(value)

    try:
        with lookup.CustomObjectScope(custom_objects):
            return cls(**{name: restored(name, value) for name, value in config.items()})
    except TypeError as error:
        raise ValueError(f"Invalid config for {cls.__name__}: {error}") from None


def serialize_feature_column(fc: Any) -> Any:
    if isinstance(fc, str):
        return fc
    if not hasattr(fc, "_get_config"):
        raise ValueError(f"Instance: {fc} is not a FeatureColumn")
    return {"class_name": type(fc).__name__, "config": fc._get_config()}


def deserialize_feature_column(
    config: Any, custom_objects: Any = None, columns_by_name: Any = None
) -> Any:
    """Equal columns that share `columns_by_name` come back as one object."""
    if isinstance(config, str):
        return config
    if not {"class_name", "config"} <= config.keys():
        raise ValueError(f"Improper config format: {config}")
    known = {} if columns_by_name is None else columns_by_name
    kinds = KINDS | lookup.get_custom_objects() | (custom_objects or {})
    if not hasattr(cls := kinds.get(config["class_name"]), "_from_config"):
        raise ValueError(
            f"Unknown feature_column_v2: {config['class_name']}. If it is the program's own, pass "
            "it in `custom_objects`."
        )
    column = cls._from_config(config["config"], custom_objects, known)  # type: ignore[union-attr]
    return known.setdefault(name_with_class(column), column)


def name_with_class(fc: Any) -> str:
    return f"{type(fc).__name__}:{fc.name}"


def serialize_feature_columns(feature_columns: Any) -> list[Any]:
    return list(map(serialize_feature_column, feature_columns))


def deserialize_feature_columns(
    configs: Any, custom_objects: Any = None, columns_by_name: Any = None
) -> list[Any]:
    known = {} if columns_by_name is None else columns_by_name
    return [deserialize_feature_column(each, custom_objects, known) for each in configs]
