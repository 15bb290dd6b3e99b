"""Network: a layer made of layers, joined by a `call` method or by their tensors."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.base.messages import did_you_mean
from evergraph.graph import TensorShape
from evergraph.keras import state
from evergraph.keras.layers.calls import LayerCall, give_masks, map_leaves, shapes_of
from evergraph.keras.layers.keras_layer import KerasLayer, held_in
from evergraph.keras.models import configs, summaries, topology
from evergraph.keras.models.topology import InputLayer, call_of, tensors_in, unwrapped


class Network(KerasLayer):
    inputs: Any = None
    outputs: Any = None
    # The calls to repeat, if the layers are joined by their tensors.
    _steps: Any = None
    _building = False
    _input_names: list[str]

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self._side_outputs: list[Any] = []
        if inputs is not None or outputs is not None:
            self._connect(inputs, outputs)

    def _connect(self, inputs: Any, outputs: Any) -> None:
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        for each in self.inputs + self.outputs:
            if not tensors_in(each):
                raise ValueError(f"A Model's inputs and outputs must be tensors. Found: {each!r}")
        for each in self.inputs:
            if not call_of(each):
                InputLayer(input_tensor=each)
        ends = self.outputs + self._side_outputs
        self._steps = topology.calls_between(self.inputs, ends)
        self._layers = topology.layers_by_depth(self._steps, self.outputs)
        self._layers.sort(
            key=lambda layer: isinstance(layer, topology.AddLoss | topology.AddMetric)
        )
        self._calls[:1] = [LayerCall(self, unwrapped(inputs), (), {}, unwrapped(outputs))]
        self.built = True

    @property
    def layers(self) -> list[KerasLayer]:
        return list(dict.fromkeys(each for each in self._members() if isinstance(each, KerasLayer)))

    # What libraries that take models apart read.
    _is_graph_network = property(lambda self: self._steps is not None)
    _input_layers = property(lambda self: [call_of(each).layer for each in self.inputs])
    _output_layers = property(lambda self: [call_of(each).layer for each in self.outputs])

    @property
    def _nodes_by_depth(self) -> dict[int, list[LayerCall]]:
        found: dict[int, list[LayerCall]] = {}
        for call, depth in topology.depths_of(self._steps)[0].items():
            found.setdefault(depth, []).append(call)
        return found

    @property
    def input_names(self) -> list[str]:
        if self._steps is None:
            return self._input_names
        return [call_of(each).layer.name for each in self.inputs]

    @property
    def output_names(self) -> list[str]:
        if self._steps is None:
            return [f"output_{n + 1}" for n in range(len(self.outputs))]
        names = [call_of(y).layer.name if call_of(y) else y.op.name for y in self.outputs]
        repeats = [names[:at].count(name) for at, name in enumerate(names)]
        return [f"{name}_{n}" if n else name for name, n in zip(names, repeats)]

    @property
    def trainable_weights(self) -> list[Any]:
        found = [each for layer in self.layers for each in layer.trainable_weights]
        return list(dict.fromkeys(found + self._own_weights()[0])) if self.trainable else []

    @property
    def weights(self) -> list[Any]:
        """Layer by layer, then the model's own. A list attribute counts as one layer."""
        found: list[Any] = []
        for name, value in vars(self).items():
            held = [each for each in held_in(value) if isinstance(each, KerasLayer)]
            if name != "_layers" and len(held) > 1:
                found += [each for layer in held for each in layer.trainable_weights]
            found += [each for layer in held for each in layer.weights]
        return list(dict.fromkeys(found + [v for group in self._own_weights() for v in group]))

    def get_layer(self, name: Any = None, index: Any = None) -> KerasLayer:
        if index is not None:
            return self.layers[index]
        named = {layer.name: layer for layer in self.layers}
        if name not in named:
            raise ValueError(f"No such layer: {name}.{did_you_mean(str(name), named)}")
        return named[name]

    def _follows_from_inputs(self, tensor: Any) -> bool:
        if self._steps is None or self._in_call or not tensors_in(tensor):
            return False
        topology.adopt_bare_ops([tensor])
        return topology.is_keras_tensor(tensor)

    def _add_side_output(self, tensor: Any) -> None:
        self._side_outputs.append(tensor)
        self._connect(self.input, self.output)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        for loss in nest.flatten(losses):
            if self._follows_from_inputs(loss):
                self._add_side_output(topology.AddLoss()(loss))
            else:
                super().add_loss(loss, inputs)

    def add_metric(self, value: Any, aggregation: Any = None, name: Any = None) -> None:
        if aggregation is not None and self._follows_from_inputs(value):
            self._add_side_output(topology.AddMetric(aggregation, name)(value))
        else:
            super().add_metric(value, aggregation, name)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._steps is None:
            raise NotImplementedError(
                "When subclassing the `Model` class, you should implement a `call` method."
            )
        if isinstance(inputs, dict) and not isinstance(self.input, dict):
            inputs = [inputs[name] for name in self.input_names]
            mask = list(map(mask.get, self.input_names)) if isinstance(mask, dict) else mask
        given = nest.flatten(inputs)
        if len(given) != len(self.inputs):
            raise ValueError(f"{self.name} expects {len(self.inputs)} inputs, not {len(given)}.")
        give_masks(given, mask)
        values = {id(old): new for old, new in zip(self.inputs, given)}

        def current(structure: Any) -> Any:
            return map_leaves(lambda x: values.get(id(x), x), structure)

        starts = list(map(call_of, self.inputs))
        for step in self._steps:
            if step not in starts:
                made = step.layer(current(step.inputs), *current(step.args), **current(step.kwargs))
                values.update(zip(map(id, nest.flatten(step.outputs)), nest.flatten(made)))
        return current(self.output)

    def _placeholders(self, input_shape: Any) -> Any:
        many = isinstance(input_shape, list) and isinstance(
            input_shape[-1], list | tuple | TensorShape
        )
        shapes = input_shape if many else [input_shape]
        types = [x.dtype for x in self.inputs] if self.inputs else [state.floatx()] * len(shapes)
        holders = list(map(ops.placeholder, types, shapes))
        return holders if many else holders[0]

    def build(self, input_shape: Any = None) -> None:
        """Called by a program, this makes the variables by running the model on placeholders."""
        if input_shape is None and not (self.built or self._building):
            raise ValueError("You must provide an `input_shape`: the model's layers give none.")
        was_built, self.built = self.built, True
        if not was_built and not self._building:
            self._run(self._placeholders(input_shape), (), {})

    def _build_once(self, inputs: Any) -> None:
        self._building = True
        try:
            super()._build_once(inputs)
        finally:
            self._building = False

    def compute_output_shape(self, input_shape: Any) -> Any:
        return shapes_of(self._run(self._placeholders(input_shape), (), {}))

    @property
    def stateful(self) -> bool:  # type: ignore[override]
        return any(layer.stateful for layer in self.layers)

    def reset_states(self) -> None:
        for layer in self.layers:
            if layer.stateful and hasattr(layer, "reset_states"):
                layer.reset_states()

    def _checkpoint_children(self) -> dict[str, Any]:
        layers = vars(self).get("_layers", [])
        weighted = [layer for layer in layers if layer.weights]
        return (
            {f"layer_with_weights-{n}": layer for n, layer in enumerate(weighted)}
            | {f"layer-{n}": layer for n, layer in enumerate(layers)}
            | super()._checkpoint_children()
        )

    @property
    def _has_config(self) -> bool:
        return self._steps is not None

    def get_config(self) -> dict[str, Any]:
        if self._steps is None:
            raise NotImplementedError(
                f"{type(self).__name__} is defined by its `call` method, which no config can hold. "
                "Use `save_weights` and `load_weights`."
            )
        return configs.describe_network(self)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return configs.make_network(cls, config, custom_objects)

    def to_json(self, **kwargs: Any) -> str:
        return configs.to_json(configs.with_versions(self), **kwargs)

    def to_yaml(self, **kwargs: Any) -> str:
        return configs.to_yaml(configs.with_versions(self), **kwargs)

    def summary(
        self,
        line_length: Any = None,
        positions: Any = None,
        print_fn: Callable[[str], Any] | None = None,
    ) -> None:
        if not self.built:
            raise ValueError(
                "This model has not yet been built. Give its first layer an `input_shape`, or call "
                "`build` or `fit` first."
            )
        for line in summaries.table(self, line_length, positions):
            (print_fn or print)(line)
