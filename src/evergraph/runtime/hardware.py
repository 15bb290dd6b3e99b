"""The machine's devices, as `tf.config.experimental` lists them and hides them from sessions."""

import functools
from typing import Any, NamedTuple

import torch

from evergraph.base import settings
from evergraph.base.messages import notice


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


_hidden: set[PhysicalDevice] = set()


def accelerators() -> tuple[torch.device, ...]:
    """The GPUs that EVERGRAPH_DEVICE lets programs use."""
    return _accelerators(settings.DEVICE.get())


@functools.cache
def _accelerators(choice: str) -> tuple[torch.device, ...]:
    if choice in ("auto", "cuda") and torch.cuda.is_available():
        return tuple(torch.device("cuda", index) for index in range(torch.cuda.device_count()))
    if choice == "mps" and torch.backends.mps.is_available():
        return (torch.device("mps", 0),)
    if choice in ("auto", "cpu"):
        return ()
    raise ValueError(
        f"The device {choice} was asked for (--device or {settings.DEVICE.name}), but PyTorch "
        f"{torch.__version__} finds none. `evergraph doctor` says what this machine has."
    )


def name_of(device: torch.device) -> str:
    if device.type == "mps":
        return "Apple's GPU"
    return getattr(torch.cuda.get_device_properties(device), "name", "a CUDA device")


def announce() -> None:
    """Names the devices in one line, unless there was nothing to choose, and sets them up."""
    if gpus := visible_accelerators():
        notice("running on " + ", ".join(f"{name_of(gpu)} ({gpu})" for gpu in gpus))
        # PyTorch's convolutions would otherwise keep only 10 bits of a float32.
        wants_tf32 = settings.PRECISION.get() == "tf32"
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = wants_tf32
    elif settings.DEVICE.get() == "cpu":
        notice("running on the CPU")
    elif settings.DEVICE.get() == "auto" and torch.backends.mps.is_available():
        notice("running on the CPU; `--device mps` would use Apple's GPU")


def visible_accelerators() -> tuple[torch.device, ...]:
    pairs = zip(accelerators(), list_physical_devices("GPU"), strict=True)
    return tuple(device for device, listed in pairs if listed not in _hidden)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [
        PhysicalDevice(f"/physical_device:{kind}:{index}", kind)
        for kind, count in (("CPU", 1), ("GPU", len(accelerators())))
        for index in range(count)
        if device_type in (None, kind)
    ]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [each for each in list_physical_devices(device_type) if each not in _hidden]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Later sessions use only these GPUs. The CPU cannot be hidden."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for each in chosen:
        _check_exists(each)
    if device_type in (None, "GPU"):
        _hidden.clear()
        _hidden.update(set(list_physical_devices("GPU")) - set(chosen))


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    return [
        LogicalDevice(f"/job:localhost/replica:0/task:0/device:{kind}:{index}", kind)
        for kind in ("CPU", "GPU")
        for index in range(len(get_visible_devices(kind)))
        if device_type in (None, kind)
    ]


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Memory is always taken as it is needed."""
    _check_exists(device)


def get_memory_growth(device: PhysicalDevice) -> bool:
    _check_exists(device)
    return True


def _check_exists(device: Any) -> None:
    if device not in list_physical_devices():
        raise ValueError(f"Unrecognized device: {device!r}")
