"""Times the steps of a run, for `RunOptions.FULL_TRACE` and for the profiler."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from evergraph.graph import Operation
from evergraph.runtime.program import Program


class Span(NamedTuple):
    """A stretch of work. A fused kernel does that of several ops at once."""

    ops: Sequence[Operation]
    start: float
    seconds: float
    is_compiled: bool = False


class _Recording(threading.local):
    spans: list[Span] | None = None


_recording = _Recording()
# Functions that are handed the spans of every run that is planned from now on.
observers: list[Callable[[Program, list[Span]], None]] = []


@contextlib.contextmanager
def recorded(program: Program) -> Iterator[list[Span]]:
    spans: list[Span] = []
    outer, _recording.spans = _recording.spans, spans
    try:
        yield spans
    finally:
        _recording.spans = outer
        for observer in observers:
            observer(program, spans)


def _record(span: Span) -> None:
    if _recording.spans is not None:
        _recording.spans.append(span)


def timed(op: Operation, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        start = time.perf_counter()
        result = function(*inputs)
        _record(Span([op], start, time.perf_counter() - start))
        return result

    return call


def record_native(origins: Sequence[Sequence[Operation]], seconds: Sequence[float]) -> None:
    """For calls that ran one after another, and have just ended."""
    start = time.perf_counter() - sum(seconds)
    for ops, each in zip(origins, seconds):
        _record(Span(list(dict.fromkeys(ops)), start, each, True))
        start += each


def write_step_stats(
    spans: list[Span], device_of: Callable[[Operation], str], step_stats: Any
) -> None:
    step_stats.Clear()
    devices: dict[str, Any] = {}
    if not spans:  # Readers of a trace expect a device, even if everything was a constant.
        step_stats.dev_stats.add(device="/job:localhost/replica:0/task:0/device:CPU:0")
    epoch = time.time() - time.perf_counter()
    for ops, start, seconds, _ in spans:
        op, device = ops[-1], device_of(ops[-1])
        if device not in devices:
            devices[device] = step_stats.dev_stats.add(device=device)
        kind, inputs = (op.type, [t.op for t in op.inputs]) if len(ops) == 1 else ("Fused", ops)
        microseconds = max(1, round(seconds * 1e6))
        devices[device].node_stats.add(
            node_name=op.name,
            all_start_micros=round((epoch + start) * 1e6),
            op_end_rel_micros=microseconds,
            all_end_rel_micros=microseconds,
            timeline_label=f"{op.name} = {kind}({', '.join(each.name for each in inputs)})",
        )
