"""tf.keras.activations"""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.keras import lookup


def linear(x: Any) -> Any:
    return x


def relu(x: Any, alpha: float = 0.0, max_value: Any = None, threshold: float = 0) -> Tensor:
    x = convert_to_tensor(x)
    if max_value is None and threshold == 0:
        return ops.leaky_relu(x, alpha) if alpha else ops.relu(x)
    y = x * ops.cast(x > threshold, x.dtype) if threshold else ops.relu(x)
    if max_value is not None:
        y = ops.clip_by_value(y, 0.0, max_value)
    return y - alpha * ops.relu(threshold - x) if alpha else y


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    y = ops.elu(x)
    return y if alpha == 1 else ops.where(y > 0, y, alpha * y)


def softmax(x: Any, axis: int = -1) -> Tensor:
    return ops.softmax(x, axis)


def hard_sigmoid(x: Any) -> Tensor:
    return ops.clip_by_value(0.2 * convert_to_tensor(x) + 0.5, 0.0, 1.0)


def exponential(x: Any) -> Tensor:
    return ops.exp(x)


_KNOWN = {
    each.__name__: each for each in (linear, relu, elu, softmax, hard_sigmoid, exponential)
} | {name: getattr(ops, name) for name in ("selu", "sigmoid", "softplus", "softsign", "tanh")}


def get(identifier: Any) -> Any:
    return lookup.resolve(identifier, _KNOWN, "activation function", makes=False) or linear


def is_known(function: Any) -> bool:
    return _KNOWN.get(function.__name__) is function


deserialize = lookup.deserializer(get)
