"""Named outputs, and reading the arguments that contrib's layers share."""

import collections
from typing import Any, NamedTuple

from evergraph.graph import TensorShape, add_to_collections, get_collection, get_default_graph
from evergraph.keras.layers.settings import sizes


class NamedOutputs(NamedTuple):
    name: str
    outputs: Any


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    vars(tensor).setdefault("aliases", []).append(alias.removesuffix("/"))
    return tensor


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    if collections:
        add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def get_tensor_aliases(tensor: Any) -> list[str]:
    return getattr(tensor, "aliases", [tensor.name.removesuffix(":0")])


def gather_tensors_aliases(tensors: Any) -> list[str]:
    return [alias for tensor in tensors for alias in get_tensor_aliases(tensor)]


def convert_collection_to_dict(collection: Any, clear_collection: bool = False) -> dict[str, Any]:
    named = collections.OrderedDict(
        (alias, each) for each in get_collection(collection) for alias in get_tensor_aliases(each)
    )
    if clear_collection:
        get_default_graph().clear_collection(collection)
    return named


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    if isinstance(variables_collections, dict):
        return variables_collections.get(name)
    return variables_collections


def _dimension(shape: TensorShape, axis: int, min_rank: int) -> int:
    if shape.rank is None or shape.rank < min_rank:
        raise ValueError(f"rank of shape must be at least {min_rank}, but the shape is {shape}")
    if (size := shape[axis].value) is None:
        raise ValueError(f"dimension {axis} of shape {shape} must be known but is None")
    return size


def last_dimension(shape: TensorShape, min_rank: int = 1) -> int:
    return _dimension(shape, -1, min_rank)


def channel_dimension(shape: TensorShape, data_format: str, min_rank: int = 1) -> int:
    first = data_format == "channels_first" or data_format.startswith("NC")
    return _dimension(shape, 1 if first else -1, min_rank)


def n_positive_integers(n: int, value: Any) -> tuple[int, ...]:
    items = sizes(value, n, "value")
    if min(items) < 1:
        raise ValueError(f"Expected {n} positive integers, but received {value!r}")
    return items


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    return sizes(int_or_tuple, 2, "int_or_tuple")


def static_cond(pred: Any, fn1: Any, fn2: Any) -> Any:
    return fn1() if pred else fn2()
