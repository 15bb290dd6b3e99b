"""A GraphDef's nodes, parsed; and the op that an ordinary one becomes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evergraph.base import dtypes
from evergraph.graph import Graph, OpDef, Operation, Tensor, TensorShape
from evergraph.graph.attrs import Attr

Edge = tuple[str, int]
CONTROL = -1

_EDGE = re.compile(r"(\^)?([^:^]+)(?::(\d+))?")
_KIND_OF_FIELD = {
    "s": "string",
    "i": "int",
    "f": "float",
    "b": "bool",
    "type": "type",
    "shape": "shape",
}
# These hold Python objects in a graph that was built, and a file must not pose as one.
_NEVER_READ = {"_gradient_function", "_callback", "_kept", "_unless_running", "_if_running"}
# These are about the file, not the op.
_NEVER_READ |= {"_output_shapes", "_shown_only", "_dilations"}


class Unsupported(ValueError):
    """A sound node that cannot run here, which is no reason to refuse its graph."""


def parse_edge(text: str) -> Edge:
    """The node's name and the output's index, which is CONTROL for `^name`."""
    if ":" not in text and text[:1] != "^":
        return text, 0
    if not (found := _EDGE.fullmatch(text)):
        raise ValueError(f"Cannot convert {text!r} to a tensor name.")
    return found[2], CONTROL if found[1] else int(found[3] or 0)


@dataclass(eq=False)
class Node:
    name: str
    op: str
    inputs: list[Edge]
    controls: list[str]
    device: str = ""
    attr: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_proto(cls, proto: Any) -> "Node":
        edges = [parse_edge(each) for each in proto.input]
        inputs = [edge for edge in edges if edge[1] != CONTROL]
        controls = [name for name, index in edges if index == CONTROL]
        return cls(proto.name, proto.op, inputs, controls, proto.device, proto.attr)

    @property
    def sources(self) -> list[str]:
        return [name for name, _ in self.inputs] + self.controls

    @property
    def passes_handle(self) -> bool:
        return "T" in self.attr and self.attr["T"].type == dtypes.resource.as_datatype_enum

    def get(self, name: str, kind: Attr) -> Any:
        """An attribute, or the kind's default."""
        if name in self.attr:
            return kind.from_proto(self.attr[name])
        return kind.convert(kind.default, name, self.op)

    def stated_shapes(self) -> list[TensorShape]:
        stated = self.attr["_output_shapes"].list.shape if "_output_shapes" in self.attr else ()
        return [TensorShape(each) for each in stated]


def plain_attr(value: Any) -> Attr | None:
    """The kind of an attribute's value, unless it holds a tensor or a function."""
    which = value.WhichOneof("value")
    if is_list := which == "list":
        which = next((each.name for each, _ in value.list.ListFields()), "s")
    return Attr(_KIND_OF_FIELD[which], is_list) if which in _KIND_OF_FIELD else None


def private_attrs(node: Node) -> dict[str, Any]:
    attrs = {}
    for name in node.attr:
        if name[:1] != "_" or name in _NEVER_READ or (name == "_alias" and node.op != "Identity"):
            continue
        if kind := plain_attr(node.attr[name]):
            attrs[name] = kind.from_proto(node.attr[name])
    return attrs


def declared_attrs(node: Node, definition: OpDef) -> dict[str, Any]:
    """The node's attributes that the definition has."""
    attrs = {}
    for name, kind in definition.attrs.items():
        if name in node.attr:
            attrs[name] = value = kind.from_proto(node.attr[name])
            if kind.kind == "string" and not kind.is_list:
                kind.check(value, name, node.op)
    return attrs


def add_plain_op(
    graph: Graph, node: Node, definition: OpDef, inputs: Sequence[Tensor], name: str
) -> Operation:
    attrs = declared_attrs(node, definition)
    arguments = definition.inputs
    if not definition.has_list_input:
        for argument, tensor in zip(arguments, inputs):
            # An old array's handle was a string, and is a resource by now.
            if argument.type_attr and tensor.dtype is dtypes.resource:
                attrs[argument.type_attr] = tensor.dtype
    elif "Dataset" in definition.type:
        _retype_captured_variables(definition, attrs, inputs)
    try:
        definition.fill_defaults(attrs)
    except TypeError as error:
        raise ValueError(f"NodeDef missing attr: {error} (node '{node.name}')") from None
    if any(not 0 <= attrs[each.count_attr] <= 1 << 20 for each in _counted(definition)):
        raise ValueError(f"Node '{node.name}' has an impossible number of inputs or outputs.")
    expected = [dtype for argument in arguments for dtype in argument.types(attrs)]
    if len(expected) != len(inputs):
        raise ValueError(
            f"NodeDef expected {len(expected)} inputs, but node '{node.name}' ({node.op}) has "
            f"{len(inputs)}."
        )
    for index, (dtype, tensor) in enumerate(zip(expected, inputs)):
        if dtype is not tensor.dtype and dtype is not tensor.dtype.base_dtype:
            raise ValueError(
                f"Input {index} of node {name} was passed {tensor.dtype.name} from {tensor.name} "
                f"incompatible with expected {dtype.name}."
            )
    return graph.add_op(definition, inputs, attrs | private_attrs(node), name + "/")


def _retype_captured_variables(
    definition: OpDef, attrs: dict[str, Any], inputs: Sequence[Tensor]
) -> None:
    """A function captured a variable's handle, and here has the variable itself."""
    if all(each.types_attr in (None, *attrs) and not each.count_attr for each in definition.inputs):
        for argument, group in zip(definition.inputs, definition.group_inputs(attrs, inputs)):
            if argument.types_attr and any(tensor.dtype.is_ref for tensor in group):
                attrs[argument.types_attr] = [tensor.dtype.base_dtype for tensor in group]


def _counted(definition: OpDef) -> list[Any]:
    return [each for each in definition.inputs + definition.outputs if each.count_attr]
