"""Engines: what carries out a Session's runs, in this process or on a cluster."""

import functools
import time
from collections.abc import Sequence
from typing import Any, Protocol

from evergraph.base import dtypes, errors
from evergraph.graph import Operation, Tensor
from evergraph.runtime import cuda_graphs, heap, timing
from evergraph.runtime.compiler.linker import linker_for
from evergraph.runtime.context import RunContext, Store
from evergraph.runtime.executor import Function, Linker
from evergraph.runtime.placement import Placement
from evergraph.runtime.planner import plan, plan_function
from evergraph.runtime.program import Program

_INNER_PLANS_KEPT = 256


class Runnable(Protocol):
    keeps_feeds: bool

    def run(self, feeds: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
        """One value a fetch. `metadata` is a RunMetadata if the caller wants a trace."""


class Engine(Protocol):
    def prepare(
        self, fetches: list[Tensor], targets: list[Operation], feeds: list[Tensor]
    ) -> Runnable: ...

    def link(self, program: Program) -> Runnable:
        """For a piece of a planned program, as `partial_run` makes."""

    def list_devices(self) -> list[Any]: ...

    def close(self) -> None: ...


class Scheme(Protocol):
    """Serves the targets that start with one prefix, such as "grpc://"."""

    def connect(self, target: str, config: Any) -> Engine: ...

    def reset(self, target: str, containers: list[str], config: Any) -> None: ...


SCHEMES: dict[str, Scheme] = {}


def scheme_of(target: str) -> Scheme:
    for prefix, scheme in SCHEMES.items():
        if target.startswith(prefix):
            return scheme
    raise errors.NotFoundError.of(
        f'No session factory registered for the given session options: {{target: "{target}"}}. '
        'A target is "" for this process, or "grpc://host:port". Pass a graph or config by keyword.'
    )


class LocalRunnable:
    def __init__(self, program: Program, linker: Linker) -> None:
        self._program, self._linker, self._context = program, linker, linker.context
        self.keeps_feeds = any(
            step.waits or any(tensor.dtype is dtypes.resource for tensor in step.op.inputs)
            for step in program.all_steps()
        )
        self._executable: Function = (
            self._traced if timing.observers else linker.executable(program)
        )

    @functools.cached_property
    def _timed(self) -> Function:
        return self._linker.timed().executable(self._program)

    def _traced(self, *feeds: Any, metadata: Any = None) -> Sequence[Any]:
        with timing.recorded() as spans:
            results = self._timed(*feeds)
        if metadata is not None:
            timing.write_step_stats(spans, self._context.placement.device_name, metadata.step_stats)
        return results

    def run(self, feeds: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
        execute = (
            self._executable
            if metadata is None
            else functools.partial(self._traced, metadata=metadata)
        )
        if timeout is None:
            return execute(*feeds)
        current = self._context.current
        outer, current.deadline = current.deadline, time.monotonic() + timeout
        try:
            return execute(*feeds)
        finally:
            current.deadline = outer


class LocalEngine:
    """Runs graphs on this process's devices."""

    def __init__(self, context: RunContext) -> None:
        heap.keep_freed_pages()
        self.context = context
        gpus = context.placement.gpus
        records = cuda_graphs.is_wanted() and gpus and gpus[0].type == "cuda"
        self._linker = cuda_graphs.RecordingLinker(context) if records else linker_for(context)
        self._prepare_inner = functools.lru_cache(_INNER_PLANS_KEPT)(self._prepare_elements)
        context.run = self._run_inner
        context.link = lambda function: self._linker.executable(plan_function(function))

    @classmethod
    def for_config(cls, config: Any, shared: Store | None = None) -> "LocalEngine":
        return cls(RunContext(Placement(config), shared))

    def prepare(
        self, fetches: list[Tensor], targets: list[Operation], feeds: list[Tensor]
    ) -> Runnable:
        with heap.collector_paused():
            program = plan(fetches, targets, feeds)
            self.context.placement.check(program)
            return self.link(program)

    def link(self, program: Program) -> Runnable:
        return LocalRunnable(program, self._linker)

    def _prepare_elements(self, fetches: tuple[Any, ...], feeds: tuple[Tensor, ...]) -> Runnable:
        tensors = [each for each in fetches if isinstance(each, Tensor)]
        targets = [each for each in fetches if isinstance(each, Operation)]
        return self.link(plan(tensors, targets, feeds))

    def _run_inner(self, fetches: list, feeds: dict) -> list:
        runnable = self._prepare_inner(tuple(fetches), tuple(feeds))
        return list(runnable.run(list(feeds.values()), None, None))

    def list_devices(self) -> list[Any]:
        return self.context.placement.list_devices()

    def close(self) -> None:
        self.context.close()
        self._prepare_inner.cache_clear()
