"""tf.keras.applications: the Keras-Applications package, given this Keras to build with."""

import functools as _functools
import importlib as _importlib
import sys as _sys
import typing as _typing

from evergraph.v1 import keras as _keras
from evergraph.v1._namespace import Namespace as _Namespace

_MODELS = {
    "densenet": "DenseNet121 DenseNet169 DenseNet201",
    "imagenet_utils": "",
    "inception_resnet_v2": "InceptionResNetV2",
    "inception_v3": "InceptionV3",
    "mobilenet": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "nasnet": "NASNetLarge NASNetMobile",
    "resnet50": "ResNet50",
    "resnet": "ResNet50 ResNet101 ResNet152",
    "resnet_v2": "ResNet50V2 ResNet101V2 ResNet152V2",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "xception": "Xception",
}


def _bound(module: str, name: str) -> _typing.Any:
    function = getattr(_importlib.import_module(f"keras_applications.{module}"), name)
    parts = {part: getattr(_keras, part) for part in ("backend", "layers", "models", "utils")}
    return _functools.wraps(function)(_functools.partial(function, **parts))


for _family, _names in _MODELS.items():
    _source = "resnet" if _family == "resnet50" else _family
    _models = {name: _bound(_source, name) for name in _names.split()}
    _module = _sys.modules[f"{__name__}.{_family}"] = _Namespace(f"{__name__}.{_family}")
    vars(_module).update(_models, preprocess_input=_bound(_source, "preprocess_input"))
    vars(_module)["decode_predictions"] = _bound("imagenet_utils", "decode_predictions")
    globals().update(_models, **{_family: _module})
