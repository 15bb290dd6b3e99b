"""Sequential, and making copies of models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import nest
from evergraph.graph import Tensor
from evergraph.keras import lookup
from evergraph.keras.layers.calls import LayerCall, give_masks, is_symbolic
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import layer_from
from evergraph.keras.models import configs
from evergraph.keras.models.model import Model
from evergraph.keras.models.topology import Input, InputLayer, call_of, unwrapped


class Sequential(Model):
    """Built as layers are added if the first gives `input_shape`, and else at the first call."""

    _has_config = True
    _build_input_shape: Any = None

    def __init__(self, layers: Any = None, name: Any = None) -> None:
        super().__init__(name=name)
        self._layers: list[KerasLayer] = []
        for layer in layers or ():
            self.add(layer)

    @property
    def layers(self) -> list[KerasLayer]:
        return [layer for layer in self._layers if not isinstance(layer, InputLayer)]

    def add(self, layer: Any) -> None:
        if isinstance(layer, Tensor) and call_of(layer):
            layer = call_of(layer).layer
        if not isinstance(layer, KerasLayer):
            raise TypeError(f"The added layer must be an instance of class Layer. Found: {layer}")
        if isinstance(layer, InputLayer):
            if not self._layers:
                self._begin(layer.output)
            return
        if not self._layers:
            shape, dtype = layer._batch_input_shape, layer.dtype
            if isinstance(layer, Model) and layer.inputs:
                shape, dtype = layer.inputs[0].shape.as_list(), layer.inputs[0].dtype
            if shape is not None:
                self._begin(Input(batch_shape=shape, dtype=dtype, name=f"{layer.name}_input"))
        if self._steps is not None:
            if not is_symbolic(y := layer(self.outputs[0])):
                raise TypeError(
                    "All layers in a Sequential model should have a single output tensor."
                )
            self._steps.append(call_of(y))
        self._layers.append(layer)
        self._settle()

    def _begin(self, x: Tensor) -> None:
        self._steps, self._layers, self.inputs = [call_of(x)], [call_of(x).layer], [x]
        self._settle()

    def _settle(self) -> None:
        self._views = {}
        if self._steps is None:
            self.inputs = self.outputs = None
        else:
            self.outputs, self.built = self._steps[-1].output_tensors[:1], True
            self._calls[:1] = [LayerCall(self, self.inputs[0], (), {}, self.outputs[0])]

    def pop(self) -> None:
        if not self.layers:
            raise TypeError("There are no layers in the model.")
        self._layers.pop()
        if self._steps is not None:
            self._steps.pop()
        self._settle()

    def _follows_from_inputs(self, tensor: Any) -> bool:
        return False

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if isinstance(inputs, dict) and self._steps is not None and len(self.inputs) == 1:
            inputs = inputs.get(self.input_names[0], inputs)
        inputs = unwrapped(inputs)
        give_masks(inputs, mask)
        if self._steps is None and isinstance(inputs, Tensor):
            self._build_input_shape = inputs.shape.sizes
        for layer in self.layers:
            inputs = layer(inputs)
        return inputs

    def predict_proba(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        scores = self.predict(x, batch_size, verbose)
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype(np.int32)

    def get_config(self) -> dict[str, Any]:
        layers = [lookup.Config(layer) for layer in self.layers]
        if self._steps is not None and layers and not isinstance(self.layers[0], Model):
            layers[0]["config"]["batch_input_shape"] = self.inputs[0].shape.sizes
        shape = {"build_input_shape": self._build_input_shape} if self._build_input_shape else {}
        return {"name": self.name, "layers": layers} | shape

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None) -> Any:
        config = (
            {"layers": config} if isinstance(config, list) else config
        )  # As before Keras 2.2.3.
        with lookup.CustomObjectScope(custom_objects):
            model = cls([layer_from(each) for each in config["layers"]], config.get("name"))
        if config.get("build_input_shape"):
            model.build(tuple(config["build_input_shape"]))
        return model


def _copy(layer: KerasLayer) -> KerasLayer:
    return layer.from_config(layer.get_config())


def clone_model(
    model: Model, input_tensors: Any = None, clone_function: Callable[[Any], Any] | None = None
) -> Model:
    """A model of the same structure, with new layers and so new weights."""
    copy = clone_function or _copy
    tensors = [] if input_tensors is None else nest.flatten(input_tensors)
    given = [call_of(x).layer if call_of(x) else InputLayer(input_tensor=x) for x in tensors]
    if isinstance(model, Sequential):
        first = given or [_copy(x) for x in model._layers[:1] if isinstance(x, InputLayer)]
        return Sequential([*first, *map(copy, model.layers)], model.name)
    config, replaced = model.get_config(), dict(zip(model.input_names, given))

    def make_layer(described: Any) -> Any:
        layer = model.get_layer(described["name"])
        return replaced.get(layer.name) or (_copy if isinstance(layer, InputLayer) else copy)(layer)

    return configs.make_network(Model, config, make_layer=make_layer)
