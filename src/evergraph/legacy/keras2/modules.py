"""The modules of the `keras` package, each served by one of tf.keras."""

import functools
import importlib
from types import ModuleType
from typing import Any

from evergraph import v1
from evergraph.keras import lookup, losses, state
from evergraph.keras.constraints import MaxNorm, NonNeg, UnitNorm
from evergraph.keras.layers import merging
from evergraph.keras.layers.calls import LayerCall
from evergraph.keras.layers.convolutional import Conv1D, Conv2D, Conv2DTranspose
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.old_arguments import DATA_FORMATS
from evergraph.keras.layers.retired import Highway, MaxoutDense
from evergraph.keras.models import configs, hdf5, other_weights
from evergraph.keras.models.topology import Input, InputLayer, get_source_inputs
from evergraph.legacy.keras2 import initializers, layers, metrics, training
from evergraph.namespaces import modules as _namespace
from evergraph.variables.initializers import fans

# Paths under `keras` that are not also under `tensorflow.python.keras`.
_MOVED = {
    "backend.common": "backend",
    "backend.tensorflow_backend": "backend",
    "engine.saving": "engine",
    "engine.topology": "engine",
    "initializations": "initializers",
    "layers.convolutional_recurrent": "layers",
    "layers.cudnn_recurrent": "layers",
    "layers.local": "layers",
    "objectives": "losses",
    "utils.vis_utils": "utils",
}
_MERGES = ("add", "average", "concatenate", "dot", "maximum", "minimum", "multiply", "subtract")
_MODELS = {"Model": training.Model, "Network": training.Model, "Sequential": training.Sequential}


def _image_dim_ordering() -> str:
    return "th" if state.image_data_format() == "channels_first" else "tf"


def _set_image_dim_ordering(dim_ordering: str) -> None:
    state.set_image_data_format(DATA_FORMATS.get(dim_ordering) or dim_ordering)


def _compute_fans(shape: Any, data_format: str = "channels_last") -> tuple[int, int]:
    is_reversed = data_format == "channels_first" and len(shape) > 2
    return fans(shape[::-1] if is_reversed else shape)


def _merging_function(name: str) -> Any:
    return merging.as_function(layers.stand_in(getattr(merging, name.title())))


def _making_stand_ins(load: Any) -> Any:
    @functools.wraps(load)
    def loading(*args: Any, **kwargs: Any) -> Any:
        own = {name: layers.stand_in(cls) for name, cls in hdf5.built_in_layers().items()}
        optimizers = training.OPTIMIZERS | lookup.get_custom_objects()
        with lookup.CustomObjectScope(optimizers, _MODELS, own):
            return load(*args, **kwargs)

    return loading


_OWN: dict[str, dict[str, Any]] = {
    "": {"__version__": "2.2.4"},
    "backend": {
        "control_flow_ops": _namespace.find_module("python.ops.control_flow_ops"),
        "tensor_array_ops": _namespace.find_module("python.ops.tensor_array_ops"),
        "identity": v1.identity,
        "image_dim_ordering": _image_dim_ordering,
        "int_shape": layers.int_shape,
        "is_tensor": v1.is_tensor,
        "resize_images": layers.resize_images,
        "set_image_dim_ordering": _set_image_dim_ordering,
        "slice": v1.slice,
        "tf": v1,
    },
    "constraints": {"maxnorm": MaxNorm, "nonneg": NonNeg, "unitnorm": UnitNorm},
    "engine": {
        "Node": LayerCall,
        "get_source_inputs": get_source_inputs,
        "load_weights_from_hdf5_group": hdf5.read_layers,
        "load_weights_from_hdf5_group_by_name": functools.partial(hdf5.read_layers, by_name=True),
        "save_weights_to_hdf5_group": hdf5.write_layers,
    },
    "initializers": {"_compute_fans": _compute_fans},
    "layers": {
        **dict.fromkeys(["Deconv2D", "Deconvolution2D"], Conv2DTranspose),
        **dict.fromkeys(["AtrousConv1D", "AtrousConvolution1D"], Conv1D),
        **dict.fromkeys(["AtrousConv2D", "AtrousConvolution2D"], Conv2D),
        **{name: _merging_function(name) for name in _MERGES},
        "_Merge": merging._Merge, "Highway": Highway, "MaxoutDense": MaxoutDense,
    },
    "losses": metrics.LOSSES | {"get": metrics.with_own_losses(losses.get)},
    "metrics": metrics.LOSSES | metrics.TOP_K | {"binary_accuracy": metrics.binary_accuracy},
    "models": {
        "Input": Input,
        "load_model": _making_stand_ins(hdf5.load_model),
        "model_from_config": _making_stand_ins(configs.model_from_config),
        "model_from_yaml": _making_stand_ins(configs.model_from_yaml),
        "model_from_json": _making_stand_ins(configs.model_from_json),
    },
    "utils": {"convert_kernel": other_weights.convert_kernel},
    "optimizers": training.OPTIMIZERS | {"get": training.get_optimizer},
}  # fmt: skip


# Programs rely on `from keras.layers import *` to bring the modules that Keras itself imported.
_LEAKED = {
    "callbacks": "K csv json np os time warnings",
    "layers": "K activations constraints initializers np regularizers warnings",
    "models": "K",
    "optimizers": "K tf",
}
_LEAKED_HELPERS = {"deserialize_keras_object", "has_arg", "serialize_keras_object", "to_list"}
_LEAKED_AS = {"K": "backend", "np": "numpy", "tf": "evergraph.v1"}


@functools.cache
def _own_names(path: str) -> dict[str, Any]:
    package = _MOVED.get(path, path).partition(".")[0]
    leaked = {name: _LEAKED_AS.get(name, name) for name in _LEAKED.get(package, "").split()}
    modules = {name: find(full) or importlib.import_module(full) for name, full in leaked.items()}
    return modules | _OWN.get(package, {})


def _source(path: str) -> ModuleType | None:
    return _namespace.find_module(f"python.keras.{_MOVED.get(path, path)}".rstrip("."))


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = self.__name__.partition(".")[2]
        source, own = _source(path), _own_names(path)
        if name == "__all__":
            return [each for each in {*dir(source), *own} if each[0] != "_"]
        if name == "_SESSION" and path == "backend.tensorflow_backend":
            return state.graph_state().session
        if name.startswith("__") and name not in own:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name not in own and (submodule := find(f"{path}.{name}".lstrip("."))):
            return submodule
        if name in _LEAKED_HELPERS:
            source = _source("utils.generic_utils")
        found: Any = own[name] if name in own else getattr(source, name)
        if source is _source("initializers") and callable(found):
            return initializers.own_version(found)
        if found is Input:
            return layers.Input
        if KerasLayer in getattr(found, "__mro__", ()) and found is not InputLayer:
            return found if path == "metrics" else _MODELS.get(name) or layers.stand_in(found)
        return found


@functools.cache
def find(path: str) -> ModuleType | None:
    """The module at a path such as "layers.core", or "" for the top."""
    if path.rpartition(".")[2].startswith("_") or _source(path) is None:
        return None
    module = _Module(f"keras.{path}".rstrip("."))
    module.__path__ = []
    return module
