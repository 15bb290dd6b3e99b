"""Maps TensorFlow's device names to the devices that this machine has."""

import sys
from typing import Any

import torch

from evergraph.base import dtypes, errors
from evergraph.base.messages import notice
from evergraph.formats import protos
from evergraph.graph import DeviceSpec, Effect, Function, Operation, Tensor
from evergraph.runtime.hardware import visible_accelerators
from evergraph.runtime.program import Kind, Program, Step
from evergraph.runtime.transfers import HOST

LOCAL_TASK = "/job:localhost/replica:0/task:0"
_NOMINAL_HOST_BYTES = 256 << 20  # What TensorFlow reports for any CPU.
_NOT_ON_METAL = {dtypes.float64, dtypes.complex128}
_LONGEST_SHAPE = 8
_HOLDERS = ("TensorList", "EmptyTensorList", "TensorArray", "Stack", "Stage", "Unstage")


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
        """The type and index of the device that the op belongs to."""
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
        return ("GPU", index) if self.gpus and self._suits_gpu(op) else ("CPU", 0)

    def _suits_gpu(self, op: Operation) -> bool:
        types = {tensor.dtype.base_dtype for tensor in (*op.inputs, *op.outputs)}
        types.add(op.attrs.get("element_dtype", dtypes.float32))
        if self.gpus[0].type == "mps" and types & _NOT_ON_METAL:
            return False
        return op.type == "VariableV2" or not _is_in_dataset(op)

    def _assigned(self, op: Operation) -> torch.device:
        kind, index = self._logical(op)
        return self.gpus[index] if kind == "GPU" else HOST

    def device(self, op: Operation) -> torch.device:
        return HOST if _needs_host(op) else self._assigned(op)

    def device_name(self, op: Operation) -> str:
        kind, index = self._logical(op)
        if kind == "GPU" and _needs_host(op):
            kind, index = "CPU", 0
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

    def place(self, program: Program) -> None:
        """Gives each step its device."""
        if self.gpus:
            steps = list(program.all_steps())
            # What only fills a queue is an input pipeline, and keeps off the GPU unless put there.
            only_fills = any(step.op.definition.effect is Effect.OFFERS for step in steps)
            self._place(program, only_fills and not any(step.variables for step in steps))

    def _place(self, program: Program, prefers_host: bool) -> None:
        tensors = program.tensors
        homes: dict[int, torch.device | None] = {}
        counting = {s for s in program.inputs if s in tensors and is_bookkeeping(tensors[s])}
        for step in program.steps:
            op = step.op
            if step.programs:
                for block in step.programs:
                    self._place(block, prefers_host)
                inner = {each.device for block in step.programs for each in block.all_steps()}
                only_counts = all(tensor.dtype.kind in "ib" for tensor in program.tensors_of(step))
                inner = inner - {None} or {HOST if only_counts else self._assigned(op)}
                step.device = inner.pop() if len(inner) == 1 else None
            elif step.variables:
                step.device = self.device(step.variables[0])
                step.on_host = step.kind is not Kind.READ and op.definition.on_host
            elif op.definition.reads_shapes:
                step.device, step.on_host = homes.get(step.inputs[0]), True
            elif step.kind in (Kind.NOTHING, Kind.CONSTANT) or _only_counts(step, counting):
                step.device = None
            else:
                is_free = DeviceSpec.from_string(op.device).device_type is None
                step.device = HOST if prefers_host and is_free else self._assigned(op)
                step.on_host = _needs_host(op)
            homes.update(dict.fromkeys(step.outputs, step.device))
            made = [slot for slot in step.outputs if slot in tensors]
            if step.programs or holds_values(op) or step.device == HOST:
                counting.update(slot for slot in made if is_bookkeeping(tensors[slot]))
            elif step.device is None or op.definition.reads_shapes:
                counting.update(slot for slot in made if tensors[slot].dtype.kind in "ib")


def is_bookkeeping(tensor: Tensor) -> bool:
    """Whether it may well be a shape, an index or a condition, which the host needs to see."""
    count = tensor.shape.num_elements()
    if count is None:
        return tensor.dtype.base_dtype is dtypes.int32 and tensor.shape.rank in (None, 1)
    return tensor.dtype.kind in "ib" and count <= _LONGEST_SHAPE


def holds_values(op: Operation) -> bool:
    """Whether it stores or hands on tensors of whatever device, as a list does."""
    if op.definition.type == "AddN":
        return op.outputs[0].dtype is dtypes.variant
    return op.definition.type.startswith(_HOLDERS)


def _only_counts(step: Step, counting: set[int]) -> bool:
    """Integer work on shapes and counters stays on the host, which then need not wait for it."""
    is_pure = step.op.definition.effect is Effect.NONE
    is_integer = all(tensor.dtype.kind in "ib" for tensor in step.op.outputs)
    return is_pure and is_integer and counting.issuperset(step.inputs)


def _needs_host(op: Operation) -> bool:
    kinds = {tensor.dtype.kind for tensor in (*op.inputs, *op.outputs)}
    return op.definition.on_host or "s" in kinds or ("o" in kinds and not holds_values(op))


def _is_in_dataset(op: Operation) -> bool:
    block = op.block
    while block is not None and not isinstance(block, Function):
        block = block.parent
    return block is not None
