"""The layer calls that lead from a functional model's inputs to its outputs."""

from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format

from evergraph import ops
from evergraph.base import nest
from evergraph.formats import protos
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, get_default_graph
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.frames import inputs_first
from evergraph.graphdef.nodes import Node, add_plain_op, declared_attrs
from evergraph.keras import state
from evergraph.keras.layers.calls import LayerCall, is_symbolic
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import configured
from evergraph.variables import Variable


class InputLayer(KerasLayer):
    def __init__(
        self, input_shape: Any = None, batch_size: Any = None, dtype: Any = None,
        input_tensor: Any = None, sparse: bool = False, name: Any = None, ragged: bool = False,
        batch_input_shape: Any = None,
    ) -> None:  # fmt: skip
        if ragged:
            raise ValueError(
                "Keras takes no ragged input here: pad the input, and mask the padding."
            )
        if input_shape is not None:
            if batch_input_shape is not None:
                raise ValueError("Give an input its shape with or without the batch, not both.")
            batch_input_shape = (batch_size, *TensorShape(input_shape).as_list())
        if isinstance(input_tensor, Variable):
            input_tensor = ops.identity(input_tensor)
        dtype = dtype or (state.floatx() if input_tensor is None else input_tensor.dtype)
        name = name or f"input_{state.get_uid('input')}"
        if input_tensor is None:
            holder = ops.sparse_placeholder if sparse else ops.placeholder
            input_tensor = holder(dtype, batch_input_shape, name)
        shape = input_tensor.shape.sizes if batch_input_shape is None else tuple(batch_input_shape)
        super().__init__(name=name, dtype=dtype, batch_input_shape=shape)
        self.sparse, self.built = sparse, True
        self._calls.append(LayerCall(self, input_tensor, (), {}, input_tensor))
        self._calls[0].mark_outputs()

    def get_config(self) -> dict[str, Any]:
        shape = self._batch_input_shape
        return {
            "batch_input_shape": shape,
            "dtype": self.dtype,
            "sparse": self.sparse,
            "name": self.name,
        }


def Input(
    shape: Any = None, batch_size: Any = None, name: Any = None, dtype: Any = None,
    sparse: bool = False, tensor: Any = None, ragged: bool = False, batch_shape: Any = None,
) -> Tensor:  # fmt: skip
    if shape is None and tensor is None and batch_shape is None:
        raise ValueError("Please provide to Input either a `shape` or a `tensor` argument.")
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, ragged, batch_shape).output


class TensorFlowOpLayer(KerasLayer):
    """Stands for an op applied between layers. `constants` are its other inputs, by position."""

    def __init__(
        self, node_def: Any, constants: Any = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=f"tf_op_layer_{name}", **kwargs)
        if isinstance(node_def, dict):
            node_def = json_format.ParseDict(node_def, protos.NodeDef())
        self._source = node_def  # An Operation, or the NodeDef of one.
        self.constants = {int(at): value for at, value in (constants or {}).items()}
        self.built = True

    def call(self, inputs: Any) -> Any:
        source, given, graph = self._source, nest.flatten(inputs), get_default_graph()
        if getattr(source, "blocks", None):
            raise ValueError(
                f"{source.name} is control flow between Keras layers. Wrap it in a Lambda layer, "
                "so that the model can be called again."
            )
        for at in sorted(self.constants):
            given.insert(at, self.constants[at])
        name = graph.unique_name(source.name.rpartition("/")[2])
        if isinstance(source, protos.NodeDef):
            node, definition = Node.from_proto(source), OP_DEFS[source.op]
            attrs = declared_attrs(node, definition)
            definition.fill_defaults(attrs)
            types = [dtype for each in definition.inputs for dtype in each.types(attrs)]
            made = add_plain_op(
                graph, node, definition, list(map(convert_to_tensor, given, types)), name
            )
        else:
            attrs = {key: value for key, value in source.attrs.items() if key != "_class"}
            made = graph.add_op(source.definition, given, attrs, f"{name}/")
        return unwrapped(list(made.outputs))

    def get_config(self) -> dict[str, Any]:
        constants = {
            at: state.batch_get_value([x])[0] if isinstance(x, Tensor) else x
            for at, x in self.constants.items()
        }
        return super().get_config() | {
            "name": self.name.removeprefix("tf_op_layer_"),
            "node_def": json_format.MessageToDict(getattr(self._source, "node_def", self._source)),
            "constants": constants,
        }


@configured
class AddLoss(KerasLayer):
    """Holds a loss given to `model.add_loss`, so that each call of the model has one."""

    unconditional: bool = False

    def call(self, inputs: Any) -> Any:
        self._keep_losses(inputs, not self.unconditional)
        return inputs


@configured
class AddMetric(KerasLayer):
    aggregation: Any = None
    metric_name: Any = None

    def call(self, inputs: Any) -> Any:
        self.add_metric(inputs, self.aggregation, self.metric_name)
        return inputs


def unwrapped(items: Any) -> Any:
    return items[0] if isinstance(items, list) and len(items) == 1 else items


def tensors_in(structure: Any) -> list[Any]:
    return [each for each in nest.flatten(structure) if is_symbolic(each)]


def call_of(tensor: Any) -> Any:
    """The layer call that gave a tensor, or None."""
    return getattr(tensor, "_keras_call", None)


def is_keras_tensor(x: Any) -> bool:
    return call_of(x) is not None


def place_of(tensor: Any) -> int:
    """Which of its call's outputs a tensor is."""
    return list(map(id, nest.flatten(call_of(tensor).outputs))).index(id(tensor))


def _given_to(call: LayerCall) -> list[Any]:
    if isinstance(call.layer, InputLayer):
        return []
    return tensors_in([call.inputs, list(call.args), call.kwargs])


def sources_of(call: LayerCall) -> list[Any]:
    """The outputs of other layers that a call was given."""
    return list(filter(call_of, _given_to(call)))


def adopt_bare_ops(outputs: Sequence[Any]) -> None:
    """Gives a layer to each op between the outputs and the layers that they come from."""

    def needs(tensor: Any) -> list[Any]:
        if call := call_of(tensor):
            return _given_to(call)
        return list(tensor.op.inputs) if isinstance(tensor, Tensor) else []

    for tensor in inputs_first(outputs, needs):
        if not call_of(tensor) and (varying := list(filter(call_of, needs(tensor)))):
            op = tensor.op
            constants = {at: x for at, x in enumerate(op.inputs) if not call_of(x)}
            layer = TensorFlowOpLayer(op, constants, op.name)
            layer._calls.append(LayerCall(layer, varying, (), {}, list(op.outputs)))
            for each in op.outputs:
                vars(each).setdefault("_keras_call", layer._calls[0])


def calls_between(inputs: Sequence[Any], outputs: Sequence[Any]) -> list[LayerCall]:
    """In an order in which they can run. The calls of the input layers are among them."""
    adopt_bare_ops(outputs)
    starts = list(map(call_of, inputs))

    def needs(call: LayerCall) -> list[LayerCall]:
        if call in starts:
            return []
        if isinstance(call.layer, InputLayer):
            raise ValueError(
                f"Graph disconnected: cannot obtain value for tensor {call.outputs}. "
                "Add it to the model's inputs."
            )
        return list(map(call_of, sources_of(call)))

    return list(inputs_first([*filter(None, map(call_of, outputs)), *starts], needs))


def depths_of(calls: list[LayerCall]) -> tuple[dict[LayerCall, int], dict[KerasLayer, int]]:
    """How far each call, and each layer, lies from the outputs."""
    call_depths = dict.fromkeys(calls, 0)
    depths: dict[KerasLayer, int] = {}
    for call in reversed(calls):
        depth = depths[call.layer] = max(call_depths[call], depths.get(call.layer, 0))
        for source in call_depths.keys() & set(map(call_of, sources_of(call))):
            call_depths[source] = max(call_depths[source], depth + 1)
    return call_depths, depths


def layers_by_depth(calls: list[LayerCall], outputs: Sequence[Any]) -> list[KerasLayer]:
    """Farthest from the outputs first, then as met from there. Weight files use this order."""
    call_depths, depths = depths_of(calls)
    met: dict[LayerCall, None] = {}
    pending = [call_of(each) for each in reversed(outputs)]
    while pending:
        if (call := pending.pop()) in call_depths and call not in met:
            met[call] = None
            pending += map(call_of, reversed(sources_of(call)))
    layers = dict.fromkeys(call.layer for call in [*met, *calls])
    return sorted(layers, key=lambda layer: -depths[layer])


def get_source_inputs(tensor: Any) -> list[Any]:
    if not call_of(tensor):
        return [tensor]
    calls = inputs_first([call_of(tensor)], lambda call: map(call_of, sources_of(call)))
    return [call.outputs for call in calls if isinstance(call.layer, InputLayer)]
