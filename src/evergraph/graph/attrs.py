"""The kinds of op attributes, and their form in a NodeDef."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.formats import protos, tensors
from evergraph.graph.shapes import TensorShape

if TYPE_CHECKING:
    from evergraph.graph.operation import Operation

REQUIRED: Any = object()


def encode(text: str) -> bytes:
    """String attributes are kept as text; this and `_text` carry any bytes through it."""
    return text.encode(errors="surrogateescape")


def _text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, float | np.floating) else operator.index(value)


def _real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(np.float32(value))


def _boolean(value: Any) -> bool:
    if not isinstance(value, int | np.bool_):
        raise TypeError
    return bool(value)


# Kind: the AttrValue field, and what makes the Python value.
_KINDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "string": ("s", _text),
    "int": ("i", _integer),
    "float": ("f", _real),
    "bool": ("b", _boolean),
    "type": ("type", lambda value: dtypes.as_dtype(value).base_dtype),
    "shape": ("shape", TensorShape),
    "tensor": (
        "tensor",
        lambda value: value if isinstance(value, np.ndarray) else tensors.from_proto(value),
    ),
    "func": ("func", lambda value: value),
}


@dataclass(frozen=True)
class Attr:
    """What an attribute holds. Call one to give it a default: `BOOL(False)`."""

    kind: str
    is_list: bool = False
    default: Any = REQUIRED
    allowed: tuple[Any, ...] | None = None

    def __call__(self, default: Any) -> "Attr":
        return replace(self, default=self.convert(default, "default", "an op"))

    def convert(self, value: Any, name: str, op_type: str) -> Any:
        make = _KINDS[self.kind][1]
        try:
            if self.is_list and isinstance(value, str | bytes):
                raise TypeError
            items = [make(each) for each in value] if self.is_list else [make(value)]
        except TypeError:
            wanted = f"list of {self.kind}" if self.is_list else self.kind
            raise TypeError(f"Expected {wanted} for argument '{name}' not {value!r}.") from None
        for item in items if self.allowed else ():
            self.check(item, name, op_type)
        return items if self.is_list else items[0]

    def check(self, value: Any, name: str, op_type: str) -> None:
        if self.allowed is None or value in self.allowed:
            return
        if self.kind == "type":
            raise TypeError(
                f"Value passed to parameter '{name}' has DataType {value.name} not in list of "
                f"allowed values: {', '.join(each.name for each in self.allowed)} (op: '{op_type}')"
            )
        choices = ", ".join(f'"{each}"' for each in self.allowed)
        raise ValueError(
            f"Attr '{name}' of '{op_type}' Op passed string '{value}' not in: {choices}."
        )

    def from_proto(self, proto: Any) -> Any:
        field, make = _KINDS[self.kind]
        if self.is_list:
            return [make(each) for each in getattr(proto.list, field)]
        return make(getattr(proto, field))

    def write_proto(self, value: Any, proto: Any, dtype: DType | None = None) -> None:
        field = _KINDS[self.kind][0]
        if self.is_list:
            proto.list.SetInParent()
            getattr(proto.list, field).extend(_stored(each, dtype) for each in value)
        elif self.kind == "func":
            proto.func.name = value.name
        elif self.kind in ("shape", "tensor"):
            getattr(proto, field).CopyFrom(_stored(value, dtype))
        else:
            setattr(proto, field, _stored(value, dtype))


def _stored(value: Any, dtype: DType | None) -> Any:
    if isinstance(value, str):
        return encode(value)
    if isinstance(value, DType):
        return value.as_datatype_enum
    if isinstance(value, np.ndarray):
        return tensors.to_proto(value, dtype)
    return value.as_proto() if isinstance(value, TensorShape) else value


def one_of(*choices: str | DType) -> Attr:
    return Attr("string" if isinstance(choices[0], str) else "type", allowed=choices)


def _types_of_kinds(kinds: str) -> Attr:
    return one_of(*(dtype for dtype in dtypes.ALL if dtype.kind in kinds))


STRING, INT, FLOAT, BOOL, TYPE, SHAPE, TENSOR, FUNCTION = (Attr(kind) for kind in _KINDS)
STRINGS, INTS, FLOATS, BOOLS, TYPES, SHAPES, TENSORS = (
    Attr(kind, True) for kind in _KINDS if kind != "func"
)

FLOATING = _types_of_kinds("f")
INEXACT = _types_of_kinds("fc")
INTEGER = _types_of_kinds("iu")
REAL = _types_of_kinds("fiu")
NUMERIC = _types_of_kinds("fiuc")
INDEX = one_of(dtypes.int32, dtypes.int64)

_ATTR_OF_CLASS: dict[type, Attr] = {
    str: STRING, int: INT, float: FLOAT, bool: BOOL, DType: TYPE, TensorShape: SHAPE,
}  # fmt: skip


def private_attr(value: Any) -> Attr | None:
    """The kind of an undeclared attribute, or None for a Python object that no file can hold."""
    if not isinstance(value, list):
        return _ATTR_OF_CLASS.get(type(value))
    attr = _ATTR_OF_CLASS.get(type(value[0])) if value else None
    return attr and replace(attr, is_list=True)


def node_def(op: "Operation") -> Any:
    inputs = [t.name if t.value_index else t.op.name for t in op.inputs]
    inputs += [f"^{other.name}" for other in op.control_inputs]
    node = protos.NodeDef(name=op.name, op=op.type, input=inputs, device=op.device)
    for name, value in op.attrs.items():
        if attr := op.definition.attrs.get(name) or private_attr(value):
            attr.write_proto(value, node.attr[name], op.attrs.get("dtype"))
    return node
