"""contrib's layers that have no weights, and those that repeat another layer."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.contrib.framework.arg_scopes import add_arg_scope
from evergraph.contrib.framework.variables import model_variable
from evergraph.contrib.layers.building import layer_format
from evergraph.contrib.layers.utils import (
    collect_named_outputs,
    get_variable_collections,
    last_dimension,
    n_positive_integers,
)
from evergraph.graph import SparseTensor, Tensor, convert_to_tensor, name_scope
from evergraph.nn import scoped_layers as scoped
from evergraph.variables import constant_initializer, variable_scope


def _pooling(name: str, cls: Any, default_scope: str, default_format: str) -> Callable[..., Any]:
    def pool(
        inputs: Any, kernel_size: Any, stride: Any = 2, padding: str = "VALID",
        data_format: str = default_format, outputs_collections: Any = None, scope: Any = None,
    ) -> Tensor:  # fmt: skip
        with name_scope(scope, default_scope, [inputs]) as opened:
            layer = cls(kernel_size, stride, padding, layer_format(data_format), _scope=opened)
            y = layer(convert_to_tensor(inputs))
            return collect_named_outputs(outputs_collections, opened, y)

    pool.__name__ = pool.__qualname__ = name
    return add_arg_scope(pool)


avg_pool2d = _pooling("avg_pool2d", scoped.AveragePooling2D, "AvgPool2D", "NHWC")
avg_pool3d = _pooling("avg_pool3d", scoped.AveragePooling3D, "AvgPool3D", "NDHWC")
max_pool2d = _pooling("max_pool2d", scoped.MaxPooling2D, "MaxPool2D", "NHWC")
max_pool3d = _pooling("max_pool3d", scoped.MaxPooling3D, "MaxPool3D", "NDHWC")


@add_arg_scope
def pool(
    inputs: Any, kernel_size: Any, pooling_type: str, padding: str = "VALID",
    data_format: Any = None, dilation_rate: Any = 1, stride: Any = 1,
    outputs_collections: Any = None, scope: Any = None,
) -> Tensor:  # fmt: skip
    with name_scope(scope, f"{pooling_type.lower()}_pool", [inputs]) as opened:
        x = convert_to_tensor(inputs)
        window, rates, strides = (
            n_positive_integers(len(x.shape) - 2, each)
            for each in (kernel_size, dilation_rate, stride)
        )
        y = ops.pool(x, window, pooling_type, padding, rates, strides, opened, data_format)
        return collect_named_outputs(outputs_collections, opened, y)


@add_arg_scope
def dropout(
    inputs: Any, keep_prob: Any = 0.5, noise_shape: Any = None, is_training: Any = True,
    outputs_collections: Any = None, scope: Any = None, seed: Any = None,
) -> Tensor:  # fmt: skip
    with variable_scope(scope, "Dropout", [inputs]) as opened:
        layer = scoped.Dropout(1 - keep_prob, noise_shape, seed, opened.name, _scope=opened)
        y = layer(convert_to_tensor(inputs), training=is_training)
        return collect_named_outputs(outputs_collections, opened.name, y)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: Any = None) -> Tensor:
    with name_scope(scope, "Flatten", [inputs]) as opened:
        y = scoped.flatten(convert_to_tensor(inputs))
        return collect_named_outputs(outputs_collections, opened, y)


@add_arg_scope
def one_hot_encoding(
    labels: Any, num_classes: Any, on_value: Any = 1.0, off_value: Any = 0.0,
    outputs_collections: Any = None, scope: Any = None,
) -> Tensor:  # fmt: skip
    with name_scope(scope, "OneHotEncoding", [labels, num_classes]) as opened:
        y = ops.one_hot(labels, num_classes, on_value=on_value, off_value=off_value)
        return collect_named_outputs(outputs_collections, opened, y)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    with variable_scope(scope, "softmax", [logits]):
        x = convert_to_tensor(logits)
        # Published graphs name their output "Predictions/Reshape_1", so the reshapes stay.
        rows = ops.reshape(x, [-1, last_dimension(x.shape, 2)])
        y = ops.reshape(ops.softmax(rows), ops.shape(x))
        y.set_shape(x.shape)
        return y


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Tensor:
    with variable_scope(scope, "MaxOut", [inputs]):
        x = convert_to_tensor(inputs)
        depth, running = x.shape[axis].value, ops.shape(x)
        if depth % num_units:
            raise ValueError(
                f"number of features({depth}) is not a multiple of num_units({num_units})"
            )
        sizes = [running[each] if n is None else n for each, n in enumerate(x.shape.as_list())]
        sizes[axis] = num_units
        return ops.reduce_max(ops.reshape(x, [*sizes, depth // num_units]), -1)


@add_arg_scope
def spatial_softmax(
    features: Any, temperature: Any = None, name: Any = None, variables_collections: Any = None,
    trainable: Any = True, data_format: str = "NHWC",
) -> Tensor:  # fmt: skip
    """Each channel's expected row and column, both from -1 to 1."""
    with variable_scope(name, "spatial_softmax"):
        first = layer_format(data_format) == "channels_first"
        x = convert_to_tensor(features) if first else ops.transpose(features, [0, 3, 1, 2])
        if temperature is None or not trainable or not hasattr(temperature, "op"):
            temperature = model_variable(
                "temperature",
                shape=(),
                initializer=constant_initializer(1.0 if temperature is None else temperature),
                collections=get_variable_collections(variables_collections, "temperature"),
                trainable=trainable,
            )
        sizes = ops.shape(x)
        flat = ops.reshape(x / temperature, [-1, sizes[2] * sizes[3]])
        weights = ops.reshape(ops.softmax(flat), [-1, sizes[2], sizes[3]])
        centres = [
            ops.reduce_sum(
                ops.reduce_sum(weights, 3 - n) * ops.linspace(-1.0, 1.0, sizes[n + 1]), 1
            )
            for n in (1, 2)
        ]
        return ops.reshape(ops.stack(centres, 1), [-1, 2 * x.shape[1].value])


@add_arg_scope
def dense_to_sparse(
    tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None
) -> SparseTensor:
    with variable_scope(scope, "dense_to_sparse", [tensor]) as opened:
        x = convert_to_tensor(tensor)
        places = ops.where(ops.not_equal(x, eos_token))
        y = SparseTensor(places, ops.gather_nd(x, places), ops.shape(x, out_type=dtypes.int64))
        return collect_named_outputs(outputs_collections, opened.name, y)


@add_arg_scope
def images_to_sequence(
    inputs: Any, data_format: str = "NHWC", outputs_collections: Any = None, scope: Any = None
) -> Tensor:
    with name_scope(scope, "ImagesToSequence", [inputs]) as opened:
        first = layer_format(data_format) == "channels_first"
        x = ops.transpose(inputs, [3, 0, 2, 1] if first else [2, 0, 1, 3])
        y = ops.reshape(x, [x.shape[0].value, -1, x.shape[3].value])
        return collect_named_outputs(outputs_collections, opened, y)


@add_arg_scope
def sequence_to_images(
    inputs: Any, height: int, output_data_format: str = "channels_last",
    outputs_collections: Any = None, scope: Any = None,
) -> Tensor:  # fmt: skip
    with name_scope(scope, "SequenceToImages", [inputs]) as opened:
        width, _, depth = convert_to_tensor(inputs).shape.as_list()
        order = [1, 3, 2, 0] if output_data_format == "channels_first" else [1, 2, 0, 3]
        y = ops.transpose(ops.reshape(inputs, [width, -1, height, depth]), order)
        return collect_named_outputs(outputs_collections, opened, y)


def scale_gradient(inputs: Any, gradient_multiplier: Any) -> Tensor:
    held = ops.stop_gradient(inputs)
    return held + (inputs - held) * ops.stop_gradient(ops.cast(gradient_multiplier, held.dtype))


def _in_turn(inputs: Any, layer: Any, steps: Any, default_scope: str, kwargs: Any) -> Any:
    scope = kwargs.pop("scope", None)
    with variable_scope(scope, default_scope, [inputs]):
        if scope is None:
            scope = getattr(getattr(layer, "func", layer), "__name__", default_scope.lower())
        outputs = convert_to_tensor(inputs)
        for number, args in enumerate(steps, 1):
            outputs = layer(outputs, *args, **kwargs, scope=f"{scope}_{number}")
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    return _in_turn(inputs, layer, [args] * repetitions, "Repeat", kwargs)


def stack(inputs: Any, layer: Any, stack_args: Any, **kwargs: Any) -> Any:
    if not isinstance(stack_args, list | tuple):
        raise ValueError("stack_args need to be a list or tuple")
    steps = [each if isinstance(each, list | tuple) else [each] for each in stack_args]
    return _in_turn(inputs, layer, steps, "Stack", kwargs)


def recompute_grad(fn: Any = None, use_data_dep: Any = None, tupleize_grads: bool = False) -> Any:
    """It saved memory by running `fn` again for the gradient, and changed no result."""
    return fn or recompute_grad
