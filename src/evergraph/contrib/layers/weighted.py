"""Fully connected and convolution layers, with contrib's names and defaults."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from evergraph import ops
from evergraph.contrib.framework.arg_scopes import add_arg_scope
from evergraph.contrib.framework.variables import model_variable
from evergraph.contrib.layers import utils
from evergraph.contrib.layers.building import file_under, finish, layer_format, model_scope, within
from evergraph.contrib.layers.initializers import xavier_initializer
from evergraph.graph import GraphKeys, Tensor, add_to_collections, convert_to_tensor
from evergraph.keras.initializers import zeros
from evergraph.keras.layers.settings import REQUIRED, bound, signature_of
from evergraph.nn import scoped_layers as scoped
from evergraph.variables import VariableScope, get_variable, variable_scope

# The last parameters of every layer here.
_SHARED: dict[str, Any] = {
    "activation_fn": ops.relu,
    "normalizer_fn": None,
    "normalizer_params": None,
    "weights_initializer": xavier_initializer(),
    "weights_regularizer": None,
    "biases_initializer": zeros(),
    "biases_regularizer": None,
    "reuse": None,
    "variables_collections": None,
    "outputs_collections": None,
    "trainable": True,
    "scope": None,
}
Body = Callable[[Tensor, SimpleNamespace, VariableScope], Tensor]


def _layer(
    name: str, default_scope: str, body: Body, last: Any = None, **own: Any
) -> Callable[..., Any]:
    """A layer function whose parameters are `own`, the shared ones, and then `last`."""
    signature = signature_of({"inputs": REQUIRED} | own | _SHARED | (last or {}))

    def layer(*args: Any, **kwargs: Any) -> Tensor:
        given = SimpleNamespace(**bound(signature, name, args, kwargs))
        with model_scope(given.scope, default_scope, given.inputs, given.reuse) as scope:
            y = body(convert_to_tensor(given.inputs), given, scope)
            ending = given.activation_fn, given.normalizer_fn, given.normalizer_params
            return finish(y, scope, given.outputs_collections, *ending)

    layer.__name__ = layer.__qualname__ = name
    layer.__signature__ = signature  # type: ignore[attr-defined]
    return add_arg_scope(layer)


def _apply(
    cls: Any, x: Tensor, given: SimpleNamespace, scope: VariableScope, *args: Any, **options: Any
) -> Tensor:
    kernels = [key[: -len("_initializer")] for key in cls.settings if key.endswith("_initializer")]
    kernels.remove("bias")
    for kernel in kernels:
        options.setdefault(f"{kernel}_initializer", given.weights_initializer)
        options[f"{kernel}_regularizer"] = given.weights_regularizer
    layer = cls(
        *args,
        use_bias=not given.normalizer_fn and given.biases_initializer is not None,
        bias_initializer=given.biases_initializer,
        bias_regularizer=given.biases_regularizer,
        trainable=given.trainable,
        **options | within(scope, given.reuse, x),
    )
    y = layer(x)
    for kernel in kernels:
        variable = getattr(layer, "kernel" if kernel == "kernel" else f"{kernel}_kernel")
        file_under(given.variables_collections, "weights", variable)
    file_under(given.variables_collections, "biases", layer.bias)
    return y


def _dense(x: Tensor, given: SimpleNamespace, scope: VariableScope) -> Tensor:
    if not isinstance(given.num_outputs, int):
        raise ValueError(
            f"num_outputs type should be int, got {type(given.num_outputs)}. Convert it with int()."
        )
    return _apply(scoped.Dense, x, given, scope, given.num_outputs)


def _window(given: SimpleNamespace) -> dict[str, Any]:
    window = {"kernel_size": given.kernel_size, "strides": given.stride, "padding": given.padding}
    window |= {"dilation_rate": given.rate} if hasattr(given, "rate") else {}
    return window | {"data_format": layer_format(given.data_format)}


def _convolve(rank: int | None, x: Tensor, given: SimpleNamespace, scope: VariableScope) -> Tensor:
    rank = rank or given.conv_dims
    if rank is not None and x.shape.rank != rank + 2:
        raise ValueError(f"Convolution expects input with rank {rank + 2}, got {x.shape.rank}")
    if x.shape.rank not in (3, 4, 5):
        raise ValueError(f"Convolution not supported for input with rank {x.shape.rank}")
    cls = (scoped.Conv1D, scoped.Conv2D, scoped.Conv3D)[x.shape.rank - 3]
    return _apply(cls, x, given, scope, given.num_outputs, **_window(given))


def _transpose(cls: Any, x: Tensor, given: SimpleNamespace, scope: VariableScope) -> Tensor:
    return _apply(cls, x, given, scope, given.num_outputs, **_window(given))


def _with_biases(y: Tensor, given: SimpleNamespace, data_format: Any = None) -> Tensor:
    if given.normalizer_fn or given.biases_initializer is None:
        return y
    depth = utils.channel_dimension(y.shape, data_format or "NHWC")
    biases = _variable("biases", "biases", [depth], y, given)
    return ops.bias_add(y, biases, data_format)


def _variable(name: str, role: str, shape: Any, like: Tensor, given: SimpleNamespace) -> Any:
    return model_variable(
        name,
        shape=shape,
        dtype=like.dtype.base_dtype,
        initializer=getattr(given, f"{role}_initializer"),
        regularizer=getattr(given, f"{role}_regularizer"),
        trainable=given.trainable,
        collections=utils.get_variable_collections(given.variables_collections, role),
    )


def _separable(x: Tensor, given: SimpleNamespace, scope: VariableScope) -> Tensor:
    window = _window(given)
    if given.num_outputs is not None:
        return _apply(
            scoped.SeparableConv2D, x, given, scope, given.num_outputs, **window,
            depth_multiplier=given.depth_multiplier,
            pointwise_initializer=given.pointwise_initializer or given.weights_initializer,
        )  # fmt: skip
    depth = utils.channel_dimension(x.shape, given.data_format, 4)
    shape = [*utils.two_element_tuple(given.kernel_size), depth, given.depth_multiplier]
    weights = _variable("depthwise_weights", "weights", shape, x, given)
    y = ops.depthwise_conv2d(
        x, weights, given.stride, given.padding, given.rate, data_format=given.data_format
    )
    return _with_biases(y, given, given.data_format)


def _in_plane(x: Tensor, given: SimpleNamespace, scope: VariableScope) -> Tensor:
    shape = [*utils.two_element_tuple(given.kernel_size), 1, 1]
    weights = _variable("weights", "weights", shape, x, given)
    repeated = ops.tile(weights, [1, 1, utils.last_dimension(x.shape, 4), 1])
    return _with_biases(ops.depthwise_conv2d(x, repeated, given.stride, given.padding), given)


_WINDOW = {"num_outputs": REQUIRED, "kernel_size": REQUIRED, "stride": 1, "padding": "SAME"}

fully_connected = _layer("fully_connected", "fully_connected", _dense, num_outputs=REQUIRED)
convolution, convolution1d, convolution2d, convolution3d = (
    _layer(
        f"convolution{rank}d" if rank else "convolution", "Conv",
        functools.partial(_convolve, rank), None if rank else {"conv_dims": None},
        **_WINDOW, data_format=None, rate=1,
    )
    for rank in (None, 1, 2, 3)
)  # fmt: skip
convolution2d_transpose, convolution3d_transpose = (
    _layer(
        f"convolution{rank}d_transpose", f"Conv{rank}d_transpose",
        functools.partial(_transpose, cls), **_WINDOW, data_format=data_format,
    )
    for rank, cls, data_format in (
        (2, scoped.Conv2DTranspose, "NHWC"), (3, scoped.Conv3DTranspose, "NDHWC")
    )
)  # fmt: skip
separable_convolution2d = _layer(
    "separable_convolution2d", "SeparableConv2d", _separable, num_outputs=REQUIRED,
    kernel_size=REQUIRED, depth_multiplier=1, stride=1, padding="SAME", data_format="NHWC", rate=1,
    **dict(list(_SHARED.items())[:4]), pointwise_initializer=None,
)  # fmt: skip
convolution2d_in_plane = _layer(
    "convolution2d_in_plane",
    "ConvInPlane",
    _in_plane,
    kernel_size=REQUIRED,
    stride=1,
    padding="SAME",
)

linear = functools.partial(fully_connected, activation_fn=None)
relu = functools.partial(fully_connected, activation_fn=ops.relu)
relu6 = functools.partial(fully_connected, activation_fn=ops.relu6)
elu = functools.partial(fully_connected, activation_fn=ops.elu)


@add_arg_scope
def bias_add(
    inputs: Any, activation_fn: Any = None, initializer: Any = _SHARED["biases_initializer"],
    regularizer: Any = None, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: Any = True, data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:  # fmt: skip
    with variable_scope(scope, "BiasAdd", [inputs], reuse=reuse) as opened:
        x = convert_to_tensor(inputs)
        biases = model_variable(
            "biases",
            shape=[utils.channel_dimension(x.shape, layer_format(data_format), 2)],
            dtype=x.dtype.base_dtype,
            initializer=initializer,
            regularizer=regularizer,
            collections=utils.get_variable_collections(variables_collections, "biases"),
            trainable=trainable,
        )
        y = ops.bias_add(x, biases, data_format)
        return finish(y, opened, outputs_collections, activation_fn)


def legacy_fully_connected(
    x: Any, num_output_units: int, activation_fn: Any = None,
    weight_init: Any = _SHARED["weights_initializer"],
    bias_init: Any = _SHARED["biases_initializer"],
    name: Any = None, weight_collections: Any = (GraphKeys.WEIGHTS,),
    bias_collections: Any = (GraphKeys.BIASES,), output_collections: Any = (GraphKeys.ACTIVATIONS,),
    trainable: Any = True, weight_regularizer: Any = None, bias_regularizer: Any = None,
) -> Tensor:  # fmt: skip
    def variable(name: str, shape: Any, initializer: Any, regularizer: Any, keys: Any) -> Any:
        keys = [*(keys or ()), GraphKeys.GLOBAL_VARIABLES]
        return get_variable(name, shape, x.dtype, initializer, regularizer, trainable, keys)

    with variable_scope(name, "fully_connected", [x]):
        x = convert_to_tensor(x)
        shape = [utils.last_dimension(x.shape, 2), num_output_units]
        weights = variable("weights", shape, weight_init, weight_regularizer, weight_collections)
        y = ops.matmul(x, weights) if x.shape.rank == 2 else ops.tensordot(x, weights, 1)
        if bias_init is not None:
            y = ops.bias_add(
                y, variable("bias", shape[1:], bias_init, bias_regularizer, bias_collections)
            )
        y = activation_fn(y) if activation_fn else y
        add_to_collections([*(output_collections or ()), GraphKeys.ACTIVATIONS], y)
        return y


legacy_linear = functools.partial(legacy_fully_connected, activation_fn=None)
legacy_relu = functools.partial(legacy_fully_connected, activation_fn=ops.relu)
