"""What Keras keeps for the process and for each graph: defaults, names, the phase, a session."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evergraph import ops
from evergraph.graph import (
    GraphKeys,
    get_default_graph,
    get_default_session,
    init_scope,
    name_scope,
    reset_default_graph,
)
from evergraph.session import Session
from evergraph.variables import Variable, variables_initializer


@dataclasses.dataclass
class _GraphState:
    counts: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    phase: Any = None
    session: Any = None
    unchecked_variables: list[Variable] = dataclasses.field(default_factory=list)
    globals_seen: int = 0


_defaults: dict[str, Any] = {
    "floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last", "manual": False,
    "adopts_globals": False,
}  # fmt: skip


def graph_state(graph: Any = None) -> _GraphState:
    return vars(graph or get_default_graph()).setdefault("_keras_state", _GraphState())


def floatx() -> str:
    return _defaults["floatx"]


def set_floatx(value: str) -> None:
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"Unknown floatx type: {value}")
    _defaults["floatx"] = value


def epsilon() -> float:
    return _defaults["epsilon"]


def set_epsilon(value: float) -> None:
    _defaults["epsilon"] = value


def image_data_format() -> str:
    return _defaults["image_data_format"]


def set_image_data_format(data_format: str) -> None:
    if data_format not in ("channels_first", "channels_last"):
        raise ValueError(f"Unknown data_format: {data_format}")
    _defaults["image_data_format"] = data_format


def manual_variable_initialization(value: bool) -> None:
    _defaults["manual"] = value


def adopt_global_variables() -> None:
    """Keras 2.2 initializes every variable of the graph, whoever made it."""
    _defaults["adopts_globals"] = True


def get_uid(prefix: str = "") -> int:
    counts = graph_state().counts
    counts[prefix] += 1
    return counts[prefix]


def reset_uids() -> None:
    graph_state().counts.clear()


def numbered(name: str, namespace: str = "") -> str:
    """`name` the first time, then `name_1` and so on."""
    count = get_uid(f"{namespace} {name}") - 1
    return f"{name}_{count}" if count else name


def learning_phase() -> Any:
    state = graph_state()
    if state.phase is None:
        with init_scope(), name_scope(None):
            state.phase = ops.placeholder_with_default(False, (), "keras_learning_phase")
    return state.phase


def set_learning_phase(value: int) -> None:
    if value not in (0, 1):
        raise ValueError("Expected learning phase to be 0 or 1.")
    graph_state().phase = value


@contextlib.contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    state = graph_state()
    before = state.phase
    set_learning_phase(value)
    try:
        yield
    finally:
        state.phase = before


def set_session(session: Any) -> None:
    graph_state(session.graph).session = session


def get_session(op_input_list: Any = ()) -> Any:
    """The default session or Keras's own, with the variables that Keras made initialized."""
    graph = next((each.graph for each in op_input_list if hasattr(each, "graph")), None)
    session = get_default_session()
    if session is None:
        state = graph_state(graph)
        session = state.session = state.session or Session(graph=graph)
    state = graph_state(session.graph)
    if _defaults["adopts_globals"]:
        every = session.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        state.unchecked_variables += every[state.globals_seen :]
        state.globals_seen = len(every)
    if state.unchecked_variables and not _defaults["manual"]:
        pending, state.unchecked_variables = list(dict.fromkeys(state.unchecked_variables)), []
        with session.graph.as_default():
            ready = session.run([ops.is_variable_initialized(each) for each in pending])
            session.run(variables_initializer(v for v, done in zip(pending, ready) if not done))
    return session


def clear_session() -> None:
    reset_default_graph()


def batch_get_value(tensors: Any) -> list[Any]:
    return get_session(tensors).run(list(tensors)) if tensors else []


def batch_set_value(tuples: Any) -> None:
    for variable, value in tuples:
        variable.load(value, get_session([variable]))


def seed_or_drawn(seed: Any = None, limit: int = 10**7) -> Any:
    """Keras draws missing seeds from NumPy, so `np.random.seed` makes its noise repeatable."""
    return np.random.randint(limit) if seed is None else seed


class RunSettings(NamedTuple):
    """What a compiled model, or a backend function, adds to each of its runs."""

    feed_dict: Any = None
    fetches: Any = None
    options: Any = None
    run_metadata: Any = None

    def run(self, session: Any, fetches: Any, feed: dict[Any, Any]) -> Any:
        if self.fetches is not None:
            return self._replace(fetches=None).run(session, [fetches, self.fetches], feed)[0]
        feed = feed | self.feed_dict if self.feed_dict else feed
        return session.run(fetches, feed, self.options, self.run_metadata)
