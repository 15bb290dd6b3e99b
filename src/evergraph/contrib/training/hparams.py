"""HParams: named settings whose types are fixed by their first values."""

import json
import numbers
import re
from typing import Any

from evergraph.base.messages import did_you_mean
from evergraph.base.text import as_text

_TRUTHS = {"true": True, "True": True, "false": False, "False": False}
_ASSIGNMENT = re.compile(
    r"(?P<name>[a-zA-Z][\w.]*)(\[(?P<index>\d+)\])?\s*=\s*"
    r"(\[(?P<items>[^\]]*)\]|(?P<value>[^,\[]*))($|,\s*)"
)


def _parsed(name: str, kind: Any, text: str) -> Any:
    try:
        if kind is not bool:
            return kind(text)
        return _TRUTHS[text] if text in _TRUTHS else bool(int(text))
    except (TypeError, ValueError):
        raise ValueError(
            f"Could not parse hparam '{name}' of type '{kind.__name__}' with value '{text}'"
        ) from None


def parse_values(values: str, type_map: dict[str, Any], ignore_unknown: bool = False) -> dict:
    """Reads "rate=0.1,sizes=[1,2],steps[3]=7". Indexed assignments give a dict by index."""
    found: dict[str, Any] = {}
    position = 0
    while position < len(values):
        if (match := _ASSIGNMENT.match(values, position)) is None:
            raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
        position, name = match.end(), match["name"]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(
                f"Unknown hyperparameter type for {name}.{did_you_mean(name, type_map)}"
            )
        if match["items"] is None:
            value = _parsed(name, type_map[name], match["value"])
        elif match["index"]:
            raise ValueError(f"Assignment of a list to a list index: {match[0]}")
        else:
            items = filter(None, re.split("[ ,]", match["items"]))
            value = [_parsed(name, type_map[name], item) for item in items]
        key: Any
        holder, key = (
            (found.setdefault(name, {}), int(match["index"])) if match["index"] else (found, name)
        )
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(f"Multiple assignments to variable '{name}' in {values}")
        holder[key] = value
    return found


def _cast(name: str, kind: Any, value: Any) -> Any:
    if kind is type(None) or (issubclass(kind, str | bytes) and isinstance(value, str | bytes)):
        return as_text(value) if kind is str else value
    needed: Any = object
    for family in (str | bytes, numbers.Integral, numbers.Number):
        if issubclass(kind, family):  # type: ignore[arg-type]
            needed = family
            break
    if not isinstance(value, needed) or (kind is bool) != isinstance(value, bool):
        raise ValueError(f"Could not cast hparam '{name}' of type '{kind}' from value {value!r}")
    return value if isinstance(value, kind) else kind(value)


class HParams:
    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("Evergraph has no HParamDef. Use to_json and parse_json.")
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(
                f"Must pass a list for multi-valued parameter: {name}."
                if is_list
                else f"Must not pass a list for single-valued parameter: {name}"
            )
        cast = [_cast(name, kind, each) for each in (value if is_list else [value])]
        setattr(self, name, cast if is_list else cast[0])

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> "HParams":
        kinds = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, kinds))

    def override_from_dict(self, values_dict: dict[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: dict[str, Any]) -> "HParams":
        return self.override_from_dict(values_map)

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._hparam_types:
            return default
        kind, is_list = self._hparam_types[key]
        if default is not None:
            if isinstance(default, list) != is_list:
                raise ValueError(f"Hparam '{key}' is incompatible with default={default}")
            for each in default if is_list else [default]:
                _cast(key, kind, each)
        return getattr(self, key)

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
