"""Engines: what carries out a Session's runs, in this process or on a cluster."""

import functools
import time
from collections.abc import Sequence
from typing import Any, Protocol

from evergraph import graph
from evergraph.backends.cpu import host  # noqa: F401  # Registers its kernels.
from evergraph.base import dtypes, errors
from evergraph.graph import Operation, Tensor
from evergraph.runtime import hardware, heap, timing
from evergraph.runtime.context import RunContext, Store
from evergraph.runtime.executor import Linker, StepFunction
from evergraph.runtime.groups import GroupExecutable, can_run_groups
from evergraph.runtime.keeping import keep_on_host
from evergraph.runtime.placement import Placement
from evergraph.runtime.planner import plan, plan_function
from evergraph.runtime.postponing import postpone_conversions
from evergraph.runtime.precision import flushing_denormals
from evergraph.runtime.program import Program
from evergraph.runtime.simplifying import fold_constants, simplified
from evergraph.runtime.transfers import HOST, giving_host_values
from evergraph.session.linking import linker_for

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


def _lean(program: Program, is_for_dataset: bool = False) -> Program:
    program = simplified(program)
    if all(step.kernel_device == HOST for step in program.all_steps()):
        if is_for_dataset:
            fold_constants(program)
            postpone_conversions(program)
        keep_on_host(program, is_for_dataset)
    return program


class LocalRunnable:
    def __init__(self, program: Program, linker: Linker) -> None:
        self._program, self._linker, self._context = program, linker, linker.context
        self.keeps_feeds = any(
            step.waits or any(tensor.dtype is dtypes.resource for tensor in step.op.inputs)
            for step in program.all_steps()
        )
        self._executable: StepFunction = (
            self._traced if timing.observers else linker.executable(_lean(program))
        )

    @functools.cached_property
    def _timed(self) -> StepFunction:
        """A report shows the steps that a usual run takes, and a trace shows every op."""
        program = _lean(self._program) if timing.observers else self._program
        return self._linker.timed().executable(program)

    def _traced(self, *feeds: Any, metadata: Any = None) -> Sequence[Any]:
        with timing.recorded(self._program) as spans:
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
            return flushing_denormals(execute, feeds)
        current = self._context.current
        outer, current.deadline = current.deadline, time.monotonic() + timeout
        try:
            return flushing_denormals(execute, feeds)
        finally:
            current.deadline = outer


class _Fetching:
    """Gives a run's results on the host."""

    def __init__(self, runnable: Runnable) -> None:
        self.keeps_feeds, self._run = runnable.keeps_feeds, giving_host_values(runnable.run)

    def run(self, feeds: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
        return self._run(feeds, timeout, metadata)


class LocalEngine:
    """Runs graphs on this process's devices."""

    def __init__(self, context: RunContext) -> None:
        heap.keep_freed_pages()
        hardware.announce()
        self.context = context
        self._linker = linker_for(context)
        self._prepare_inner = functools.lru_cache(_INNER_PLANS_KEPT)(self._prepare_elements)
        context.run = self._run_inner
        context.link = self._link_function
        context.link_for_groups = lambda f, is_large: self.link_for_groups(
            plan_function(f), is_large
        )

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
        runnable = self._link(program)
        return _Fetching(runnable) if self.context.placement.gpus else runnable

    def _link(self, program: Program) -> Runnable:
        self.context.placement.place(program)
        return LocalRunnable(program, self._linker)

    def _link_function(self, function: graph.Function) -> StepFunction:
        self.context.placement.place(program := plan_function(function))
        executable: Any = self._linker.executable(_lean(program, is_for_dataset=True))
        return executable.on_arrays()

    def link_for_groups(self, program: Program, is_large: bool = False) -> GroupExecutable | None:
        """Work on large elements is compiled where it can be, and then done for each in turn."""
        self.context.placement.place(program)
        if not can_run_groups(program):
            return None
        if is_large:
            return GroupExecutable(self._linker.executable(_lean(program, True)), self._linker)
        fold_constants(program := simplified(program))
        linker = Linker(self.context)
        return GroupExecutable(linker.executable(program), linker)

    def _prepare_elements(self, fetches: tuple[Any, ...], feeds: tuple[Tensor, ...]) -> Runnable:
        tensors = [each for each in fetches if isinstance(each, Tensor)]
        targets = [each for each in fetches if isinstance(each, Operation)]
        return self._link(plan(tensors, targets, feeds))

    def _run_inner(self, fetches: list, feeds: dict) -> list:
        runnable = self._prepare_inner(tuple(fetches), tuple(feeds))
        return list(runnable.run(list(feeds.values()), None, None))

    def list_devices(self) -> list[Any]:
        return self.context.placement.list_devices()

    def close(self) -> None:
        self.context.close()
        self._prepare_inner.cache_clear()
