"""Puts NodeDefs together from cached bytes, since most attributes recur in thousands of nodes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.base.dtypes import DType
from evergraph.formats import protos
from evergraph.formats.coding import varint
from evergraph.graph import Tensor, TensorShape
from evergraph.graph.attrs import Attr, private_attr

PRODUCER = 134
_NODE_FIELD = b"\x0a"
_MOST_BYTES = 2**31 - 1
_CACHED_ELEMENTS = 16


def edge_name(tensor: Tensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def _cache_key(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_cache_key, value))
    if isinstance(value, np.ndarray):
        small = value.size <= _CACHED_ELEMENTS and value.dtype != object
        return (value.shape, value.tobytes()) if small else id(value)
    if isinstance(value, float):
        return value.hex()
    return ("shape", value.sizes) if isinstance(value, TensorShape) else (type(value), value)


class GraphWriter:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._attrs: dict[Any, bytes] = {}

    def add(
        self,
        name: str,
        op_type: str,
        inputs: Sequence[str],
        device: str,
        attrs: Mapping[str, Any],
        declared: Mapping[str, Attr] | None = None,
    ) -> str:
        """An attribute that is not `declared` gets the kind of its value, or is left out."""
        parts = [
            protos.NodeDef(name=name, op=op_type, input=inputs, device=device).SerializeToString()
        ]
        for key in sorted(attrs):
            if kind := (declared and declared.get(key)) or private_attr(attrs[key]):
                dtype = attrs.get("dtype") if kind.kind == "tensor" else None
                parts.append(self._attr(key, kind, attrs[key], dtype))
        self._pieces += [_NODE_FIELD, varint(sum(map(len, parts))), *parts]
        return name

    def _attr(self, name: str, kind: Attr, value: Any, dtype: DType | None) -> bytes:
        key = name, kind.kind, dtype, _cache_key(value)
        if key not in self._attrs:
            holder = protos.NodeDef()
            kind.write_proto(value, holder.attr[name], dtype)
            self._attrs[key] = holder.SerializeToString()
        return self._attrs[key]

    def serialized(self, functions: Sequence[Any] = ()) -> bytes:
        if (size := sum(map(len, self._pieces))) > _MOST_BYTES:
            raise ValueError(
                f"GraphDef cannot be larger than 2GB, and this one has {size} bytes. Feed large "
                "arrays through placeholders in place of making constants of them."
            )
        tail = protos.GraphDef(versions={"producer": PRODUCER})
        if functions:
            tail.library.function.extend(functions)
        return b"".join([*self._pieces, tail.SerializeToString()])


def control_names(names: Iterable[str]) -> list[str]:
    return [f"^{name}" for name in dict.fromkeys(each.partition(":")[0] for each in names)]
