"""Specialization: a region compiled for one set of shapes."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.graph import Operation
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime import timing
from evergraph.runtime.compiler import rewrites, views
from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.dataflow import Task, storage_of
from evergraph.runtime.compiler.fusion import Fusion
from evergraph.runtime.compiler.memory import Workspace, lay_out
from evergraph.runtime.compiler.tracing import Tracer
from evergraph.runtime.native.calls import Buffer, Call, View
from evergraph.runtime.native.tape import Tape

Builder = Callable[[list[torch.Tensor]], Any]


class _ThreadTape(threading.local):
    tape: Tape
    status: np.ndarray
    workspace = 0


class Specialization:
    def __init__(self, tracer: Tracer, inputs: list[View], results: Sequence[Any]) -> None:
        """`inputs` are the views whose addresses each run gives, in order."""
        flow = self._flow = tracer.flow
        self._outputs: dict[Buffer, tuple[int, View, torch.dtype]] = {}
        self._builders = [self._builder(result) for result in results]
        roots = [task for _, view, _ in self._outputs.values() for task in storage_of(view).writers]
        roots += tracer.write_back() + flow.checks
        fusion = Fusion(rewrites.improve(flow.tasks, roots))
        self._calls: list[Call] = []
        self._origins: list[list[Operation]] = []  # For each call, the ops whose work it does.
        for group in fusion.groups:
            calls = fusion.calls(group) if _has_work(group.tasks[0]) else []
            self._calls += calls
            self._origins += [[task.origin for task in group.tasks]] * len(calls)
        self._sources = [source for source, _ in tracer.sources]
        self._allocations = [(view.shape, dtype) for _, view, dtype in self._outputs.values()]
        self._status = flow.status.buffer
        self._movable = [view.buffer for view in (*inputs, *(view for _, view in tracer.sources))]
        self._movable += self._outputs
        self._offsets, self._workspace_size = lay_out(self._calls, set(self._movable))
        self._thread = _ThreadTape()
        del self._flow, self._outputs
        for task in flow.tasks:  # The calls keep the buffers, which need not keep the whole trace.
            for view in task.outputs:
                storage_of(view).writers = []

    def _builder(self, result: Any) -> Builder:
        """What makes a result from the tensors that a run fills."""
        if isinstance(result, TensorList):
            items = {index: self._builder(item) for index, item in result.written().items()}
            length = len(result)
            return lambda outputs: TensorList(length).with_items(
                {i: item(outputs) for i, item in items.items()}
            )
        if not isinstance(result, Array):
            return lambda outputs: result
        view = result.view
        if not (storage_of(view).writers and views.is_whole(view)):
            view = self._flow.copy(view)
        storage_of(view).external = True
        index, first, _ = self._outputs.setdefault(
            view.buffer, (len(self._outputs), view, result.dtype)
        )
        shape = view.shape
        if shape == first.shape:
            return lambda outputs: outputs[index]
        return lambda outputs: outputs[index].view(shape)

    def run(self, addresses: list[int], workspace: Workspace, is_timed: bool) -> list[Any] | None:
        """The results; or None, with no variable changed, if the data failed a check."""
        thread = self._thread
        if thread.workspace != (base := workspace.reserve(self._workspace_size)):
            thread.status = np.zeros(1, np.int64)
            fixed = {buffer: base + offset for buffer, offset in self._offsets.items()}
            fixed[self._status] = thread.status.ctypes.data
            thread.tape, thread.workspace = (
                Tape(self._calls, fixed, self._movable, self._status),
                base,
            )
        outputs = [torch.empty(shape, dtype=dtype) for shape, dtype in self._allocations]
        held = [source() for source in self._sources] + outputs
        addresses += [tensor.data_ptr() for tensor in held]
        if is_timed:
            timing.record_native(self._origins, thread.tape.run_timed(addresses).tolist())
        else:
            thread.tape.run(addresses)
        if thread.status[0]:
            thread.status[0] = 0
            return None
        return [build(outputs) for build in self._builders]


def _has_work(task: Task) -> bool:
    return any(view.size for view in task.outputs)
