"""Device names: parsing, printing and merging."""

import functools
from collections.abc import Callable
from typing import Any

_FIELDS = ("job", "replica", "task", "device_type", "device_index")
_SHORT_TYPES = ("cpu", "gpu")
_FIELD_TYPES: dict[str, Callable[[Any], Any]] = {
    "job": str,
    "replica": int,
    "task": int,
    "device_type": lambda kind: kind.upper() if kind in _SHORT_TYPES else kind,
    "device_index": int,
}


class DeviceSpec:
    """A device name, any field of which may be left open."""

    def __init__(
        self,
        job: Any = None,
        replica: Any = None,
        task: Any = None,
        device_type: str | None = None,
        device_index: Any = None,
    ) -> None:
        self.job, self.replica, self.task = job, replica, task
        self.device_type, self.device_index = device_type, device_index

    def __setattr__(self, name: str, value: Any) -> None:
        if value is not None and name in _FIELD_TYPES:
            value = _FIELD_TYPES[name](value)
        super().__setattr__(name, value)

    @classmethod
    def from_string(cls, spec: str) -> "DeviceSpec":
        return cls(**_parse(spec or ""))

    def parse_from_string(self, spec: str) -> "DeviceSpec":
        vars(self).update(vars(self.from_string(spec)))
        return self

    def merge_from(self, dev: "DeviceSpec") -> None:
        """Takes over the fields that `dev` sets."""
        vars(self).update({key: value for key, value in vars(dev).items() if value is not None})

    def make_merged_spec(self, dev: "DeviceSpec") -> "DeviceSpec":
        merged = self.replace()
        merged.merge_from(dev)
        return merged

    def replace(self, **kwargs: Any) -> "DeviceSpec":
        return DeviceSpec(**{field: getattr(self, field) for field in _FIELDS} | kwargs)

    def to_string(self) -> str:
        fields = [(field, getattr(self, field)) for field in _FIELDS[:3]]
        text = "".join(f"/{field}:{value}" for field, value in fields if value is not None)
        if self.device_type is None:
            return text
        index = "*" if self.device_index is None else self.device_index
        return f"{text}/device:{self.device_type}:{index}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())

    def __repr__(self) -> str:
        return f"DeviceSpec.from_string({self.to_string()!r})"


@functools.lru_cache(maxsize=1024)
def _parse(spec: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for part in filter(None, spec.split("/")):
        key, *values = part.split(":")
        if key in _FIELDS[:3] and len(values) == 1:
            fields[key] = values[0] if key == "job" else _number(values[0], spec)
            continue
        if key == "device" and len(values) in (1, 2):
            kind, *index = values
        elif key.lower() in _SHORT_TYPES and len(values) <= 1:
            kind, index = key.upper(), values
        else:
            raise ValueError(
                f"Unknown attribute: '{key}' in '{spec}'. A device name reads like "
                "'/job:worker/task:0/gpu:1'."
            )
        if "device_type" in fields:
            raise ValueError(f"Cannot specify multiple device types: {spec}")
        fields["device_type"] = kind
        fields["device_index"] = _number(index[0], spec) if index else None
    return fields


def _number(text: str, spec: str) -> int | None:
    if text == "*":
        return None
    if not text.strip().removeprefix("-").isdecimal():
        raise ValueError(f"Invalid device '{spec}': '{text}' should be a number.")
    return int(text)


@functools.lru_cache(maxsize=4096)
def merge_names(outer: str, inner: str) -> str:
    """The canonical name with `inner`'s fields, and `outer`'s where `inner` has none."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()


def merge_device(spec: "str | DeviceSpec | None") -> Callable[[Any], DeviceSpec]:
    """A device function that fills in the fields that an op's device leaves open."""
    outer = canonical_name(spec)
    return lambda node_def: DeviceSpec.from_string(merge_names(outer, node_def.device or ""))


def device_string(device: "str | DeviceSpec | None") -> str:
    return device.to_string() if isinstance(device, DeviceSpec) else device or ""


def canonical_name(device: "str | DeviceSpec | None") -> str:
    return merge_names("", device_string(device))
