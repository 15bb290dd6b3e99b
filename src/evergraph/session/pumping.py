"""Pump: does a queue runner's step for a group of records at once.

That suits a step which takes one record from a reader or a queue, works on it with no other
state, and enqueues the results. To the program it is as if the runner had more threads.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from evergraph.graph import Effect, Operation, Tensor
from evergraph.ops.datasets.calls import is_timeless
from evergraph.ops.datasets.columns import (
    FIRST_GROUP,
    LARGEST_ELEMENT_BYTES,
    as_column,
    columns_of,
    next_group_size,
)
from evergraph.ops.datasets.source import string_value
from evergraph.ops.inputs.queue_ops import DEQUEUE, ENQUEUE
from evergraph.ops.inputs.readers import IDENTITY_READER, READ, WHOLE_FILE_READER
from evergraph.runtime.groups import GroupExecutable
from evergraph.runtime.planner import plan
from evergraph.runtime.precision import flushing_denormals
from evergraph.session.engine import LocalEngine

Run = Callable[..., Any]  # A session's.


def pump_for(engine: LocalEngine, run: Run, enqueue: Operation) -> "Pump | None":
    if enqueue.definition is not ENQUEUE or enqueue.attrs["timeout_ms"] != -1:
        return None
    steps = plan(list(enqueue.inputs[1:]), list(enqueue.control_inputs), []).steps
    sources = {step.op for step in steps if step.op.definition.effect is Effect.WAITS}
    if len(sources) != 1 or (source := sources.pop()).definition not in (READ, DEQUEUE):
        return None
    handles = [enqueue.inputs[0], *source.inputs]
    if source.control_inputs or any(x.op.inputs or x.op.control_inputs for x in handles):
        return None
    if source.inputs[0].op.definition in (IDENTITY_READER, WHOLE_FILE_READER):
        return None  # A group never goes past the end of a file.
    program = plan(list(enqueue.inputs[1:]), list(enqueue.control_inputs), list(source.outputs))
    is_plain = all(is_timeless(step.op) for step in program.all_steps())
    if not is_plain or any(x.dtype.kind == "o" for x in source.outputs):
        return None
    linked = engine.link_for_groups(program)
    return Pump(engine, run, enqueue, source, handles, linked) if linked else None


class Pump:
    def __init__(
        self,
        engine: LocalEngine,
        run: Run,
        enqueue: Operation,
        source: Operation,
        handles: list[Tensor],
        linked: GroupExecutable,
    ) -> None:
        self._context, self._run, self._linked = engine.context, run, linked
        self._enqueue, self._source, self._handles = enqueue, source, handles
        self._size, self._is_large = FIRST_GROUP, False

    def __call__(self) -> None:
        """Runs the enqueue op once or more."""
        if self._is_large:
            self._run(self._enqueue)
            return
        queue, *origin = self._context.run(self._handles, {})
        records = self._taken(*origin)
        if (elements := flushing_denormals(self._worked, [queue, records])) is not None:
            queue.put(self._context, elements)
            return
        for record in records:  # A record's error comes in its turn, from the usual kernels.
            self._run(self._enqueue, dict(zip(self._source.outputs, record)))

    def _taken(self, origin: Any, names: Any = None) -> list[Any]:
        """It waits for no record but the first."""
        if names is not None:
            found = origin.read(self._context, names, self._size, keeps_error=True)
            return [(string_value(key), string_value(data)) for key, data in found]
        origin.check_op(self._source.attrs["component_types"], self._source.attrs["timeout_ms"])
        return origin.take_some(self._context, self._size)

    def _worked(self, queue: Any, records: list[Any]) -> list[Any] | None:
        with contextlib.suppress(Exception):
            inputs, types = columns_of(records), self._enqueue.attrs["Tcomponents"]
            sizes = [each.bytes_each() for each in inputs]
            columns = [
                as_column(x, len(records)) for x in self._linked(len(records), inputs, sizes)
            ]
            self._size = next_group_size(self._size, max(sizes))
            self._is_large = max(sizes) > LARGEST_ELEMENT_BYTES
            parts = [each.parted() for each in columns]
            queue.check_op(types, -1)
            if queue.sizes:
                for shapes in set(zip(*[[x.shape for x in each] for each in parts])):
                    queue.check_shapes(shapes)
            return list(zip(*parts))
        return None
