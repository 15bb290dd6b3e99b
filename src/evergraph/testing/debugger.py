"""tfdbg's session wrappers and hooks. A run is dumped by also fetching all that it computes."""

import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evergraph.base import dtypes, messages
from evergraph.graph import Graph, Tensor
from evergraph.runtime.pruning import Demand
from evergraph.session import Session
from evergraph.session.fetches import Fetches
from evergraph.testing import dumps
from evergraph.train.hooks.base import SessionRunArgs, SessionRunHook


class WatchOptions:
    def __init__(
        self,
        debug_ops: Any = None,
        node_name_regex_whitelist: str | None = None,
        op_type_regex_whitelist: str | None = None,
        tensor_dtype_regex_whitelist: str | None = None,
        tolerate_debug_op_creation_failures: bool = False,
    ) -> None:
        self.debug_ops = (
            [debug_ops] if isinstance(debug_ops, str) else debug_ops or ["DebugIdentity"]
        )
        if set(self.debug_ops) != {"DebugIdentity"}:
            raise NotImplementedError(f"Evergraph dumps with DebugIdentity only, not {debug_ops}.")
        self.node_name_regex_whitelist = node_name_regex_whitelist
        self.op_type_regex_whitelist = op_type_regex_whitelist
        self.tensor_dtype_regex_whitelist = tensor_dtype_regex_whitelist

    def _admits(self, tensor: Tensor) -> bool:
        tests = (
            (self.node_name_regex_whitelist, tensor.op.name),
            (self.op_type_regex_whitelist, tensor.op.type),
            (self.tensor_dtype_regex_whitelist, tensor.dtype.name),
        )
        return all(not pattern or re.match(pattern, text) for pattern, text in tests)


class _Dumper:
    def __init__(self, root: str, watch_fn: Callable[..., Any] | None, threads: str | None) -> None:
        if os.path.isfile(root):
            raise ValueError(f"session_root path points to a file: {root}")
        if os.path.isdir(root) and os.listdir(root):
            raise ValueError(f"session_root path points to a non-empty directory: {root}")
        if watch_fn is not None and not callable(watch_fn):
            raise TypeError("watch_fn is not callable")
        os.makedirs(root, exist_ok=True)
        self._root, self._watch_fn, self._threads = Path(root), watch_fn, threads
        self._runs: Iterator[int] = itertools.count()

    def watched(self, graph: Graph, fetches: Any, feed_dict: Any) -> list[Tensor] | None:
        """What to fetch as well; None if this thread's runs are not dumped."""
        if self._threads and not re.match(self._threads, threading.current_thread().name):
            return None
        options = self._watch_fn(fetches, feed_dict) if self._watch_fn else WatchOptions()
        options = WatchOptions(*options) if isinstance(options, tuple) else options
        wanted, fed = Fetches(graph, fetches), set(Fetches(graph, list(feed_dict or ())).tensors)
        needed = Demand(wanted.tensors, wanted.targets, fed).tensors
        # A variable itself may have no value yet; its reads are among the others.
        values = [
            tensor
            for op in graph.get_operations()
            for tensor in op.outputs
            if (tensor in fed or tensor in needed) and op.block is None and not tensor.dtype.is_ref
            if tensor.dtype not in (dtypes.resource, dtypes.variant) and graph.is_fetchable(tensor)
        ]
        return list(filter(options._admits, values))

    def write(self, tensors: list[Tensor], values: list[Any], fetches: Any, feed_dict: Any) -> None:
        folder = self._root / f"run_{time.time_ns() // 1000}_{next(self._runs)}"
        dumps.write(
            folder, zip(tensors, values), repr(fetches), repr(feed_dict and feed_dict.keys())
        )


class _Wrapper:
    def __init__(self, sess: Any) -> None:
        self.session = sess

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("session"), name)

    def as_default(self) -> Any:
        return Session.as_default(self)  # type: ignore[arg-type]

    def __enter__(self) -> "_Wrapper":
        self.session.__enter__()
        self._as_default = self.as_default()
        return self._as_default.__enter__()

    def __exit__(self, *error: Any) -> Any:
        self._as_default.__exit__(None, None, None)
        return self.session.__exit__(*error)


class DumpingDebugWrapperSession(_Wrapper):
    def __init__(
        self,
        sess: Any,
        session_root: str,
        watch_fn: Callable[..., Any] | None = None,
        thread_name_filter: str | None = None,
        pass_through_operrors: Any = None,
        log_usage: bool = True,
    ) -> None:
        super().__init__(sess)
        self._dumper = _Dumper(session_root, watch_fn, thread_name_filter)

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        watched = self._dumper.watched(self.session.graph, fetches, feed_dict)
        results, values = self.session.run(
            [fetches, watched or []], feed_dict, options, run_metadata
        )
        if watched is not None:
            self._dumper.write(watched, values, fetches, feed_dict)
        return results

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        return lambda *values, **options: self.run(
            fetches, dict(zip(feed_list or (), values)), **options
        )


class DumpingDebugHook(SessionRunHook):
    def __init__(
        self,
        session_root: str,
        watch_fn: Callable[..., Any] | None = None,
        thread_name_filter: str | None = None,
        log_usage: bool = True,
    ) -> None:
        self._dumper = _Dumper(session_root, watch_fn, thread_name_filter)

    def before_run(self, run_context: Any) -> SessionRunArgs:
        fetches, feed_dict, _ = run_context.original_args
        self._watched = self._dumper.watched(run_context.session.graph, fetches, feed_dict)
        return SessionRunArgs(self._watched or [])

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._watched is not None:
            self._dumper.write(self._watched, run_values.results, *run_context.original_args[:2])


class _WithoutTerminal:
    """The interactive debuggers only look on, so the program runs as it would with `run -t`."""

    def _announce(self) -> None:
        messages.notice(
            f"{type(self).__name__} has no debugger to talk to, so the program runs straight on. "
            "`evergraph run --find-nan` stops at the first NaN."
        )

    def add_tensor_filter(self, filter_name: str, tensor_filter: Callable[..., bool]) -> None:
        """A filter is used only by commands typed into the debugger."""


class LocalCLIDebugWrapperSession(_WithoutTerminal, _Wrapper):
    def __init__(self, sess: Any, *args: Any, **options: Any) -> None:
        super().__init__(sess)
        self._announce()


class LocalCLIDebugHook(_WithoutTerminal, SessionRunHook):
    def __init__(self, *args: Any, **options: Any) -> None:
        self._announce()


class TensorBoardDebugWrapperSession(LocalCLIDebugWrapperSession):
    pass


class TensorBoardDebugHook(LocalCLIDebugHook):
    pass
