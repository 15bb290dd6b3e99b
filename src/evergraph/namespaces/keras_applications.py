"""The Keras-Applications package's models, bound to the Keras that they are to build with."""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from evergraph.namespaces.modules import Namespace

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


def applications(package: str, keras: ModuleType) -> dict[str, Any]:
    """The package's models, and a submodule for each family of them."""
    parts = {part: getattr(keras, part) for part in ("backend", "layers", "models", "utils")}

    def bound(module: str, name: str) -> Any:
        function = getattr(importlib.import_module(f"keras_applications.{module}"), name)
        return functools.wraps(function)(functools.partial(function, **parts))

    found: dict[str, Any] = {}
    for family, names in _MODELS.items():
        source = "resnet" if family == "resnet50" else family
        models = {name: bound(source, name) for name in names.split()}
        module = sys.modules[f"{package}.{family}"] = Namespace(f"{package}.{family}")
        vars(module).update(models, preprocess_input=bound(source, "preprocess_input"))
        vars(module)["decode_predictions"] = bound("imagenet_utils", "decode_predictions")
        found |= models | {family: module}
    return found
