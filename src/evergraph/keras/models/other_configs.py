"""The configs that Keras 1 and the releases after 2.3 wrote, as Keras 2.2 would have.

An option that would change a result is left in, so the layer refuses it by name.
"""

from typing import Any

from evergraph.keras import lookup
from evergraph.keras.layers import (  # noqa: F401 - a config may name any of their classes
    activation,
    local,
    normalization,
    old_arguments,
    pooling,
    recurrent_variants,
    retired,
)
from evergraph.keras.layers.keras_layer import KerasLayer, snake_case

_CLASSES = {
    "Functional": "Model",
    "TimeDistributedDense": "Dense",
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    **{f"{kind}Convolution{n}D": f"Conv{n}D" for kind in ("", "Atrous") for n in (1, 2, 3)},
    "L1": "L1L2",
    "L2": "L1L2",
    **{name: snake_case(name) for name in ("HeNormal", "HeUniform", "LecunNormal", "LecunUniform")},
}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}
_LATER_NAMES = {"batch_shape": "batch_input_shape", "negative_slope": "alpha"}
# Later options, each with the value at which it does nothing.
_NEUTRAL: dict[str, Any] = {
    "groups": 1, "keepdims": False, "optional": False, "synchronized": False, "seed": None,
    "quantization_config": None, "lora_rank": None, "sparse": False, "rms_scaling": False,
    "zero_output_for_mask": False, "time_major": False, "input_axes": None, "output_axes": None,
}  # fmt: skip
_CONSTRAINT_ARGUMENTS = {"m": "max_value", "low": "min_value", "high": "max_value"}


def current(described: dict[str, Any]) -> Any:
    """One JSON object of a config, whose members have been through here already."""
    name, config = described.get("class_name"), described.get("config")
    if not isinstance(name, str) or not isinstance(config, dict) or _is_programs(name):
        return described
    if name in ("Policy", "DTypePolicy") and not config["name"].startswith("mixed"):
        return config["name"]
    if name == "__keras_tensor__":
        return config["keras_history"]
    if name == "Merge":
        name, config = _merge(config)
    name = _CLASSES.get(name, name)
    if described.get("inbound_nodes"):
        described["inbound_nodes"] = [_call(each) for each in described["inbound_nodes"]]
    cls = lookup.subclasses(KerasLayer).get(name)
    if cls is None or "layers" not in config:
        config = _arguments(cls, config)
    return described | {"class_name": name, "config": config}


def _is_programs(name: str) -> bool:
    custom = lookup.get_custom_objects().get(name)
    is_ours = getattr(custom, "__module__", "").startswith(("evergraph.", lookup.MODELS_HOME))
    return custom is not None and not is_ours


def _call(node: Any) -> Any:
    """Keras 3 lists a call's arguments, where earlier releases list its inputs."""
    if not isinstance(node, dict) or node.keys() != {"args", "kwargs"}:
        return node
    (inputs,) = node["args"]
    inputs = [inputs] if isinstance(inputs[0], str) else inputs
    # A layer gets its masks and its phase by itself here.
    options = {k: v for k, v in node["kwargs"].items() if v and k not in ("mask", "training")}
    return [[*each, options] for each in inputs]


def _merge(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    mode, named = config["mode"], {"name": config["name"]}
    if "layers" in config:
        raise ValueError(
            "A Sequential model that starts with Keras 1's Merge layer has several inputs: build "
            "it as a Model, and call `load_weights` with `by_name=True`."
        )
    if config.get("mode_type", "raw") != "raw":
        return "Lambda", named | {"function": mode, "arguments": config.get("arguments")}
    if mode == "concat":
        return "Concatenate", named | {"axis": config["concat_axis"]}
    if mode in _MERGES:
        return _MERGES[mode], named
    name = retired.CosineMerge.__name__ if mode == "cos" else "Dot"
    return name, named | {"axes": config["dot_axes"], "normalize": mode == "cos"}


def _arguments(cls: Any, config: dict[str, Any]) -> dict[str, Any]:
    if cls is None:  # An initializer or the like, which took a seed in every release.
        return {k: v for k, v in config.items() if not (k.endswith("_axes") and v is None)}
    settings = getattr(cls, "settings", {})
    config = {
        key if key in settings else _LATER_NAMES.get(key, key): _penalty(key, value)
        for key, value in config.items()
        if key in settings or (key, value) not in _NEUTRAL.items()
    }
    if dtype := config.pop("input_dtype", None):
        is_input = cls.__name__ == "InputLayer"
        config |= {"dtype": dtype} if is_input or dtype.startswith("float") else {}
    if "embeddings_initializer" in settings:
        config.pop("dropout", None)  # As Keras 2 does.
    if cls.__name__ == "ZeroPadding2D" and len(sides := config["padding"]) == 4:
        config["padding"] = sides[:2], sides[2:]
    return old_arguments.updated(cls, (), config)[1]


def _penalty(key: str, value: Any) -> Any:
    """Keras 1 wrote a regularizer's or constraint's name among its arguments."""
    if not key.endswith(("_regularizer", "_constraint")) or "name" not in (value or ()):
        return value
    given = {_CONSTRAINT_ARGUMENTS.get(k, k): v for k, v in value.items() if k != "name"}
    return {"class_name": "L1L2" if key.endswith("regularizer") else value["name"], "config": given}
