"""Runs a procedure's tasks one by one, each as a torch call on strided views."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from evergraph.backends.torch.maps import MAPS, REDUCTIONS
from evergraph.backends.torch.routines import ROUTINES
from evergraph.compiler.arrays import TORCH_TYPES
from evergraph.compiler.backend import Backend, Code, Sizing
from evergraph.ir.tasks import Map, Procedure, Reduce, Task
from evergraph.ir.views import Buffer, Shape, View
from evergraph.runtime import timing
from evergraph.runtime.transfers import HOST, guard, moved


class TorchBackend(Backend):
    name = "torch"
    folds = {"matmul": ("terms",), "matmul_sum": ("terms",)}

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._constants: WeakValueDictionary[Hashable, torch.Tensor] = WeakValueDictionary()

    def constant(self, array: np.ndarray) -> torch.Tensor:
        """Flat, on the device, and shared by all the code that holds the array."""
        key = array.tobytes() if array.size < 64 else array.ctypes.data, array.size, array.dtype
        if (tensor := self._constants.get(key)) is None:
            tensor = self._constants[key] = moved(torch.tensor(array.reshape(-1)), self.device)
            tensor.source = array  # type: ignore[attr-defined]  # So that its address is not reused.
        return tensor

    def multiplies(self, dtype: np.dtype) -> bool:
        return dtype.kind == "f" or self.device == HOST

    def can_fuse(self, tasks: int, shape: Shape | None) -> bool:
        return False

    def compile(self, procedure: Procedure, is_timed: bool) -> Code:
        return _TorchCode(procedure, self, is_timed)


class Memory:
    """One run's buffers, as flat tensors that are made when they are first written."""

    def __init__(self, device: torch.device, value: Callable[[Any], int]) -> None:
        self.device, self.value = device, value
        self.buffers: dict[Buffer, torch.Tensor] = {}

    def _flat(self, view: View) -> torch.Tensor:
        buffer, dtype = view.buffer, TORCH_TYPES[view.dtype]
        if buffer not in self.buffers:
            flat = torch.empty(
                self.value(buffer.nbytes) // view.dtype.itemsize, dtype=dtype, device=self.device
            )
            self.buffers[buffer] = (
                flat if buffer.holds is None else flat.fill_(self.value(buffer.holds))
            )
        return self.buffers[buffer]

    def _forward(self, view: View) -> tuple[torch.Tensor, list[int]]:
        """The elements in rising order, as torch needs, and the axes to flip."""
        shape, strides = (list(map(self.value, each)) for each in (view.shape, view.strides))
        flips = [axis for axis, stride in enumerate(strides) if stride < 0]
        start = self.value(view.offset) + sum((shape[axis] - 1) * strides[axis] for axis in flips)
        flat = self._flat(view)
        start = int(flat.storage_offset()) + (0 if 0 in shape else start)
        return flat.as_strided(shape, list(map(abs, strides)), start), flips

    def read(self, view: View) -> torch.Tensor:
        tensor, flips = self._forward(view)
        return tensor.flip(flips) if flips else tensor

    def address(self, view: View) -> int:
        return self._flat(view).data_ptr() + self.value(view.offset) * view.dtype.itemsize

    def adopt(self, view: View, value: torch.Tensor) -> None:
        """For a new tensor that is all of the view's buffer."""
        value = value.to(self.device, TORCH_TYPES[view.dtype])
        self.buffers[view.buffer] = value.contiguous().view(-1)

    def write(self, view: View, value: torch.Tensor) -> None:
        tensor, flips = self._forward(view)
        value = value.reshape(tensor.shape)
        tensor.copy_(value.flip(flips) if flips else value)

    def resolved(self, option: Any) -> Any:
        if isinstance(option, View):
            return self.read(option)
        if isinstance(option, tuple):
            return tuple(map(self.resolved, option))
        return option if isinstance(option, int | float) else self.value(option)


def run_task(task: Task, memory: Memory) -> bool:
    """False for a check that fails."""
    inputs, outputs = list(map(memory.read, task.inputs)), task.outputs
    if task.operation == "check":
        return not inputs[0].item()
    if isinstance(task, Map):
        results = [MAPS[task.operation](*inputs)]
    elif isinstance(task, Reduce):
        axes = [axis for axis, stride in enumerate(outputs[0].strides) if not memory.value(stride)]
        results = [REDUCTIONS[task.operation](inputs[0], axes)]
    else:
        options = {name: memory.resolved(each) for name, each in task.options.items()}
        results = ROUTINES[task.operation](*inputs, *map(memory.read, outputs), **options)
    keep = memory.write if task.operation in ("copy", "convert") else memory.adopt
    for view, result in zip(outputs, results or ()):
        keep(view, result)
    return True


class _TorchCode(Code):
    def __init__(self, procedure: Procedure, backend: TorchBackend, is_timed: bool) -> None:
        super().__init__(procedure)
        self._inputs, self._outputs = procedure.inputs, procedure.outputs
        self._device, self._is_timed = backend.device, is_timed
        self._tasks = list(procedure.tasks())
        last_use = {v.buffer: task for task in self._tasks for v in (*task.reads(), *task.outputs)}
        self._constants = {
            buffer: backend.constant(buffer.contents)
            for buffer in last_use
            if buffer.contents is not None
        }
        self._done_after: dict[Task, list[Buffer]] = {task: [] for task in self._tasks}
        for buffer, task in last_use.items():
            self._done_after[task] += [buffer] * (not buffer.external)

    def run(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None
    ) -> list[torch.Tensor] | None:
        value = self._symbols.evaluator(sizing.values)
        assert value is not None
        memory = Memory(self._device, value)
        memory.buffers |= self._constants
        for view, tensor in zip(self._inputs, inputs):
            memory.buffers[view.buffer] = moved(tensor, self._device).view(-1)
        for task in self._tasks:
            start = time.perf_counter()
            with guard(self._device):
                if not run_task(task, memory):
                    return None
            if self._is_timed:
                timing.record_native([[task.origin]], [time.perf_counter() - start])
            for buffer in self._done_after[task]:
                del memory.buffers[buffer]
        return [memory.read(view) for view in self._outputs]
