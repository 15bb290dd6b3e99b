"""Maps TensorFlow's device names to the devices that this machine has."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from evergraph.base import dtypes, errors
from evergraph.base.messages import notice
from evergraph.formats import protos
from evergraph.graph import DeviceSpec, Operation
from evergraph.runtime.hardware import visible_accelerators
from evergraph.runtime.program import Program

HOST = torch.device("cpu")
LOCAL_TASK = "/job:localhost/replica:0/task:0"
_NOMINAL_HOST_BYTES = 256 << 20  # What TensorFlow reports for any CPU.
_NOT_ON_METAL = {dtypes.float64, dtypes.complex128}


def _memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory() if device.type == "mps" else _NOMINAL_HOST_BYTES


class Placement:
    """The devices of one task, as a ConfigProto limits them."""

    def __init__(self, config: Any, task: str = LOCAL_TASK) -> None:
        self.task = task
        self._config = config
        gpus = visible_accelerators()
        if visible := config.gpu_options.visible_device_list:
            gpus = tuple(gpus[i] for i in map(int, visible.split(",")) if i < len(gpus))
        self.gpus = gpus[: config.device_count.get("GPU", len(gpus))]
        self._cpu_count = max(1, config.device_count.get("CPU", 1))
        self._logged: set[str] = set()

    def list_devices(self) -> list[Any]:
        counts = {"CPU": self._cpu_count, "GPU": len(self.gpus)}
        return [
            protos.DeviceAttributes(
                name=f"{self.task}/device:{kind}:{index}",
                device_type=kind,
                memory_limit=_memory_of(self.gpus[index] if kind == "GPU" else HOST),
            )
            for kind, count in counts.items()
            for index in range(count)
        ]

    def _logical(self, op: Operation) -> tuple[str, int]:
        """The type and index of the device that the op runs on."""
        spec = DeviceSpec.from_string(op.device)
        index = spec.device_index or 0
        if spec.device_type == "CPU":
            return "CPU", index if index < self._cpu_count else 0
        if spec.device_type is not None and index >= len(self.gpus):
            notice(
                "ops placed on a device that this machine lacks run on its "
                f"{'GPU 0' if self.gpus else 'CPU'}"
            )
            index = 0
        return ("GPU", index) if self.gpus and not self._needs_host(op) else ("CPU", 0)

    def _needs_host(self, op: Operation) -> bool:
        types = {tensor.dtype.base_dtype for tensor in (*op.inputs, *op.outputs)}
        if op.definition.on_host or any(dtype.kind in "so" for dtype in types):
            return True
        return self.gpus[0].type == "mps" and bool(types & _NOT_ON_METAL)

    def device(self, op: Operation) -> torch.device:
        kind, index = self._logical(op)
        return self.gpus[index] if kind == "GPU" else HOST

    def device_name(self, op: Operation) -> str:
        kind, index = self._logical(op)
        return f"{self.task}/device:{kind}:{index}"

    def check(self, program: Program) -> None:
        """Refuses ops that belong to another task, and logs the others if the config asks."""
        steps = {step.op.name: step.op for step in program.all_steps()}
        for op in {op.device: op for op in steps.values()}.values():
            self._logical(op)
            spec, own = DeviceSpec.from_string(op.device), DeviceSpec.from_string(self.task)
            wanted = own.make_merged_spec(spec.replace(device_type=None, device_index=None))
            if wanted != own and not self._config.allow_soft_placement:
                raise errors.InvalidArgumentError(
                    None,
                    op,
                    f"Cannot assign a device for operation {op.name}: it was explicitly assigned "
                    f"to {op.device}, but this session has only {self.task}. Give the Session a "
                    "server's target, or set allow_soft_placement=True. It was built "
                    f"at:\n{op.call_site}",
                )
        for name in steps.keys() - self._logged if self._config.log_device_placement else ():
            print(f"{name}: ({steps[name].type}): {self.device_name(steps[name])}", file=sys.stderr)
            self._logged.add(name)

    def constant(self, op: Operation, value: Any) -> Any:
        """Integers stay on the host, where shape arithmetic needs no synchronisation."""
        is_real = self.gpus and isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(self.device(op)) if is_real else value

    def placed(self, op: Operation, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """The kernel, with its inputs moved to the op's device and new tensors made there."""
        if not self.gpus or any(t.dtype is dtypes.variant for t in (*op.inputs, *op.outputs)):
            return kernel
        device = self.device(op)
        movable = [not each.as_python for each in op.definition.input_arguments(op.attrs)]
        only_integers = all(t.dtype.kind in "ib" for t in (*op.inputs, *op.outputs))

        def call(*inputs: Any) -> Any:
            cell_device = getattr(inputs[0], "device", None) if op.definition.takes_refs else None
            if cell_device is None and only_integers and all(value.is_cpu for value in inputs):
                return kernel(*inputs)
            with cell_device or device as target:
                return kernel(*[_moved(v, target) if m else v for v, m in zip(inputs, movable)])

        return call


def _moved(value: Any, device: torch.device) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if not (value.is_cpu and device.type == "cuda"):
        return value.to(device)
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError("A CUDA graph cannot keep a value that is on the host.")
    # A copy from pageable memory would wait for all the work that the device has queued.
    return value.contiguous().pin_memory().to(device, non_blocking=True)
