"""Session: runs parts of a graph, and keeps its variables between runs."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from evergraph.base import errors
from evergraph.base.text import as_text
from evergraph.base.threads import clear_of_exit
from evergraph.formats import protos
from evergraph.graph import Graph, Operation, get_default_graph
from evergraph.graph.defaults import SESSIONS
from evergraph.ops.values import torch_dtype
from evergraph.runtime import thread_counts, timing
from evergraph.session.conversions import plain_feeds, plain_keys
from evergraph.session.engine import Engine, LocalEngine, scheme_of
from evergraph.session.feeds import Feeds
from evergraph.session.fetches import Fetches, owned_by_caller, structure_key
from evergraph.session.partial import PartialRun
from evergraph.session.pumping import pump_for

# Programs that build new ops for every run must not keep every plan.
_PLANS_KEPT = 512


class _Request:
    """One form of call to `run`, made ready."""

    def __init__(
        self, graph: Graph, engine: Engine, fetches: Any, feed_keys: Iterable[Any]
    ) -> None:
        self.feeds = Feeds(graph, feed_keys)
        self.fetches = Fetches(graph, fetches)
        self.runnable = engine.prepare(
            self.fetches.tensors, self.fetches.targets, self.feeds.tensors
        )


def _checked_config(config: Any) -> Any:
    if config is None:
        return protos.ConfigProto()
    if not isinstance(config, protos.ConfigProto):
        raise TypeError(f"config must be a tf.ConfigProto, but got {type(config)}")
    return config


class Session:
    """Runs a graph, and holds the values of its variables, queues and tables.

    `target` is empty for this process, or a server's `grpc://` address. In a `with` block it is the
    default session, and is closed at the end.
    """

    # Each is given the graph before a new form of run is planned.
    observers: ClassVar[list[Callable[[Graph], None]]] = []

    def __init__(
        self, target: str | bytes = "", graph: Graph | None = None, config: Any = None
    ) -> None:
        self._closed = True
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, but got {type(graph)}")
        if not isinstance(target, str | bytes | None):
            raise TypeError(
                f"target must be a string, but got {type(target)}. Pass graph= and config= by "
                "keyword."
            )
        self._graph = get_default_graph() if graph is None else graph
        self._target = as_text(target or "")
        self._config = config = _checked_config(config)
        thread_counts.follow(config)
        self._timeout = config.operation_timeout_in_ms / 1000 or None
        self._engine: Engine = (
            scheme_of(self._target).connect(self._target, config)
            if self._target
            else LocalEngine.for_config(config)
        )
        self._requests: dict[Hashable, _Request] = {}
        self._partial_runs: dict[str, PartialRun] = {}
        self._handles = itertools.count()
        self._planning = threading.RLock()
        self._defaults: list[contextlib.ExitStack] = []
        self._closed = False

    graph = property(lambda self: self._graph)
    graph_def = property(lambda self: self._graph.as_graph_def())
    sess_str = property(lambda self: self._target.encode())

    @clear_of_exit
    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Computes `fetches` and whatever they need, and gives their values.

        `fetches` is a tensor, an op, the name of one, or any nest of those; the result has the same
        nesting, with arrays for tensors and None for ops. `feed_dict` gives values to placeholders
        or to any other tensors.
        """
        if feed_dict is None or (isinstance(feed_dict, (list, tuple)) and not feed_dict):
            return self._carry_out(self._request(fetches, ()), (), options, run_metadata)
        if not hasattr(feed_dict, "values"):
            raise TypeError(
                f"feed_dict must be a dict, not {type(feed_dict)}. Several fetches go in one list."
            )
        feed_dict = plain_feeds(feed_dict)
        request = self._request(fetches, tuple(feed_dict))
        return self._carry_out(request, feed_dict.values(), options, run_metadata)

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")

    def _request(self, fetches: Any, feed_keys: tuple[Any, ...]) -> _Request:
        key = structure_key(fetches), feed_keys, self._graph.rewirings
        if request := self._requests.get(key):
            return request
        self._check_open()
        if not self._graph.version:
            raise RuntimeError(
                "The Session graph is empty.  Add operations to the graph before calling run()."
            )
        for observe in self.observers:
            observe(self._graph)
        with self._planning:
            if key not in self._requests:
                if len(self._requests) >= _PLANS_KEPT:
                    del self._requests[next(iter(self._requests))]
                self._requests[key] = _Request(self._graph, self._engine, fetches, feed_keys)
            return self._requests[key]

    def _carry_out(
        self, request: _Request, feed_values: Iterable[Any], options: Any, metadata: Any
    ) -> Any:
        self._check_open()
        timeout = self._timeout
        if options is not None:
            timeout = options.timeout_in_ms / 1000 or timeout
        traced = options is not None and options.trace_level
        runnable = request.runnable
        feeds = request.feeds.convert(feed_values, runnable.keeps_feeds)
        results = runnable.run(feeds, timeout, metadata if traced else None)
        return request.fetches.assemble([owned_by_caller(value) for value in results])

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError("`feed_list` must be a list or tuple.")
        keys = tuple(feed_list or ())
        request = self._request(fetches, keys)

        @clear_of_exit
        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            if not accept_options and (options is not None or run_metadata is not None):
                raise TypeError("This callable takes no options: make it with accept_options=True.")
            if len(values) != len(keys):
                raise TypeError(f"This callable feeds {len(keys)} values, not {len(values)}.")
            return self._carry_out(request, values, options, run_metadata)

        return call

    def _repeating(self, enqueue: Any) -> Callable[[], Any]:
        """What a queue runner calls again and again. It runs the op at least once."""
        once = functools.partial(self.run, enqueue)
        is_usual = getattr(self.run, "__func__", None) is Session.run and not self._timeout
        if is_usual and type(self._engine) is LocalEngine and not timing.observers:
            op = self._request(enqueue, ()).fetches.targets  # This refuses a bad graph.
            with self._planning:
                return len(op) == 1 and pump_for(self._engine, self.run, op[0]) or once
        return once

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> str:
        self._check_open()
        keys = [] if feeds is None else feeds if isinstance(feeds, list | tuple) else [feeds]
        wanted = Fetches(self._graph, fetches)
        handle = f"partial run {next(self._handles)}"
        fed = Feeds(self._graph, plain_keys(keys)).tensors
        self._partial_runs[handle] = PartialRun(self._engine, wanted.tensors, wanted.targets, fed)
        return handle

    @clear_of_exit
    def partial_run(self, handle: str, fetches: Any, feed_dict: Any = None) -> Any:
        self._check_open()
        if handle not in self._partial_runs:
            raise errors.InvalidArgumentError.of("Must run 'setup' before performing partial runs!")
        run, feed_dict = self._partial_runs[handle], plain_feeds(feed_dict or {})
        wanted, feeds = Fetches(self._graph, fetches), Feeds(self._graph, feed_dict)
        values = dict(zip(feeds.tensors, feeds.convert(feed_dict.values(), copy=True)))
        results = run.advance(wanted.tensors, wanted.targets, values)
        if run.finished:
            del self._partial_runs[handle]
        return wanted.assemble([owned_by_caller(value) for value in results])

    @contextlib.contextmanager
    def memory_of(self, variable: Operation) -> Iterator[np.ndarray | None]:
        """A variable's own memory, to be overwritten whole; None unless it is this process's."""
        self._check_open()
        cell = self._engine.context.cell(variable) if type(self._engine) is LocalEngine else None
        if cell is None or cell.device.type != "cpu":
            yield None
            return
        ref = variable.outputs[0]
        with cell.overwritten(ref.shape.as_list(), torch_dtype(ref.dtype)) as value:
            yield value.numpy()

    def list_devices(self) -> list[Any]:
        return self._engine.list_devices()

    def as_default(self) -> contextlib.AbstractContextManager["Session"]:
        return SESSIONS.pushed(self)

    @clear_of_exit
    def close(self) -> None:
        """Frees the session's variables and queues, and cancels the runs that wait on them."""
        if not self._closed:
            self._closed = True
            self._requests = {}
            self._partial_runs = {}
            self._engine.close()

    def __del__(self) -> None:
        with contextlib.suppress(Exception):  # The interpreter may be half shut down.
            self.close()

    def _become_default(self, graph_too: bool) -> None:
        defaults = contextlib.ExitStack()
        defaults.enter_context(self.as_default())
        if graph_too:
            defaults.enter_context(self._graph.as_default())
        self._defaults.append(defaults)

    def __enter__(self) -> "Session":
        self._become_default(graph_too=True)
        return self

    def __exit__(self, *error: object) -> None:
        self._defaults.pop().close()
        self.close()

    @staticmethod
    def reset(
        target: str | bytes, containers: Iterable[Any] | None = None, config: Any = None
    ) -> None:
        """Drops the variables and queues of those containers on the target's cluster."""
        if target := as_text(target):
            names = [as_text(name) for name in containers or ()]
            scheme_of(target).reset(target, names, _checked_config(config))


class InteractiveSession(Session):
    """A session that is the default one from its making to its closing."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._become_default(graph_too=graph is not None)
        self._own_defaults = self._defaults.pop()

    def close(self) -> None:
        if not self._closed:
            self._own_defaults.close()
        super().close()
