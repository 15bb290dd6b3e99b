"""What contrib's layers share: a scope whose variables are model variables, and the last steps."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph.contrib.framework.variables import model_variable
from evergraph.contrib.layers.utils import collect_named_outputs, get_variable_collections
from evergraph.graph import add_to_collection, get_collection_ref
from evergraph.ops.neural.geometry import channels_first
from evergraph.variables import PartitionedVariable, VariableScope, variable_scope

_RENAMED = {
    "kernel": "weights", "bias": "biases", "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}  # fmt: skip
_PASSED_ON = (
    "shape", "dtype", "initializer", "regularizer", "trainable", "collections", "caching_device",
    "partitioner", "use_resource", "synchronization", "aggregation",
)  # fmt: skip


def model_getter(getter: Callable[..., Any], name: str, unlisted: Any = (), **request: Any) -> Any:
    """Turns a tf.layers variable into a model variable, under contrib's name for it."""
    path, slash, last = name.rpartition("/")
    if last in unlisted:
        return getter(name, **request)
    given = {key: request[key] for key in _PASSED_ON if key in request}
    return model_variable(path + slash + _RENAMED.get(last, last), custom_getter=getter, **given)


def model_scope(
    scope: Any, default_name: str, inputs: Any, reuse: Any, unlisted: Any = ()
) -> variable_scope:
    """Variables with the `unlisted` names stay plain ones."""
    getter = functools.partial(model_getter, unlisted=unlisted)
    return variable_scope(scope, default_name, [inputs], custom_getter=getter, reuse=reuse)


def within(scope: VariableScope, reuse: Any, inputs: Any) -> dict[str, Any]:
    """The arguments that keep a tf.layers layer in a scope that is already open."""
    return {"name": scope.name, "dtype": inputs.dtype.base_dtype, "_scope": scope, "_reuse": reuse}


def file_under(variables_collections: Any, role: str, variable: Any) -> None:
    """Adds a variable to the collections that the caller named for its role."""
    parts = variable if isinstance(variable, PartitionedVariable) else [variable]
    for key in get_variable_collections(variables_collections, role) or ():
        for part in parts:
            if part is not None and part not in get_collection_ref(key):
                add_to_collection(key, part)


def finish(
    outputs: Any, scope: VariableScope, outputs_collections: Any, activation_fn: Any = None,
    normalizer_fn: Any = None, normalizer_params: Any = None,
) -> Any:  # fmt: skip
    if normalizer_fn is not None:
        outputs = normalizer_fn(outputs, **normalizer_params or {})
    if activation_fn is not None:
        outputs = activation_fn(outputs)
    return collect_named_outputs(outputs_collections, scope.name, outputs)


def layer_format(data_format: str | None) -> str:
    if data_format not in (None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(
            f"Invalid data_format: {data_format!r}. For images, data_format has to be either NCHW "
            "or NHWC. For volumes, data_format has to be either NCDHW or NDHWC."
        )
    return "channels_first" if channels_first(data_format) else "channels_last"
