"""The record of a layer's calls, and what follows from a call's tensors."""

import dataclasses
from collections.abc import Callable
from typing import Any

from evergraph.base import nest
from evergraph.graph import Operation, SparseTensor, Tensor, get_default_graph, is_tensor

_symbolic_types: list[type] = [Tensor, SparseTensor]


def register_symbolic_tensor_type(cls: type) -> None:
    """Lets layers give such objects, as TensorFlow Probability's give distributions."""
    _symbolic_types.append(cls)


def is_symbolic(value: Any) -> bool:
    return isinstance(value, tuple(_symbolic_types))


@dataclasses.dataclass(eq=False)
class LayerCall:
    """One use of a layer. A functional model repeats these on new inputs."""

    layer: Any
    inputs: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any

    # What Keras's nodes offer.
    outbound_layer = property(lambda self: self.layer)
    arguments = property(lambda self: self.kwargs)
    input_tensors = property(lambda self: nest.flatten(self.inputs))
    output_tensors = property(lambda self: nest.flatten(self.outputs))
    input_masks = property(lambda self: masks_of(self.input_tensors))
    output_masks = property(lambda self: masks_of(self.output_tensors))
    input_shapes = property(lambda self: _as_tuples(self.input_tensors))
    output_shapes = property(lambda self: _as_tuples(self.output_tensors))
    inbound_layers = property(lambda self: [layer for layer, _, _ in self._histories()])
    node_indices = property(lambda self: [node for _, node, _ in self._histories()])
    tensor_indices = property(lambda self: [index for _, _, index in self._histories()])

    def _histories(self) -> list[tuple[Any, int, int]]:
        sources = ((getattr(x, "_keras_call", self), x) for x in self.input_tensors)
        return [
            getattr(x, "_keras_history", (call.layer, 0, 0))
            for call, x in sources
            if call is not self
        ]

    def mark_outputs(self) -> None:
        for layer in self.inbound_layers:
            layer._outbound_nodes.append(self)
        for index, y in enumerate(self.output_tensors):
            if is_symbolic(y):
                history = self.layer, len(self.layer._calls) - 1, index
                vars(y).update(_keras_call=self, _keras_history=history)
                if not hasattr(y, "graph"):
                    vars(y)["graph"] = get_default_graph()


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    return nest.pack_sequence_as(structure, [function(each) for each in nest.flatten(structure)])


def shapes_of(structure: Any) -> Any:
    return map_leaves(lambda x: getattr(x, "shape", None), structure)


def _as_tuples(structure: Any) -> Any:
    return map_leaves(lambda x: x.shape.sizes, structure)


def masks_of(structure: Any) -> Any:
    return map_leaves(lambda x: getattr(x, "_keras_mask", None), structure)


def give_masks(structure: Any, masks: Any) -> None:
    for x, mask in zip(nest.flatten(structure), nest.flatten(masks)):
        if mask is not None and isinstance(x, Tensor):
            vars(x)["_keras_mask"] = mask


def downstream(tensors: Any) -> set[Operation]:
    """The ops that make these tensors or depend on them."""
    parts = nest.flatten(tensors, expand_composites=True)
    reached = {each.op for each in parts if is_tensor(each)}
    if first := min(reached, key=lambda op: op._id, default=None):
        for op in first.graph.all_operations()[first._id :]:
            if not reached.isdisjoint([*(x.op for x in op.inputs), *op.control_inputs]):
                reached.add(op)
    return reached


def reached_from(inputs: Any, entries: list[tuple[Any, bool]]) -> list[Any]:
    if inputs is None:
        return [item for item, conditional in entries if not conditional]
    reached = downstream(inputs)
    return [x for x, conditional in entries if conditional and getattr(x, "op", x) in reached]


class Called:
    """What a layer tells of its calls."""

    name: Any
    _calls: list[LayerCall]
    _outbound_nodes: list[LayerCall]

    def _call_at(self, index: int) -> LayerCall:
        if not self._calls:
            raise AttributeError(f"Layer {self.name} has never been called, so has no input.")
        return self._calls[index]

    def get_input_at(self, node_index: int) -> Any:
        return self._call_at(node_index).inputs

    def get_output_at(self, node_index: int) -> Any:
        return self._call_at(node_index).outputs

    def get_input_shape_at(self, node_index: int) -> Any:
        return _as_tuples(self.get_input_at(node_index))

    def get_input_mask_at(self, node_index: int) -> Any:
        return masks_of(self.get_input_at(node_index))

    def get_output_mask_at(self, node_index: int) -> Any:
        return masks_of(self.get_output_at(node_index))

    def get_output_shape_at(self, node_index: int) -> Any:
        return _as_tuples(self.get_output_at(node_index))

    outbound_nodes = property(lambda self: self._outbound_nodes)
    inbound_nodes = _inbound_nodes = property(lambda self: self._calls)
    input = property(lambda self: self.get_input_at(0))
    output = property(lambda self: self.get_output_at(0))
    input_mask = property(lambda self: self.get_input_mask_at(0))
    output_mask = property(lambda self: self.get_output_mask_at(0))
    input_shape = property(lambda self: self.get_input_shape_at(0))
    output_shape = property(lambda self: self.get_output_shape_at(0))
