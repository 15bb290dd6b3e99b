"""What each graph remembers about its variables and its open variable scopes."""

import threading
from typing import TYPE_CHECKING, Any

from evergraph.graph import Graph, Operation, get_default_graph

if TYPE_CHECKING:
    from evergraph.variables.partitioned import PartitionedVariable
    from evergraph.variables.variable import Variable

# Not a string, so that it is left out of saved graphs.
_KEY = ("__variable_store",)


class OpenScopes(threading.local):
    """One thread's current scope (None until it asks), and the scope names that it has taken."""

    def __init__(self) -> None:
        self.current: Any = None
        self.taken: set[str] = set()


class VariableStore:
    def __init__(self) -> None:
        self.by_op: dict[Operation, Variable] = {}
        # Only what `get_variable` made can be shared.
        self.shared: dict[str, Variable] = {}
        self.partitioned: dict[str, PartitionedVariable] = {}
        self.scopes = OpenScopes()

    @property
    def _vars(self) -> dict[str, "Variable"]:
        return self.shared


def variable_store(graph: Graph | None = None) -> VariableStore:
    held = (graph or get_default_graph()).get_collection_ref(_KEY)
    if not held:
        held.append(VariableStore())
    return held[0]
