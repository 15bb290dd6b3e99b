"""Carries out a partitioned program: each round's requests are in flight while local pieces run."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from evergraph.base import errors
from evergraph.cluster.links import Link, PendingReply, RemotePiece
from evergraph.cluster.threads import in_background
from evergraph.formats import protos
from evergraph.ops.values import from_numpy
from evergraph.runtime.context import RunContext
from evergraph.runtime.program import Kind, Program

LocalPiece = Callable[[list[Any], float | None, Any], Sequence[Any]]

# A task reports a timeout itself, and names the op. This is how long it is given to do so.
_GRACE_SECONDS = 1.0
_WATCH_SECONDS = 1.0


class Stage(NamedTuple):
    piece: Any  # A RemotePiece or a LocalPiece.
    inputs: list[int]
    outputs: list[int]
    waits: bool


class Rounds:
    def __init__(self, program: Program, rounds: list[list[Stage]], context: RunContext) -> None:
        self._context = context
        self._inputs, self._outputs = program.inputs, program.outputs
        self._constants = {
            step.outputs[0]: from_numpy(step.value, step.op.outputs[0].dtype)
            for step in program.steps
            if step.kind is Kind.CONSTANT and step.outputs[0] and step.outputs[0] in program.outputs
        }
        self._rounds = []
        live = set(program.outputs)
        for stages in reversed(rounds):
            used = {slot for stage in stages for slot in stage.inputs}
            remote = [stage for stage in stages if isinstance(stage.piece, RemotePiece)]
            local = [stage for stage in stages if not isinstance(stage.piece, RemotePiece)]
            self._rounds.append((remote, local, used - live))
            live |= used
        self._rounds.reverse()
        pieces = (stage.piece for remote, _, _ in self._rounds for stage in remote)
        self._holders = {piece.link for piece in pieces if piece.has_state}

    def __call__(self, *inputs: Any, metadata: Any = None) -> list[Any]:
        values = self._constants | dict(zip(self._inputs, inputs))
        deadline = self._context.current.deadline
        traces: list[Any] | None = None if metadata is None else []
        for remote, local, last_uses in self._rounds:
            timeout = None if deadline is None else deadline - time.monotonic()
            calls: list[PendingReply] = []
            try:
                for stage in remote:
                    operands = [values[slot] for slot in stage.inputs]
                    calls.append(stage.piece.start(operands, timeout, _new_trace(traces)))
                for stage in local:
                    operands = [values[slot] for slot in stage.inputs]
                    results = stage.piece(operands, timeout, _new_trace(traces))
                    values.update(zip(stage.outputs, results))
                for stage, results in zip(remote, _collect(remote, calls, deadline, self._holders)):
                    values.update(zip(stage.outputs, results))
            except BaseException:
                for call in calls:
                    call.cancel()
                raise
            for slot in last_uses:
                del values[slot]
            operands = results = []  # A read that is still held makes the next write copy.
        if traces is not None:
            _merge_traces(traces, metadata.step_stats)
        return [values.get(slot) if slot else None for slot in self._outputs]


def _new_trace(traces: list[Any] | None) -> Any:
    if traces is None:
        return None
    traces.append(protos.RunMetadata())
    return traces[-1]


def _merge_traces(traces: list[Any], step_stats: Any) -> None:
    nodes: dict[str, list[Any]] = defaultdict(list)
    for stats in (each for trace in traces for each in trace.step_stats.dev_stats):
        nodes[stats.device] += stats.node_stats
    step_stats.Clear()
    for device, found in nodes.items():
        step_stats.dev_stats.add(device=device, node_stats=found)


def _collect(
    stages: list[Stage], calls: list[PendingReply], deadline: float | None, holders: set[Link]
) -> list[list[Any]]:
    """One task's failure must not go unheard behind another's long wait.

    That goes for the `holders` of the run's variables and accumulators too: a worker that has given
    its gradients to a server that dies would wait on another for a token that never comes.
    """
    waits = any(stage.waits for stage in stages)
    watched = holders.difference(stage.piece.link for stage in stages) if waits else ()
    if deadline is None and not watched and (len(calls) < 2 or not waits):
        return [call.result() for call in calls]
    pending = [in_background(call.result) for call in calls]
    limit = math.inf if deadline is None else deadline + _GRACE_SECONDS
    while True:
        timeout = min(_WATCH_SECONDS, limit - time.monotonic())
        done, unfinished = futures.wait(pending, timeout, futures.FIRST_EXCEPTION)
        for outcome in done:
            outcome.result()
        if not unfinished:
            return [outcome.result() for outcome in pending]
        if time.monotonic() >= limit:
            late = ", ".join(call.task for call, each in zip(calls, pending) if each in unfinished)
            raise errors.DeadlineExceededError.of(f"Deadline Exceeded: no reply from {late}")
        for link in watched:
            link.check_not_lost()
