"""tf.layers: Keras's layers with their variables in variable scopes, as classes and functions."""

from collections.abc import Callable
from typing import Any

from evergraph.base.docstrings import documented
from evergraph.graph import convert_to_tensor
from evergraph.keras.layers import convolutional, core, normalization, pooling, reshaping
from evergraph.keras.layers.keras_layer import snake_case
from evergraph.keras.layers.settings import REQUIRED, bound, configure_with, signature_of
from evergraph.nn.scoped_layer import Layer


def _scoped(keras: Any, drop: tuple[str, ...] = (), **defaults: Any) -> Any:
    """The tf.layers class for a Keras one. Kernels start as their variable scope says."""
    settings = {
        name: None if value == "glorot_uniform" else value
        for name, value in keras.settings.items()
        if name not in drop
    }
    settings |= {"data_format": "channels_last"} if "data_format" in settings else {}
    settings |= {"trainable": True} if "bias_initializer" in settings else {}
    cls = type(keras.__name__, (keras, Layer), {"__module__": __name__})
    return configure_with(cls, settings | defaults | {"name": None})


def _function(cls: Any, order: list[str] | None = None) -> Callable[..., Any]:
    """The function that makes a layer and calls it once. `order` is its last parameters."""
    has_variables = "trainable" in cls.settings
    offered = cls.settings | {"training": False, "reuse": None}
    last = order or ["name", *["reuse"] * has_variables]
    names = [name for name in cls.settings if name not in last] + last
    signature = signature_of({"inputs": REQUIRED} | {name: offered[name] for name in names})
    function_name = snake_case(cls.__name__)

    def function(*args: Any, **kwargs: Any) -> Any:
        given = bound(signature, function_name, args, kwargs)
        inputs = given.pop("inputs")
        inputs = convert_to_tensor(inputs) if isinstance(inputs, list | tuple) else inputs
        phase = {"training": given.pop("training")} if "training" in given else {}
        if has_variables:
            given |= {"_scope": given["name"], "_reuse": given.pop("reuse")}
        return cls(**given)(inputs, **phase)

    function.__name__ = function.__qualname__ = function_name
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


_FIXED = ("output_padding", "dilation_rate")
_WINDOW = {"pool_size": REQUIRED, "strides": REQUIRED}

Dense = _scoped(core.Dense)
Dropout = _scoped(core.Dropout, rate=0.5)
Flatten = _scoped(reshaping.Flatten)
BatchNormalization = _scoped(normalization.BatchNormalization)
Conv1D = _scoped(convolutional.Conv1D)
Conv2D = _scoped(convolutional.Conv2D)
Conv3D = _scoped(convolutional.Conv3D)
Conv2DTranspose = _scoped(convolutional.Conv2DTranspose, _FIXED)
Conv3DTranspose = _scoped(convolutional.Conv3DTranspose, _FIXED)
SeparableConv1D = _scoped(convolutional.SeparableConv1D)
SeparableConv2D = _scoped(convolutional.SeparableConv2D)
AveragePooling1D = _scoped(pooling.AveragePooling1D, (), **_WINDOW)
AveragePooling2D = _scoped(pooling.AveragePooling2D, (), **_WINDOW)
AveragePooling3D = _scoped(pooling.AveragePooling3D, (), **_WINDOW)
MaxPooling1D = _scoped(pooling.MaxPooling1D, (), **_WINDOW)
MaxPooling2D = _scoped(pooling.MaxPooling2D, (), **_WINDOW)
MaxPooling3D = _scoped(pooling.MaxPooling3D, (), **_WINDOW)


def _infers_by_default(cls: Any) -> None:
    keras_call = cls.call
    cls.call = lambda self, inputs, training=False: keras_call(self, inputs, training)


_infers_by_default(Dropout)
_infers_by_default(BatchNormalization)

dense = documented(
    _function(Dense),
    "`activation(inputs @ kernel + bias)`, with a new kernel and bias unless `reuse` is on.",
)
dropout = documented(
    _function(Dropout, ["training", "name"]),
    "Zeroes each element with the chance `rate`, but only if `training`.",
)
flatten = documented(
    _function(Flatten, ["name", "data_format"]), "Each example of the batch as one vector."
)
batch_normalization = documented(
    _function(
        BatchNormalization,
        [
            "training",
            "trainable",
            "name",
            "reuse",
            "renorm",
            "renorm_clipping",
            "renorm_momentum",
            "fused",
            "virtual_batch_size",
            "adjustment",
        ],
    ),
    "Normalizes by the batch if `training`, and else by moving averages, which change only "
    "when `tf.GraphKeys.UPDATE_OPS` are run.",
)
conv2d = documented(
    _function(Conv2D), "A convolution of images, with a new kernel and bias unless `reuse` is on."
)
conv1d, conv3d = map(_function, (Conv1D, Conv3D))
conv2d_transpose, conv3d_transpose = map(_function, (Conv2DTranspose, Conv3DTranspose))
separable_conv1d, separable_conv2d = map(_function, (SeparableConv1D, SeparableConv2D))
max_pooling2d = documented(
    _function(MaxPooling2D), "The largest element of each window of a batch of images."
)
max_pooling1d, max_pooling3d = map(_function, (MaxPooling1D, MaxPooling3D))
average_pooling1d, average_pooling2d, average_pooling3d = map(
    _function, (AveragePooling1D, AveragePooling2D, AveragePooling3D)
)
