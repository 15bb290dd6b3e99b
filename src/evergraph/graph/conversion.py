"""Turns Python values, variables and the like into tensors, by functions that others register."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph.graph import Graph, get_default_graph
from evergraph.graph.tensor import Tensor

Converter = Callable[..., Any]
_converters: list[tuple[int, Any, Converter]] = []


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Converter, priority: int = 100
) -> None:
    """`conversion_func(value, dtype=, name=, as_ref=)` gives a tensor or NotImplemented."""
    if not callable(conversion_func):
        raise TypeError("conversion_func must be callable.")
    _converters.append((priority, base_type, conversion_func))
    _converters.sort(key=lambda entry: entry[0])
    _converters_for.cache_clear()


@functools.cache
def _converters_for(kind: type) -> list[Converter]:
    return [function for _, base, function in _converters if issubclass(kind, base)]


def has_dtype(value: Any) -> bool:
    """Whether the value belongs to a graph and has a type of its own, unlike a literal."""
    return isinstance(getattr(value, "dtype", None), DType)


def is_tensor(x: Any) -> bool:
    return has_dtype(x) and hasattr(x, "op")


def is_dense_tensor_like(t: Any) -> bool:
    return is_tensor(t) and not hasattr(t, "dense_shape")


def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
    as_ref: bool = False,
) -> Tensor:
    """The value as a tensor. A number, list or array becomes a constant."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    if not isinstance(value, Tensor):
        preferred = dtype_hint if preferred_dtype is None else preferred_dtype
        if dtype is None and preferred is not None and not has_dtype(value):
            try:
                return convert_to_tensor(value, preferred, name, as_ref=as_ref)
            except (TypeError, ValueError):
                pass
        value = _convert(value, dtype, name, as_ref)
    if dtype is not None and value.dtype.base_dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype "
            f"{value.dtype.name}: {value!r}. Convert it with tf.cast."
        )
    return value


def convert_n_to_tensor(
    values: Sequence[Any], dtype: Any = None, name: str | None = None, preferred_dtype: Any = None
) -> list[Tensor]:
    if not isinstance(values, Sequence):
        raise TypeError(f"values must be a sequence, not {values!r}.")
    return [
        convert_to_tensor(value, dtype, name and f"{name}_{index}", preferred_dtype)
        for index, value in enumerate(values)
    ]


def _convert(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
    for function in _converters_for(type(value)):  # type: ignore[arg-type]
        tensor = function(value, dtype=dtype, name=name, as_ref=as_ref)
        if tensor is not NotImplemented:
            return tensor
    raise TypeError(f"Cannot convert {value!r} with type {type(value)} to Tensor.")


def graph_of(values: Iterable[Any]) -> Graph:
    """The one graph that any tensors among `values` belong to, or else the default graph."""
    first = None
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            graph = getattr(item, "graph", None)
            if not isinstance(graph, Graph):
                continue
            if first is None:
                first = item
            elif graph is not first.graph:
                raise ValueError(f"{item!r} must be from the same graph as {first!r}.")
    return get_default_graph() if first is None else first.graph
