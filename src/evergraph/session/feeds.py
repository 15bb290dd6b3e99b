"""Checks what a feed_dict holds, and turns it into run-time values."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.uneven import array_of_uneven_rows
from evergraph.graph import Graph, IndexedSlices, SparseTensor, Tensor, has_dtype
from evergraph.graph.literals import string_array
from evergraph.ops.static import static_value
from evergraph.ops.values import from_numpy


def _parts(key: Any) -> tuple[Any, ...] | None:
    if isinstance(key, SparseTensor):
        return key.indices, key.values, key.dense_shape
    if isinstance(key, IndexedSlices):
        return key.values, key.indices, key.dense_shape
    return tuple(key) if isinstance(key, tuple | list) else None


def _leaves(key: Any) -> Iterator[Any]:
    parts = _parts(key)
    if parts is None:
        yield key
    for part in parts or ():
        if part is not None:
            yield from _leaves(part)


def _lacks_dense_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and (
        len(value) == 2 or len(value) == 3 and value[2] is None
    )


def _own_dense_shape(key: SparseTensor | IndexedSlices) -> Any:
    if key.dense_shape is None:
        return None
    if (known := static_value(key.dense_shape)) is None:
        raise ValueError(f"The value fed for {key} needs a dense_shape, as its third part.")
    return known


def _spread(key: Any, value: Any) -> Iterator[Any]:
    parts = _parts(key)
    if parts is None:
        yield value
        return
    if isinstance(key, SparseTensor | IndexedSlices) and _lacks_dense_shape(value):
        value = (*value[:2], _own_dense_shape(key))
    if not hasattr(value, "__len__") or len(value) != len(parts):
        raise ValueError(
            f"Could not flatten dictionary. Key {key} has {len(parts)} parts, but its value does "
            "not."
        )
    for part, each in zip(parts, value):
        if part is not None:
            yield from _spread(part, each)


class Feeds:
    def __init__(self, graph: Graph, keys: Iterable[Any]) -> None:
        self._keys = list(keys)
        self._nested = any(_parts(key) is not None for key in self._keys)
        # A composite's constant shape is fed with it, even if the graph has come to rely on it.
        shapes = [getattr(key, "dense_shape", None) for key in self._keys if _parts(key)]
        self._fixed = {
            x for x in shapes if x is not None and x.op.type == "Const" and not graph.is_feedable(x)
        }
        self.tensors = [
            leaf if isinstance(leaf, Tensor) and leaf in self._fixed else _fed_tensor(graph, leaf)
            for key in self._keys
            for leaf in _leaves(key)
        ]
        self._accepted_shapes: list[Any] = [None] * len(self.tensors)

    def convert(self, values: Iterable[Any], copy: bool) -> list[Any]:
        """`copy` is for a run that may keep a value, as a queue does, after it returns."""
        if self._nested:
            values = [
                each for key, value in zip(self._keys, values) for each in _spread(key, value)
            ]
        converted = []
        for index, (tensor, value) in enumerate(zip(self.tensors, values, strict=True)):
            array = _as_array(tensor, value)
            if (
                self._fixed
                and tensor in self._fixed
                and not np.array_equal(array, static_value(tensor))
            ):
                raise ValueError(f"Tensor {tensor} is fixed, and may not be fed {array}.")
            if array.shape != self._accepted_shapes[index]:
                _check_shape(tensor, array.shape)
                self._accepted_shapes[index] = array.shape
            converted.append(from_numpy(array.copy() if copy else array, tensor.dtype))
        return converted


def _fed_tensor(graph: Graph, key: Any) -> Tensor:
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (KeyError, TypeError, ValueError) as error:
        raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None
    if not graph.is_feedable(tensor):
        raise ValueError(f"Tensor {tensor} may not be fed.")
    return tensor


def _as_array(tensor: Tensor, value: Any) -> np.ndarray:
    numpy_type = tensor.dtype.as_numpy_dtype
    if type(value) is np.ndarray and value.dtype == numpy_type and numpy_type is not np.object_:
        return value
    if has_dtype(value):
        raise TypeError(
            "The value of a feed cannot be a tf.Tensor object. Run it first, and feed the result. "
            f"{value!r} was passed to the feed with key {tensor!r}."
        )
    try:
        if tensor.dtype.base_dtype is dtypes.string:
            return string_array(value)
        if tensor.dtype.is_integer and not isinstance(value, int):
            # NumPy wrapped Python integers around when these programs were written.
            array = array_of_uneven_rows(value)
            value = array if array.dtype.kind in "iu" else value
        return array_of_uneven_rows(value, numpy_type)
    except (OverflowError, TypeError, ValueError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        if kind is TypeError and isinstance(value, int):
            raise TypeError(
                f"Type of feed value {value} with type {type(value)} is not compatible with Tensor "
                f"type {tensor.dtype.name}. It was fed for {_described(tensor)}"
            ) from None
        raise kind(
            f"{str(error).rstrip('.')}. This is the value fed for {_described(tensor)}"
        ) from None


def _check_shape(tensor: Tensor, shape: tuple[int, ...]) -> None:
    if not tensor.shape.is_compatible_with(shape):
        raise ValueError(
            f"Cannot feed value of shape {shape} for Tensor '{tensor.name}', which has shape "
            f"'{tensor.shape}'\nIt was built at:\n{tensor.op.call_site}"
        )


def _described(tensor: Tensor) -> str:
    return f"{tensor!r}, which was built at:\n{tensor.op.call_site}"
