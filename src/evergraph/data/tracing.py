"""Builds the graph of a Python function that a dataset applies to its elements."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.base import nest
from evergraph.data import specs
from evergraph.graph import Function, Tensor, get_default_graph
from evergraph.graph.blocks import visible_from
from evergraph.ops.control.structure import add_parameter
from evergraph.ops.datasets.calls import all_ops


class Traced(NamedTuple):
    function: Function
    gives: Any  # The specs of what it returns.

    @property
    def captured(self) -> list[Tensor]:
        return self.function.captured


def _returned(result: Any, role: str) -> Any:
    result = tuple(result) if isinstance(result, list) else result
    try:
        return specs.normalized(result)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"Unsupported return value from function passed to Dataset.{role}(): {result}. {error}"
        ) from None


def trace(func: Callable[..., Any], role: str, takes: Any) -> Traced:
    """A plain tuple of specs in `takes` stands for several arguments."""
    if not callable(func):
        raise TypeError(f"Dataset.{role}() takes a function, but {func!r} is not callable.")
    graph = get_default_graph()
    label = re.sub(r"\W", "", getattr(func, "__name__", "function"), flags=re.ASCII)
    with graph.name_scope(None):
        function = Function(graph.unique_name(f"Dataset_{role}_{label}"), graph.state.block)
    with graph.state.changed(
        block=function,
        name_scope=function.name,
        control_inputs=(),
        colocations=(),
        devices=("/device:CPU:0",),
    ):
        for place, spec in enumerate(nest.flatten(takes)):
            add_parameter(graph, function, spec.flat_dtype, spec.flat_shape, f"args_{place}")
        element = specs.from_tensors(takes, function.parameters)
        result = func(*element) if type(element) is tuple else func(element)
        gives, results = specs.to_tensors(_returned(result, role))
    function.results = [visible_from(function, each) for each in results]
    function.captured = function.captures()
    for op in all_ops(function):
        op.is_listed = False
    return Traced(function, gives)


def trace_with_state(
    func: Callable[..., Any], role: str, state: Any, element: Any, state_in: Callable[[Any], Any]
) -> Traced:
    """Traces `func(state, element)` again until the state's shapes cover what it makes of them."""
    while True:
        traced = trace(func, role, (state, element))
        complaint = "The element types for the new state must match the initial state"
        wider = specs.widened(state, state_in(traced.gives), complaint)
        if nest.flatten(wider) == nest.flatten(state):
            return traced
        state = wider
