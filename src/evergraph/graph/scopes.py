"""The `with` blocks and collection functions that act on the default graph."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from evergraph.base import releases
from evergraph.graph.conversion import convert_to_tensor, graph_of
from evergraph.graph.graph import Scope, get_default_graph


class name_scope(contextlib.ContextDecorator):
    """Prefixes the names of the ops built inside, in the graph that `values` belong to."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        is_unused = name is not None and releases.NAME_SCOPE_TAKES_VALUES_SECOND.accepted
        if not (is_unused or default_name is None or isinstance(default_name, str | bytes)):
            raise TypeError(
                f"`default_name` type ({type(default_name)}) is not a string type. You likely "
                "meant to pass this into the `values` kwarg."
            )
        self.name = default_name if name is None else name
        self._values = values
        self._entered: list[Scope] = []

    def __enter__(self) -> str:
        if self.name is None and self._values is not None:
            raise ValueError("At least one of name and default_name must be provided.")
        if self._values is None:
            self._entered.append(get_default_graph().name_scope(self.name))
        else:
            self._entered.append(graph_of(self._values).op_scope(self.name))
        return self._entered[-1].__enter__()

    def __exit__(self, *error: Any) -> None:
        self._entered.pop().__exit__(*error)


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> name_scope:
    return name_scope(name, default_name, values)


def device(device_name_or_function: Any) -> Scope:
    """A context that places new ops on a device such as "/gpu:0", or as a function decides."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> Scope:
    if op is not None and not hasattr(op, "graph"):
        op = convert_to_tensor(op)
    return get_default_graph().colocate_with(op, ignore_existing)


def control_dependencies(control_inputs: Iterable[Any] | None) -> Scope:
    """A context whose new ops run only after these. Ops built earlier are not affected."""
    return get_default_graph().control_dependencies(control_inputs)


def container(container_name: str) -> Scope:
    return get_default_graph().container(container_name)


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Builds outside of any control dependencies, cond or loop."""
    with control_dependencies(None):
        yield


def get_name_scope() -> str:
    return get_default_graph().get_name_scope()


def add_to_collection(name: Any, value: Any) -> None:
    """Appends `value` to the default graph's list under `name`."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of the default graph's list under `key`, or of its items under `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
