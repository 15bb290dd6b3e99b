"""A model's structure as plain data and as JSON, in Keras's format."""

import base64
import importlib
import json
import marshal
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import yaml

from evergraph.base import dtypes, nest
from evergraph.graph import Dimension, TensorShape
from evergraph.keras import lookup
from evergraph.keras.layers.calls import LayerCall, map_leaves
from evergraph.keras.layers.keras_layer import KerasLayer, parameters_of
from evergraph.keras.layers.settings import layer_from
from evergraph.keras.models import other_configs
from evergraph.keras.models.old_bytecode import OldFunction, is_current
from evergraph.keras.models.topology import InputLayer, call_of, place_of, unwrapped

VERSIONS = {"keras_version": "2.2.4-tf", "backend": "tensorflow"}
_PYTHON = sys.implementation.cache_tag


def _first_call_index(layer: Any) -> int:
    """A model's call 0 is its own definition."""
    return int(hasattr(layer, "layers"))


def describe_network(model: Any) -> dict[str, Any]:
    calls: dict[KerasLayer, list[LayerCall]] = {
        layer: [call for call in layer._calls if call in model._steps] for layer in model._layers
    }
    names = [layer.name for layer in calls]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f'The name "{repeated[0]}" is used twice in the model. Names must be unique.'
        )

    def reference(tensor: Any) -> Any:
        if not (call := call_of(tensor)):
            return tensor
        node = _first_call_index(call.layer) + calls[call.layer].index(call)
        return [call.layer.name, node, place_of(tensor)]

    def inbound(call: LayerCall) -> list[Any]:
        options = dict(zip(parameters_of(call.layer.call)[1:], call.args)) | call.kwargs
        inputs = nest.flatten(call.inputs)
        if all(map(call_of, nest.flatten(options.get("initial_state")))):
            inputs += nest.flatten(options.pop("initial_state"))
        if not all(map(call_of, inputs)):
            raise ValueError(f"{call.layer.name} is given a value that comes from no Input layer.")
        return [[*reference(each), map_leaves(reference, options)] for each in inputs]

    layers = [
        lookup.Config(
            layer,
            name=layer.name,
            inbound_nodes=[] if isinstance(layer, InputLayer) else list(map(inbound, own)),
        )
        for layer, own in calls.items()
    ]
    return {
        "name": model.name,
        "layers": layers,
        "input_layers": list(map(reference, model.inputs)),
        "output_layers": list(map(reference, model.outputs)),
    }


def make_network(
    cls: Any, config: Mapping[str, Any], custom_objects: Any = None,
    make_layer: Callable[[Any], Any] = layer_from,
) -> Any:  # fmt: skip
    with lookup.CustomObjectScope(custom_objects):
        layers = {each["name"]: make_layer(each) for each in config["layers"]}
    made = {name: [x.output] if isinstance(x, InputLayer) else [] for name, x in layers.items()}
    waiting = {each["name"]: list(each["inbound_nodes"]) for each in config["layers"]}

    def found(value: Any) -> Any:
        """With tensors for the references in it. Raises IndexError if one is not yet made."""
        if isinstance(value, dict):
            return {key: found(each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        if len(value) in (3, 4) and isinstance(value[0], str) and value[0] in layers:
            index = max(value[1] - _first_call_index(layers[value[0]]), 0)
            return nest.flatten(made[value[0]][index])[value[2]]
        return [found(each) for each in value]

    def call_next(name: str) -> bool:
        node = waiting[name][0]
        first = next(iter(node.values())) if isinstance(node, dict) else node[0]
        try:
            inputs, options = unwrapped(found(node)), found(first[3] if len(first) > 3 else {})
        except IndexError:
            return False
        made[name].append(layers[name](inputs, **options))
        del waiting[name][0]
        return True

    while stuck := [name for name in waiting if waiting[name]]:
        if not sum(map(call_next, stuck)):
            raise ValueError(f"The model's config never gives these layers their inputs: {stuck}")
    model = cls(found(config["input_layers"]), found(config["output_layers"]), config.get("name"))
    for name, layer in layers.items():
        if layer not in model._layers:
            for output in nest.flatten(made[name]):
                model._add_side_output(output)
    return model


def with_versions(model: Any) -> dict[str, Any]:
    name = type(model).__name__ if hasattr(model, "pop") else "Model"
    return {"class_name": name, "config": model.get_config()} | VERSIONS


def _by_public_name(function: Any) -> Any:
    """A function that calls one of ours. Their own code holds others, and changes with releases."""
    for path in "keras.backend", "keras.activations", "", "nn", "math", "linalg", "image":
        module = importlib.import_module(f"evergraph.v1.{path}".rstrip("."))
        for name in (name for name, each in vars(module).items() if each is function):
            return eval(f"lambda x, **options: {f'tf.{path}'.rstrip('.')}.{name}(x, **options)", {})
    return function


def _packed(function: Any) -> Any:
    """A Lambda's function as its compiled code, defaults and closure."""
    if isinstance(function, OldFunction):
        return function.packed
    if not isinstance(function, types.FunctionType):
        return function
    function = _by_public_name(function)
    code = base64.b64encode(marshal.dumps(function.__code__)).decode()
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, closure, function.__module__, _PYTHON]


def _usual_names() -> dict[str, Any]:
    """The modules that a Lambda's function finds without importing them."""
    tf = importlib.import_module("evergraph.v1")
    return {"tf": tf, "keras": tf.keras, "K": tf.keras.backend, "np": np}


def _unpacked(packed: Any, layer_name: str) -> Any:
    custom = lookup.get_custom_objects()
    is_named = isinstance(packed, str) and packed.isidentifier()
    if layer_name in custom or is_named:
        return lookup.resolve(layer_name if layer_name in custom else packed, {}, "function", False)
    if isinstance(packed, dict):  # From Keras 3.
        packed = [packed["config"][key] for key in ("code", "defaults", "closure")]
    if not is_current(packed):
        try:
            return OldFunction(packed, _usual_names() | vars(sys.modules["__main__"]) | custom)
        except ValueError as error:
            raise ValueError(
                f"The Lambda layer {layer_name!r} was saved as another Python's bytecode, and "
                f"{error}. Pass its function as custom_objects={{{layer_name!r}: function}}, or "
                "build the model and call `load_weights`."
            ) from None
    code, defaults, closure, module, _ = packed
    names = _usual_names() | (vars(sys.modules[module]) if module in sys.modules else {}) | custom
    cells = tuple(map(types.CellType, closure))
    return types.FunctionType(
        marshal.loads(base64.b64decode(code)), names, None, tuple(defaults or ()), cells
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        if value.get("class_name") == "Lambda":
            config = value["config"]
            packed = {key: _packed(config.get(key)) for key in ("function", "mask")}
            value = {**value, "config": config | packed | {"output_shape": None}}
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | TensorShape):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Dimension | dtypes.DType):
        return value.value if isinstance(value, Dimension) else value.name
    return (
        _plain(lookup.serialize(value))
        if callable(value) or hasattr(value, "get_config")
        else value
    )


def to_json(config: Any, **kwargs: Any) -> str:
    return json.dumps(_plain(config), **kwargs)


def from_json(text: str | bytes) -> Any:
    def with_function(value: Any) -> Any:
        value = other_configs.current(value)
        if isinstance(value, dict) and value.get("class_name") == "Lambda":
            config = value["config"]
            kept = {
                key: config[key]
                for key in config.keys()
                & {"name", "trainable", "dtype", "batch_input_shape", "arguments"}
            }
            if config.get("mask") is not None:
                kept["mask"] = _unpacked(config["mask"], f"{config['name']}/mask")
            value["config"] = kept | {"function": _unpacked(config["function"], config["name"])}
        return value

    return json.loads(text, object_hook=with_function)


class _YamlLoader(yaml.SafeLoader):
    """Keras's YAML has Python's tuples. No other Python object is ever made."""


_TAG = "tag:yaml.org,2002:"
for _kind, _plain_kind in ("tuple", "seq"), ("unicode", "str"):
    _YamlLoader.add_constructor(
        f"{_TAG}python/{_kind}", _YamlLoader.yaml_constructors[_TAG + _plain_kind]
    )


def to_yaml(config: Any, **kwargs: Any) -> str:
    return yaml.safe_dump(_plain(config), **kwargs)


def model_from_yaml(yaml_string: Any, custom_objects: Any = None) -> Any:
    return model_from_json(json.dumps(yaml.load(yaml_string, _YamlLoader)), custom_objects)


def model_from_config(config: Any, custom_objects: Any = None) -> Any:
    with lookup.CustomObjectScope(custom_objects):
        return layer_from(config)


def model_from_json(json_string: str, custom_objects: Any = None) -> Any:
    with lookup.CustomObjectScope(custom_objects):
        return layer_from(from_json(json_string))
