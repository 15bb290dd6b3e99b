"""Takes a structure of fetches apart, and puts the results back in the same form."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.base import errors, nest
from evergraph.graph import (
    Graph,
    IndexedSlices,
    IndexedSlicesValue,
    Operation,
    SparseTensor,
    SparseTensorValue,
    Tensor,
)
from evergraph.ops.values import to_numpy
from evergraph.session.conversions import conversion_for

Builder = Callable[[Sequence[Any]], Any]


def structure_key(fetches: Any) -> Hashable:
    """Equal for two fetches only if they ask for the same things in the same form."""
    kind: Any = type(fetches)
    if kind is Tensor or kind is Operation:
        return fetches
    if kind is list or isinstance(fetches, list | tuple):
        return kind, *map(structure_key, fetches)
    if isinstance(fetches, Mapping):
        return kind, tuple(fetches), *map(structure_key, fetches.values())
    return fetches if isinstance(fetches, Hashable) else object()


def owned_by_caller(value: Any) -> Any:
    """A copy, since the value may share memory with a variable, a constant or a feed."""
    array = to_numpy(value)
    if not isinstance(array, np.ndarray):
        return array
    return array.copy() if array.ndim else array[()]


class Fetches:
    def __init__(self, graph: Graph, fetches: Any) -> None:
        self._graph = graph
        self._places: dict[Tensor, int] = {}
        self.targets: list[Operation] = []
        self.assemble = self._builder(fetches)
        self.tensors = list(self._places)

    def _builder(self, fetch: Any) -> Builder:
        if isinstance(fetch, Mapping):
            parts = {key: self._builder(each) for key, each in fetch.items()}
            return lambda values: nest.mapping_like(
                fetch, [(k, part(values)) for k, part in parts.items()]
            )
        if isinstance(fetch, list | tuple):
            items = [self._builder(each) for each in fetch]
            if type(fetch) is list:
                return lambda values: [item(values) for item in items]
            return lambda values: nest.sequence_like(fetch, [item(values) for item in items])
        if isinstance(fetch, SparseTensor):
            return self._builder(SparseTensorValue(fetch.indices, fetch.values, fetch.dense_shape))
        if isinstance(fetch, IndexedSlices):
            shape = [] if fetch.dense_shape is None else [fetch.dense_shape]
            whole = self._builder([fetch.values, fetch.indices, *shape])
            return lambda values: IndexedSlicesValue(*[*whole(values), None][:3])
        if conversion := conversion_for(fetch):
            tensors, make = conversion.fetch(fetch)
            listed = self._builder(list(tensors))
            return lambda values: make(listed(values))
        element = self._element(fetch)
        if isinstance(element, Operation):
            self.targets.append(element)
            return lambda values: None
        return operator.itemgetter(self._places.setdefault(element, len(self._places)))

    def _element(self, fetch: Any) -> Tensor | Operation:
        if fetch is None:
            raise TypeError(
                f"Fetch argument None has invalid type {type(None)}. An unconnected gradient is "
                "None, and so is merge_all() when there are no summaries."
            )
        try:
            element = self._graph.as_graph_element(fetch)
        except TypeError as error:
            raise TypeError(
                f"Fetch argument {fetch!r:.200} has invalid type {type(fetch)}, must be a string "
                f"or Tensor. ({error}) Was its Python variable overwritten by an earlier result?"
            ) from None
        except (KeyError, ValueError) as error:
            raise ValueError(
                f"Fetch argument {fetch!r} cannot be interpreted as a Tensor. ({error.args[0]})"
            ) from None
        if not self._graph.is_fetchable(element):
            op = self._graph.as_operation(element)
            raise errors.InaccessibleTensorError(
                f"Operation '{op.name}' has been marked as not fetchable. Return it from its cond "
                f"or while_loop instead. It was built at:\n{op.call_site}"
            )
        return element
