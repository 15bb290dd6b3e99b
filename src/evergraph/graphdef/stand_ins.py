"""Nodes that cannot run here. Each becomes an op that fails only a run that needs it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import protos
from evergraph.graph import Effect, Graph, OpDef, Operation, Tensor, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.nodes import Node, declared_attrs, plain_attr

_MOST_OUTPUTS = 1 << 16
# Where a node that says no more is likeliest to keep the type of its result.
_TYPE_ATTRS = ("out_type", "dtype", "T")


class _Verbatim(attr.Attr):
    """An attribute of any kind, kept as its message's bytes."""

    def write_proto(self, value: Any, proto: Any, dtype: DType | None = None) -> None:
        proto.ParseFromString(value)


class StandIn(OpDef):
    """It is in no registry, and is saved again as the node that it was."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__("StandIn(inputs: *_inputs) -> outputs: *_outputs", effect=Effect.STATE)
        self.type, self.reason = node.op, reason
        self.attrs = {key: _Verbatim("string") for key in node.attr if key[:1] != "_"}
        self.kernel(self._refuse)

    def _register(self) -> None:
        pass

    def _refuse(self, inputs: Any) -> None:
        raise errors.NotFoundError.of(
            f"{self.reason} To run what follows it, feed the tensors that it would give."
        )

    def as_proto(self) -> Any:
        return protos.OpDef(name=self.type, is_stateful=True)


def add(
    graph: Graph, node: Node, inputs: Sequence[Tensor], types: list[DType], name: str, reason: str
) -> Operation:
    definition = StandIn(node, reason)
    attrs: dict[str, Any] = {"_inputs": [each.dtype for each in inputs], "_outputs": types}
    for key in definition.attrs:
        if kind := plain_attr(node.attr[key]):
            definition.attrs[key], attrs[key] = kind, kind.from_proto(node.attr[key])
        else:
            attrs[key] = node.attr[key].SerializeToString()
    return graph.add_op(definition, inputs, attrs, name + "/")


def stated_outputs(node: Node, stated: Any) -> dict[str, list[DType]]:
    """The types of each output, by the OpDef message that a MetaGraph lists for the node's op."""
    values = {each.name: each.default_value for each in stated.attr} | dict(node.attr)

    def types(output: Any) -> list[int]:
        if output.type_list_attr:
            return list(values[output.type_list_attr].list.type)
        count = min(values[output.number_attr].i, _MOST_OUTPUTS) if output.number_attr else 1
        return [output.type or values[output.type_attr].type] * count

    return {each.name: list(map(dtypes.as_dtype, types(each))) for each in stated.output_arg}


def _expected_by(user: Node, place: int) -> DType | None:
    if definition := OP_DEFS.get(user.op):
        attrs = {key: kind.default for key, kind in definition.attrs.items()}
        attrs |= declared_attrs(user, definition)
        if attr.REQUIRED not in attrs.values() or not definition.has_list_input:
            types = [each for argument in definition.inputs for each in argument.types(attrs)]
            if place < len(types) and isinstance(types[place], DType):
                return types[place].base_dtype
    if user.op.endswith("Switch") and place == 1:
        return dtypes.bool
    return user.get("T", attr.TYPE) if "T" in user.attr and user.attr["T"].type else None


def output_types(
    node: Node, stated: Mapping[str, Any], users: Iterable[tuple[Node, int]], count: int
) -> list[DType]:
    """A bare GraphDef does not state them, so they are what the nodes that use them expect."""
    if "_outputs" in node.attr:
        return node.get("_outputs", attr.TYPES)
    if node.op in stated and stated[node.op].output_arg:
        return [each for group in stated_outputs(node, stated[node.op]).values() for each in group]
    own = (node.attr[key].type for key in _TYPE_ATTRS if key in node.attr)
    usual = dtypes.as_dtype(next(filter(None, own), protos.DT_FLOAT))
    types = [usual] * min(max(count, len(node.stated_shapes()), 1), _MOST_OUTPUTS)
    for user, place in users:
        if expected := _expected_by(user, place):
            types[user.inputs[place][1]] = expected
    return types
