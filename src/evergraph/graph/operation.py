"""Operation: one node of a graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evergraph.base import callsite
from evergraph.base.dtypes import DType
from evergraph.graph import attrs as attr_values
from evergraph.graph.defaults import session_for
from evergraph.graph.devices import device_string
from evergraph.graph.shapes import TensorShape
from evergraph.graph.tensor import Tensor

if TYPE_CHECKING:
    from evergraph.graph.blocks import Block
    from evergraph.graph.graph import Graph
    from evergraph.graph.op_def import OpDef


class Operation:
    """A node: a type, inputs and attributes. `Graph.create_op` makes them.

    `attrs` holds Python values (str, DType, TensorShape, arrays); `get_attr` gives TensorFlow's.
    An imported op may show the `type` that its file gave it, and act as `definition.type`.
    """

    _id: int
    is_listed = True
    blocks: tuple["Block", ...] = ()
    # While its gradient function runs: the inputs whose gradients nobody wants.
    skip_input_indices: Sequence[int] = ()
    # Meanwhile too: the outputs that lead to what is differentiated, if only by a stop_gradient.
    leading_output_indices: Sequence[int] = ()

    def __init__(
        self,
        graph: "Graph",
        definition: "OpDef",
        name: str,
        inputs: Sequence[Tensor],
        control_inputs: list["Operation"],
        attrs: dict[str, Any],
        output_types: Sequence[DType],
        block: "Block | None",
    ) -> None:
        self.graph = graph
        self.definition = definition
        self.type = definition.type
        self.name = name
        self.inputs = list(inputs)
        self.control_inputs = control_inputs
        self.attrs = attrs
        self.outputs = [Tensor(self, index, dtype) for index, dtype in enumerate(output_types)]
        self.block = block
        self.device = ""
        self.call_site = callsite.capture()

    @property
    def node_def(self) -> Any:
        return attr_values.node_def(self)

    @property
    def op_def(self) -> Any:
        return self.definition.as_proto()

    @property
    def traceback(self) -> list[tuple[str, int, str, str]]:
        return [(*line, line.source) for line in self.call_site]

    _outputs = property(lambda self: self.outputs)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        if name not in self.attrs:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        value = self.attrs[name]
        if isinstance(value, np.ndarray):
            return self.node_def.attr[name].tensor
        return [_public(each) for each in value] if isinstance(value, list) else _public(value)

    def colocation_groups(self) -> list[bytes]:
        return [group.encode() for group in self.attrs.get("_class") or [f"loc:@{self.name}"]]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs this op in `session`, or in the default one."""
        session_for(self, session).run(self, feed_dict)

    def add_output(self, dtype: DType) -> Tensor:
        """One more output, for an If or While whose gradient needs more of its values."""
        self.outputs.append(Tensor(self, len(self.outputs), dtype))
        return self.outputs[-1]

    def insert_input(self, index: int, tensor: Tensor) -> None:
        self.inputs.insert(index, tensor)
        tensor._consumers.append(self)

    def _update_input(self, index: int, tensor: Tensor) -> None:
        self.inputs.pop(index)._consumers.remove(self)
        self.insert_input(index, tensor)
        self.graph.rewirings += 1

    def _add_control_input(self, op: "Operation") -> None:
        self._add_control_inputs([op])

    def _add_control_inputs(self, ops: Sequence["Operation"]) -> None:
        self.control_inputs = list(dict.fromkeys([*self.control_inputs, *ops]))
        self.graph.rewirings += 1

    def _set_attr(self, attr_name: str, attr_value: Any) -> None:
        self.attrs[attr_name] = self.definition.attrs.get(
            attr_name, attr_values.STRINGS
        ).from_proto(attr_value)
        self.graph.rewirings += 1

    def _set_device(self, device: Any) -> None:
        self.device = device_string(device)

    def _get_control_flow_context(self) -> "Block | None":
        return self.block

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def _public(value: Any) -> Any:
    if isinstance(value, str):
        return attr_values.encode(value)
    return value.as_proto() if isinstance(value, TensorShape) else value
