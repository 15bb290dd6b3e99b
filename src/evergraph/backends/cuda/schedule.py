"""A procedure as a list of launches and PyTorch calls. Running it never waits for the device."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.backends.cuda import driver, fused_launches, response_norm, rows  # noqa: F401
from evergraph.backends.cuda.ptx import THREADS, Divisor, Launch, divisor_words
from evergraph.backends.torch.backend import Memory, run_task
from evergraph.ir.sizes import ceil_divide
from evergraph.ir.tasks import Loop, Procedure, Task, tasks_of
from evergraph.ir.views import Buffer, View, constant, fresh
from evergraph.runtime import timing
from evergraph.runtime.failures import explain
from evergraph.runtime.program import Kind, Step


class _Entry(NamedTuple):
    run: Callable[[Memory], Any]
    done_with: list[Buffer]
    origins: list[Any]


class Schedule:
    """If the procedure has checks, a last output is their status: not zero if one has failed."""

    def __init__(
        self, procedure: Procedure, device: torch.device, upload: Callable[[Any], torch.Tensor]
    ) -> None:
        self.device, self._inputs = device, [view.buffer for view in procedure.inputs]
        self._symbols = procedure.symbols
        written = {view.buffer for task in procedure.tasks() for view in task.outputs}
        self.overwritten = {place for place, each in enumerate(self._inputs) if each in written}
        self._status = all_well = constant(np.zeros((), np.int32))
        work = [(each, s) for s in procedure.statements for each in self._work(s)]
        self.launches, self.has_checks = len(work), self._status is not all_well
        self._outputs = [*procedure.outputs, *[self._status] * self.has_checks]
        last_use = {v.buffer: index for index, (each, _) in enumerate(work) for v in _views(each)}
        self._constants = {b: upload(b.contents) for b in last_use if b.contents is not None}
        self._entries = [
            _Entry(self._bound(each), [], [task.origin for task in tasks_of(statement)])
            for each, statement in work
        ]
        for buffer in last_use.keys() - {view.buffer for view in self._outputs}:
            self._entries[last_use[buffer]].done_with.append(buffer)

    def _work(self, statement: Loop | Task) -> Iterator[Launch | Task]:
        if isinstance(statement, Loop):
            work: Any = fused_launches.launches(statement, self._status)
        elif statement.operation == "check":
            before, self._status = self._status, fresh((), self._status.dtype)
            work = [rows.check(before, statement.inputs[0], self._status)]
        elif routine := rows.ROUTINES.get(statement.operation):
            work = routine(self._status, *statement.inputs, *statement.outputs, **statement.options)
        else:
            work = [statement]
        return (each for each in work if not isinstance(each, Launch) or each.threads)

    def _bound(self, work: Launch | Task) -> Callable[[Memory], Any]:
        if isinstance(work, Task):
            return functools.partial(run_task, work)
        function = driver.load(work.kernel.ptx, work.kernel.name, self.device)

        def launch(memory: Memory) -> None:
            words = [word for each in work.arguments for word in _words(each, memory)]
            blocks = ceil_divide(memory.value(work.threads), THREADS)
            driver.launch(function, self.device, blocks, THREADS, words)

        return launch

    def run(
        self, inputs: Sequence[torch.Tensor], values: Sequence[int], is_timed: bool = False
    ) -> list[torch.Tensor]:
        """`values` are those of the symbols."""
        value = self._symbols.evaluator(values)
        assert value is not None
        memory = Memory(self.device, functools.cache(value) if values else int)
        memory.buffers |= self._constants
        memory.buffers |= {buffer: each.view(-1) for buffer, each in zip(self._inputs, inputs)}
        for run, done_with, origins in self._entries:
            start = time.perf_counter()
            try:
                run(memory)
            except Exception as error:
                op = next(filter(None, origins), None)
                raise error if op is None else explain(error, Step(Kind.KERNEL, op), ()) from None
            if is_timed:
                torch.cuda.synchronize(self.device)
                timing.record_native([origins], [time.perf_counter() - start])
            for buffer in done_with:
                del memory.buffers[buffer]
        return [memory.read(view) for view in self._outputs]


def _words(argument: Any, memory: Memory) -> list[int]:
    if type(argument) is Divisor:
        return divisor_words(memory.value(argument.size))
    return [memory.address(argument) if type(argument) is View else memory.value(argument)]


def _views(work: Launch | Task) -> list[View]:
    if isinstance(work, Task):
        return [*work.reads(), *work.outputs]
    return [each for each in work.arguments if isinstance(each, View)]
